#include "steppe/random.h"

#include <cmath>
#include <numbers>

#include "ops/common.h"
#include "steppe/creation.h"
#include "steppe/indexing.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"

namespace steppe::random {

using namespace ops;

namespace {

Tensor hash(const Tensor& key0, const Tensor& key1, const Tensor& counter, const Shape& shape) {
  return prim::apply(Op::RandomBits, {prim::broadcast(key0, shape), prim::broadcast(key1, shape),
                                      prim::broadcast(counter, shape)});
}

// Two independent words for every element of a shape. Each row along the last axis has a key of
// its own, so any block can be drawn, or drawn again, from values far smaller than itself.
class Source {
 public:
  Source(const Tensor& key, const Shape& shape) : shape_(checked(shape)) {
    if (key.dtype() != DType::UInt32) fail<DTypeError>("a key is uint32(2,), not ", key.spec());
    if (key.shape() != Shape{2}) fail<ShapeError>("a key is uint32(2,), not ", key.spec());
    const int last = static_cast<int>(shape.size()) - 1;
    const Shape column = last < 0 ? Shape{} : with_length(shape, last, 1);
    const Shape row = last < 0 ? Shape{} : Shape{shape.back()};
    const std::int64_t rows = element_count(column);
    if (rows > (std::int64_t{1} << 31) || element_count(row) > (std::int64_t{1} << 32)) {
      fail<ShapeError>("shape ", shape, " has over 2^31 rows, or over 2^32 elements in a row");
    }
    const Tensors words = unstack(key);
    const Tensor even = prim::reshape(prim::iota(DType::UInt32, rows), column) * 2;
    row_key0_ = hash(words[0], words[1], even, column);
    row_key1_ = hash(words[0], words[1], even + 1, column);
    counter_ = prim::reshape(prim::iota(DType::UInt32, element_count(row)), row);
  }

  Tensor first() const { return hash(row_key0_, row_key1_, counter_, shape_); }
  Tensor second() const { return hash(row_key1_, ~row_key0_, counter_, shape_); }
  Tensor both() const {
    return left_shift(astype(first(), DType::UInt64), 32) | astype(second(), DType::UInt64);
  }

