// The CPU device.
#include "runtime/device.h"

#include <cstring>

#include "compile/print.h"
#include "graph/interpreter.h"

namespace steppe {
namespace {
struct Plain : runtime::Executable {
  graph::Graph graph_;
  void run(std::span<const std::byte* const> parameters,
           std::span<std::byte* const> results) const override {
    graph::Arrays arguments;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      arguments.push_back(graph::Array::uninitialised(graph_.parameters[i].spec()));
      std::memcpy(arguments[i].data(), parameters[i], arguments[i].spec.bytes());
    }
    const graph::Arrays outputs = graph::interpret(graph_, arguments);
    for (std::size_t i = 0; i < results.size(); ++i)
      std::memcpy(results[i], outputs[i].data(), outputs[i].spec.bytes());
  }
  runtime::Work work() const override { return {}; }
  std::int64_t workspace_bytes() const override { return 0; }
  std::string dump() const override { return compile::print(graph_); }
};
struct Cpu : runtime::Device {
  std::shared_ptr<const runtime::Executable> load(const compile::Program& program) const override {
    auto plain = std::make_shared<Plain>();
    plain->graph_ = program.graph;
    return plain;
  }
};
}  // namespace
const runtime::Device& runtime::cpu_device() {
  static const Cpu cpu;
  return cpu;
}
compile::Program compile::optimise(const Program& program) { return program; }
}  // namespace steppe
