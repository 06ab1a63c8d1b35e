#include "support/random_program.h"

#include <algorithm>

#include "graph/prim.h"
#include "graph/traverse.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using graph::Op;

constexpr std::int64_t kMaxWidth = 24;
constexpr int kWeights = 4;

// Every value in a pool is a matrix of (rows, some width), of about unit size. Ops leave that
// form in between, so that views, transposes and other ranks are met too.
class Generator {
 public:
  Generator(Random& random, std::int64_t rows, Tensors weights, Tensor labels)
      : random_(random), rows_(rows), weights_(std::move(weights)), labels_(std::move(labels)) {}

  void grow(Tensors& pool, std::int64_t ops, int depth) {
    const bool mixes_rows = number(0, 2) == 0;
    while (ops > 0) {
      const Tensor x = recent(pool);
      const std::int64_t kind = number(0, 23);
      std::int64_t used = 1;
      Tensor made;
      if (kind < 6) {
        made = elementwise(x, pool);
      } else if (kind < 7) {
        made = over_windows(x);
      } else if (kind < 12) {
        made = product(x, pool);
      } else if (kind < 15) {
        made = rearranged(x, pool);
      } else if (kind < 17) {
        made = along_axis(x, 1);
      } else if (kind < 18) {
        made = indexed(x);
      } else if (kind < 21) {
        made = mixes_rows ? across_rows(x, pool) : elementwise(x, pool);
      } else if (depth < 2) {
        used = number(1, std::min<std::int64_t>(ops, 10));
        made = kind < 23 ? loop(x, pool, used, depth) : branch(x, pool, used, depth);
      }
      if (!made) continue;
      pool.push_back(made);
      ops -= used;
    }
  }

 private:
  std::int64_t number(std::int64_t first, std::int64_t last) { return draw(random_, first, last); }
  Tensor any(const Tensors& pool) { return pool[number(0, std::ssize(pool) - 1)]; }
  Tensor recent(const Tensors& pool) { return number(0, 3) == 0 ? any(pool) : pool.back(); }
  static std::int64_t width(const Tensor& x) { return x.shape()[1]; }

  Tensor weight(std::int64_t height, std::int64_t columns) {
    return prim::slice(any(weights_), {0, 0}, {1, 1}, {height, columns});
  }

  Tensor with_width(const Tensor& x, std::int64_t wanted) {
    if (width(x) >= wanted) return prim::slice_axis(x, 1, number(0, width(x) - wanted), wanted);
    if (width(x) == 1) return prim::broadcast(x, {rows_, wanted});
    return prim::pad(x, {0, number(0, wanted - width(x))}, {1, 1}, {rows_, wanted});
  }

  Tensor elementwise(const Tensor& x, const Tensors& pool) {
    const Tensor y = number(0, 3) == 0 ? weight(1, width(x)) : with_width(any(pool), width(x));
    switch (number(0, 13)) {
      case 0: return tanh(x);
      case 1: return nn::sigmoid(x) * y;
      case 2: return log1p(exp(-abs(x)));
      case 3: return erf(x) - y;
      case 4: return x / (1 + power(y, 2));
      case 5: return where(less(x, 0.137), x * 0.5, y);
      case 6: return maximum(x, -0.271) * 1 + 0;
      case 7: return sin(x) * stop_gradient(tanh(y));
      case 8: return log(sqrt(x * x + 1)) / 4;
      case 9:
        return random::dropout(prim::cast(prim::iota(DType::Int32, 2), DType::UInt32), x, 0.3);
      case 10: return tanh(x * y);
      default: return (x + y) * 0.7;
    }
  }

  Tensor product(const Tensor& x, const Tensors& pool) {
    const std::int64_t columns = number(1, kMaxWidth);
    const Tensor y = any(pool);
    Tensor plain = matmul(x, weight(width(x), columns));
    switch (number(0, 6)) {
      case 0: return matmul(x, transpose(weight(columns, width(x))));
      case 1: return tanh(plain + matmul(y, weight(width(y), columns)) + weight(1, columns));
      case 2: return plain * tanh(matmul(x, weight(width(x), columns)));
      case 3:
        return tanh(mean(prim::dot(prim::dot(x, y, 1, 0), weight(width(y), columns), 0, 1), 1));
      case 4: return tanh(prim::dot(prim::dot(x, y, 1, 0), tanh(y), 1, 1));
      default: return plain;
    }
  }

