// The cross-entropies and psnr of nn.h. They work in at least float32, where 1 - epsilon is not 1.
#include "ops/common.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/nn.h"
#include "steppe/reduction.h"
#include "steppe/tape.h"

namespace steppe::nn {

using namespace ops;

namespace {

void require_same_shape(const Tensor& target, const Tensor& output) {
  if (target.shape() != output.shape()) {
    fail<ShapeError>("the target and the output must have the same shape, not ", target.shape(),
                     " and ", output.shape());
  }
}

Tensor clipped(const Tensor& probabilities, double epsilon) {
  return clip(probabilities, epsilon, 1 - epsilon);
}

}  // namespace

Tensor categorical_crossentropy(const Tensor& target, const Tensor& output, bool from_logits,
                                int axis, double epsilon) {
  const OpName name("categorical_crossentropy");
  require_same_shape(target, output);
  const Tensor scores = widened(output);
  const Tensor weights = astype(target, scores.dtype());
  Tensor logs;
  if (from_logits) {
    // A class that -inf masks out costs nothing, rather than 0 * inf.
    logs = log_softmax(scores, axis);
    logs = where(equal(scores, -kInfinity) & equal(weights, 0), 0, logs);
  } else {
    logs = log(clipped(scores / sum(scores, axis, true), epsilon));
  }
  return astype(-sum(weights * logs, axis), float_dtype(output.dtype()));
}

Tensor sparse_categorical_crossentropy(const Tensor& labels, const Tensor& output, bool from_logits,
                                       int axis, double epsilon) {
  const OpName name("sparse_categorical_crossentropy");
  const Tensor scores = moveaxis(widened(output), {axis}, {-1});
  const int last = scores.rank() - 1;
  const Shape examples = lengths(scores.shape(), 0, last);
  const Shape column = joined(examples, {1});
  if (labels.shape() != examples && labels.shape() != column) {
    fail<ShapeError>("labels of shape ", labels.shape(), " do not fit an output of shape ",
                     output.shape(), ": they must have shape ", examples);
  }
  const Tensor ids = is_integer(labels.dtype()) ? as_indices(labels) : astype(labels, DType::Int64);
  const Tensor chosen = prim::gather(scores, prim::reshape(ids, column), indexing(last, false));
  Tensor losses;
  if (from_logits) {
    const Tensor peak = stop_gradient(max(scores, last, true));
    losses = log(sum(exp(scores - peak), last, true)) - (chosen - peak);
  } else {
    losses = -log(clipped(chosen / sum(scores, last, true), epsilon));
  }
  return astype(prim::reshape(losses, examples), float_dtype(output.dtype()));
}

Tensor binary_crossentropy(const Tensor& target, const Tensor& output, bool from_logits,
                           double epsilon) {
  const OpName name("binary_crossentropy");
  require_same_shape(target, output);
  const Tensor scores = widened(output);
  const Tensor truth = astype(target, scores.dtype());
  Tensor losses;
  if (from_logits) {
    // softplus(z) - z * truth, with the large terms cancelled before the small one is added.
    const Tensor above = greater(scores, 0);
    losses = scores * where(above, 1 - truth, -truth) + log1p(exp(where(above, -scores, scores)));
  } else {
    const Tensor p = clipped(scores, epsilon);
    losses = -(truth * log(p) + (1 - truth) * log1p(-p));
  }
  return astype(losses, float_dtype(output.dtype()));
}

Tensor psnr(const Tensor& a, const Tensor& b, const Operand& max_value) {
  const OpName name("psnr");
  if (a.shape() != b.shape()) fail<ShapeError>("shapes ", a.shape(), " and ", b.shape(), " differ");
  const DType dtype = result_type({a, b});
  const Tensor noise = mean(square(widened(a) - widened(b)));
  const Tensor ratio = 20 * log10(max_value.as(noise.dtype())) - 10 * log10(noise);
  return is_float(dtype) ? astype(ratio, dtype) : ratio;
}

}  // namespace steppe::nn
