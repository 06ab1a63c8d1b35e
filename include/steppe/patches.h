// Cutting images into patches or blocks, and putting them together. These keep the dtype.
#pragma once

#include <cstdint>

#include "steppe/convolution.h"

namespace steppe::nn {

// Each list is for (height, width), or has one number for both.
struct PatchOptions {
  Shape dilation{1};
  // Zeros on both sides.
  Shape padding{0};
  Shape stride{1};
};

// (batch, channels, height, width) gives (batch, channels * patch's elements, patches).
Tensor unfold(const Tensor& x, const Shape& kernel_size, const PatchOptions& options = {});
// The transpose of unfold: patches add up where they overlap.
Tensor fold(const Tensor& patches, const Shape& output_size, const Shape& kernel_size,
            const PatchOptions& options = {});

// Moves each square block of a batch of images into the channels of one pixel. These then run over
// (row, column, channel), or with the channels first over (channel, row, column).
Tensor space_to_depth(const Tensor& x, std::int64_t block_size,
                      DataFormat data_format = DataFormat::ChannelsLast);
// Its inverse.
Tensor depth_to_space(const Tensor& x, std::int64_t block_size,
                      DataFormat data_format = DataFormat::ChannelsLast);

}  // namespace steppe::nn