  Tensor rearranged(const Tensor& x, const Tensors& pool) {
    switch (number(0, 4)) {
      case 0: return prim::slice(x, {0, width(x) - 1}, {1, -2}, {rows_, (width(x) + 1) / 2});
      case 1: return with_width(prim::concat({x, any(pool), x}, 1), number(1, kMaxWidth));
      case 2: return transpose(tanh(transpose(x)));
      case 3: {
        const Tensor flat = prim::reshape(x, {x.size(), 1});
        return prim::reshape(sum(tanh(matmul(flat, weight(1, 3))), 1), x.shape());
      }
      default: return with_width(x, number(1, kMaxWidth));
    }
  }

  // Slides along a row, as a sequence with a few channels, or down the rows.
  Tensor over_windows(const Tensor& x) {
    const std::int64_t channels = number(1, 3);
    const Tensor sequence = number(0, 5) == 0
                                ? prim::reshape(with_width(x, channels), {1, rows_, channels})
                                : prim::reshape(with_width(x, 7 * channels), {rows_, 7, channels});
    const std::int64_t length = number(1, 3);
    const auto kernel = [&](std::int64_t inputs, std::int64_t outputs) {
      return prim::reshape(weight(length * inputs, outputs), {length, inputs, outputs});
    };
    const Shape strides{sequence.shape()[0] == rows_ ? number(1, 3) : 1};
    const nn::ConvOptions options{strides, nn::Padding::Same, {}, {number(1, 2)}};
    const auto slid = [&] {
      switch (number(0, 5)) {
        case 0:
        case 1: return nn::conv(sequence, kernel(channels, number(1, 2)), options);
        case 2: return nn::depthwise_conv(sequence, kernel(channels, 2), options);
        case 3: return nn::conv_transpose(sequence, kernel(2, channels), options);
        case 4: return nn::average_pool(sequence, {length}, {strides, nn::Padding::Same});
        default: {
          // A slope parts equal elements, among which rounding would choose.
          const Tensor slope =
              prim::reshape(prim::iota(x.dtype(), sequence.shape()[1]), {sequence.shape()[1], 1});
          return nn::max_pool(sequence + sin(slope) * 0.173, {length},
                              {strides, nn::Padding::Same});
        }
      }
    };
    const Tensor matrix = reshape(slid(), {rows_, -1});
    return with_width(matrix, std::min(width(matrix), kMaxWidth));
  }

  Tensor along_axis(const Tensor& x, int axis) {
    const auto length = static_cast<double>(x.shape()[axis]);
    switch (number(0, 3)) {
      case 0: return nn::softmax(x, axis);
      case 1: return prim::cumsum(x, axis) / length;
      case 2: return x * prim::reduce(Op::Mul, 1 + tanh(x) / length, {axis});
      default: {
        const Tensor centred = x - prim::reduce(Op::Add, x, {axis}) / length;
        return centred / sqrt(prim::reduce(Op::Add, centred * centred, {axis}) / length + 0.1);
      }
    }
  }

  Tensor indexed(const Tensor& x) {
    const Tensor column = prim::reshape(labels_ % width(x), {rows_, 1});
    switch (number(0, 2)) {
      case 0: return x + prim::gather(weight(kMaxWidth, width(x)), labels_, {});
      case 1: return x - prim::gather(x, column, {.batch = 1});
      default:
        return prim::scatter(number(0, 1) == 0 ? Op::Add : Op::Identity, x, column,
                             with_width(tanh(x), 1), {.batch = 1});
    }
  }

  Tensor across_rows(const Tensor& x, const Tensors& pool) {
    const Tensor y = any(pool);
    const auto count = static_cast<double>(rows_);
    switch (number(0, 7)) {
      case 0: return matmul(nn::softmax(matmul(x, transpose(x)), 1), y);
      case 1: return tanh(matmul(x, matmul(transpose(x), y) / count));
      case 2: return x / sqrt(sum(y * y) / count + 1);
      case 3: return x + prim::slice(x, {rows_ - 1, 0}, {-1, 1}, x.shape());
      case 4: return prim::gather(x, labels_ % rows_, {});
      case 5: return transpose(prim::reshape(x, {width(x), rows_}));
      default: return along_axis(x, 0);
    }
  }

