// The part of statistics.h on averages, correlations and histograms.
#include "steppe/statistics.h"

#include <algorithm>
#include <cmath>

#include "ops/common.h"
#include "steppe/creation.h"
#include "steppe/indexing.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"
#include "steppe/searching.h"

namespace steppe {

using namespace ops;

namespace {

Tensor weights_for(const Tensor& x, const Tensor& weights, const Axes& axes) {
  if (weights.shape() == x.shape()) return weights;
  const std::vector<int> along = axes.resolve(x.rank());
  Shape expected;
  for (const int axis : along) expected.push_back(x.shape()[axis]);
  if (weights.shape() != expected) {
    fail<ShapeError>("weights of shape ", weights.shape(), " fit neither shape ", x.shape(),
                     " nor its axes ", along);
  }
  const Tensor padded = expand_dims(weights, axis_range(weights.rank(), x.rank()));
  return prim::broadcast(moveaxis(padded, axis_range(0, weights.rank()), along), x.shape());
}

// The inner products of the centred rows, and the number of observations in a row.
std::pair<Tensor, double> scatter_matrix(const Tensor& x) {
  if (x.rank() > 2) fail<ShapeError>("needs a vector or a matrix, not shape ", x.shape());
  const Tensor rows = expand_dims(astype(x, DType::Float64), axis_range(0, 2 - x.rank()));
  const Tensor centred = rows - mean(rows, 1, true);
  return {matmul(centred, transpose(centred)), static_cast<double>(rows.shape()[1])};
}

}  // namespace

Tensor average(const Tensor& x, const Axes& axes, const std::optional<Tensor>& weights,
               bool keepdims) {
  const OpName name("average");
  if (!weights) return mean(x, axes, keepdims);
  const DType dtype = result_type({astype(x, result_type({x, 1.0})), *weights});
  const Tensor shares = widened(astype(weights_for(x, *weights, axes), dtype));
  const Tensor total = sum(astype(x, shares.dtype()) * shares, axes, keepdims);
  return astype(total / sum(shares, axes, keepdims), dtype);
}

Tensor cov(const Tensor& x, double ddof) {
  const OpName name("cov");
  const auto [products, observations] = scatter_matrix(x);
  return squeeze(products / std::max(observations - ddof, 0.0));
}

Tensor corrcoef(const Tensor& x) {
  const OpName name("corrcoef");
  const Tensor products = scatter_matrix(x).first;
  const Tensor norms = sqrt(diagonal(products));
  const Tensor cosines = products / expand_dims(norms, {1}) / norms;
  return squeeze(clip(cosines, -1, 1));
}

Tensor histogram_bin_edges(const Tensor& x, std::int64_t bins,
                           const std::optional<std::pair<Operand, Operand>>& range) {
  const OpName name("histogram");
  if (bins < 1) fail<ValueError>("the number of bins must be positive, not ", bins);
  using Range = std::pair<Operand, Operand>;
  const auto [low, high] = range ? *range : x.size() > 0 ? Range{min(x), max(x)} : Range{0, 1};
  const double known_low = low.number().value_or(0);
  const double known_high = high.number().value_or(known_low);
  if (!low.shape().empty() || !high.shape().empty() || !std::isfinite(known_high - known_low) ||
      (low.number() && known_low > known_high)) {
    fail<ValueError>("the range must be two finite numbers, the lower one first");
  }
  const Tensor first = low.as(DType::Float64);
  const Tensor last = high.as(DType::Float64);
  const Tensor margin = where(equal(first, last), 0.5, 0.0);
  return linspace(first - margin, last + margin, bins + 1, true, result_type({x, 1.0}));
}

Tensor histogram(const Tensor& x, const Tensor& edges, const std::optional<Tensor>& weights) {
  const OpName name("histogram");
  if (edges.rank() != 1 || edges.size() < 2) {
    fail<ShapeError>("the edges must be a vector of 2 or more, not shape ", edges.shape());
  }
  if (weights && weights->shape() != x.shape()) {
    fail<ShapeError>("weights of shape ", weights->shape(), " do not fit shape ", x.shape());
  }
  const std::int64_t bins = edges.size() - 1;
  // What lies outside the edges is counted in a further bin at each end.
  const Tensor ids = where(equal(x, getitem(edges, {-1})), bins, searchsorted(edges, x, true));
  const Tensor amounts = weights.value_or(ones_like(x, DType::Int64));
  const Tensor totals =
      segment_sum(is_float(amounts.dtype()) ? widened(amounts) : amounts, ids, bins + 2);
  return astype(prim::slice_axis(totals, 0, 1, bins), amounts.dtype());
}

}  // namespace steppe
