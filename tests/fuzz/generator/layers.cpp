// The moves that models are made of. Each gives a matrix with the theme's rows, of about unit size,
// so that long runs of them can be cut into row blocks.
#include <algorithm>

#include "generator/moves.h"

namespace steppe::testing::moves {
namespace {

using graph::Op;

std::int64_t width(const Tensor& x) { return x.shape()[1]; }

Tensor with_width(Generator& g, const Tensor& x, std::int64_t wanted) {
  return g.fit(x, {g.theme.real, {g.theme.rows, wanted}});
}

Tensor as_matrix(Generator& g, const Tensor& x) {
  const std::int64_t own = x.size() / g.theme.rows;
  return with_width(g, x, std::clamp<std::int64_t>(own, 1, g.theme.max_width));
}

Tensor in_shape(Generator& g, const Tensor& x, const Shape& row) {
  return prim::reshape(with_width(g, x, element_count(row)),
                       graph::joined(Shape{g.theme.rows}, row));
}

Tensor projected(Generator& g, const Tensor& x, std::int64_t columns) {
  return matmul(x, g.weight({width(x), columns}));
}

Tensor random_key(Generator& g) { return g.variable({DType::UInt32, {2}}).value(); }

Tensor along_axis(Generator& g, const Tensor& x, int axis) {
  const auto length = static_cast<double>(x.shape()[axis]);
  switch (g.number(0, 3)) {
    case 0: return nn::softmax(x, axis);
    case 1: return prim::cumsum(x, axis) / length;
    case 2: return x * prim::reduce(Op::Mul, 1 + tanh(x) / length, {axis});
    default: {
      const Tensor centred = x - mean(x, axis, true);
      return centred / sqrt(mean(centred * centred, axis, true) + 0.1);
    }
  }
}

// Takes rows along a graph's edges, and folds them into the nodes. Some edges are padding.
Tensor pass_messages(Generator& g, const Tensor& x) {
  const std::int64_t nodes = g.theme.rows;
  const std::int64_t edges = g.one_in(3) ? g.number(1, nodes) : nodes * g.number(2, 10);
  Tensor messages = prim::gather(x, g.indices({edges}, nodes), {});
  if (g.one_in(3)) messages = tanh(messages - prim::gather(x, g.indices({edges}, nodes), {}));
  if (g.one_in(3)) messages = where(less(g.indices({edges, 1}, 3), 1), messages, 0);
  const Tensor targets = g.indices({edges}, nodes);
  if (g.one_in(3)) return tanh(segment_max(messages, targets, nodes));
  return tanh(g.one_in(2) ? segment_sum(messages, targets, nodes)
                          : prim::scatter(Op::Add, x, targets, messages, {}));
}

}  // namespace

Tensor activate(Generator& g, const Tensor& given) {
  const Tensor x = as_matrix(g, given);
  const Tensor y = g.one_in(4) ? g.weight({width(x)}) : with_width(g, g.any(), width(x));
  switch (g.number(0, 14)) {
    case 0: return tanh(x);
    case 1: return nn::sigmoid(x) * y;
    case 2: return nn::softplus(x);
    case 3: return nn::gelu(x, g.one_in(2)) - y;
    case 4: return x / (1 + power(y, 2));
    case 5: return where(less(x, 0.137), x * 0.5, y);
    case 6: return nn::relu(x) * 1 + 0;
    case 7: return sin(x) * stop_gradient(tanh(y));
    case 8: return log(sqrt(x * x + 1)) / 4;
    case 9: return random::dropout(random_key(g), x, 0.3);
    case 10: return tanh(x * y);
    case 11: return maximum(x, y);
    default: return (x + y) * 0.7;
  }
}

Tensor dense(Generator& g, const Tensor& given) {
  const Tensor x = as_matrix(g, given);
  const Tensor y = as_matrix(g, g.any());
  const std::int64_t columns = g.one_in(8) ? 1 : g.number(1, g.theme.max_width);
  switch (g.number(0, 7)) {
    case 0: return matmul(x, transpose(g.weight({columns, width(x)})));
    case 1: return tanh(projected(g, x, columns) + projected(g, y, columns) + g.weight({columns}));
    case 2: return projected(g, x, columns) * tanh(projected(g, x, columns));
    case 3:
    case 4: {
      // Each row's outer product.
      const Tensor narrow = with_width(g, y, std::min<std::int64_t>(width(y), 6));
      const Tensor pairs = prim::dot(x, narrow, 1, 0);
      return tanh(g.one_in(2) ? mean(prim::dot(pairs, g.weight({width(narrow), 3}), 0, 1), 1)
                              : prim::dot(pairs, tanh(narrow), 1, 1));
    }
    case 5: return projected(g, x, columns) + g.weight({columns});
    default: return projected(g, x, columns);
  }
}

Tensor rearrange(Generator& g, const Tensor& given) {
  const Tensor x = as_matrix(g, given);
  switch (g.number(0, 4)) {
    case 0: return prim::slice(x, {0, width(x) - 1}, {1, -2}, {g.theme.rows, (width(x) + 1) / 2});
    case 1: return prim::concat({x, as_matrix(g, g.any()), x}, 1);
    case 2: return transpose(tanh(transpose(x)));
    case 3: {
      const Tensor flat = prim::reshape(x, {x.size(), 1});
      return prim::reshape(sum(tanh(projected(g, flat, 3)), 1), x.shape());
    }
    default: return with_width(g, x, g.number(1, g.theme.max_width));
  }
}

// Each row is a small sequence or image, or else all rows are one sequence.
Tensor convolve(Generator& g, const Tensor& given) {
  const std::int64_t channels = g.one_of({1, 2, 3, 4, 17});
  const bool down_the_rows = channels > 4 || g.one_in(4);
  const Shape space = g.one_in(3) ? Shape{g.number(2, 4), 3} : Shape{g.number(3, 9)};
  const Tensor x = down_the_rows ? expand_dims(with_width(g, given, channels), {0})
                                 : in_shape(g, given, graph::joined(space, Shape{channels}));
  const Shape window(x.rank() - 2, g.number(1, 3));
  const auto kernel = [&](std::int64_t inputs, std::int64_t outputs) {
    return g.weight(graph::joined(window, Shape{inputs, outputs})) * 0.5;
  };
  const Shape strides{down_the_rows ? 1 : g.number(1, 3)};
  const nn::ConvOptions options{strides, nn::Padding::Same, {}, {g.number(1, 2)}};
  const auto slid = [&] {
    switch (g.number(0, 5)) {
      case 0:
      case 1: return nn::conv(x, kernel(channels, g.number(1, 2)), options);
      case 2: return nn::depthwise_conv(x, kernel(channels, g.number(1, 2)), options);
      case 3: return nn::conv_transpose(x, kernel(2, channels), options);
      case 4: return nn::average_pool(x, window, {strides, nn::Padding::Same});
      default: return nn::max_pool(x, window, {strides, nn::Padding::Same});
    }
  };
  return reshape(slid(), {g.theme.rows, -1});
}

Tensor normalise(Generator& g, const Tensor& given) {
  return along_axis(g, as_matrix(g, given), 1);
}

Tensor embed(Generator& g, const Tensor& given) {
  const Tensor x = as_matrix(g, given);
  const std::int64_t rows = g.theme.rows;
  const std::int64_t classes = g.number(1, 2 * g.theme.max_width);
  switch (g.number(0, 4)) {
    case 0:
    case 1: return x + prim::gather(g.weight({classes, width(x)}), g.indices({rows}, classes), {});
    case 2: {
      const Tensor labels = g.indices({rows}, classes) % classes;
      const Tensor logits = projected(g, x, classes);
      return x * expand_dims(nn::sparse_categorical_crossentropy(labels, logits, true), {1}) / 4;
    }
    case 3: return x - prim::gather(x, g.indices({rows, 1}, width(x)), {.batch = 1});
    default:
      return prim::scatter(g.one_of({Op::Add, Op::Identity}), x, g.indices({rows, 1}, width(x)),
                           with_width(g, tanh(x), 1), {.batch = 1});
  }
}

Tensor attend(Generator& g, const Tensor& given) {
  const Shape row{g.number(2, 7), g.number(1, 2), g.number(1, 2)};
  const Tensor x = as_matrix(g, given);
  const auto head = [&] { return in_shape(g, projected(g, x, element_count(row)), row); };
  const Tensor query = head();
  nn::AttentionOptions options{.is_causal = g.one_in(3)};
  if (g.one_in(4)) {
    options.dropout_rate = 0.2;
    options.dropout_key = random_key(g);
  }
  const Tensor key = g.one_in(3) ? query : head();
  return reshape(nn::dot_product_attention(query, key, head(), options), {g.theme.rows, -1});
}

Tensor mix_rows(Generator& g, const Tensor& given) {
  const Tensor x = as_matrix(g, given);
  const Tensor y = as_matrix(g, g.any());
  const std::int64_t rows = g.theme.rows;
  const auto count = static_cast<double>(rows);
  switch (g.number(rows > 40 ? 1 : 0, 9)) {
    case 0: return matmul(nn::softmax(matmul(x, transpose(x)), 1), y);
    case 1: return tanh(matmul(x, matmul(transpose(x), y) / count));
    case 2: return x / sqrt(sum(y * y) / count + 1);
    case 3: return x + flip(x, 0);
    case 4: return prim::gather(x, g.indices({rows}, rows), {});
    case 5: return transpose(prim::reshape(x, {width(x), rows}));
    case 6:
    case 7: return pass_messages(g, x);
    default: return along_axis(g, x, 0);
  }
}

Tensor recur(Generator& g, const Tensor& given) {
  if (g.depth >= 2) return {};
  const Tensor x = as_matrix(g, given);
  const std::int64_t length = g.depth == 0 && g.one_in(10) ? g.number(6, 16) : g.number(1, 4);
  const Tensor steps = swapaxes(in_shape(g, g.any(), {length, 2}), 0, 1);
  const bool swaps = g.one_in(4);
  const std::uint64_t seed = g.new_seed();
  const auto cell = [&](const Tensors& carry, const Tensors& step) {
    Generator body = g.inner(seed, {carry[1]});
    body.pool.push_back(projected(body, step[0], width(x)) + carry[0]);
    body.grow(body.number(0, 3));
    const Tensor next = tanh(with_width(body, body.pool.back(), width(x))) * cos(carry[2]);
    return ScanResult{
        {swaps ? carry[1] : next, swaps ? carry[0] : carry[1] * 0.5 + next, carry[2] + 0.3},
        {projected(body, next, 3), as_matrix(body, body.any())}};
  };
  const ScanResult out = scan(cell, {x, prim::full_like(x, 0), prim::full({x.dtype(), {}}, 0)},
                              {steps}, {.reverse = g.one_in(2)});
  if (g.one_in(2)) return out.carry[g.number(0, 1)] * cos(out.carry[2]);
  return mean(out.ys[g.number(0, 1)], 0) + with_width(g, out.carry[0], 1);
}

}  // namespace steppe::testing::moves
