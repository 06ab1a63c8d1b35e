// Products, differences and integrals of vectors that lie along an axis.
#pragma once

#include <cstdint>
#include <optional>

#include "steppe/operand.h"

namespace steppe {

// Contracts the last axes.
Tensor inner(const Tensor& a, const Tensor& b);
// Contracts the flattened tensors.
Tensor vdot(const Tensor& a, const Tensor& b);
Tensor kron(const Tensor& a, const Tensor& b);
// A vector of 2 elements has a third that is 0. Two of those give the third element alone.
Tensor cross(const Tensor& a, const Tensor& b, int a_axis = -1, int b_axis = -1,
             int result_axis = -1);

// Which shifts to give: those of complete overlap, as many as the longer vector has elements, or
// all that overlap at all.
enum class Overlap : std::uint8_t { Valid, Same, Full };
Tensor correlate(const Tensor& a, const Tensor& b, Overlap mode = Overlap::Valid);

// Differences of neighbours, taken `order` times.
Tensor diff(const Tensor& x, int order = 1, int axis = -1);
// The integral of `y` by the trapezoid rule, over points `x` or else points `dx` apart.
Tensor trapezoid(const Tensor& y, const std::optional<Tensor>& x = {}, const Operand& dx = 1.0,
                 int axis = -1);

}  // namespace steppe
