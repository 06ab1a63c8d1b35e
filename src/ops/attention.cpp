// Attention is two products around a softmax. Its batch, head and query axes are never merged, so
// that the compiler can cut it into blocks along any of them.
#include "steppe/attention.h"

#include <algorithm>
#include <cmath>

#include "ops/common.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/nn.h"
#include "steppe/random.h"

namespace steppe::nn {

using namespace ops;

namespace {

// The axes of the scores: (batch..., heads, queries, keys), or with shared keys
// (batch..., groups, heads of a group, queries, keys).
class ScoreAxes {
 public:
  ScoreAxes(const Shape& query, const Shape& key, const Shape& value) {
    const int rank = static_cast<int>(query.size());
    const auto refuse = [&](const char* rule) {
      fail<ShapeError>("query ", query, ", key ", key, " and value ", value, " do not fit: ", rule);
    };
    if (rank < 3 || std::ssize(key) != rank || std::ssize(value) != rank) {
      refuse("each must be (batch..., length, heads, depth)");
    }
    const int batch = rank - 3;
    batch_ = lengths(query, 0, batch);
    queries_ = query[batch];
    heads_ = query[batch + 1];
    keys_ = key[batch];
    groups_ = key[batch + 1];
    if (lengths(key, 0, batch) != batch_) refuse("their batch axes must be equal");
    if (lengths(key, 0, rank - 1) != lengths(value, 0, rank - 1)) {
      refuse("key and value may differ only in their last axis");
    }
    if (query.back() != key.back()) refuse("query and key must have one depth");
    if (heads_ != groups_ && (groups_ == 0 || heads_ % groups_ != 0)) {
      refuse("the query's heads must be a multiple of the key's");
    }
  }

  int batch_rank() const { return static_cast<int>(batch_.size()); }

  // (batch..., heads, a, b) with its heads split as the scores' are. One head stands for all.
  Tensor grouped(const Tensor& x) const {
    if (heads_ == groups_) return x;
    const int axis = batch_rank();
    const Shape split = x.shape()[axis] == 1 ? Shape{1, 1} : Shape{groups_, heads_ / groups_};
    return prim::reshape(
        x, joined(joined(lengths(x.shape(), 0, axis), split), lengths(x.shape(), axis + 1)));
  }

  Tensor ungrouped(const Tensor& x) const {
    return prim::reshape(x, joined(batch_, {heads_, queries_, x.shape().back()}));
  }

  // A bias or a mask, ready to be broadcast to the scores.
  Tensor aligned(const char* role, const Tensor& x) const {
    const Shape scores = joined(batch_, {heads_, queries_, keys_});
    const auto fits = [](std::int64_t length, std::int64_t wanted) {
      return length == 1 || length == wanted;
    };
    if (x.shape().size() > scores.size() ||
        !std::equal(x.shape().rbegin(), x.shape().rend(), scores.rbegin(), fits)) {
      fail<ShapeError>("the ", role, " has shape ", x.shape(),
                       ", which does not broadcast to (batch..., heads, queries, keys) = ", scores);
    }
    return grouped(prim::reshape(x, joined(Shape(scores.size() - x.shape().size(), 1), x.shape())));
  }

  Tensor causal_mask() const {
    return less_equal(along_axis(prim::iota(DType::Int32, keys_), 1, 2),
                      along_axis(prim::iota(DType::Int32, queries_), 0, 2));
  }

 private:
  Shape batch_;
  std::int64_t queries_ = 0, heads_ = 0, keys_ = 0, groups_ = 0;
};

void check_options(const AttentionOptions& options) {
  if (options.scale && !options.scale->shape().empty()) {
    fail<ShapeError>("the scale must be a scalar, not of shape ", options.scale->shape());
  }
  if (options.soft_cap && !(std::isfinite(*options.soft_cap) && *options.soft_cap > 0)) {
    fail<ValueError>("the soft cap must be positive and finite, not ", *options.soft_cap);
  }
  if (!options.dropout_key && options.dropout_rate.number() != 0.0) {
    fail<ValueError>("dropout needs a random key");
  }
}

// The query is far smaller than the scores, so the scale and the soft cap's divisor are applied to
// it.
Tensor scaled(const Tensor& query, const AttentionOptions& options) {
  const Tensor wide = widened(query);
  const auto depth = static_cast<double>(query.shape().back());
  Tensor factor = options.scale.value_or(1 / std::sqrt(depth)).as(wide.dtype());
  if (options.soft_cap) factor = factor / *options.soft_cap;
  return astype(wide * factor, query.dtype());
}

Tensor masked(const Tensor& scores, const ScoreAxes& axes, const AttentionOptions& options) {
  Tensor visible;
  if (options.mask) visible = axes.aligned("mask", astype(*options.mask, DType::Bool));
  if (options.is_causal) {
    visible = visible ? logical_and(visible, axes.causal_mask()) : axes.causal_mask();
  }
  // Finite, so that a row with no visible key gets equal weights instead of NaN.
  return visible ? where(visible, scores, -0.7 * largest_finite(scores.dtype())) : scores;
}

}  // namespace

Tensor dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                             const AttentionOptions& options) {
  const OpName name("dot_product_attention");
  const ScoreAxes axes(query.shape(), key.shape(), value.shape());
  check_options(options);
  const DType dtype = float_dtype(result_type({query, key, value}));
  const int batch = axes.batch_rank();
  const auto heads_first = [&](const Tensor& x) { return swapaxes(astype(x, dtype), -3, -2); };

  const Tensor queries = axes.grouped(heads_first(scaled(astype(query, dtype), options)));
  Tensor scores = widened(prim::dot(queries, swapaxes(heads_first(key), -2, -1), batch + 1, 1));
  if (options.soft_cap) scores = tanh(scores) * *options.soft_cap;
  if (options.bias) scores = scores + axes.aligned("bias", astype(*options.bias, scores.dtype()));

  Tensor weights = softmax(masked(scores, axes, options));
  if (options.dropout_key) {
    weights = random::dropout(*options.dropout_key, weights, options.dropout_rate);
  }
  const Tensor mixed = prim::dot(astype(weights, dtype), heads_first(value), batch + 1, 1);
  return swapaxes(axes.ungrouped(mixed), -3, -2);
}

}  // namespace steppe::nn
