// Resizing, warping, filtering and colour spaces, under Keras's names.
//
// `images` is (height, width, channels), or has its channels first, with or without a batch axis
// in front. A result has the layout of its input. All arithmetic is in at least float32.
#pragma once

#include <cstdint>
#include <vector>

#include "steppe/convolution.h"
#include "steppe/operand.h"

namespace steppe::image {

using nn::DataFormat;

enum class Interpolation : std::uint8_t { Nearest, Linear, Cubic, Lanczos3, Lanczos5 };

// What resize does first to an image whose aspect ratio is not the result's.
enum class Aspect : std::uint8_t { Stretch, Crop, Pad };

struct ResizeOptions {
  Interpolation interpolation = Interpolation::Linear;
  // Widens the filter when shrinking, so that every pixel counts.
  bool antialias = false;
  Aspect aspect = Aspect::Stretch;
  // A scalar, for Aspect::Pad.
  Operand fill_value = 0;
  DataFormat data_format = DataFormat::ChannelsLast;
};

// `size` is (height, width). Pixel centres lie at half-integers. Integers give floats, except
// with Interpolation::Nearest.
Tensor resize(const Tensor& images, const Shape& size, const ResizeOptions& options = {});
// Along axes[i], moves position p of `x` to p * scale[i] + translation[i]. The result has `shape`,
// and zeros where nothing moves to. The interpolation is not Nearest.
Tensor scale_and_translate(const Tensor& x, const Shape& shape, const Tensor& scale,
                           const Tensor& translation, const std::vector<int>& axes,
                           Interpolation interpolation = Interpolation::Linear,
                           bool antialias = true);

// What lies beyond the edges of a b c d.
enum class FillMode : std::uint8_t {
  Constant,  // k k | a b c d | k k
  Nearest,   // a a | a b c d | d d
  Wrap,      // c d | a b c d | a b
  Mirror,    // c b | a b c d | c b
  Reflect,   // b a | a b c d | d c
};

// How the warps read between and beyond pixels, whose centres lie at integers. They keep the
// dtype: integers, like the positions for Nearest, round with halves away from zero.
struct Sampling {
  // Nearest or Linear.
  Interpolation interpolation = Interpolation::Linear;
  FillMode fill_mode = FillMode::Constant;
  // A scalar.
  Operand fill_value = 0;
};

// coordinates[i] holds positions along axis i of `x`, and has the result's shape.
Tensor map_coordinates(const Tensor& x, const Tensor& coordinates, const Sampling& sampling = {});
// With the transform (a, b, c, d, e, f, g, h), the result at column x and row y is the input at
// column (a x + b y + c) / k and row (d x + e y + f) / k, where k = g x + h y + 1. There is one
// transform for each image, or one for all.
Tensor affine_transform(const Tensor& images, const Tensor& transform,
                        const Sampling& sampling = {},
                        DataFormat data_format = DataFormat::ChannelsLast);
// The transforms (..., 8) that move four (x, y) points, of shape (..., 4, 2), from start to end.
// No three of the points may lie on a line.
Tensor homography(const Tensor& start_points, const Tensor& end_points);
Tensor perspective_transform(const Tensor& images, const Tensor& start_points,
                             const Tensor& end_points, const Sampling& sampling = {},
                             DataFormat data_format = DataFormat::ChannelsLast);
// Moves each pixel by `alpha` times normal noise of deviation `sigma`, which is blurred by a
// Gaussian of that deviation, cut off at 3 sigma. Both are scalars.
Tensor elastic_transform(const Tensor& key, const Tensor& images, const Operand& alpha = 20,
                         const Operand& sigma = 5,
                         const Sampling& sampling = {.fill_mode = FillMode::Reflect},
                         DataFormat data_format = DataFormat::ChannelsLast);

// The filters take zeros beyond the edges, and give floats.
// `kernel_size` and `sigma` are for (height, width), or one for both.
Tensor gaussian_blur(const Tensor& images, const Shape& kernel_size, const Operand& sigma,
                     DataFormat data_format = DataFormat::ChannelsLast);
// A new last axis holds the slopes downwards and to the right.
Tensor sobel_edges(const Tensor& images, DataFormat data_format = DataFormat::ChannelsLast);

// Keeps the dtype, rounding integers towards zero. An image of one channel stays as it is.
Tensor rgb_to_grayscale(const Tensor& images, DataFormat data_format = DataFormat::ChannelsLast);
// Floats only. Hue and saturation run from 0 to 1.
Tensor rgb_to_hsv(const Tensor& images, DataFormat data_format = DataFormat::ChannelsLast);
Tensor hsv_to_rgb(const Tensor& images, DataFormat data_format = DataFormat::ChannelsLast);

}  // namespace steppe::image
