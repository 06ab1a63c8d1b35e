// Which primitives make a GPU wait for the host. It only lowers them, and so needs no GPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "gpu/builder.h"
#include "gpu/passes/passes.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/collectives.h"
#include "graph/primitives/fourier.h"
#include "graph/primitives/matrices.h"
#include "graph/primitives/windows.h"
#include "graph/trace_frame.h"
#include "graph/traverse.h"
#include "steppe/steppe.h"

namespace steppe::testing {
namespace {

using graph::Op;
using Names = std::set<std::string_view>;

// Each op of the table that takes up to three operands like `x`, and needs no attributes.
Tensors plain_ops_on(const Tensor& x) {
  Tensors results;
  for (int number = 0; number < graph::kOpCount; ++number) {
    const auto op = static_cast<Op>(number);
    if (op <= Op::Bitcast || (op > Op::Identity && !graph::is_on_matrices(op))) continue;
    for (std::size_t count = 1; count <= 3; ++count) {
      try {
        results.push_back(graph::record(op, Tensors(count, x)));
      } catch (const Error&) {
        continue;
      }
    }
  }
  return results;
}

Tensors every_op(const Tensors& arguments) {
  const Tensor& x = arguments[0];
  const Tensor words = prim::cast(x, DType::UInt32), narrow = prim::cast(x, DType::Float32);
  const Tensor row = prim::slice_axis(x, 0, 0, 1), positions = prim::iota(DType::Int32, 4);
  const graph::Sliding sliding{0, {2}, {1}, {1}};
  const Tensor maxima = prim::pick_at_max(x, x, sliding), is_low = less(sum(x), 0);
  const prim::Corner corner{
      {0, 1},
      {0},
      {prim::check_index(prim::cast(sum(x), DType::Int32), 4, 2, {.wrap_negative = false})}};
  const auto once = [](const Tensors& now) { return Tensors{sin(now[0])}; };
  return graph::joined(
      plain_ops_on(x), plain_ops_on(words),
      Tensors{prim::fft(row, row), prim::rfft(row), prim::rfft_transposed(row, row, 6),
              prim::bitcast(words, DType::Int32), where(is_low, x, -x), prim::transpose(x, {1, 0}),
              prim::concat({x, x}, 0), prim::pad(x, {1, 1}, {1, 1}, {6, 6}),
              prim::add_windows(prim::windows(x, sliding), sliding, x.shape()),
              prim::add_at_max(x, maxima, sliding),
              graph::record(Op::SumProducts, {x, x}, {.axes = {0}, .fold = Op::Add}),
              prim::arg_max(x, 0), prim::cumsum(x, 0), prim::arg_sort(x, 0),
              prim::top_k(Op::Max, x, 0, 2),
              prim::update_slice(Op::Add, x, prim::slice_at(x, corner, {2, 3}), corner),
              prim::dot(narrow, narrow, 0, 1),
              prim::scatter(Op::Add, x, positions, prim::gather(x, positions, {}), {}),
              prim::all_reduce(Op::Add, x)},
      cond(
          is_low, [&] { return once({x}); }, [&] { return Tensors{x}; }),
      scan([&](const Tensors& now, const Tensors&) { return ScanResult{once(now)}; }, {x}, {x})
          .carry,
      while_loop([](const Tensors& now) { return less(sum(now[0]), 0); }, once, {x}));
}

graph::Graph graph_of_every_op() {
  return graph::trace_body(every_op, {{DType::Float64, {4, 4}}}, graph::Numbers::Inline).graph;
}

bool reads_back(const graph::Graph& graph, const gpu::Traits& traits) {
  gpu::Builder builder(traits);
  lowering::Places parameters;
  for (const Tensor& x : graph.parameters) parameters.push_back(builder.argument(x.spec(), false));
  const lowering::Sink sink{builder.argument(graph.results[0].spec(), false)};
  builder.lower(gpu::expand(gpu::decompose(graph), traits), parameters, {sink});
  return std::ranges::any_of(builder.finish().steps, &gpu::Step::reads_back);
}

Names ops_that_need_the_host(const gpu::Traits& traits) {
  const graph::Graph all = graph_of_every_op();
  Names names;
  for (const Tensor& value : graph::sorted_nodes(all.results)) {
    if (value->inputs.empty() || graph::has_several_results(value->op)) continue;
    const Tensor& node = value->op == Op::Result ? value->inputs[0] : value;
    graph::Graph alone{graph::parameters_like(node->inputs)};
    alone.results = graph::Substitution(node->inputs, alone.parameters).rebuild_all({value});
    if (reads_back(alone, traits)) names.insert(graph::primitive(node->op).name);
  }
  return names;
}

TEST(OnAGpu, OnlyTheseOpsNeedTheHost) {
  const gpu::Traits traits{.shared_bytes = 32 << 10};
  EXPECT_EQ(ops_that_need_the_host(traits),
            (Names{"all_reduce", "eig", "eigh", "svd", "while_loop"}));
}

TEST(OnAGpu, EveryOpOfTheTableIsTried) {
  // The first three are gone before a program is lowered. Passes make the others, only for a GPU.
  // A Print gives a new number each time, and has a test of its own.
  std::set<Op> tried{Op::Data,     Op::Call,      Op::CustomGradient,
                     Op::Convolve, Op::RowBlocks, Op::Print};
  for (const Tensor& node : graph::sorted_nodes(graph_of_every_op().results))
    tried.insert(node->op);
  for (int number = 0; number < graph::kOpCount; ++number) {
    const auto op = static_cast<Op>(number);
    EXPECT_TRUE(tried.contains(op)) << graph::primitive(op).name;
  }
}

}  // namespace
}  // namespace steppe::testing
