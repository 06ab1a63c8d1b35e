// What the image ops share. They work on (batch, height, width, channels).
#pragma once

#include <cstdint>

#include "steppe/image.h"

namespace steppe::ops {

inline constexpr int kHeightAxis = 1;
inline constexpr int kWidthAxis = 2;

class ImageBatch {
 public:
  // Throws ShapeError unless `images` is an image or a batch of them, with at least one pixel.
  ImageBatch(const Tensor& images, nn::DataFormat format);

  const Tensor& pixels() const { return pixels_; }
  std::int64_t count() const { return pixels_.shape()[0]; }
  std::int64_t height() const { return pixels_.shape()[kHeightAxis]; }
  std::int64_t width() const { return pixels_.shape()[kWidthAxis]; }
  std::int64_t channels() const { return pixels_.shape()[3]; }

  // A result in the layout that the images came in. Any axes after its channels stay last.
  Tensor restored(const Tensor& result) const;

 private:
  Tensor pixels_;
  bool batched_;
  bool channels_first_;
};

// A float dtype itself. Any other gives a float that holds it, of at least 32 bits.
DType filtered_dtype(DType dtype);
// Throws ShapeError, naming the argument as `role`, unless it has the shape ().
Tensor scalar_argument(const char* role, const Operand& value, DType dtype);

}  // namespace steppe::ops
