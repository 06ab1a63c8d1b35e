// Weights that are stored in bytes, nibbles or 16 bits, and turned into floats in many ways.
#include "generator/moves.h"

namespace steppe::testing::moves {
namespace {

// All bit patterns, which the small integers of a variable lack.
Tensor random_bytes(Generator& g, DType dtype, const Shape& shape) {
  const Tensor small = astype(g.variable({DType::UInt8, shape}).value(), DType::Int32);
  const Tensor spread = reshape(prim::iota(DType::Int32, small.size()), shape) * 73 + small;
  return g.one_in(2) ? g.variable({dtype, shape}).value() : astype(spread, dtype);
}

// `make` gets the shape as it is stored: perhaps transposed, or with a margin.
template <class Make>
Tensor laid_out(Generator& g, const Shape& shape, Make make) {
  const std::int64_t margin = g.one_in(5) ? g.number(1, 3) : 0;
  const bool turns = g.one_in(2);
  const Shape own = turns ? Shape{shape[1], shape[0]} : shape;
  const Tensor stored =
      prim::slice(make(Shape{own[0] + margin, own[1] + margin}), {margin, margin / 2}, {1, 1}, own);
  return turns ? transpose(stored) : stored;
}

Tensor codes_of(Generator& g, const Shape& shape) {
  const DType dtype = g.one_of({DType::Int8, DType::UInt8});
  const auto bytes = [&](const Shape& own) { return random_bytes(g, dtype, own); };
  if (g.one_in(2)) return laid_out(g, shape, bytes);
  const int axis = static_cast<int>(g.number(0, 1));
  Shape halved = shape, doubled = shape;
  halved[axis] = (shape[axis] + 1) / 2;
  doubled[axis] = 2 * halved[axis];
  const Tensor packed = laid_out(g, halved, bytes);
  Tensors parts{packed & 15, right_shift(packed, 4) & 15};
  if (g.one_in(4)) std::swap(parts[0], parts[1]);
  const std::int64_t sign = g.number(0, 4);
  for (Tensor& part : parts) {
    if (sign == 0) part = (astype(part, DType::Int8) ^ 8) - 8;
    if (sign == 1) part = astype(part, DType::Int8) - g.one_of({8, 8, 8, 7});
  }
  const Tensor codes =
      prim::slice_axis(reshape(stack(parts, axis + 1), doubled), axis, 0, shape[axis]);
  return sign == 2
             ? where(greater(codes, 7), astype(codes, DType::Int8) - 16, astype(codes, DType::Int8))
             : codes;
}

// Spreads tables over a matrix, all with the same groups along one axis.
class Groups {
 public:
  Groups(Generator& g, Shape shape)
      : shape_(std::move(shape)),
        axis_(static_cast<int>(g.number(0, 1))),
        run_(g.one_of<std::int64_t>({3, 8, 32, 1000})),
        count_((shape_[axis_] + run_ - 1) / run_) {
    if (g.one_in(3)) indices_ = prim::iota(DType::Int32, shape_[axis_]) / run_;
    if (indices_) indices_ = astype(indices_, DType::Int32);
    if (g.one_in(4)) indices_ = g.indices({shape_[axis_]}, count_);
  }

  template <class Make>
  Tensor spread(Generator& g, Make make) const {
    Shape own = shape_;
    own[axis_] = g.one_in(6) ? 1 : count_;
    if (g.one_in(8)) own[1 - axis_] = 1;
    Tensor table = laid_out(g, own, make);
    if (own[axis_] < count_) return table;
    if (indices_) return take(table, indices_, axis_);
    Shape apart = own;
    apart.insert(apart.begin() + axis_ + 1, run_);
    own[axis_] *= run_;
    const Tensor repeated = reshape(prim::broadcast(expand_dims(table, {axis_ + 1}), apart), own);
    return prim::slice_axis(repeated, axis_, 0, shape_[axis_]);
  }

