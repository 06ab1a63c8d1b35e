// The primitives that work along axes.
#include "graph/primitives/reductions.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "graph/element_types.h"
#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/scalar_math.h"
#include "graph/primitives/views.h"

namespace steppe::graph {
namespace {

// Calls fn(first element, its offset, the lane's number) for each lane.
template <class T, class Fn>
void for_each_lane(const Lanes& lanes, const std::byte* in, Fn&& fn) {
  for (std::int64_t outer = 0; outer < lanes.outer; ++outer) {
    for (std::int64_t inner = 0; inner < lanes.inner; ++inner) {
      const std::int64_t offset = outer * lanes.length * lanes.inner + inner;
      fn(reinterpret_cast<const T*>(in) + offset, offset, outer * lanes.inner + inner);
    }
  }
}

// Floats are summed in double, and integers modulo 2^64.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;

template <class T>
T fold_lane(Op fold, const T* lane, std::int64_t length, std::int64_t stride) {
  if (fold == Op::Add || fold == Op::Mul) {
    Total<T> total = fold == Op::Add ? 0 : 1;
    for (std::int64_t i = 0; i < length; ++i) {
      const auto value = convert<Total<T>>(lane[i * stride]);
      total = fold == Op::Add ? total + value : total * value;
    }
    return convert<T>(total);
  }
  Wide<T> best = widen(lane[0]);
  for (std::int64_t i = 1; i < length; ++i) {
    const Wide<T> value = widen(lane[i * stride]);
    best = fold == Op::Max ? scalar::max(best, value) : scalar::min(best, value);
  }
  return convert<T>(best);
}

void reduce_lanes(Op fold, const Lanes& lanes, const std::byte* in, std::byte* out) {
  visit_dtype(lanes.dtype, [&]<class T>(T) {
    for_each_lane<T>(lanes, in, [&](const T* lane, std::int64_t, std::int64_t number) {
      reinterpret_cast<T*>(out)[number] = fold_lane(fold, lane, lanes.length, lanes.inner);
    });
  });
}

void arg_max_lanes(Op fold, const Lanes& lanes, const std::byte* in, std::byte* out) {
  visit_dtype(lanes.dtype, [&]<class T>(T) {
    for_each_lane<T>(lanes, in, [&](const T* lane, std::int64_t, std::int64_t number) {
      std::int64_t position = 0;
      Wide<T> best = widen(lane[0]);
      for (std::int64_t i = 1; i < lanes.length && !scalar::is_nan(best); ++i) {
        const Wide<T> value = widen(lane[i * lanes.inner]);
        if (scalar::is_nan(value) || (fold == Op::Max ? value > best : value < best)) {
          best = value;
          position = i;
        }
      }
      reinterpret_cast<std::int64_t*>(out)[number] = position;
    });
  });
}

void cumsum_lanes(Op, const Lanes& lanes, const std::byte* in, std::byte* out) {
  visit_dtype(lanes.dtype, [&]<class T>(T) {
    for_each_lane<T>(lanes, in, [&](const T* lane, std::int64_t offset, std::int64_t) {
      Total<T> total = 0;
      for (std::int64_t i = 0; i < lanes.length; ++i) {
        total += convert<Total<T>>(lane[i * lanes.inner]);
        reinterpret_cast<T*>(out)[offset + i * lanes.inner] = convert<T>(total);
      }
    });
  });
}

void check_not_empty(std::string_view name, const Shape& shape, int axis) {
  if (shape[axis] == 0) {
    throw ShapeError(message(name, ": axis ", axis, " of shape ", shape, " has no elements"));
  }
}

TensorSpec reduce_spec(const Node& node) {
  const Op fold = node.attributes.fold;
  if (fold != Op::Add && fold != Op::Mul && fold != Op::Max && fold != Op::Min) {
    throw ValueError(message("reduce: cannot fold with ", primitive(fold).name));
  }
  const Shape& shape = node.inputs[0].shape();
  TensorSpec spec = node.inputs[0].spec();
  int previous = -1;
  for (const int axis : node.attributes.axes) {
    check_axis(node, axis, shape);
    if (axis <= previous) throw AxisError(message("reduce: axis ", axis, " is out of order"));
    if (fold == Op::Max || fold == Op::Min) check_not_empty(primitive(fold).name, shape, axis);
    spec.shape[axis] = 1;
    previous = axis;
  }
  return spec;
}

// The kept axes and then the folded ones.
std::vector<int> folded_last(int rank, const std::vector<int>& folded) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(), [&](int axis) {
    return !std::binary_search(folded.begin(), folded.end(), axis);
  });
  return order;
}

void reduce_reference(const Node& node, const Arrays& inputs, const Array& out) {
  const TensorSpec& spec = inputs[0].spec;
  const std::vector<int>& axes = node.attributes.axes;
  const int rank = static_cast<int>(spec.shape.size());
  const Layout from = Layout::c_order(spec.shape).transposed(folded_last(rank, axes));
  const Array moved = Array::uninitialised({spec.dtype, from.shape});
  copy_strided(spec.dtype, from.shape, inputs[0].data(), from.strides, moved.data(),
               c_order_strides(from.shape));
  const Lanes lanes = Lanes::along(moved.spec, rank - static_cast<int>(axes.size()), rank - 1);
  reduce_lanes(node.attributes.fold, lanes, moved.data(), out.data());
}

