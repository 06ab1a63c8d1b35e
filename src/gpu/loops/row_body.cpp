#include "gpu/loops/row_body.h"

#include <algorithm>
#include <cmath>

#include "compile/rewrite.h"
#include "compile/rows/block.h"
#include "gpu/regions.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::Op;

// A long fold with few results is done in two rounds, so that many threads share the first.
Tensor fold_along(Op fold, const Tensor& x, const std::vector<int>& axes) {
  constexpr std::int64_t kShort = 32, kEnoughThreads = 512;
  std::int64_t length = 1;
  std::vector<int> order;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
  }
  for (const int axis : axes) length *= x.shape()[axis];
  const std::int64_t count = x.size() / length;
  const auto root = static_cast<std::int64_t>(std::sqrt(static_cast<double>(length)));
  const std::int64_t parts = std::min(root, kEnoughThreads / count);
  if (length <= kShort || parts < 2) return prim::reduce(fold, x, axes);

  const Tensor terms =
      prim::reshape(prim::transpose(x, graph::joined(order, axes)), {count, length});
  const std::int64_t each = length / parts, even = each * parts;
  const Tensor most = prim::reshape(prim::slice_axis(terms, 1, 0, even), {count, each, parts});
  Tensor rest = prim::reshape(prim::reduce(fold, most, {1}), {count, parts});
  if (even < length)
    rest = prim::concat({rest, prim::slice_axis(terms, 1, even, length - even)}, 1);
  return prim::reduce(fold, rest, {1});
}

// A Cumsum in which each element adds up all earlier ones by itself. That is quadratic, but a row
// is short.
Tensor running_sums(const Tensor& x, int axis) {
  const std::int64_t length = x.shape()[axis],
                     inner = element_count(graph::part_of(x.shape(), axis + 1));
  const Shape pairs{x.size() / length / inner, length, length, inner};
  const auto positions = [&](const Shape& shape) {
    return prim::broadcast(prim::reshape(prim::iota(DType::Int32, length), shape), pairs);
  };
  const Tensor terms = prim::broadcast(prim::reshape(x, {pairs[0], 1, length, inner}), pairs);
  const Tensor is_later = prim::less(positions({1, length, 1, 1}), positions({1, 1, length, 1}));
  return fold_along(Op::Add, prim::select(is_later, prim::full_like(terms, 0), terms), {2});
}

class Normaliser {
 public:
  explicit Normaliser(const RowBody& body) : body_(body), rewriter_(body.graph) {}

  graph::Graph run() {
    return rewriter_.run([&](const Tensor& node) {
      const Tensors inputs = rewriter_(node->inputs);
      if (node->op != Op::Dot && node->op != Op::Reduce && node->op != Op::Cumsum)
        return graph::record_like(node, inputs);
      const Tensor found = node->op == Op::Dot ? product(node, inputs) : sums(node, inputs[0]);
      const Tensor result = prim::cast(prim::reshape(found, node.shape()), node.dtype());
      return inputs.size() == 3 ? prim::add(result, inputs[2]) : result;
    });
  }

 private:
  static Tensor sums(const Tensor& node, const Tensor& x) {
    const graph::Attributes& a = node->attributes;
    const Tensor terms = prim::cast(x, widened(node.dtype()));
    return node->op == Op::Reduce ? fold_along(a.fold, terms, a.axes) : running_sums(terms, a.axis);
  }

  bool is_weights(const Tensor& value) const {
    const int position = body_.position_of(under_views(value));
    return position >= body_.layout.first_invariant() &&
           position < std::ssize(body_.graph.parameters) &&
           body_.split.operands[position] == graph::kWhole && is_float(value.dtype());
  }

  Tensor product(const Tensor& node, const Tensors& inputs) const {
    const graph::DotAxes axes(*key(node));
    const auto times_weights = [&](const Tensor& vector, const Tensor& weights) {
      graph::Attributes attributes{.contracted = 1};
      if (is_half(vector.dtype())) attributes.dtype = DType::Float32;
      return graph::record(Op::Dot, {prim::reshape(vector, {axes.k}), weights}, attributes);
    };
    if (axes.batch == 1 && axes.k > 1) {
      if (axes.m == 1 && axes.n > 1 && is_weights(node->inputs[1]))
        return times_weights(inputs[0], prim::reshape(inputs[1], {axes.k, axes.n}));
      if (axes.n == 1 && axes.m > 1 && is_weights(node->inputs[0]))
        return times_weights(inputs[1],
                             prim::transpose(prim::reshape(inputs[0], {axes.m, axes.k}), {1, 0}));
    }
    const auto factor = [&](const Tensor& x, std::int64_t m, std::int64_t n) {
      return prim::cast(prim::broadcast(prim::reshape(x, {axes.batch, m, axes.k, n}),
                                        {axes.batch, axes.m, axes.k, axes.n}),
                        widened(node.dtype()));
    };
    const Tensor terms = prim::mul(factor(inputs[0], axes.m, 1), factor(inputs[1], 1, axes.n));
    return axes.k == 1 ? terms : fold_along(Op::Add, terms, {2});
  }

