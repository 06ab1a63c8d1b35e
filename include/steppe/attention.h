// Scaled dot-product attention.
#pragma once

#include <optional>

#include "steppe/operand.h"

namespace steppe::nn {

// The scores have shape (batch..., heads, queries, keys). They are scaled, capped, biased and
// masked, in that order.
struct AttentionOptions {
  // The bias and the mask are broadcast to the scores' shape. A query attends to the keys where the
  // mask is true, or equally to all keys if the mask hides them all.
  std::optional<Tensor> bias;
  std::optional<Tensor> mask;
  // A scalar. By default 1 / sqrt(depth).
  std::optional<Operand> scale;
  // Hides key j from query i where j > i.
  bool is_causal = false;
  // Turns a score s into cap * tanh(s / cap).
  std::optional<double> soft_cap;
  // Drops weights after the softmax. Any rate but 0 needs a random key.
  Operand dropout_rate = 0;
  std::optional<Tensor> dropout_key;
};

// `query` is (batch..., queries, heads, depth), `key` is (batch..., keys, groups, depth) and
// `value` is (batch..., keys, groups, width). The result is (batch..., queries, heads, width).
// Each run of heads / groups neighbouring heads shares one group's keys and values.
Tensor dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                             const AttentionOptions& options = {});

}  // namespace steppe::nn
