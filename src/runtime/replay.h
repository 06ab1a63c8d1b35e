// A traced function, and running it at top level.
#pragma once

#include <memory>
#include <vector>

#include "graph/trace_frame.h"
#include "runtime/launch.h"

namespace steppe::runtime {

class Replay {
 public:
  Replay(const TensorFunction& fn, std::vector<TensorSpec> arguments);

  const std::vector<TensorSpec>& arguments() const { return arguments_; }
  const graph::TracedBody& body() const { return body_; }

  // Records the ops again in the current context.
  Tensors record(const Tensors& arguments) const;
  // Compiles on first use, and after a change of settings.
  std::shared_ptr<const Executable> executable();

  compile::Program program() const;

  // The memory of one call. A caller that keeps it for the next call spares all allocation.
  struct Buffers {
    // Filled in by the caller.
    Storages arguments;
    // Filled in by run(), which reuses what is there unless someone else holds it.
    Storages results;
    Storages all_parameters;
    Storages all_results;
  };

  // Carries out pending assignments, runs the program and updates the variables.
  void run(Buffers& buffers);
  Tensors results_as_tensors(const Buffers& buffers) const;

 private:
  void bind(Buffers& buffers) const;

  std::vector<TensorSpec> arguments_;
  graph::TracedBody body_;
  // These are guarded by the StateLock.
  std::shared_ptr<const Executable> executable_;
  std::uint64_t settings_ = 0;
  bool captures_evaluated_ = false;
};

}  // namespace steppe::runtime
