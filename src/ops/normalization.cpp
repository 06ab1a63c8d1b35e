// The statistics and normalisation of nn.h.
#include "ops/common.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/nn.h"
#include "steppe/reduction.h"

namespace steppe::nn {

using namespace ops;

std::pair<Tensor, Tensor> moments(const Tensor& x, const Axes& axes, bool keepdims) {
  const OpName name("moments");
  const DType dtype = result_type({x, 1.0});
  const Tensor wide = widened(astype(x, dtype));
  const Tensor centre = mean(wide, axes, true);
  Tensor variance = mean(square(wide - centre), axes, keepdims);
  if (dtype == DType::Float16) variance = minimum(variance, largest_finite(dtype));
  return {astype(prim::reshape(centre, variance.shape()), dtype), astype(variance, dtype)};
}

Tensor batch_normalization(const Tensor& x, const Tensor& mean, const Tensor& variance, int axis,
                           const std::optional<Tensor>& offset, const std::optional<Tensor>& scale,
                           double epsilon) {
  const OpName name("batch_normalization");
  axis = resolve_axis(axis, x.rank());
  const auto aligned = [&](const char* role, const Tensor& vector) {
    if (vector.size() != x.shape()[axis]) {
      fail<ShapeError>("the ", role, " has shape ", vector.shape(), ", which does not fit axis ",
                       axis, " of shape ", x.shape());
    }
    return along_axis(vector, axis, x.rank());
  };
  Tensor factor = rsqrt(aligned("variance", variance) + epsilon);
  if (scale) factor = factor * aligned("scale", *scale);
  const Tensor normalized = (x - aligned("mean", mean)) * factor;
  return offset ? normalized + aligned("offset", *offset) : normalized;
}

}  // namespace steppe::nn
