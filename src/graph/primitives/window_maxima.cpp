// The primitives that move values from and to the first maximum of each window.
#include <cmath>
#include <cstring>
#include <limits>

#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/windows.h"

namespace steppe {

Tensor prim::pick_at_max(const Tensor& keys, const Tensor& values, const graph::Sliding& sliding) {
  return graph::record(Op::PickAtMax, {keys, values}, {.sliding = sliding});
}

Tensor prim::add_at_max(const Tensor& keys, const Tensor& values, const graph::Sliding& sliding) {
  return graph::record(Op::AddAtMax, {keys, values}, {.sliding = sliding});
}

namespace graph {
namespace {

TensorSpec maxima_spec(const Node& node) {
  check_wide_floats(node);
  const Sliding& sliding = node.attributes.sliding;
  const Shape& source = node.inputs[0].shape();
  Shape pooled = checked_windows(node, source);
  const auto own_axes = pooled.begin() + sliding.axis + sliding.rank();
  pooled.erase(own_axes, own_axes + sliding.rank());
  if (element_count(sliding.lengths) > std::numeric_limits<std::int32_t>::max()) {
    throw ShapeError(message(primitive(node.op).name, ": a window of shape ", sliding.lengths,
                             " has 2^31 elements or more"));
  }
  const bool picks = node.op == Op::PickAtMax;
  if (const Shape& wanted = picks ? source : pooled; node.inputs[1].shape() != wanted) {
    throw ShapeError(message(primitive(node.op).name, ": the values have shape ",
                             node.inputs[1].shape(), ", not ", wanted));
  }
  return {node.inputs[0].dtype(), picks ? pooled : source};
}

template <class T>
std::int64_t first_maximum(const T* keys, std::int64_t start, const Shape& offsets) {
  std::int64_t best = start;
  for (const std::int64_t offset : offsets) {
    if (std::isnan(keys[start + offset])) return start + offset;
    if (keys[start + offset] > keys[best]) best = start + offset;
  }
  return best;
}

template <class T>
void move_at_maxima(const Node& node, const Arrays& inputs, const Array& out) {
  const WindowGrid grid(inputs[0].spec.shape, node.attributes.sliding);
  const T* values = inputs[1].as<T>();
  std::int64_t pooled = 0;
  for (std::int64_t item = 0; item < grid.items; ++item) {
    for (const std::int64_t line : grid.line_offsets) {
      for (std::int64_t i = 0; i < grid.line_length * grid.columns; ++i, ++pooled) {
        const std::int64_t start =
            item * grid.item_size + line + i / grid.columns * grid.window_stride + i % grid.columns;
        const std::int64_t best = first_maximum(inputs[0].as<T>(), start, grid.element_offsets);
        if (node.op == Op::PickAtMax) {
          out.as<T>()[pooled] = values[best];
        } else {
          out.as<T>()[best] += values[pooled];
        }
      }
    }
  }
}

void maxima_reference(const Node& node, const Arrays& inputs, const Array& out) {
  std::memset(out.data(), 0, out.spec.bytes());
  (out.spec.dtype == DType::Float32 ? move_at_maxima<float> : move_at_maxima<double>)(node, inputs,
                                                                                      out);
}

template <auto kTranspose>
Tensor maxima_gradient(const Backward& b) {
  return b.operand == 0 ? Tensor() : kTranspose(b.inputs[0], b.cotangent, b.attributes.sliding);
}

}  // namespace

void define_window_maxima(PrimitiveTable& table) {
  const Coding coding{1, 2, field::kSliding};
  const auto cost = [](const Node& node) {
    const Shape& maxima = node.op == Op::PickAtMax ? node.spec.shape : node.inputs[1].shape();
    return Cost{.elements = static_cast<double>(element_count(maxima)) *
                            static_cast<double>(element_count(node.attributes.sliding.lengths))};
  };
  table[Op::PickAtMax] = {
      "pick_at_max",  maxima_spec,         maxima_reference, maxima_gradient<prim::add_at_max>,
      sliding_splits, vectorize_by_fields, coding,           cost};
  table[Op::AddAtMax] = {
      "add_at_max",   maxima_spec,         maxima_reference, maxima_gradient<prim::pick_at_max>,
      sliding_splits, vectorize_by_fields, coding,           cost};
}

}  // namespace graph
}  // namespace steppe