  Tensor loop(const Tensor& x, const Tensors& pool, std::int64_t ops, int depth) {
    const std::int64_t length = number(1, 5);
    const Tensor y = any(pool);
    const Tensor steps = prim::reshape(with_width(y, length * 2), {rows_, length, 2});
    const bool swaps = number(0, 3) == 0;
    const ScanResult out = scan(
        [&](const Tensors& carry, const Tensors& step) {
          Tensors inner{y, carry[1], matmul(step[0], weight(2, width(x))) + carry[0]};
          grow(inner, ops, depth + 1);
          const Tensor next = tanh(with_width(inner.back(), width(x))) * cos(carry[2]);
          return ScanResult{
              {swaps ? carry[1] : next, swaps ? carry[0] : carry[1] * 0.5 + next, carry[2] + 0.3},
              {matmul(next, weight(width(x), 3)), any(inner)}};
        },
        {x, prim::full_like(x, 0), prim::full({x.dtype(), {}}, 0)},
        {prim::transpose(steps, {1, 0, 2})}, {.reverse = number(0, 1) == 0});
    if (number(0, 1) == 0) return out.carry[number(0, 1)] * cos(out.carry[2]);
    return mean(any(out.ys), 0) + with_width(out.carry[0], 1);
  }

  Tensor branch(const Tensor& x, const Tensors& pool, std::int64_t ops, int depth) {
    const auto side = [&] {
      Tensors inner{any(pool), x};
      grow(inner, ops / 2, depth + 1);
      return Tensors{with_width(inner.back(), width(x))};
    };
    const Tensor predicate = number(0, 4) == 0 ? Tensor::scalar(true) : less(mean(x), 0.0137);
    return cond(predicate, side, side)[0];
  }

  Random& random_;
  std::int64_t rows_;
  Tensors weights_;
  Tensor labels_;
};

}  // namespace

RandomProgram random_program(std::uint64_t seed, DType dtype) {
  Random random(seed);
  const std::int64_t rows = Shape{1, 2, 7, 16, 24, 37, 70}[draw(random, 0, 6)];
  graph::Arrays arguments;
  for (int i = 0; i < kWeights; ++i) {
    arguments.push_back(random_array(random, {dtype, {kMaxWidth, kMaxWidth}}, -0.4, 0.4));
  }
  for (int i = 0; i < 2; ++i)
    arguments.push_back(random_array(random, {dtype, {rows, draw(random, 1, kMaxWidth)}}));
  arguments.push_back(random_array(random, {DType::Int32, {rows}}, 0, kMaxWidth));

  std::vector<int> updates;
  const auto step = [&](const Tensors& given) {
    const Tensors weights = graph::part_of(given, 0, kWeights);
    Tensors pool{given[kWeights], given[kWeights + 1]};
    GradientTape tape;
    for (const Tensor& source : graph::part_of(given, 0, kWeights + 1)) tape.watch(source);
    tape.start();
    Generator(random, rows, weights, given.back()).grow(pool, draw(random, 5, 60), 0);
    const Tensor loss = mean(square(pool.back())) + mean(pool[pool.size() / 2]);
    tape.stop();

    Tensors results{loss, pool[draw(random, 0, std::ssize(pool) - 1)]};
    updates.assign(2, compile::kNoParameter);
    if (draw(random, 0, 4) == 0) return results;
    const Tensors gradients = tape.gradient({loss}, {given.begin(), given.begin() + kWeights + 1});
    for (int i = 0; i <= kWeights; ++i) {
      if (!gradients[i]) continue;
      const std::int64_t kind = draw(random, 0, 5);
      results.push_back(kind < 2       ? gradients[i]
                        : kind < 5     ? given[i] - gradients[i] * 0.5
                        : i < kWeights ? transpose(weights[(i + 1) % kWeights])
                                       : given[i]);
      updates.push_back(kind == 0 ? compile::kNoParameter : i);
    }
    if (draw(random, 0, 2) > 0) return results;
    // As an optimizer that may skip its step does.
    const auto skipping = [&] {
      Tensors unchanged = results;
      for (std::size_t i = 0; i < updates.size(); ++i) {
        if (updates[i] != compile::kNoParameter) unchanged[i] = given[updates[i]];
      }
      return unchanged;
    };
    const auto stepping = [&] {
      Tensors moved = skipping();
      for (std::size_t i = 2; i < moved.size(); ++i)
        moved[i] = moved[i] * 0.9 + results[i] - mean(moved[i - 1]);
      return moved;
    };
    return cond(less(sum(given[0]), 2), stepping, skipping);
  };
  compile::Program program = program_of(step, arguments);
  program.updates = updates;
  return {program, arguments};
}

}  // namespace steppe::testing
