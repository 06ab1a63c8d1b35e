#include "graph/primitive.h"

#include <algorithm>

#include "graph/message.h"
#include "graph/prim.h"
#include "graph/traverse.h"

namespace steppe::graph {

// One for each file of primitives/.
using Family = void(PrimitiveTable&);
Family define_sources, define_elementwise, define_special, define_views, define_joins,
    define_windows, define_window_maxima, define_sum_products, define_reductions, define_sorting,
    define_dot, define_convolve, define_indexing, define_slices, define_collectives, define_effects,
    define_matrices, define_fourier, define_control, define_calls;

const Primitive& primitive(Op op) {
  static PrimitiveTable table = [] {
    PrimitiveTable defined;
    for (Family* const define :
         {define_sources,    define_elementwise, define_special,       define_views,
          define_joins,      define_windows,     define_window_maxima, define_sum_products,
          define_reductions, define_sorting,     define_dot,           define_convolve,
          define_indexing,   define_slices,      define_collectives,   define_effects,
          define_matrices,   define_fourier,     define_control,       define_calls}) {
      define(defined);
    }
    return defined;
  }();
  return table[op];
}

Cost cost_of(const Node& node) {
  if (const auto cost = primitive(node.op).cost) return cost(node);
  if (node.inputs.empty() || is_view(node.op) || has_several_results(node.op) ||
      node.op == Op::Result)
    return {};
  return {.elements = static_cast<double>(element_count(node.spec.shape))};
}

Tensor Batching::batched(int operand) const {
  const Tensor& input = inputs[operand];
  return mapped[operand] ? input : prim::broadcast(input, joined(Shape{length}, input.shape()));
}

Attributes with_leading_axis(const Node& node, std::int64_t length) {
  const Coding& coding = primitive(node.op).coding;
  Attributes a = node.attributes;
  if (coding.has(field::kShape)) a.shape.insert(a.shape.begin(), length);
  if (coding.has(field::kStart)) a.start.insert(a.start.begin(), 0);
  if (coding.has(field::kStep)) a.step.insert(a.step.begin(), 1);
  for (int& axis : a.axes) ++axis;
  if (coding.has(field::kAxis)) ++a.axis;
  if (coding.has(field::kProduct | field::kIndexing)) ++a.batch;
  if (coding.has(field::kSliding)) ++a.sliding.axis;
  return a;
}

Tensor vectorize_by_fields(const Tensor& node, Tensors inputs) {
  Attributes attributes = with_leading_axis(*key(node), inputs[0].shape()[0]);
  return record_like(node, std::move(inputs), std::move(attributes));
}

std::vector<Split> aligned_splits(const Node& node, const std::vector<int>& excluded) {
  std::vector<Split> splits;
  for (int axis = 0; axis < node.spec.shape.size(); ++axis) {
    if (std::find(excluded.begin(), excluded.end(), axis) != excluded.end()) continue;
    splits.push_back({std::vector<int>(node.inputs.size(), axis), {axis}});
  }
  return splits;
}

void check_axis(const Node& node, int axis, const Shape& shape) {
  if (axis < 0 || axis >= shape.size()) {
    throw AxisError(
        message(primitive(node.op).name, ": axis ", axis, " is out of range for shape ", shape));
  }
}

}  // namespace steppe::graph
