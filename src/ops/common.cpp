#include "ops/common.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "graph/size_log.h"
#include "steppe/math.h"

namespace steppe::ops {
namespace {

thread_local const char* current_op = nullptr;

}  // namespace

OpName::OpName(const char* name) : outermost_(current_op == nullptr) {
  if (!outermost_) return;
  current_op = name;
  if (graph::size_log != nullptr) graph::size_log->ops.emplace(name);
}

OpName::~OpName() {
  if (outermost_) current_op = nullptr;
}

const char* OpName::current() { return current_op != nullptr ? current_op : "steppe"; }

Words::Words(double number) {
  std::array<char, 32> digits{};
  text.assign(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

std::string message(std::initializer_list<Words> pieces) {
  std::string text = std::string(OpName::current()) + ": ";
  for (const Words& piece : pieces) text += piece.text;
  return text;
}

int resolve_axis(int axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail<AxisError>("axis ", axis, " is out of range for a tensor of rank ", rank);
  }
  return axis < 0 ? axis + rank : axis;
}

std::vector<int> axis_range(int first, int end) {
  std::vector<int> axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

std::vector<int> other_axes(const std::vector<int>& axes, int rank) {
  std::vector<int> others = axis_range(0, rank);
  for (const int axis : axes) std::erase(others, axis);
  return others;
}

Shape lengths(const Shape& shape, int first, std::optional<int> end) {
  return {shape.begin() + first, end ? shape.begin() + *end : shape.end()};
}

Shape with_length(Shape shape, int axis, std::int64_t length) {
  shape[axis] = length;
  return shape;
}

const Shape& checked(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    fail<ShapeError>("shape ", shape, " has more than ", kMaxRank, " axes");
  }
  std::int64_t bytes = size_of(DType::Float64);
  for (const std::int64_t length : shape) {
    if (length < 0) fail<ShapeError>("shape ", shape, " has a negative length");
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(length, 1), &bytes)) {
      fail<ShapeError>("shape ", shape, " has too many elements");
    }
  }
  return shape;
}

Tensor apart_from(const Tensor& x, const Tensor& result) {
  return result.is(x) && is_float(x.dtype()) ? prim::copy(x) : result;
}

Tensor along_axis(const Tensor& vector, int axis, int rank) {
  return prim::reshape(vector, with_length(Shape(rank, 1), axis, vector.size()));
}

std::pair<Tensor, int> axis_or_flat(const Tensor& x, std::optional<int> axis) {
  if (axis) return {x, resolve_axis(*axis, x.rank())};
  return {prim::reshape(x, {x.size()}), 0};
}

Tensor fold(Op op, const Tensor& x, std::vector<int> axes, bool keepdims) {
  if (axes.empty()) return unchanged(x);
  std::sort(axes.begin(), axes.end());
  Tensor folded = prim::reduce(op, x, axes);
  if (keepdims) return folded;
  Shape shape;
  for (const int axis : other_axes(axes, x.rank())) shape.push_back(x.shape()[axis]);
  return prim::reshape(folded, shape);
}

DType float_dtype(DType dtype) {
  if (is_float(dtype)) return dtype;
  if (size_of(dtype) == 1) return DType::Float16;
  return size_of(dtype) == 2 ? DType::Float32 : DType::Float64;
}

Tensor as_float(const Tensor& x) { return astype(x, float_dtype(x.dtype())); }

DType float_result(const Operand& a, const Operand& b) {
  const auto floated = [](const Operand& x) {
    return x.is_weak() ? x : Operand(as_float(x.tensor()));
  };
  return float_dtype(common_dtype(floated(a), floated(b)));
}

Tensor widened(const Tensor& x) { return astype(x, promote_types(x.dtype(), DType::Float32)); }

DType integer_like(DType dtype, bool is_signed) {
  const int doublings = std::countr_zero(static_cast<std::uint64_t>(size_of(dtype)));
  return static_cast<DType>(static_cast<int>(is_signed ? DType::Int8 : DType::UInt8) + doublings);
}

double largest_finite(DType dtype) {
  switch (dtype) {
    case DType::Float16: return 65504;
    case DType::BFloat16: return 0x1.FEp127;
    case DType::Float32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

Tensor as_indices(const Tensor& indices) {
  const DType dtype = indices.dtype();
  if (!is_integer(dtype)) fail<DTypeError>("indices must be integers, not ", dtype);
  if (dtype != DType::UInt64) return astype(indices, promote_types(dtype, DType::Int32));
  // The largest would otherwise turn negative, and so into range.
  return astype(minimum(indices, std::numeric_limits<std::int64_t>::max()), DType::Int64);
}

prim::Indexing indexing(int batch, bool wrap_negative) {
  return {.batch = batch, .wrap_negative = wrap_negative, .caller = OpName::current()};
}

Tensor binary(Op op, const Operand& a, const Operand& b, DType dtype) {
  if (a.shape() == b.shape()) return prim::apply(op, {a.as(dtype), b.as(dtype)});
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  return prim::apply(op,
                     {prim::broadcast(a.as(dtype), shape), prim::broadcast(b.as(dtype), shape)});
}

Tensor sqrt_flat_at_zero(const Tensor& x) {
  const Tensor zero = equal(x, 0);
  return where(zero, 0, sqrt(where(zero, 1, x)));
}

}  // namespace steppe::ops
