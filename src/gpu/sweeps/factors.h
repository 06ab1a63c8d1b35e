// Tracks a value's axes through views. Reshapes join and split axes, so each axis is represented as
// a product of factors.
#pragma once

#include <optional>
#include <vector>

#include "graph/node.h"

namespace steppe::gpu {

// The numbers of the factors along which a value runs, the slowest first. No factor has length 1.
using Factors = std::vector<int>;

class Factoring {
 public:
  // Makes a new factor for each axis longer than 1.
  Factors add(const Shape& shape);
  // Replaces each factor that has since been split by its parts.
  Factors finest(const Factors& factors) const;
  Shape lengths(const Factors& factors) const;
  // Whether any, or all, of `some` are among `factors`.
  bool has_any(const Factors& factors, const Factors& some) const;
  bool has_all(const Factors& factors, const Factors& some) const;

  // These three split factors as needed. They return nothing if an axis boundary falls inside a
  // factor that it does not divide. The first returns the factors of the axes [first, end).
  std::optional<Factors> of_axes(const Factors& factors, const Shape& shape, int first, int end);
  // For a Reshape, a Transpose or a Broadcast.
  std::optional<Factors> of_operand(const Tensor& view, const Factors& of_view);
  // For a Reshape or a Transpose.
  std::optional<Factors> of_view(const Tensor& view, const Factors& of_operand);

  // Views `value`, whose factors are `own`, with one axis for each of `wanted`. An axis has length
  // 1 if its factor is not among `own`.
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
