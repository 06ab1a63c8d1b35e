// The primitives that put an axis in order, wholly or as far as its k most extreme elements.
#include <algorithm>
#include <numeric>

#include "graph/element_types.h"
#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/reductions.h"
#include "graph/primitives/scalar_math.h"

namespace steppe::graph {
namespace {

TensorSpec order_spec(const Node& node) {
  const Attributes& a = node.attributes;
  Shape shape = node.inputs[0].shape();
  check_axis(node, a.axis, shape);
  if (node.op == Op::ArgSort) return {DType::Int64, shape};
  if (a.fold != Op::Max && a.fold != Op::Min)
    throw ValueError(message("top_k: cannot rank by ", primitive(a.fold).name));
  if (a.count < 0 || a.count > shape[a.axis])
    throw ShapeError(
        message("top_k: axis ", a.axis, " of shape ", shape, " has no ", a.count, " elements"));
  shape[a.axis] = a.count;
  return {DType::Int64, shape};
}

// One sort serves every dtype, through a comparison of two elements by their offsets.
using IsBelow = bool (*)(const std::byte* in, std::int64_t a, std::int64_t b);

template <class T>
bool is_below(const std::byte* in, std::int64_t a, std::int64_t b) {
  const auto x = widen(reinterpret_cast<const T*>(in)[a]);
  const auto y = widen(reinterpret_cast<const T*>(in)[b]);
  return x < y || (scalar::is_nan(y) && !scalar::is_nan(x));
}

void order_reference(const Node& node, const Arrays& inputs, const Array& out) {
  const Attributes& a = node.attributes;
  const Lanes lanes = Lanes::along(inputs[0].spec, a.axis, a.axis);
  const IsBelow below = visit_dtype(lanes.dtype, []<class T>(T) -> IsBelow { return is_below<T>; });
  const std::int64_t kept = out.spec.shape[a.axis];
  const std::byte* const in = inputs[0].data();
  std::vector<std::int64_t> order(lanes.length);
  for (std::int64_t lane = 0; lane < lanes.outer * lanes.inner; ++lane) {
    const auto offset = [&](std::int64_t length, std::int64_t i) {
      return (lane / lanes.inner * length + i) * lanes.inner + lane % lanes.inner;
    };
    const std::int64_t first = offset(lanes.length, 0);
    std::iota(order.begin(), order.end(), 0);
    if (a.reverse) std::ranges::reverse(order);
    std::ranges::stable_sort(order, [&](std::int64_t i, std::int64_t j) {
      if (a.fold == Op::Max) std::swap(i, j);
      return below(in, first + i * lanes.inner, first + j * lanes.inner);
    });
    for (std::int64_t i = 0; i < kept; ++i) out.as<std::int64_t>()[offset(kept, i)] = order[i];
  }
}

std::vector<Split> order_splits(const Node& node) {
  return aligned_splits(node, {node.attributes.axis});
}

// A few vector passes find the candidates, and putting each in its place is scalar work. Both
// numbers are estimates.
Cost order_cost(const Node& node) {
  constexpr double kPasses = 3, kVisitsToPlace = 100;
  return {.elements = kPasses * static_cast<double>(node.inputs[0].size()) +
                      kVisitsToPlace * static_cast<double>(element_count(node.spec.shape))};
}

std::int64_t ordered_length(const Node& node) {
  return node.inputs[0].shape()[node.attributes.axis];
}

// A stable sort puts the smallest first and keeps equal elements in order. Read from its other end,
// it has the largest first and equal elements reversed. Sorting the mirrored axis instead reverses
// only the order of equal elements.
Tensor top_k_by_sorting(const Node& node, const Tensors& inputs) {
  const Attributes& a = node.attributes;
  if (a.count == 0) return prim::full(node.spec, 0);
  const std::int64_t length = ordered_length(node);
  const auto from_the_end = [&](const Tensor& x, const Shape& shape) {
    Shape start(shape.size(), 0), step(shape.size(), 1);
    start[a.axis] = length - 1;
    step[a.axis] = -1;
    return prim::slice(x, start, step, shape);
  };
  const bool mirrors = (a.fold == Op::Max) != a.reverse;
  const Tensor order =
      prim::arg_sort(mirrors ? from_the_end(inputs[0], inputs[0].shape()) : inputs[0], a.axis);
  const Tensor best = a.fold == Op::Max ? from_the_end(order, node.spec.shape)
                                        : prim::slice_axis(order, a.axis, 0, a.count);
  return mirrors ? prim::sub(prim::full_like(best, static_cast<double>(length - 1)), best) : best;
}

}  // namespace

void define_sorting(PrimitiveTable& table) {
  table[Op::ArgSort] = {.name = "argsort",
                        .spec = order_spec,
                        .reference = order_reference,
                        .splits = order_splits,
                        .vectorize = vectorize_by_fields,
                        .coding = {1, 1, field::kAxis},
                        .cost = order_cost,
                        .counted_length = ordered_length,
                        .gives_positions = true};
  table[Op::TopK] = {
      .name = "top_k",
      .spec = order_spec,
      .reference = order_reference,
      .splits = order_splits,
      .vectorize = vectorize_by_fields,
      .coding = {3, 1, field::kAxis | field::kFold | field::kCount | field::kReverse},
      .cost = order_cost,
      .decompose = top_k_by_sorting,
      .counted_length = ordered_length,
      .gives_positions = true};
}

}  // namespace steppe::graph
