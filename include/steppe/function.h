// Recording a function once and replaying it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "steppe/tensor.h"
#include "steppe/variable.h"

namespace steppe {

namespace runtime {
class Replay;
}

// A function recorded for arguments of fixed shapes and dtypes. It keeps the outer tensors that
// it used, and reads its variables afresh on every call.
class Trace {
 public:
  // Calls `fn` once on symbolic arguments. Its assignments are recorded, not carried out.
  // Profiles and errors call it by `name`.
  Trace(const TensorFunction& fn, const std::vector<TensorSpec>& arguments,
        const std::string& name = "function");

  // Under a tape or another trace, records the ops again. Elsewhere it runs the compiled program,
  // which has finished when it returns; if it throws, no variable has changed.
  Tensors operator()(const Tensors& arguments) const;

  const std::vector<TensorSpec>& arguments() const;
  std::vector<TensorSpec> results() const;
  // The variables that the function reads or assigns.
  const std::vector<Variable>& variables() const;
  // True if `fn` made a variable. Such a trace may hold set-up work: use it once, then trace again.
  bool made_variables() const;
  // The most memory that a call takes, variables and arguments included. It compiles, but does not
  // run.
  std::int64_t peak_bytes() const;
  // The compiled program as text.
  std::string dump() const;

  // For the engine's own use.
  explicit Trace(std::shared_ptr<runtime::Replay> replay) : replay_(std::move(replay)) {}
  runtime::Replay& replay() const { return *replay_; }

 private:
  std::shared_ptr<runtime::Replay> replay_;
};

// Wraps `fn` so that it is traced once for each set of argument shapes and dtypes.
TensorFunction function(TensorFunction fn, std::string name = "function");

// True while this thread records the body of a Trace, a scan or a cond.
bool is_tracing();
// An id of the innermost Trace, scan or cond body that this thread is recording, or 0 outside all
// of them.
std::uintptr_t current_body();

}  // namespace steppe
