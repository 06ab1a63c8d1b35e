// The blur and the edge filter of image.h. Both are separable: one pass down, and one across.
#include "ops/common.h"
#include "ops/image/batch.h"
#include "ops/spatial.h"
#include "steppe/image.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe::image {

using namespace ops;

namespace {

// A whole row of pixels is one set of channels here, so that few colours still fill the vectors.
Tensor filtered_downwards(const Tensor& pixels, const Tensor& weights) {
  const Shape& shape = pixels.shape();
  const Tensor rows = prim::reshape(pixels, {shape[0], shape[1], shape[2] * shape[3]});
  const graph::Sliding sliding{kHeightAxis, weights.shape(), {1}, {1}};
  return prim::reshape(weighted_window_sums(padded(rows, sliding, nn::Padding::Same), sliding,
                                            expand_dims(weights, {1})),
                       shape);
}

Tensor filtered(const Tensor& pixels, const Tensor& down, const Tensor& across) {
  const Tensor turned = swapaxes(filtered_downwards(pixels, down), kHeightAxis, kWidthAxis);
  return swapaxes(filtered_downwards(turned, across), kHeightAxis, kWidthAxis);
}

Tensor gaussian_weights(std::int64_t length, const Tensor& sigma) {
  const Tensor offsets = prim::iota(sigma.dtype(), length) - static_cast<double>(length - 1) / 2;
  // Measured from the nearest offset, so that a tiny sigma does not make every weight 0.
  const double nearest = length % 2 == 0 ? 0.25 : 0;
  const Tensor bell = exp((nearest - square(offsets)) / maximum(2 * square(sigma), 1e-12));
  return bell / sum(bell);
}

}  // namespace

Tensor gaussian_blur(const Tensor& images, const Shape& kernel_size, const Operand& sigma,
                     DataFormat data_format) {
  const OpName name("gaussian_blur");
  const ImageBatch batch(images, data_format);
  const Tensor pixels = widened(batch.pixels());
  const Shape size = per_spatial_axis("kernel_size", kernel_size, pixels);
  if (sigma.shape().size() > 1 ||
      (sigma.shape() != Shape{2} && element_count(sigma.shape()) != 1)) {
    fail<ShapeError>("sigma must have one or two numbers, but has shape ", sigma.shape());
  }
  const Tensors sigmas = unstack(broadcast_to(sigma.as(pixels.dtype()), {2}));
  const Tensor blurred =
      filtered(pixels, gaussian_weights(size[0], sigmas[0]), gaussian_weights(size[1], sigmas[1]));
  return batch.restored(astype(blurred, filtered_dtype(images.dtype())));
}

Tensor sobel_edges(const Tensor& images, DataFormat data_format) {
  const OpName name("sobel_edges");
  const ImageBatch batch(images, data_format);
  const Tensor pixels = widened(batch.pixels());
  const Tensor slope = prim::iota(pixels.dtype(), 3) - 1;
  const Tensor smooth = 2 - abs(slope);
  const Tensor edges =
      stack({filtered(pixels, slope, smooth), filtered(pixels, smooth, slope)}, -1);
  return batch.restored(astype(edges, filtered_dtype(images.dtype())));
}

}  // namespace steppe::image
