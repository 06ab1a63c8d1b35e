// Reading a grid between and beyond its points.
#pragma once

#include "steppe/image.h"

namespace steppe::ops {

// `grid` is (batch, axes..., channels). Each of those axes has one float tensor of coordinates,
// all of the shape (batch, points...). The result is (batch, points..., channels).
Tensor sample_grid(const Tensor& grid, const Tensors& coordinates, const image::Sampling& sampling);

}  // namespace steppe::ops
