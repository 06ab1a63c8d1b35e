// All layers but the recurrent ones.
#include "steppe/layers.h"

#include <numeric>

#include "graph/message.h"
#include "graph/prim.h"
#include "graph/traverse.h"
#include "steppe/attention.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/nn.h"
#include "steppe/random.h"
#include "train/layer_parts.h"

namespace steppe::layers {
namespace {

using graph::message;
using train::add_filled;
using train::add_glorot;
using train::checked_input;

double count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<>());
}

std::optional<Variable> add_bias(VariableStore& store, const std::string& layer, std::int64_t width,
                                 bool wanted) {
  return wanted ? std::optional(add_filled(store, layer + "/bias", {width}, 0)) : std::nullopt;
}

Tensor activated(const Tensor& sum, const std::optional<Variable>& bias,
                 const Activation& activation) {
  const Tensor biased = bias ? sum + *bias : sum;
  return activation ? activation(biased) : biased;
}

Variable add_conv_kernel(VariableStore& store, const std::string& layer, std::int64_t channels,
                         std::int64_t filters, const Shape& window, std::int64_t groups) {
  if (window.empty() || window.size() > 3) {
    throw ValueError(message(layer, ": the window must have 1 to 3 lengths, not ", window));
  }
  if (groups < 1 || channels % groups != 0 || filters % groups != 0) {
    throw ValueError(message(layer, ": ", channels, " channels and ", filters,
                             " filters do not divide into ", groups, " groups"));
  }
  const std::int64_t per_group = channels / groups;
  return add_glorot(store, layer + "/kernel", graph::joined(window, Shape{per_group, filters}),
                    count_of(window) * static_cast<double>(per_group),
                    count_of(window) * static_cast<double>(filters));
}

}  // namespace

Dense::Dense(VariableStore store, const std::string& name, std::int64_t inputs, std::int64_t units,
             const DenseOptions& options)
    : name_(name),
      activation_(options.activation),
      kernel_(add_glorot(store, name + "/kernel", {inputs, units}, count_of({inputs}),
                         count_of({units}))),
      bias_(add_bias(store, name, units, options.use_bias)) {}

Tensor Dense::operator()(const Tensor& x) const {
  const NameScope scope(name_);
  return activated(matmul(checked_input(name_, x, kernel_, kernel_.shape()[0]), kernel_), bias_,
                   activation_);
}

Embedding::Embedding(VariableStore store, const std::string& name, std::int64_t count,
                     std::int64_t width)
    : name_(name),
      embeddings_(train::add_uniform(store, name + "/embeddings", {count, width}, 0.05)) {}

Tensor Embedding::operator()(const Tensor& ids) const {
  const NameScope scope(name_);
  if (!is_integer(ids.dtype()))
    throw DTypeError(message(name_, ": takes integers, not ", ids.dtype()));
  return prim::gather(embeddings_, ids.dtype() == DType::Int32 ? ids : astype(ids, DType::Int64),
                      {.wrap_negative = false, .caller = "embedding"});
}

Conv::Conv(VariableStore store, const std::string& name, std::int64_t channels,
           std::int64_t filters, const Shape& window, const ConvOptions& options)
    : name_(name),
      options_(options),
      kernel_(add_conv_kernel(store, name, channels, filters, window, options.groups)),
      bias_(add_bias(store, name, filters, options.use_bias)) {}

Tensor Conv::operator()(const Tensor& x) const {
  const NameScope scope(name_);
  const Shape& shape = kernel_.shape();
  const Tensor input = checked_input(name_, x, kernel_, shape.end()[-2] * options_.groups,
                                     static_cast<int>(shape.size()));
  const Tensor sum = nn::conv(input, kernel_,
                              {.strides = options_.strides,
                               .padding = options_.padding,
                               .dilation_rate = options_.dilation_rate});
  return activated(sum, bias_, options_.activation);
}

Dropout::Dropout(VariableStore store, const std::string& name, double rate)
    : name_(name), rate_(train::checked_fraction(name, "the rate", rate)) {
  if (rate > 0) key_ = store.add(name + "/key", store.next_key(), /*trainable=*/false);
}

Tensor Dropout::next_key() const {
  if (!key_) throw ValueError(message(name_, ": has no key, as its rate is 0"));
  const Tensors keys = unstack(random::split(*key_));
  key_->assign(keys[0]);
  return keys[1];
}

