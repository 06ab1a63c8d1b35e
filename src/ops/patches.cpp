#include "steppe/patches.h"

#include "graph/primitives/windows.h"
#include "ops/common.h"
#include "ops/spatial.h"
#include "steppe/math.h"

namespace steppe::nn {

using namespace ops;

namespace {

void require_image_batch(const Tensor& x) {
  if (x.rank() != 4) fail<ShapeError>("a batch of images has 4 axes, not the shape ", x.shape());
}

// Where the patches of images of a shape (batch, channels, height, width) lie.
struct PatchGrid {
  PatchGrid(const Shape& images, const Shape& kernel_size, const PatchOptions& options)
      : padded_shape(images) {
    const Tensor like = prim::full({DType::Bool, images}, 0);
    sliding = {2, per_spatial_axis("kernel_size", kernel_size, like),
               per_spatial_axis("stride", options.stride, like),
               per_spatial_axis("dilation", options.dilation, like)};
    start = joined({0, 0}, per_spatial_axis("padding", options.padding, like, 0));
    for (int i = 0; i < 2; ++i) {
      const std::int64_t length = padded_shape[2 + i] += 2 * start[2 + i];
      if (length < sliding.span(i)) {
        fail<ShapeError>("a patch of shape ", sliding.lengths, " with dilation ", sliding.dilations,
                         " does not fit images of size ", lengths(images, 2));
      }
      counts.push_back((length - sliding.span(i)) / sliding.strides[i] + 1);
    }
  }

  Shape unfolded_shape() const {
    return {padded_shape[0], padded_shape[1] * element_count(sliding.lengths),
            element_count(counts)};
  }

  graph::Sliding sliding;
  Shape start;
  Shape padded_shape;
  Shape counts;
};

// Between (batch, channels, patches..., patch...) and (batch, channels, patch..., patches...).
Tensor with_patch_axes_swapped(const Tensor& x) { return prim::transpose(x, {0, 1, 4, 5, 2, 3}); }

void require_block_size(const Tensor& x, std::int64_t block_size) {
  require_image_batch(x);
  per_spatial_axis("block_size", {block_size}, x);
}

}  // namespace

Tensor unfold(const Tensor& x, const Shape& kernel_size, const PatchOptions& options) {
  const OpName name("unfold");
  require_image_batch(x);
  const PatchGrid grid(x.shape(), kernel_size, options);
  const Tensor source = prim::pad(x, grid.start, Shape(4, 1), checked(grid.padded_shape));
  return prim::reshape(with_patch_axes_swapped(prim::windows(source, grid.sliding)),
                       grid.unfolded_shape());
}

Tensor fold(const Tensor& patches, const Shape& output_size, const Shape& kernel_size,
            const PatchOptions& options) {
  const OpName name("fold");
  if (patches.rank() != 3) {
    fail<ShapeError>("the shape ", patches.shape(), " is not (batch, elements, patches)");
  }
  const Tensor like = prim::full({DType::Bool, Shape(4, 1)}, 0);
  const std::int64_t area = element_count(per_spatial_axis("kernel_size", kernel_size, like));
  const Shape front = {patches.shape()[0], patches.shape()[1] / area};
  const Shape images = joined(front, per_spatial_axis("output_size", output_size, like));
  const PatchGrid grid(checked(images), kernel_size, options);
  if (grid.unfolded_shape() != patches.shape()) {
    fail<ShapeError>("images of size ", lengths(images, 2), " have ", element_count(grid.counts),
                     " patches, with ", area, " elements a channel, which does not fit the shape ",
                     patches.shape());
  }
  const Tensor windows = with_patch_axes_swapped(
      prim::reshape(widened(patches), joined(joined(front, grid.sliding.lengths), grid.counts)));
  const Tensor sums = prim::add_windows(windows, grid.sliding, checked(grid.padded_shape));
  return astype(prim::slice(sums, grid.start, Shape(4, 1), images), patches.dtype());
}

Tensor space_to_depth(const Tensor& x, std::int64_t block_size, DataFormat data_format) {
  const OpName name("space_to_depth");
  require_block_size(x, block_size);
  const Shape shape = to_channels_last(x, data_format).shape();
  if (shape[1] % block_size != 0 || shape[2] % block_size != 0) {
    fail<ShapeError>("blocks of ", block_size, " do not tile images of size ",
                     lengths(shape, 1, 3));
  }
  const std::int64_t rows = shape[1] / block_size;
  const std::int64_t columns = shape[2] / block_size;
  const std::int64_t depth = shape[3] * block_size * block_size;
  const Tensor blocks = prim::reshape(to_channels_last(x, data_format),
                                      {shape[0], rows, block_size, columns, block_size, shape[3]});
  if (data_format == DataFormat::ChannelsFirst) {
    return prim::reshape(prim::transpose(blocks, {0, 5, 2, 4, 1, 3}),
                         {shape[0], depth, rows, columns});
  }
  return prim::reshape(prim::transpose(blocks, {0, 1, 3, 2, 4, 5}),
                       {shape[0], rows, columns, depth});
}

Tensor depth_to_space(const Tensor& x, std::int64_t block_size, DataFormat data_format) {
  const OpName name("depth_to_space");
  require_block_size(x, block_size);
  const Shape shape = to_channels_last(x, data_format).shape();
  if (shape[3] % (block_size * block_size) != 0) {
    fail<ShapeError>(shape[3], " channels cannot be shared among the ", block_size * block_size,
                     " pixels of a block");
  }
  const std::int64_t channels = shape[3] / (block_size * block_size);
  const Shape size = {shape[1] * block_size, shape[2] * block_size};
  if (data_format == DataFormat::ChannelsFirst) {
    const Tensor blocks =
        prim::reshape(x, {shape[0], channels, block_size, block_size, shape[1], shape[2]});
    return prim::reshape(prim::transpose(blocks, {0, 1, 4, 2, 5, 3}),
                         {shape[0], channels, size[0], size[1]});
  }
  const Tensor blocks =
      prim::reshape(x, {shape[0], shape[1], shape[2], block_size, block_size, channels});
  return prim::reshape(prim::transpose(blocks, {0, 1, 3, 2, 4, 5}),
                       {shape[0], size[0], size[1], channels});
}

}  // namespace steppe::nn
