// What the composites share: error reporting, axis checks and broadcasting.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/prim.h"
#include "steppe/operand.h"

namespace steppe::ops {

using graph::Op;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

// Names the op that errors blame while it lives. The outermost wins, as the user called that one.
class OpName {
 public:
  explicit OpName(const char* name);
  ~OpName();
  OpName(const OpName&) = delete;
  OpName& operator=(const OpName&) = delete;

  static const char* current();

 private:
  bool outermost_;
};

// A piece of an error message.
struct Words {
  // NOLINTBEGIN(google-explicit-constructor)
  Words(const char* words) : text(words) {}
  Words(std::string_view words) : text(words) {}
  Words(std::string words) : text(std::move(words)) {}
  Words(std::integral auto number) : text(std::to_string(number)) {}
  Words(double number);
  Words(DType dtype) : text(name_of(dtype)) {}
  Words(const Shape& shape) : text(to_string(shape)) {}
  Words(const std::vector<int>& axes) : Words(Shape(axes.begin(), axes.end())) {}
  Words(const TensorSpec& spec) : text(to_string(spec)) {}
  // NOLINTEND(google-explicit-constructor)

  std::string text;
};

// The current op's name, then the pieces.
std::string message(std::initializer_list<Words> pieces);

template <class Exception, class... Pieces>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Pieces&... pieces) {
  throw Exception(message({Words(pieces)...}));
}

// Counts from the front. Throws AxisError.
int resolve_axis(int axis, int rank);
// first, first + 1, ..., end - 1.
std::vector<int> axis_range(int first, int end);
// The axes below `rank` that are not among `axes`, ascending.
std::vector<int> other_axes(const std::vector<int>& axes, int rank);

// The lengths of axes [first, end), or of those from `first` on.
Shape lengths(const Shape& shape, int first, std::optional<int> end = {});
Shape with_length(Shape shape, int axis, std::int64_t length);
template <class T>
std::vector<T> joined(std::vector<T> front, const std::vector<T>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}
// Throws ShapeError for a negative length or too many axes.
const Shape& checked(const Shape& shape);

// An op that may have nothing to do returns this. It is `result`, or a copy if `result` is the
// float operand `x` itself, so that a tape can tell the op's output from its input.
Tensor apart_from(const Tensor& x, const Tensor& result);
inline Tensor unchanged(const Tensor& x) { return apart_from(x, x); }

// A vector as a tensor of `rank` axes that varies along `axis` alone.
Tensor along_axis(const Tensor& vector, int axis, int rank);
// The tensor and axis that an op works on: without an axis, the flattened tensor.
std::pair<Tensor, int> axis_or_flat(const Tensor& x, std::optional<int> axis);
// Folds axes given in any order, keeping the dtype.
Tensor fold(Op op, const Tensor& x, std::vector<int> axes, bool keepdims);

// The narrowest float that holds the dtype.
DType float_dtype(DType dtype);
Tensor as_float(const Tensor& x);
// The float dtype that a function of two operands gives.
DType float_result(const Operand& a, const Operand& b);
// As a float of at least 32 bits.
Tensor widened(const Tensor& x);
// The integer dtype of the same size.
DType integer_like(DType dtype, bool is_signed);
// The largest finite value of a float dtype.
double largest_finite(DType dtype);
// As int32 or int64, for gather and scatter. Throws DTypeError if it holds no integers.
Tensor as_indices(const Tensor& indices);
// Blames the current op for an index out of range.
prim::Indexing indexing(int batch = 0, bool wrap_negative = true);

// An element-wise op on two operands, converted to `dtype` and broadcast.
Tensor binary(Op op, const Operand& a, const Operand& b, DType dtype);
DType common_dtype(const Operand& a, const Operand& b);
// The square root, with gradient 0 instead of infinity at 0.
Tensor sqrt_flat_at_zero(const Tensor& x);

}  // namespace steppe::ops
