// Reshapes join and split axes, so a value's axes are followed through views as their factors.
#pragma once

#include <optional>
#include <vector>

#include "graph/node.h"

namespace steppe::gpu {

// Those along which a value runs, the slowest first. None has length 1.
using Factors = std::vector<int>;

class Factoring {
 public:
  // New ones, for each axis.
  Factors add(const Shape& shape);
  // With each that has been split since replaced by its parts.
  Factors finest(const Factors& factors) const;
  Shape lengths(const Factors& factors) const;
  // Whether any of `some`, or each, is among `factors`.
  bool has_any(const Factors& factors, const Factors& some) const;
  bool has_all(const Factors& factors, const Factors& some) const;

  // These three split factors as needed. They give nothing if an axis ends inside a factor whose
  // length that does not divide. The first gives those of the axes [first, end).
  std::optional<Factors> of_axes(const Factors& factors, const Shape& shape, int first, int end);
  // For a Reshape, a Transpose or a Broadcast.
  std::optional<Factors> of_operand(const Tensor& view, const Factors& of_view);
  // For a Reshape or a Transpose.
  std::optional<Factors> of_view(const Tensor& view, const Factors& of_operand);

  // `value` with one axis for each of `wanted`, of length 1 where that is not among its own.
  Tensor arranged(const Tensor& value, const Factors& own, const Factors& wanted) const;

 private:
  struct Factor {
    std::int64_t length;
    Factors parts;
  };
  std::optional<Factors> of_axes(const Factors& factors, const Shape& shape,
                                 const std::vector<int>& axes);

  std::vector<Factor> factors_;
};

}  // namespace steppe::gpu
