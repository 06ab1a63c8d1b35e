// Random programs give the interpreter's results after every pass, and on the CPU.
#include <cstdlib>
#include <map>

#include "compile/band_windows.h"
#include "compile/passes.h"
#include "compile/print.h"
#include "graph/context.h"
#include "graph/interpreter.h"
#include "graph/packed_graph.h"
#include "graph/structure.h"
#include "graph/traverse.h"
#include "runtime/device.h"
#include "support/arrays.h"
#include "support/random_program.h"

namespace steppe::testing {
namespace {

// STEPPE_TEST_SEEDS asks for a longer run.
std::uint64_t seed_count() {
  const char* setting = std::getenv("STEPPE_TEST_SEEDS");
  return setting != nullptr ? std::strtoull(setting, nullptr, 10) : 400;
}

// The CPU's passes, but with row blocks and bands wherever possible, however little they gain.
std::vector<compile::Pass> passes_with_forced_blocks(int threads) {
  std::vector<compile::Pass> passes =
      graph::joined(compile::common_passes(), runtime::cpu_device().passes(0));
  const compile::Machine machine{
      .threads = threads, .cache_bytes = 512, .depth = 1, .fuse_everything = true};
  for (compile::Pass& pass : passes) {
    if (pass.name == "fuse_rows")
      pass.run = [machine](auto& program) { return compile::fuse_rows(program, machine); };
    if (pass.name == "band_windows")
      pass.run = [](auto& program) { return compile::band_windows(program.graph, 64); };
    if (pass.name == "recompute")
      pass.run = [machine](auto& program) { return compile::recompute(program.graph, machine); };
  }
  return passes;
}

graph::Encoding encoded(const graph::Graph& graph) {
  graph::Encoding encoding;
  graph::encode_graph(graph, encoding);
  return encoding;
}

TEST(RandomPrograms, EveryPassKeepsTheResultsAndIsReached) {
  const std::vector<std::string> isas = config::available_isas();
  std::map<std::string_view, int> changes;
  int with_several_regions = 0;
  for (std::uint64_t seed = 0; seed < seed_count(); ++seed) {
    SCOPED_TRACE(seed);
    const Settings settings(isas[seed % isas.size()], static_cast<int>(seed / 4 % 4) + 1);
    auto [program, arguments] = random_program(seed, DType::Float64);
    const graph::Arrays expected = graph::interpret(program.graph, arguments);
    for (const compile::Pass& pass : passes_with_forced_blocks(config::threads())) {
      const graph::Encoding before = encoded(program.graph);
      program = compile::run_passes(program, {pass});
      const bool changed = encoded(program.graph) != before;
      changes[pass.name] += changed ? 1 : 0;
      if (!changed) continue;
      ASSERT_TRUE(are_close(graph::interpret(program.graph, arguments), expected, 1e-10))
          << "after " << pass.name;
    }
    ASSERT_TRUE(are_close(run_on_cpu(program, arguments), expected, 1e-10));
    ASSERT_EQ(encoded(graph::PackedGraph(program.graph).unpack()), encoded(program.graph));
    with_several_regions += count_of("row_blocks", compile::print(program.graph)) > 1 ? 1 : 0;
  }
  for (const auto& [name, count] : changes) EXPECT_GE(count, 20) << name;
  EXPECT_GE(with_several_regions, 20);
}

TEST(RandomPrograms, CompiledAsUsualTheyMatchTheInterpreter) {
  const std::vector<std::string> isas = config::available_isas();
  for (std::uint64_t seed = seed_count(); seed < 2 * seed_count(); ++seed) {
    SCOPED_TRACE(seed);
    const Settings settings(isas[seed % isas.size()], static_cast<int>(seed / 8 % 3) + 1);
    const bool single = seed / 4 % 2 == 0;
    const auto [program, arguments] =
        random_program(seed, single ? DType::Float32 : DType::Float64);
    const compile::Program compiled = compile::run_passes(
        program, graph::joined(compile::common_passes(), runtime::cpu_device().passes(0)));
    ASSERT_TRUE(are_close(run_on_cpu(compiled, arguments),
                          graph::interpret(program.graph, arguments), single ? 1e-4 : 1e-10));
  }
}

}  // namespace
}  // namespace steppe::testing