 private:
  Shape shape_;
  Tensor row_key0_;
  Tensor row_key1_;
  Tensor counter_;
};

int significant_bits(DType dtype) {
  switch (dtype) {
    case DType::BFloat16: return 8;
    case DType::Float16: return 11;
    case DType::Float32: return 24;
    case DType::Float64: return 53;
    default: fail<DTypeError>("the dtype must be a float, not ", dtype);
  }
}

// The dtype in which values of a float dtype are worked out.
DType working_dtype(DType dtype) {
  return significant_bits(dtype) > 24 ? DType::Float64 : DType::Float32;
}

// The top `count` bits of each word, as a fraction in [0, 1).
Tensor fraction(const Tensor& words, int count, DType dtype) {
  const auto width = static_cast<int>(8 * size_of(words.dtype()));
  return astype(right_shift(words, width - count), dtype) * std::ldexp(1.0, -count);
}

// In [0, 1), even after rounding to `dtype`.
Tensor unit_uniform(const Source& source, DType dtype) {
  const int count = significant_bits(dtype);
  return fraction(count > 32 ? source.both() : source.first(), count, working_dtype(dtype));
}

// In (0, 1), so that its logarithm is finite.
Tensor open_uniform(const Tensor& words, DType dtype) {
  const int count =
      std::min(significant_bits(dtype) - 1, static_cast<int>(8 * size_of(words.dtype())));
  return fraction(words, count, dtype) + std::ldexp(0.5, -count);
}

// shift + scale * standard, as `dtype`.
Tensor rescaled(Tensor standard, const Operand& shift, const Operand& scale, DType dtype) {
  const auto spread = [&](const Operand& parameter) {
    return broadcast_to(parameter.as(standard.dtype()), standard.shape());
  };
  if (scale.number() != 1.0) standard = standard * spread(scale);
  if (shift.number() != 0.0) standard = standard + spread(shift);
  return astype(standard, dtype);
}

// A standard normal value, of those whose erf(x / sqrt 2) lies within `reach` of 0. One word
// makes one float32.
Tensor by_inversion(const Source& source, DType dtype, double reach) {
  const DType working = working_dtype(dtype);
  // Half a step more makes the values symmetric, and keeps them inside (-1, 1).
  const Tensor centred =
      2 * unit_uniform(source, working) + (std::ldexp(1.0, -significant_bits(working)) - 1);
  return std::numbers::sqrt2 * prim::apply(Op::Erfinv, {reach == 1 ? centred : centred * reach});
}

void require_probability(const char* role, const Operand& p) {
  const double known = p.number().value_or(0);
  if (!(known >= 0 && known <= 1)) fail<ValueError>(role, " must be from 0 to 1, but is ", known);
}

// True with probability `p`, which is rounded to a multiple of 2^-31 so that 1 has a threshold.
Tensor chance(const Tensor& key, const Shape& shape, const Operand& p) {
  const Tensor threshold = p.number() ? Tensor::scalar(*p.number() * 0x1p31, DType::UInt32)
                                      : astype(p.as(DType::Float64) * 0x1p31, DType::UInt32);
  return less(right_shift(bits(key, shape), 1), broadcast_to(threshold, shape));
}

}  // namespace

Tensor key(std::uint64_t seed) {
  return Tensor::from_vector<std::uint32_t>(
      {static_cast<std::uint32_t>(seed >> 32), static_cast<std::uint32_t>(seed)}, {2});
}

Tensor split(const Tensor& key, std::int64_t count) {
  const OpName name("split");
  return bits(key, {count, 2});
}

Tensor fold_in(const Tensor& key, const Operand& data) {
  const OpName name("fold_in");
  if (!is_integer(data.dtype()) || !data.shape().empty()) {
    fail<DTypeError>("needs an integer scalar, not ", TensorSpec{data.dtype(), data.shape()});
  }
  const Tensor wide = astype(data.tensor(), DType::UInt64);
  const Tensor words = Source(key, {2}).second();
  return hash(words, flip(words) ^ astype(right_shift(wide, 32), DType::UInt32),
              astype(wide, DType::UInt32), {2});
}

Tensor bits(const Tensor& key, const Shape& shape) {
  const OpName name("bits");
  return Source(key, shape).first();
}

Tensor uniform(const Tensor& key, const Shape& shape, const Operand& minval, const Operand& maxval,
               DType dtype) {
  const OpName name("uniform");
  const Tensor unit = unit_uniform(Source(key, shape), dtype);
  const Operand span = minval.number() && maxval.number()
                           ? Operand(*maxval.number() - *minval.number())
                           : Operand(maxval.as(unit.dtype()) - minval.as(unit.dtype()));
  return rescaled(unit, minval, span, dtype);
}

Tensor normal(const Tensor& key, const Shape& shape, const Operand& mean, const Operand& stddev,
              DType dtype) {
  const OpName name("normal");
  return rescaled(by_inversion(Source(key, shape), dtype, 1), mean, stddev, dtype);
}

Tensor truncated_normal(const Tensor& key, const Shape& shape, const Operand& mean,
                        const Operand& stddev, DType dtype) {
  const OpName name("truncated_normal");
  const Tensor standard = by_inversion(Source(key, shape), dtype, std::erf(std::numbers::sqrt2));
  return rescaled(clip(standard, -2, 2), mean, stddev, dtype);
}

Tensor randint(const Tensor& key, const Shape& shape, const Operand& minval, const Operand& maxval,
               DType dtype) {
  const OpName name("randint");
  for (const DType given : {dtype, minval.dtype(), maxval.dtype()}) {
    if (!is_integer(given)) fail<DTypeError>("the bounds and dtype must be integers, not ", given);
  }
  if (minval.number() && maxval.number()) {
    const double low = *minval.number();
    const double high = *maxval.number();
    const double end =
        std::ldexp(is_unsigned(dtype) ? 1 : 0.5, static_cast<int>(8 * size_of(dtype)));
    if (low >= high || !minval.fits(dtype) || high > end) {
      fail<ValueError>("[", low, ", ", high, ") is empty or out of range for ", dtype);
    }
  }
  // Wrapping arithmetic in 64 bits serves signed and unsigned bounds alike.
  const auto wide = [&](const Operand& bound) {
    return broadcast_to(astype(bound.tensor(), DType::UInt64), shape);
  };
  return astype(wide(minval) + Source(key, shape).both() % (wide(maxval) - wide(minval)), dtype);
}

Tensor bernoulli(const Tensor& key, const Shape& shape, const Operand& p) {
  const OpName name("bernoulli");
  require_probability("p", p);
  return chance(key, shape, p);
}

Tensor categorical(const Tensor& key, const Tensor& logits, std::int64_t samples, DType dtype) {
  const OpName name("categorical");
  const int last = resolve_axis(-1, logits.rank());
  const Tensor scores = expand_dims(widened(logits), {last});
  const Tensor unit =
      open_uniform(bits(key, with_length(scores.shape(), last, samples)), scores.dtype());
  // The largest score after adding Gumbel noise.
  return astype(argmax(scores - log(-log(unit)), -1), dtype);
}

Tensor shuffle(const Tensor& key, const Tensor& x, int axis) {
  const OpName name("shuffle");
  axis = resolve_axis(axis, x.rank());
  return take(x, argsort(Source(key, {x.shape()[axis]}).both()), axis);
}

Tensor dropout(const Tensor& key, const Tensor& x, const Operand& rate,
               const std::optional<Shape>& noise_shape) {
  const OpName name("dropout");
  require_probability("the rate", rate);
  if (rate.number() == 0.0) return unchanged(x);
  Shape noise = noise_shape.value_or(x.shape());
  if (noise.size() > x.shape().size()) {
    fail<ShapeError>("the noise's shape ", noise, " has more axes than shape ", x.shape());
  }
  noise.insert(noise.begin(), x.shape().size() - noise.size(), 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (noise[axis] == -1) noise[axis] = x.shape()[axis];
  }
  const Tensor dropped = broadcast_to(chance(key, noise, rate), x.shape());
  const Operand scale = rate.number()
                            ? Operand(*rate.number() < 1 ? 1 / (1 - *rate.number()) : 0)
                            : Operand::weak(divide_no_nan(1, 1 - rate.as(DType::Float64)));
  return where(dropped, 0, x * scale);
}

}  // namespace steppe::random
