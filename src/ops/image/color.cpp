// The colour spaces of image.h.
#include "ops/common.h"
#include "ops/image/batch.h"
#include "steppe/image.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"

namespace steppe::image {

using namespace ops;

namespace {

Tensors three_planes(const ImageBatch& batch) {
  if (batch.channels() != 3) {
    fail<ShapeError>("the images have ", batch.channels(), " channels, not 3");
  }
  return unstack(widened(batch.pixels()), -1);
}

Tensors three_float_planes(const ImageBatch& batch) {
  if (!is_float(batch.pixels().dtype())) {
    fail<DTypeError>("the images must be floats, not ", batch.pixels().dtype());
  }
  return three_planes(batch);
}

Tensor from_planes(const ImageBatch& batch, const Tensors& planes) {
  return batch.restored(astype(stack(planes, -1), batch.pixels().dtype()));
}

// 0 where the divisor is not positive, with finite gradients there.
Tensor ratio_or_zero(const Tensor& dividend, const Tensor& divisor) {
  const Tensor positive = greater(divisor, 0);
  return where(positive, dividend / where(positive, divisor, 1), 0);
}

}  // namespace

Tensor rgb_to_grayscale(const Tensor& images, DataFormat data_format) {
  const OpName name("rgb_to_grayscale");
  const ImageBatch batch(images, data_format);
  if (batch.channels() == 1) return unchanged(images);
  const Tensors rgb = three_planes(batch);
  // The luma of ITU-R BT.601.
  return from_planes(batch, {0.2989 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2]});
}

Tensor rgb_to_hsv(const Tensor& images, DataFormat data_format) {
  const OpName name("rgb_to_hsv");
  const ImageBatch batch(images, data_format);
  const Tensors rgb = three_float_planes(batch);
  const Tensor value = maximum(maximum(rgb[0], rgb[1]), rgb[2]);
  const Tensor chroma = value - minimum(minimum(rgb[0], rgb[1]), rgb[2]);
  const Tensor reddest = equal(value, rgb[0]);
  const Tensor greenest = equal(value, rgb[1]);
  // Red, green and blue lie 0, 2 and 4 sixths round the circle, and the other two pull on them.
  const Tensor pull =
      where(reddest, rgb[1] - rgb[2], where(greenest, rgb[2] - rgb[0], rgb[0] - rgb[1]));
  const Tensor lean = ratio_or_zero(pull, chroma);
  const Tensor sixths =
      where(reddest, where(less(lean, 0), lean + 6, lean), where(greenest, lean + 2, lean + 4));
  return from_planes(batch, {sixths / 6, ratio_or_zero(chroma, value), value});
}

Tensor hsv_to_rgb(const Tensor& images, DataFormat data_format) {
  const OpName name("hsv_to_rgb");
  const ImageBatch batch(images, data_format);
  const Tensors hsv = three_float_planes(batch);
  const Tensor sixths = 6 * (hsv[0] - floor(hsv[0]));
  // A primary is full within a sixth of its own hue, and absent from two sixths away.
  const auto primary = [&](const Tensor& distance) {
    return hsv[2] * (1 - hsv[1] * clip(distance - 1, 0, 1));
  };
  return from_planes(
      batch, {primary(3 - abs(sixths - 3)), primary(abs(sixths - 2)), primary(abs(sixths - 4))});
}

}  // namespace steppe::image