// The product of all other elements, without dividing by a zero.
Tensor product_of_others(const Tensor& x, const std::vector<int>& axes) {
  const auto spread = [&](Op fold, const Tensor& values) {
    return prim::broadcast(prim::reduce(fold, values, axes), x.shape());
  };
  const Tensor zeros = prim::full_like(x, 0);
  const Tensor ones = prim::full_like(x, 1);
  const Tensor is_zero = prim::equal(x, zeros);
  const Tensor safe = prim::select(is_zero, ones, x);
  const Tensor rest = prim::div(spread(Op::Mul, safe), safe);
  const Tensor own_zero = prim::cast(is_zero, x.dtype());
  const Tensor other_zeros = prim::sub(spread(Op::Add, own_zero), own_zero);
  // A lone other zero enters as a factor, so that second derivatives see it.
  const Tensor zero_elements = prim::select(is_zero, x, zeros);
  const Tensor lone_zero = prim::sub(spread(Op::Add, zero_elements), zero_elements);
  return prim::mul(rest,
                   prim::select(prim::equal(other_zeros, zeros), ones,
                                prim::select(prim::equal(other_zeros, ones), lone_zero, zeros)));
}

Tensor reduce_gradient(const Backward& b) {
  const Shape& shape = b.input().shape();
  const std::vector<int>& axes = b.attributes.axes;
  if (b.attributes.fold == Op::Add) return prim::broadcast(b.cotangent, shape);
  if (b.attributes.fold == Op::Mul) {
    return prim::mul_or_zero(prim::broadcast(b.cotangent, shape),
                             product_of_others(b.input(), axes));
  }
  const Tensor chosen =
      prim::cast(prim::equal(b.input(), prim::broadcast(b.output, shape)), b.output.dtype());
  const Tensor share = prim::div_or_zero(b.cotangent, prim::reduce(Op::Add, chosen, axes));
  return prim::mul_or_zero(prim::broadcast(share, shape), chosen);
}

std::vector<Split> reduce_splits(const Node& node) {
  std::vector<Split> splits = aligned_splits(node, node.attributes.axes);
  if (node.attributes.fold == Op::Add) {
    for (const int axis : node.attributes.axes) splits.push_back({{axis}, {kPartial}});
  }
  return splits;
}

TensorSpec lane_spec(const Node& node) {
  const int axis = node.attributes.axis;
  TensorSpec spec = node.inputs[0].spec();
  check_axis(node, axis, spec.shape);
  if (node.op != Op::Cumsum) spec.dtype = DType::Int64;
  if (node.op == Op::ArgMax) {
    check_not_empty(node.attributes.fold == Op::Max ? "argmax" : "argmin", spec.shape, axis);
    spec.shape[axis] = 1;
  }
  return spec;
}

void lane_reference(const Node& node, const Arrays& inputs, const Array& out) {
  const int axis = node.attributes.axis;
  plain_lane_kernel(node.op)(node.attributes.fold, Lanes::along(inputs[0].spec, axis, axis),
                             inputs[0].data(), out.data());
}

std::vector<Split> lane_splits(const Node& node) {
  return aligned_splits(node, {node.attributes.axis});
}

Tensor cumsum_gradient(const Backward& b) {
  const int axis = b.attributes.axis;
  const Shape& shape = b.output.shape();
  Shape start(shape.size(), 0);
  Shape step(shape.size(), 1);
  start[axis] = std::max<std::int64_t>(shape[axis] - 1, 0);
  step[axis] = -1;
  const auto flip = [&](const Tensor& x) { return prim::slice(x, start, step, shape); };
  return flip(prim::cumsum(flip(b.cotangent), axis));
}

void validate_reduce(const Tensors&, Attributes& attributes) {
  if (attributes.axes.empty()) throw AxisError("it must have an axis");
}

void validate_arg_max(const Tensors&, Attributes& attributes) {
  if (attributes.fold != Op::Max && attributes.fold != Op::Min)
    throw ValueError("it must fold with maximum or minimum");
}

}  // namespace

Lanes Lanes::along(const TensorSpec& spec, int first_axis, int last_axis) {
  const Shape& shape = spec.shape;
  return {spec.dtype, product_of(shape, 0, first_axis),
          product_of(shape, first_axis, last_axis + 1),
          product_of(shape, last_axis + 1, shape.size())};
}

LaneKernel plain_lane_kernel(Op op) {
  switch (op) {
    case Op::ArgMax: return arg_max_lanes;
    case Op::Cumsum: return cumsum_lanes;
    default: return reduce_lanes;
  }
}

void define_reductions(PrimitiveTable& table) {
  table[Op::Reduce] = {.name = "reduce",
                       .spec = reduce_spec,
                       .reference = reduce_reference,
                       .gradient = reduce_gradient,
                       .splits = reduce_splits,
                       .vectorize = vectorize_by_fields,
                       .coding = {.version = 1,
                                  .operands = 1,
                                  .fields = field::kAxes | field::kFold,
                                  .validate = validate_reduce},
                       .cost = cost_of_reading<0>,
                       .counted_length = [](const Node& node) {
                         return node.inputs[0].size() /
                                std::max<std::int64_t>(element_count(node.spec.shape), 1);
                       }};
  table[Op::ArgMax] = {.name = "argmax",
                       .spec = lane_spec,
                       .reference = lane_reference,
                       .splits = lane_splits,
                       .vectorize = vectorize_by_fields,
                       .coding = {.version = 1,
                                  .operands = 1,
                                  .fields = field::kAxis | field::kFold,
                                  .validate = validate_arg_max},
                       .cost = cost_of_reading<0>,
                       .gives_positions = true};
  table[Op::Cumsum] = {
      .name = "cumsum",
      .spec = lane_spec,
      .reference = lane_reference,
      .gradient = cumsum_gradient,
      .splits = lane_splits,
      .vectorize = vectorize_by_fields,
      .coding = {1, 1, field::kAxis},
      .counted_length = [](const Node& node) { return node.spec.shape[node.attributes.axis]; }};
}

}  // namespace steppe::graph
