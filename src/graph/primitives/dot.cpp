// The matrix product.
#include "graph/primitives/dot.h"

#include <algorithm>
#include <numeric>

#include "graph/element_types.h"
#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/quantised_dot.h"
#include "graph/primitives/views.h"
#include "graph/traverse.h"

namespace steppe::graph {
namespace {

template <class T>
void multiply(const DotAxes& axes, const T* a, const T* b, const T* addend, T* out, Op fold) {
  using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
  for (std::int64_t row = 0; row < axes.batch * axes.m; ++row) {
    const T* matrix = b + row / axes.m * axes.k * axes.n;
    for (std::int64_t column = 0; column < axes.n; ++column) {
      const std::int64_t position = row * axes.n + column;
      Total total = 0;
      for (std::int64_t i = 0; i < axes.k; ++i) {
        total += term_of_dot(fold, convert<Total>(a[row * axes.k + i]),
                             convert<Total>(matrix[i * axes.n + column]));
      }
      if (addend != nullptr) total += convert<Total>(addend[position]);
      out[position] = convert<T>(total);
    }
  }
}

TensorSpec dot_spec(const Node& node) {
  if (is_quantised_dot(node)) return quantised_dot_spec(node);
  const Shape& a = node.inputs[0].shape();
  const Shape& b = node.inputs[1].shape();
  const int batch = node.attributes.batch;
  const int contracted = node.attributes.contracted;
  const std::size_t shared = batch + contracted;
  if (batch < 0 || contracted < 0 || a.size() < shared || b.size() < shared ||
      part_of(a, 0, batch) != part_of(b, 0, batch) ||
      part_of(a, a.size() - contracted) != part_of(b, batch, shared)) {
    throw ShapeError(message("dot: shapes ", a, " and ", b, " do not share ", batch, " batch and ",
                             contracted, " contracted axes"));
  }
  const DType dtype = node.inputs[0].dtype();
  if (node.inputs[1].dtype() != dtype) {
    throw DTypeError(message("dot: ", dtype, " and ", node.inputs[1].dtype(), " differ"));
  }
  TensorSpec spec{node.attributes.dtype == DType::Float32 ? DType::Float32 : dtype,
                  joined(part_of(a, 0, a.size() - contracted), part_of(b, shared))};
  if (node.inputs.size() == 3 && node.inputs[2].spec() != spec) {
    throw ShapeError(message("dot: cannot add ", node.inputs[2].spec(), " to ", spec));
  }
  return spec;
}

void dot_reference(const Node& node, const Arrays& inputs, const Array& out) {
  if (is_quantised_dot(node)) return quantised_dot_reference(node, inputs, out);
  const Array a = inputs[0].converted_to(out.spec.dtype);
  const Array b = inputs[1].converted_to(out.spec.dtype);
  plain_dot(out.spec.dtype, DotAxes(node), a.data(), b.data(),
            inputs.size() == 3 ? inputs[2].data() : nullptr, out.data(), node.attributes.fold);
}

Tensor dot_gradient(const Backward& b) {
  const DotAxes axes(b.attributes, b.inputs);
  const int batch = axes.batch_axes;
  if (b.operand == 0) {
    return prim::dot(b.cotangent, swap_groups(b.inputs[1], batch, axes.k_axes), batch, axes.n_axes);
  }
  if (b.operand == 1) {
    return prim::dot(swap_groups(b.inputs[0], batch, axes.m_axes), b.cotangent, batch, axes.m_axes);
  }
  return b.cotangent;
}

std::vector<Split> dot_splits(const Node& node) {
  if (is_quantised_dot(node)) return quantised_dot_splits(node);
  const DotAxes axes(node);
  const int batch = axes.batch_axes;
  const int after_m = batch + axes.m_axes;
  std::vector<Split> splits;
  for (int i = 0; i < batch; ++i) splits.push_back({{i, i}, {i}});
  for (int i = batch; i < after_m; ++i) splits.push_back({{i, kWhole}, {i}});
  for (int i = 0; i < axes.n_axes; ++i) {
    splits.push_back({{kWhole, batch + axes.k_axes + i}, {after_m + i}});
  }
  for (int i = 0; i < axes.k_axes; ++i) splits.push_back({{after_m + i, batch + i}, {kPartial}});
  if (node.inputs.size() == 3) {
    for (Split& split : splits) split.operands.push_back(split.results[0]);
  }
  return splits;
}

// Where one operand is shared, the batch axis becomes one more free axis of the other, so this
// stays one product.
Tensor vectorize_shared_dot(const Batching& b) {
  const Tensor &left = b.inputs[0], &right = b.inputs[1];
  const int batch = b.node->attributes.batch;
  const int contracted = b.node->attributes.contracted;
  if (is_quantised_dot(*key(b.node)) && b.mapped[0] && std::ranges::count(b.mapped, true) == 1)
    return record_like(b.node, b.inputs);
  if (b.inputs.size() != 2) return {};
  if (!b.mapped[1])
    return with_axis_moved(record_like(b.node, {with_axis_moved(left, 0, batch), right}), batch, 0);
  // A shared matrix times each element's vector. This order leaves nothing to transpose after.
  if (b.in_lockstep && left.rank() == 2 && right.rank() == 2 && contracted == 1)
    return record_like(b.node, {right, with_axis_moved(left, 0, 1)});
  return with_axis_moved(record_like(b.node, {left, with_axis_moved(right, 0, batch + contracted)}),
                         left.rank() - contracted, 0);
}

}  // namespace

DotAxes::DotAxes(const Attributes& attributes, const Tensors& inputs)
    : batch_axes(attributes.batch),
      m_axes(inputs[0].rank() - attributes.batch - attributes.contracted),
      k_axes(attributes.contracted),
      n_axes(inputs[1].rank() - attributes.batch - attributes.contracted) {
  const Shape& a = inputs[0].shape();
  const Shape b = inputs.size() == QuantisedDot::kOperands
                      ? QuantisedDot::shape_of_weights(attributes, inputs[1].shape())
                      : inputs[1].shape();
  batch = product_of(a, 0, batch_axes);
  m = product_of(a, batch_axes, batch_axes + m_axes);
  k = product_of(b, batch_axes, batch_axes + k_axes);
  n = product_of(b, batch_axes + k_axes, b.size());
}

void plain_dot(DType dtype, const DotAxes& axes, const std::byte* a, const std::byte* b,
               const std::byte* addend, std::byte* out, Op fold) {
  visit_dtype(dtype, [&]<class T>(T) {
    multiply(axes, reinterpret_cast<const T*>(a), reinterpret_cast<const T*>(b),
             reinterpret_cast<const T*>(addend), reinterpret_cast<T*>(out), fold);
  });
}

Tensor swap_groups(const Tensor& x, int batch, int first) {
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + batch, order.begin() + batch + first, order.end());
  return prim::transpose(x, order);
}

void define_dot(PrimitiveTable& table) {
  table[Op::Dot] = {.name = "dot",
                    .spec = dot_spec,
                    .reference = dot_reference,
                    .gradient = dot_gradient,
                    .splits = dot_splits,
                    .vectorize = vectorize_by_fields,
                    .coding = {1, 2, field::kProduct},
                    .cost =
                        [](const Node& node) {
                          return Cost{.flops = 2 *
                                               static_cast<double>(element_count(node.spec.shape)) *
                                               static_cast<double>(DotAxes(node).k)};
                        },
                    .vectorize_shared = vectorize_shared_dot,
                    .counted_length = [](const Node& node) { return DotAxes(node).k; }};
}

}  // namespace steppe::graph
