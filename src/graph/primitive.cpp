#include "graph/primitive.h"

#include <algorithm>

#include "graph/message.h"

namespace steppe::graph {

const Primitive& primitive(Op op) {
  static PrimitiveTable table = [] {
    PrimitiveTable defined;
    for (const auto define :
         {define_sources, define_elementwise, define_special, define_views, define_joins,
          define_windows, define_window_maxima, define_sum_products, define_reductions, define_dot,
          define_convolve, define_indexing, define_collectives, define_matrices, define_control}) {
      define(defined);
    }
    return defined;
  }();
  return table[op];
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
