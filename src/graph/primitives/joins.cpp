// The primitives that place their operands inside a larger result.
#include "graph/primitives/joins.h"

#include <cstring>

#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/views.h"

namespace steppe::graph {
namespace {

void place(const Array& part, const Layout& target, const Array& out) {
  if (element_count(target.shape) == 0) return;
  copy_strided(out.spec.dtype, target.shape, part.data(), c_order_strides(target.shape),
               out.data() + target.offset * size_of(out.spec.dtype), target.strides);
}

TensorSpec concat_spec(const Node& node) {
  if (node.inputs.empty()) throw ValueError("concatenate: needs at least one array");
  const int axis = node.attributes.axis;
  const TensorSpec& first = node.inputs[0].spec();
  check_axis(node, axis, first.shape);
  TensorSpec joined = first;
  joined.shape[axis] = 0;
  for (const Tensor& part : node.inputs) {
    Shape shape = part.shape();
    if (shape.size() == first.shape.size()) shape[axis] = first.shape[axis];
    if (shape != first.shape) {
      throw ShapeError(message("concatenate: shapes ", first.shape, " and ", part.shape(),
                               " differ outside axis ", axis));
    }
    if (part.dtype() != first.dtype) {
      throw DTypeError(message("concatenate: ", first.dtype, " and ", part.dtype(), " differ"));
    }
    joined.shape[axis] += part.shape()[axis];
  }
  return joined;
}

void concat_reference(const Node& node, const Arrays& inputs, const Array& out) {
  const int axis = node.attributes.axis;
  std::int64_t start = 0;
  for (const Array& part : inputs) {
    place(part, Layout::c_order(out.spec.shape).along(axis, start, part.spec.shape[axis]), out);
    start += part.spec.shape[axis];
  }
}

Tensor concat_gradient(const Backward& b) {
  const int axis = b.attributes.axis;
  const std::int64_t start = starts_of_parts(b.output, b.inputs, axis)[b.operand];
  return prim::slice_axis(b.cotangent, axis, start, b.input().shape()[axis]);
}

TensorSpec pad_spec(const Node& node) {
  check_window(node, node.inputs[0].shape(), node.attributes.shape);
  return {node.inputs[0].dtype(), node.attributes.shape};
}

void pad_reference(const Node& node, const Arrays& inputs, const Array& out) {
  std::memset(out.data(), 0, out.spec.bytes());
  const Attributes& window = node.attributes;
  place(inputs[0],
        Layout::c_order(out.spec.shape).window(window.start, window.step, inputs[0].spec.shape),
        out);
}

}  // namespace

void define_joins(PrimitiveTable& table) {
  table[Op::Concat] = {
      "concatenate",
      concat_spec,
      concat_reference,
      concat_gradient,
      [](const Node& node) { return aligned_splits(node, {node.attributes.axis}); },
      vectorize_by_fields,
      {1, kAnyNumber, field::kAxis}};
  table[Op::Pad] = {"pad",
                    pad_spec,
                    pad_reference,
                    [](const Backward& b) {
                      return prim::slice(b.cotangent, b.attributes.start, b.attributes.step,
                                         b.input().shape());
                    },
                    window_splits,
                    vectorize_by_fields,
                    {.version = 1,
                     .operands = 1,
                     .fields = field::kShape | field::kStart | field::kStep,
                     .validate = [](const Tensors& operands, Attributes& a) {
                       drop_idle_steps(operands[0].shape(), a);
                     }}};
}

}  // namespace steppe::graph