 private:
  Shape shape_;
  int axis_;
  std::int64_t run_, count_;
  Tensor indices_;
};

Tensor dequantised(Generator& g, const Shape& shape, DType real) {
  const auto floats = [&](DType dtype) {
    return [&g, dtype](const Shape& own) { return g.variable({dtype, own}).value(); };
  };
  if (g.one_in(6)) {
    const DType stored = g.one_of({DType::Float16, DType::BFloat16, DType::Float32});
    return astype(laid_out(g, shape, floats(stored)), real);
  }
  Tensor weights = astype(codes_of(g, shape), real);
  const Groups groups(g, shape);
  // A scale of zero or infinity may give an infinity in place of NaN.
  const auto scales = [&](const Shape& own) {
    const Tensor any = floats(real)(own);
    return where(less(abs(any), 2), abs(any) + 0.5, 1);
  };
  const auto zeros = [&](const Shape& own) {
    return g.one_in(4) ? scales(own)
                       : g.variable({g.one_of({DType::Int8, DType::UInt8}), own}).value();
  };
  if (g.one_in(2)) weights = weights - astype(groups.spread(g, zeros), real);
  switch (g.number(0, 4)) {
    case 0: return weights;
    case 3: {
      const Shape outer = g.one_in(2) ? Shape{shape[0], 1} : Shape{shape[1]};
      return weights * groups.spread(g, scales) / scales(outer);
    }
    case 1: return weights / groups.spread(g, scales);
    case 2: return groups.spread(g, scales) * weights;
    default: return weights * groups.spread(g, scales);
  }
}

// As LoRA makes them, with several heads or one, and perhaps transposed.
Tensor with_adapter(Generator& g, const Tensor& weights) {
  const bool turns = g.one_in(2);
  const Tensor base = turns ? transpose(weights) : weights;
  const std::int64_t heads = base.shape()[1] % 2 == 0 ? g.number(1, 2) : 1, rank = g.number(2, 3);
  const auto factor = [&](const Shape& shape) {
    const Tensor any = g.variable({base.dtype(), shape}).value();
    return where(less(abs(any), 2), any, 1);
  };
  const Tensor change =
      matmul(factor({base.shape()[0], heads, rank}), factor({rank, base.shape()[1] / heads}));
  const Tensor sum = base + reshape(g.one_in(2) ? change : change * 0.5, base.shape());
  return turns ? transpose(sum) : sum;
}

}  // namespace

Tensor dequantise(Generator& g, const Tensor& x) {
  const std::int64_t rows = g.one_in(4) ? g.number(17, 40) : g.number(1, 9);
  const Shape shape{g.number(2, g.one_in(4) ? 150 : 40), g.number(2, g.one_in(4) ? 150 : 40)};
  if (g.depth > 1) return {};
  const bool are_integers = g.one_in(4);
  const DType real = g.one_in(4) ? g.one_of({DType::Float16, DType::BFloat16}) : DType::Float32;
  Tensor weights =
      are_integers ? astype(codes_of(g, shape), DType::Int32) : dequantised(g, shape, real);
  if (!are_integers && g.one_in(5)) weights = with_adapter(g, weights);
  const DType dtype = are_integers ? g.one_of({DType::Int8, DType::Int8, DType::UInt8}) : real;
  const Tensor start = bounded(g.fit(x, {dtype, {rows, shape[0]}}));
  const auto there = [&](const Tensor& a) {
    return are_integers ? matmul(astype(a, DType::Int32), weights) : matmul(a / 4096, weights);
  };
  switch (g.number(0, 5)) {
    case 0: return take(weights, g.indices({g.number(1, 3)}, shape[0]), 0);
    case 1: {
      const auto step = [&](const Tensor&, const Tensors& now) {
        return Tensors{g.inner(1, {}).fit(bounded(there(now[0])), start.spec())};
      };
      return fori_loop(0, g.number(2, 3), step, {start})[0];
    }
    case 2: {
      const auto branch = [&](const Tensor& a) {
        return [&there, a] { return Tensors{there(a)}; };
      };
      return cond(g.operand({DType::Bool, {}}), branch(start), branch(start * start))[0];
    }
    default: return there(start);
  }
}

}  // namespace steppe::testing::moves
