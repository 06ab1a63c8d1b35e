#include "graph/primitives/views.h"

#include <algorithm>
#include <numeric>

#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/traverse.h"

namespace steppe::graph {

std::optional<Layout> view_layout(const Node& view, const Layout& operand) {
  const Attributes& attributes = view.attributes;
  switch (view.op) {
    case Op::Reshape: return operand.reshaped(attributes.shape);
    case Op::Transpose: return operand.transposed(attributes.axes);
    case Op::Windows: return operand.slid(attributes.sliding);
    case Op::Slice: return operand.window(attributes.start, attributes.step, attributes.shape);
    case Op::Broadcast: {
      Layout out{attributes.shape, Shape(attributes.shape.size(), 0), operand.offset};
      const std::size_t added = out.shape.size() - operand.shape.size();
      for (std::size_t axis = 0; axis < operand.shape.size(); ++axis) {
        if (operand.shape[axis] != 1) out.strides[added + axis] = operand.strides[axis];
      }
      return out;
    }
    default: return operand;
  }
}

void check_window(const Node& node, const Shape& inner, const Shape& outer) {
  const Attributes& window = node.attributes;
  const std::size_t rank = outer.size();
  bool fits = inner.size() == rank && window.start.size() == rank && window.step.size() == rank;
  for (std::size_t axis = 0; fits && axis < rank; ++axis) {
    if (inner[axis] <= 0) continue;
    const std::int64_t first = window.start[axis];
    const std::int64_t step = window.step[axis];
    fits = step != 0 && first >= 0 && first < outer[axis] &&
           inner[axis] - 1 <= (step > 0 ? (outer[axis] - 1 - first) / step : -first / step);
  }
  if (!fits) {
    throw ShapeError(message(primitive(node.op).name, ": a window of shape ", inner, " at ",
                             window.start, " with steps ", window.step, " does not fit ", outer));
  }
}

std::vector<Split> window_splits(const Node& node) {
  std::vector<int> cut;
  for (int axis = 0; axis < node.spec.shape.size(); ++axis) {
    if (node.spec.shape[axis] != node.inputs[0].shape()[axis] || node.attributes.step[axis] != 1) {
      cut.push_back(axis);
    }
  }
  return aligned_splits(node, cut);
}

void drop_idle_steps(const Shape& inner, Attributes& window) {
  if (window.start.size() != inner.size() || window.step.size() != inner.size()) return;
  for (std::size_t axis = 0; axis < inner.size(); ++axis) {
    if (inner[axis] == 0) window.start[axis] = 0;
    if (inner[axis] <= 1) window.step[axis] = 1;
  }
}

Tensor with_axis_moved(const Tensor& x, int from, int to) {
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return prim::transpose(x, order);
}

std::vector<int> inverse_order(const std::vector<int>& order) {
  std::vector<int> inverse(order.size());
  for (int axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

void view_reference(const Node& node, const Arrays& inputs, const Array& out) {
  if (element_count(out.spec.shape) == 0) return;
  const Layout from = view_layout(node, Layout::c_order(inputs[0].spec.shape)).value();
  copy_strided(out.spec.dtype, from.shape, inputs[0].data() + from.offset * size_of(out.spec.dtype),
               from.strides, out.data(), c_order_strides(from.shape));
}

namespace {

TensorSpec broadcast_spec(const Node& node) {
  const Shape& from = node.inputs[0].shape();
  const Shape& to = node.attributes.shape;
  const auto fits = [](std::int64_t a, std::int64_t b) { return a == b || a == 1; };
  if (from.size() > to.size() || !std::equal(from.rbegin(), from.rend(), to.rbegin(), fits)) {
    throw ShapeError(message("broadcast: shape ", from, " cannot be broadcast to ", to));
  }
  return {node.inputs[0].dtype(), to};
}

// The operand's axis that a Broadcast's axis shows, or kWhole where it repeats.
int broadcast_source(const Shape& from, const Shape& to, int axis) {
  const int source = axis - static_cast<int>(to.size() - from.size());
  return source >= 0 && from[source] == to[axis] ? source : kWhole;
}

Tensor broadcast_gradient(const Backward& b) {
  std::vector<int> repeated;
  for (int axis = 0; axis < b.output.rank(); ++axis) {
    if (broadcast_source(b.input().shape(), b.output.shape(), axis) == kWhole) {
      repeated.push_back(axis);
    }
  }
  return prim::reshape(prim::reduce(Op::Add, b.cotangent, repeated), b.input().shape());
}

std::vector<Split> broadcast_splits(const Node& node) {
  std::vector<Split> splits;
  for (int axis = 0; axis < node.spec.shape.size(); ++axis) {
    splits.push_back({{broadcast_source(node.inputs[0].shape(), node.spec.shape, axis)}, {axis}});
  }
  return splits;
}

TensorSpec reshape_spec(const Node& node) {
  const Tensor& x = node.inputs[0];
  double count = 1;  // Exact where it matters, and cannot overflow.
  for (const std::int64_t length : node.attributes.shape) count *= static_cast<double>(length);
  if (count != static_cast<double>(x.size())) {
    throw ShapeError(
        message("reshape: shape ", x.shape(), " cannot become ", node.attributes.shape));
  }
  return {x.dtype(), node.attributes.shape};
}

// An axis of the operand matches an axis of the result if the axes before each hold equally many
// elements.
std::vector<Split> reshape_splits(const Node& node) {
  const Shape& from = node.inputs[0].shape();
  const Shape& to = node.spec.shape;
  std::vector<Split> splits;
  for (int i = 0; i < from.size(); ++i) {
    for (int j = 0; j < to.size(); ++j) {
      if (from[i] > 1 && to[j] > 1 && product_of(from, 0, i) == product_of(to, 0, j)) {
        splits.push_back({{i}, {j}});
      }
    }
  }
  return splits;
}

TensorSpec transpose_spec(const Node& node) {
  const Tensor& x = node.inputs[0];
  const std::vector<int>& order = node.attributes.axes;
  bool valid = order.size() == x.rank();
  for (int axis = 0; axis < x.rank(); ++axis) {
    valid = valid && std::count(order.begin(), order.end(), axis) == 1;
  }
  if (!valid) {
    throw AxisError(message("transpose: ", Shape(order.begin(), order.end()),
                            " is no order of the axes of shape ", x.shape()));
  }
  return {x.dtype(), Layout::c_order(x.shape()).transposed(order).shape};
}

std::vector<Split> transpose_splits(const Node& node) {
  std::vector<Split> splits;
  for (int axis = 0; axis < node.spec.shape.size(); ++axis) {
    splits.push_back({{node.attributes.axes[axis]}, {axis}});
  }
  return splits;
}

TensorSpec slice_spec(const Node& node) {
  check_window(node, node.attributes.shape, node.inputs[0].shape());
  return {node.inputs[0].dtype(), node.attributes.shape};
}

Tensor vectorize_broadcast(const Tensor& node, Tensors inputs) {
  const Tensor& one = node->inputs[0];
  inputs[0] = prim::reshape(inputs[0], joined(part_of(inputs[0].shape(), 0, 1),
                                              Shape(node.rank() - one.rank(), 1), one.shape()));
  return vectorize_by_fields(node, std::move(inputs));
}

Tensor vectorize_transpose(const Tensor& node, Tensors inputs) {
  Attributes attributes = with_leading_axis(*key(node), inputs[0].shape()[0]);
  attributes.axes.insert(attributes.axes.begin(), 0);
  return record_like(node, std::move(inputs), std::move(attributes));
}

}  // namespace

void define_views(PrimitiveTable& table) {
  // It has no gradient: it is how stop_gradient and the read of a variable are recorded.
  table[Op::Identity] = {.name = "identity",
                         .spec = [](const Node& node) { return node.inputs[0].spec(); },
                         .reference = view_reference,
                         .splits = [](const Node& node) { return aligned_splits(node); },
                         .vectorize = vectorize_by_fields,
                         .coding = {1, 1}};
  table[Op::Broadcast] = {"broadcast",          broadcast_spec,   view_reference,
                          broadcast_gradient,   broadcast_splits, vectorize_broadcast,
                          {1, 1, field::kShape}};
  table[Op::Reshape] = {
      "reshape",
      reshape_spec,
      view_reference,
      [](const Backward& b) { return prim::reshape(b.cotangent, b.input().shape()); },
      reshape_splits,
      vectorize_by_fields,
      {1, 1, field::kShape}};
  table[Op::Transpose] = {"transpose",
                          transpose_spec,
                          view_reference,
                          [](const Backward& b) {
                            return prim::transpose(b.cotangent, inverse_order(b.attributes.axes));
                          },
                          transpose_splits,
                          vectorize_transpose,
                          {1, 1, field::kAxes}};
  table[Op::Slice] = {
      "slice",
      slice_spec,
      view_reference,
      [](const Backward& b) {
        return prim::pad(b.cotangent, b.attributes.start, b.attributes.step, b.input().shape());
      },
      window_splits,
      vectorize_by_fields,
      {.version = 1,
       .operands = 1,
       .fields = field::kShape | field::kStart | field::kStep,
       .validate = [](const Tensors&, Attributes& a) { drop_idle_steps(a.shape, a); }}};
}

}  // namespace steppe::graph
