// A program that runs very many times on the CPU, with only its first argument changing.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/node.h"
#include "runtime/launch.h"
#include "runtime/profiler/hooks.h"
#include "runtime/workspace.h"

namespace steppe::runtime {

// Turns the pending nodes behind `results` into a closed graph. Its parameters stand for `argument`
// and then for the other Data nodes, which are returned too.
std::pair<graph::Graph, Tensors> closed_over(const Tensor& argument, const Tensors& results);

class RepeatedProgram {
 public:
  // `fixed` holds the values of the graph's other parameters. What depends on those alone is
  // computed now. A graph of the same structure as an earlier one is not compiled again.
  RepeatedProgram(const graph::Graph& graph, const Tensors& fixed, const Device& device,
                  std::string name);

  Work work() const { return executable_->work(); }
  // The graph that was compiled, and the values of its parameters after the first.
  std::pair<graph::Graph, Tensors> simplified() const;

  // Runs the program with no allocation and no lock. One thread at a time may use it, and that
  // thread must flush denormals.
  class Runner {
   public:
    explicit Runner(const RepeatedProgram& program);
    ~Runner();
    Runner(const Runner&) = delete;
    Runner& operator=(const Runner&) = delete;

    void operator()(const void* argument, std::span<std::byte* const> results);

   private:
    const RepeatedProgram& program_;
    Workspace workspace_;
    std::vector<const std::byte*> addresses_;
    std::int64_t runs_ = 0;
    std::optional<profiler::LoopMeter> meter_;
  };

 private:
  std::string name_;
  std::shared_ptr<const Executable> executable_;
  Storages parameters_;
  // Pending nodes, which are never evaluated.
  Tensor argument_;
  Tensors results_;
  // The argument's place among the parameters, or their count if no result depends on it.
  std::size_t position_;
};

}  // namespace steppe::runtime