  const RowBody& body_;
  compile::Rewriter rewriter_;
};

bool has_a_form(const Tensor& node, const Traits& traits) {
  if (graph::has_several_results(node->op) || node->op == Op::Result || node.size() == 0 ||
      runs_on_host(node, traits) || (node.dtype() == DType::Float64 && !traits.has_float64)) {
    return false;
  }
  return node->inputs.empty() || graph::is_view(node->op) || graph::is_elementwise(node->op) ||
         node->op == Op::Concat || node->op == Op::Pad || node->op == Op::Gather ||
         node->op == Op::Reduce || node->op == Op::Cumsum || node->op == Op::Dot;
}

}  // namespace

int RowBody::position_of(const Tensor& node) const {
  const auto is_it = [&](const Tensor& parameter) { return parameter.is(node); };
  return static_cast<int>(std::ranges::find_if(graph.parameters, is_it) - graph.parameters.begin());
}

bool RowBody::is_carry(const Tensor& node) const {
  return node->op == Op::Parameter && position_of(node) < layout.carries;
}

std::vector<std::int64_t> row_counts(const graph::Node& scan, const Traits& traits) {
  // The kernel's writer recurses along the body, and the driver compiles a larger kernel slowly.
  // The limit is an estimate.
  constexpr std::size_t kMostNodes = 1200;
  const graph::Graph& body = *scan.attributes.bodies[0];
  const graph::ScanLayout& layout = scan.attributes.scan;
  const Tensors stepped = graph::part_of(body.parameters, 0, layout.first_invariant());
  const Tensors nodes = graph::sorted_nodes(graph::joined(body.results, stepped));
  const auto is_known = [&](const Tensor& node) { return has_a_form(node, traits); };
  if (layout.length == 0 || nodes.size() > kMostNodes || !std::ranges::all_of(nodes, is_known))
    return {};
  const Tensors seeds = layout.carries > 0 ? graph::part_of(stepped, 0, layout.carries) : stepped;
  Shape counts;
  if (!seeds.empty()) counts = std::ranges::max(seeds, {}, &Tensor::size).shape();
  std::erase(counts, 1);
  counts.push_back(1);
  return counts;
}

std::optional<RowBody> row_body(const graph::Node& scan, std::int64_t rows) {
  constexpr std::int64_t kMostElements = std::int64_t{1} << 30;
  RowBody body{rows,
               {std::vector(scan.inputs.size(), graph::kWhole),
                std::vector(scan.results.size(), graph::kWhole)},
               scan.attributes.scan,
               *scan.attributes.bodies[0]};
  if (rows > 1) {
    const Tensor whole =
        graph::record(Op::Scan, graph::parameters_like(scan.inputs), scan.attributes);
    compile::SplitFinder finder;
    const std::vector<compile::Member>& ways = finder(whole, rows);
    const auto way = std::ranges::find_if(ways, [](const compile::Member& member) {
      return std::ranges::count(member.split.results, graph::kPartial) == 0;
    });
    if (way == ways.end()) return std::nullopt;
    body.split = way->split;
    Tensors parts;
    for (std::size_t i = 0; i < scan.inputs.size(); ++i) {
      parts.push_back(graph::parameter(
          compile::resized(scan.inputs[i].spec(), body.split.operands[i], rows, 1)));
    }
    body.graph = *compile::resized(whole, parts, &*way, rows, 1)->attributes.bodies[0];
  }
  body.graph = Normaliser(body).run();
  const auto is_too_large = [](const Tensor& node) { return node.size() >= kMostElements; };
  if (std::ranges::any_of(graph::sorted_nodes(body.graph.results), is_too_large))
    return std::nullopt;
  return body;
}

}  // namespace steppe::gpu
