// Recognises a convolution, or one of its gradients, in the ops that it was written as.
//
// Windows and AddWindows carry all that distinguishes a convolution from a product, and each is the
// other's gradient. So it is enough to track which axis is which, in whatever order `simplify`, a
// data format or the user has left them.
#pragma once

#include <functional>
#include <optional>

#include "graph/primitives/convolve.h"

namespace steppe::gpu {

struct ConvolutionForm {
  // The images include their padding, and the part that it computes has the node's dtype.
  graph::Convolution convolution;
  // The images, filters and outputs, as views in the convolution's shapes. The part that it
  // computes is empty.
  std::array<Tensor, 3> parts;
  // Views the computed part in the shape of the original node. The images may have been cropped.
  std::function<Tensor(const Tensor&)> as_node;
};

// Matches a Dot or SumProducts of windows, or an AddWindows of products.
std::optional<ConvolutionForm> form_of(const Tensor& node);

}  // namespace steppe::gpu
