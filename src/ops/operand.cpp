#include "steppe/operand.h"

#include <algorithm>

#include "ops/common.h"
#include "steppe/math.h"

namespace steppe {

using namespace ops;

namespace {

int kind_of(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

// Tensors promote among themselves, and numbers count only by their kind.
class Promotion {
 public:
  void add(const Operand& operand) {
    DType& so_far = operand.is_weak() ? weak_ : strong_;
    so_far = promote_types(so_far, operand.dtype());
  }
  DType result() const { return kind_of(weak_) > kind_of(strong_) ? weak_ : strong_; }

 private:
  DType strong_ = DType::Bool;
  DType weak_ = DType::Bool;
};

}  // namespace

Operand::Operand(Tensor tensor) {
  if (!tensor) fail<ValueError>("an operand is an empty Tensor");
  value_ = std::move(tensor);
}

Operand Operand::weak(Tensor tensor) {
  Operand operand(std::move(tensor));
  operand.weak_ = true;
  return operand;
}

DType Operand::dtype() const {
  if (const auto* tensor = std::get_if<Tensor>(&value_)) return tensor->dtype();
  if (std::holds_alternative<double>(value_)) return DType::Float64;
  if (std::holds_alternative<bool>(value_)) return DType::Bool;
  return std::holds_alternative<std::int64_t>(value_) ? DType::Int64 : DType::UInt64;
}

const Shape& Operand::shape() const {
  static const Shape scalar;
  const auto* tensor = std::get_if<Tensor>(&value_);
  return tensor != nullptr ? tensor->shape() : scalar;
}

std::optional<double> Operand::number() const {
  if (const auto* value = std::get_if<double>(&value_)) return *value;
  if (const auto* value = std::get_if<std::int64_t>(&value_)) return static_cast<double>(*value);
  if (const auto* value = std::get_if<std::uint64_t>(&value_)) return static_cast<double>(*value);
  if (const auto* value = std::get_if<bool>(&value_)) return *value ? 1 : 0;
  return std::nullopt;
}

bool Operand::fits(DType dtype) const {
  const auto* value = std::get_if<std::int64_t>(&value_);
  if (value == nullptr) return this->dtype() == dtype || this->dtype() == DType::Bool;
  if (size_of(dtype) == 8) return *value >= 0 || !is_unsigned(dtype);
  const std::int64_t count = std::int64_t{1} << (8 * size_of(dtype));
  const std::int64_t lowest = is_unsigned(dtype) ? 0 : -count / 2;
  return *value >= lowest && *value < lowest + count;
}

Tensor Operand::as(DType dtype) const {
  if (const auto* tensor = std::get_if<Tensor>(&value_)) return astype(*tensor, dtype);
  if (const auto* value = std::get_if<double>(&value_)) return Tensor::scalar(*value, dtype);
  if (const auto* value = std::get_if<bool>(&value_)) return Tensor::scalar(*value, dtype);
  const auto convert = [&](auto value) {
    if (is_integer(dtype) && !fits(dtype)) {
      fail<ValueError>("the integer ", value, " is out of range for ", dtype);
    }
    return Tensor::scalar(value, dtype);
  };
  if (const auto* value = std::get_if<std::int64_t>(&value_)) return convert(*value);
  return convert(std::get<std::uint64_t>(value_));
}

std::vector<int> Axes::resolve(int rank) const {
  if (!axes_) return axis_range(0, rank);
  std::vector<int> resolved;
  for (const int given : *axes_) {
    const int axis = resolve_axis(given, rank);
    if (std::find(resolved.begin(), resolved.end(), axis) != resolved.end()) {
      fail<AxisError>("axis ", axis, " is repeated in ", *axes_);
    }
    resolved.push_back(axis);
  }
  return resolved;
}

DType promote_types(DType a, DType b) {
  // The enumeration runs from bool through signed and unsigned integers to floats.
  if (a > b) std::swap(a, b);
  if (a == b || a == DType::Bool) return b;
  if (b == DType::BFloat16) return a == DType::Float16 ? DType::Float32 : b;
  if (is_float(b)) return std::max(float_dtype(a), b);
  if (is_unsigned(a) == is_unsigned(b)) return b;
  switch (b) {
    case DType::UInt8: return std::max(a, DType::Int16);
    case DType::UInt16: return std::max(a, DType::Int32);
    case DType::UInt32: return DType::Int64;
    default: return DType::Float64;
  }
}

DType result_type(const std::vector<Operand>& operands) {
  Promotion promotion;
  for (const Operand& operand : operands) promotion.add(operand);
  return promotion.result();
}

DType ops::common_dtype(const Operand& a, const Operand& b) {
  Promotion promotion;
  promotion.add(a);
  promotion.add(b);
  return promotion.result();
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const OpName name("broadcast_shapes");
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto length = shape.end() - std::ssize(shorter);
  for (const std::int64_t other : shorter) {
    if (*length == 1) {
      *length = other;
    } else if (other != 1 && other != *length) {
      fail<ShapeError>("shapes ", a, " and ", b, " do not broadcast: lengths ", *length, " and ",
                       other, " differ and neither is 1");
    }
    ++length;
  }
  return shape;
}

}  // namespace steppe
