// Sees a convolution, or one of its gradients, in the ops that it was written as.
//
// Windows and AddWindows carry all that sets a convolution apart from a product, and
// differentiating either gives the other. So it is enough to follow which axis is which, in
// whatever order `simplify`, a data format or a user has left them.
#pragma once

#include <functional>
#include <optional>

#include "graph/primitives/convolve.h"

namespace steppe::gpu {

struct ConvolutionForm {
  // Its images include their padding, and what it makes has the node's dtype.
  graph::Convolution convolution;
  // Views, in the shapes of its parts. That of the part that it makes is empty.
  std::array<Tensor, 3> parts;
  // Views the part that it makes as the node. Images may have lost some of their positions.
  std::function<Tensor(const Tensor&)> as_node;
};

// For a Dot or a SumProducts of windows, or an AddWindows of products.
std::optional<ConvolutionForm> form_of(const Tensor& node);

}  // namespace steppe::gpu