Tensor Dropout::operator()(const Tensor& x, bool training) const {
  const NameScope scope(name_);
  return training && key_ ? random::dropout(next_key(), x, rate_) : x;
}

LayerNormalization::LayerNormalization(VariableStore store, const std::string& name,
                                       std::int64_t width, double epsilon)
    : name_(name),
      epsilon_(train::checked_positive(name, "epsilon", epsilon)),
      gamma_(add_filled(store, name + "/gamma", {width}, 1)),
      beta_(add_filled(store, name + "/beta", {width}, 0)) {}

Tensor LayerNormalization::operator()(const Tensor& x) const {
  const NameScope scope(name_);
  const Tensor input = checked_input(name_, x, gamma_, gamma_.shape()[0]);
  const auto [centre, variance] = nn::moments(input, -1, /*keepdims=*/true);
  return (input - centre) * rsqrt(variance + epsilon_) * gamma_ + beta_;
}

BatchNormalization::BatchNormalization(VariableStore store, const std::string& name,
                                       std::int64_t width, double momentum, double epsilon)
    : name_(name),
      momentum_(train::checked_fraction(name, "momentum", momentum)),
      epsilon_(train::checked_positive(name, "epsilon", epsilon)),
      gamma_(add_filled(store, name + "/gamma", {width}, 1)),
      beta_(add_filled(store, name + "/beta", {width}, 0)),
      moving_mean_(add_filled(store, name + "/moving_mean", {width}, 0, /*trainable=*/false)),
      moving_variance_(
          add_filled(store, name + "/moving_variance", {width}, 1, /*trainable=*/false)) {}

Tensor BatchNormalization::operator()(const Tensor& x, bool training) const {
  const NameScope scope(name_);
  const Tensor input = checked_input(name_, x, gamma_, gamma_.shape()[0]);
  Tensor centre = moving_mean_;
  Tensor variance = moving_variance_;
  if (training) {
    std::vector<int> leading(input.rank() - 1);
    std::iota(leading.begin(), leading.end(), 0);
    std::tie(centre, variance) = nn::moments(input, leading);
    moving_mean_.assign(moving_mean_ * momentum_ + centre * (1 - momentum_));
    moving_variance_.assign(moving_variance_ * momentum_ + variance * (1 - momentum_));
  }
  return nn::batch_normalization(input, centre, variance, -1, beta_.value(), gamma_.value(),
                                 epsilon_);
}

MultiHeadAttention::Projection MultiHeadAttention::project(VariableStore store,
                                                           const std::string& name,
                                                           const Shape& from, const Shape& to) {
  return {
      add_glorot(store, name + "/kernel", graph::joined(from, to), count_of(from), count_of(to)),
      add_filled(store, name + "/bias", to, 0)};
}

MultiHeadAttention::MultiHeadAttention(VariableStore store, const std::string& name,
                                       std::int64_t width, std::int64_t heads, std::int64_t key_dim,
                                       double dropout)
    : name_(name),
      query_(project(store, name + "/query", {width}, {heads, key_dim})),
      key_(project(store, name + "/key", {width}, {heads, key_dim})),
      value_(project(store, name + "/value", {width}, {heads, key_dim})),
      output_(project(store, name + "/attention_output", {heads, key_dim}, {width})),
      dropout_(std::move(store), name + "/dropout", dropout) {}

Tensor MultiHeadAttention::operator()(const Tensor& query, const Tensor& value,
                                      const AttentionCall& call) const {
  const NameScope scope(name_);
  const auto into_heads = [&](const Tensor& x, const Projection& by) {
    return tensordot(checked_input(name_, x, by.kernel, by.kernel.shape()[0], 3), by.kernel, 1) +
           by.bias;
  };
  const Tensor queries = into_heads(query, query_);
  const Tensor keys = into_heads(value, key_);
  nn::AttentionOptions options{.is_causal = call.use_causal_mask};
  if (call.mask) {
    const Shape pairs{query.shape()[0], query.shape()[1], value.shape()[1]};
    options.mask = expand_dims(broadcast_to(astype(call.mask, DType::Bool), pairs), {1});
  }
  if (call.training && dropout_.rate() > 0) {
    options.dropout_rate = dropout_.rate();
    options.dropout_key = dropout_.next_key();
  }
  const Tensor mixed = nn::dot_product_attention(queries, keys, into_heads(value, value_), options);
  return tensordot(mixed, output_.kernel, 2) + output_.bias;
}

}  // namespace steppe::layers
