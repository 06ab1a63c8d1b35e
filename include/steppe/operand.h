// What ops take: tensors, variables and plain numbers, and lists of axes.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "steppe/tensor.h"
#include "steppe/variable.h"

namespace steppe {

// NOLINTBEGIN(google-explicit-constructor): both classes exist to be converted to.

// A tensor or a number. Numbers are weak, as in NumPy 2: one takes the dtype of the tensor that it
// meets, unless it is of a higher kind (bool < integer < float).
class Operand {
 public:
  Operand(Tensor tensor);
  Operand(const Variable& variable) : Operand(variable.value()) {}
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T number) : weak_(true) {
    if constexpr (std::is_same_v<T, bool>) {
      value_ = number;
    } else if constexpr (std::is_floating_point_v<T>) {
      value_ = static_cast<double>(number);
    } else if (std::in_range<std::int64_t>(number)) {
      value_ = static_cast<std::int64_t>(number);
    } else {
      value_ = static_cast<std::uint64_t>(number);
    }
  }
  // A tensor that promotes as a number does: one whose value is known only at run time.
  static Operand weak(Tensor tensor);

  bool is_weak() const { return weak_; }
  // For a number: bool, int64 (uint64 if too large) or float64.
  DType dtype() const;
  const Shape& shape() const;
  // The value of a number. Empty if the operand is a tensor.
  std::optional<double> number() const;
  // Whether a conversion to the integer type `dtype` certainly keeps a weak integer's value.
  bool fits(DType dtype) const;

  Tensor tensor() const { return as(dtype()); }
  // Throws ValueError for an integer number that `dtype` cannot hold.
  Tensor as(DType dtype) const;

 private:
  std::variant<Tensor, bool, std::int64_t, std::uint64_t, double> value_;
  bool weak_ = false;
};

// One axis, several, or by default all. Negative ones count from the end.
class Axes {
 public:
  Axes() = default;
  Axes(int axis) : axes_(std::vector<int>{axis}) {}
  Axes(std::initializer_list<int> axes) : axes_(axes) {}
  Axes(std::vector<int> axes) : axes_(std::move(axes)) {}

  bool all() const { return !axes_; }
  // Counted from the front, in the order given. Throws AxisError if out of range or repeated.
  std::vector<int> resolve(int rank) const;

 private:
  std::optional<std::vector<int>> axes_;
};

// NOLINTEND(google-explicit-constructor)

// NumPy's rule. bfloat16 follows JAX: it absorbs integers, and gives float32 with float16.
DType promote_types(DType a, DType b);
// The common dtype to which these operands are promoted.
DType result_type(const std::vector<Operand>& operands);
Shape broadcast_shapes(const Shape& a, const Shape& b);

}  // namespace steppe
