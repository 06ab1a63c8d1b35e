// A traced function, and running it at top level.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "graph/calls.h"
#include "graph/state_lock.h"
#include "graph/trace_frame.h"
#include "graph/variable_state.h"
#include "runtime/launch.h"
#include "runtime/profiler/subject.h"

namespace steppe::runtime {

class Replay {
 public:
  Replay(const TensorFunction& fn, std::vector<TensorSpec> arguments, std::string name);

  // A copy of `other` with another graph. Its arguments may have other shapes, but its remaining
  // parameters and its results are the same.
  Replay(const Replay& other, const graph::Graph& graph);

  // Makes a graph, or its executable, when it is needed.
  struct Maker {
    std::function<graph::Graph()> graph;
    std::function<std::shared_ptr<const Executable>(const Device&)> executable;
    // If set, it gives equal texts only for equal graphs.
    std::function<std::string()> fingerprint;
  };
  // The same function at other sizes. It has the same variables.
  Replay(const Replay& other, std::vector<TensorSpec> arguments, std::vector<TensorSpec> results,
         Tensors captures, Maker maker);

  const std::string& name() const { return name_; }
  const std::vector<TensorSpec>& arguments() const { return arguments_; }
  const std::vector<TensorSpec>& results() const { return results_; }
  // Whether the graph is too long for one program. The caller should then record it again and
  // evaluate it, which runs it in pieces.
  bool is_too_long() const;
  std::size_t nodes() const { return nodes_; }
  const std::vector<Variable>& variables() const { return body_.variables; }
  const Tensors& captures() const { return body_.captures; }
  bool made_variables() const { return body_.made_variables; }

  // Records the ops again in the current context.
  Tensors record(const Tensors& arguments);
  // Runs the program, and has finished when it returns. Call it only outside all traces and tapes.
  Tensors run_on(const Tensors& arguments);
  // For a caller that would otherwise record the ops itself. It runs the program now where that is
  // quicker and loses no worthwhile fusion, and records the ops elsewhere. A bad index raises only
  // when a result is read.
  Tensors run_or_record(const Tensors& arguments);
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
  std::shared_ptr<const Executable> compiled_for(const Device& device) const;
  bool has_effects() const;
  void bind(Buffers& buffers) const;
  void run_within_memory(Buffers& buffers, Errors errors);
  void run_as_planned(Buffers& buffers, Errors errors, graph::StateLock& lock);

  std::string name_;
  std::vector<TensorSpec> arguments_;
  // `body_.graph` is empty: `maker_` gives the graph.
  graph::TracedBody body_;
  Maker maker_;
  std::vector<TensorSpec> results_;
  std::size_t nodes_ = 0;
  // These are guarded by the StateLock. The graph stays unpacked once it has been recorded again.
  std::optional<graph::OutlinedGraph> unpacked_;
  std::shared_ptr<const Executable> executable_;
  std::uint64_t settings_ = 0;
  const Device* device_ = nullptr;
  bool captures_evaluated_ = false;
};

}  // namespace steppe::runtime
