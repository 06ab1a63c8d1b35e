#include "ops/image/batch.h"

#include "ops/common.h"
#include "steppe/manipulation.h"

namespace steppe::ops {

ImageBatch::ImageBatch(const Tensor& images, nn::DataFormat format)
    : batched_(images.rank() == 4), channels_first_(format == nn::DataFormat::ChannelsFirst) {
  if (images.rank() != 3 && !batched_) {
    fail<ShapeError>("an image has 3 axes and a batch of them 4, but the shape is ",
                     images.shape());
  }
  pixels_ = batched_ ? images : expand_dims(images, {0});
  if (channels_first_) pixels_ = moveaxis(pixels_, {1}, {3});
  if (height() == 0 || width() == 0) {
    fail<ShapeError>("images of shape ", images.shape(), " have no pixels");
  }
}

Tensor ImageBatch::restored(const Tensor& result) const {
  const Tensor laid_out = channels_first_ ? moveaxis(result, {3}, {1}) : result;
  return batched_ ? apart_from(pixels_, laid_out) : squeeze(laid_out, 0);
}

DType filtered_dtype(DType dtype) {
  return is_float(dtype) ? dtype : promote_types(dtype, DType::Float32);
}

Tensor scalar_argument(const char* role, const Operand& value, DType dtype) {
  if (!value.shape().empty()) fail<ShapeError>(role, " has shape ", value.shape(), ", not ()");
  return value.as(dtype);
}

}  // namespace steppe::ops
