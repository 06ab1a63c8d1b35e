// A traced function, and running it at top level.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "graph/packed_graph.h"
#include "graph/state_lock.h"
#include "graph/trace_frame.h"
#include "graph/variable_state.h"
#include "runtime/launch.h"
#include "runtime/profiler/subject.h"

namespace steppe::runtime {

class Replay {
 public:
  Replay(const TensorFunction& fn, std::vector<TensorSpec> arguments, std::string name);

  // With another graph, which differs in no parameter or result but its arguments.
  Replay(const Replay& other, const graph::Graph& graph);

  const std::string& name() const { return name_; }
  const std::vector<TensorSpec>& arguments() const { return arguments_; }
  const std::vector<TensorSpec>& results() const { return results_; }
  // Too long for one program: it is better recorded again and evaluated.
  bool is_too_long() const { return is_too_long_; }
  const std::vector<Variable>& variables() const { return body_.variables; }
  bool made_variables() const { return body_.made_variables; }

  // Records the ops again in the current context.
  Tensors record(const Tensors& arguments);
  // Compiles on first use, and after a change of settings or of the device.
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
    std::vector<graph::NewValue> new_values;
  };

  // Carries out pending assignments, runs the program and updates the variables.
  void run(Buffers& buffers, Errors errors = Errors::Now);
  Tensors results_as_tensors(const Buffers& buffers) const;

 private:
  profiler::Subject subject() const;
  void bind(Buffers& buffers) const;
  void run_as_planned(Buffers& buffers, Errors errors, graph::StateLock& lock);

  std::string name_;
  std::vector<TensorSpec> arguments_;
  // Its graph is empty, and kept packed instead.
  graph::TracedBody body_;
  graph::PackedGraph packed_;
  std::vector<TensorSpec> results_;
  bool is_too_long_ = false;
  // These are guarded by the StateLock. The graph stays unpacked once it has been recorded again.
  std::optional<graph::Graph> unpacked_;
  std::shared_ptr<const Executable> executable_;
  std::uint64_t settings_ = 0;
  const Device* device_ = nullptr;
  bool captures_evaluated_ = false;
};

}  // namespace steppe::runtime
