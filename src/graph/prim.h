// Records one primitive. Nothing here promotes dtypes, broadcasts or takes negative axes: that is
// the composites' job. Shapes and dtypes are checked at once.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/op.h"
#include "steppe/tensor.h"

namespace steppe::prim {

using graph::Op;

// `value` in every element. It takes no memory.
Tensor full(const TensorSpec& spec, double value);
inline Tensor full_like(const Tensor& x, double value) { return full(x.spec(), value); }
// 0, 1, ..., count - 1.
Tensor iota(DType dtype, std::int64_t count);

// Floats round to nearest even, or towards zero and saturating on their way to an integer.
Tensor cast(const Tensor& x, DType dtype);
// The same bits as another dtype of the same size, neither being bool. No gradient flows.
Tensor bitcast(const Tensor& x, DType dtype);

// Any other element-wise op, on operands of one shape and one dtype.
//  - Floats only: Exp to I1e, Div to MulAbsorbing, Atan2 to GammaincSlope.
//  - Round goes to the nearest even.
//  - MulOrZero and DivOrZero give 0 where their first operand is 0, even if the other is 0,
//    infinite or NaN. MulAbsorbing does so where either is 0. Gradients are made of them.
//  - Integers and bool only: Not, And, Or, Xor. Integers only: the shifts.
//  - On bool, Add and Max are "or", Mul and Min are "and". Comparisons give bool.
//  - Max and Min pass NaN on, and halve the gradient at a tie.
//  - FloorDiv and Mod follow NumPy; an integer divided by zero gives 0.
//  - Select takes (bool condition, if true, if false).
//  - RandomBits hashes three uint32 (two key words and a counter) to a uniform uint32.
Tensor apply(Op op, const Tensors& operands);

inline Tensor neg(const Tensor& x) { return apply(Op::Neg, {x}); }
inline Tensor add(const Tensor& a, const Tensor& b) { return apply(Op::Add, {a, b}); }
inline Tensor sub(const Tensor& a, const Tensor& b) { return apply(Op::Sub, {a, b}); }
inline Tensor mul(const Tensor& a, const Tensor& b) { return apply(Op::Mul, {a, b}); }
inline Tensor div(const Tensor& a, const Tensor& b) { return apply(Op::Div, {a, b}); }
inline Tensor mul_or_zero(const Tensor& a, const Tensor& b) { return apply(Op::MulOrZero, {a, b}); }
inline Tensor div_or_zero(const Tensor& a, const Tensor& b) { return apply(Op::DivOrZero, {a, b}); }
inline Tensor equal(const Tensor& a, const Tensor& b) { return apply(Op::Equal, {a, b}); }
inline Tensor less(const Tensor& a, const Tensor& b) { return apply(Op::Less, {a, b}); }
inline Tensor select(const Tensor& condition, const Tensor& if_true, const Tensor& if_false) {
  return apply(Op::Select, {condition, if_true, if_false});
}

// The same value in a new node. A tape tells it apart from `x`, and the compiler drops it.
Tensor copy(const Tensor& x);

// Views cost nothing, and return `x` itself where they would change nothing.
// By NumPy's rule: axes align at the right, and those of length 1 repeat.
Tensor broadcast(const Tensor& x, const Shape& shape);
Tensor reshape(const Tensor& x, const Shape& shape);
// Axis i of the result is axis order[i] of `x`.
Tensor transpose(const Tensor& x, const std::vector<int>& order);
// Element i along an axis is element start + i * step of `x`. Steps may be negative.
Tensor slice(const Tensor& x, const Shape& start, const Shape& step, const Shape& shape);
Tensor slice_axis(const Tensor& x, int axis, std::int64_t start, std::int64_t count);

// The transpose of slice: zeros of `shape`, with element i of `x` at start + i * step.
Tensor pad(const Tensor& x, const Shape& start, const Shape& step, const Shape& shape);
Tensor concat(const Tensors& parts, int axis);

// Folds ascending `axes` with Add, Mul, Max or Min, and keeps them with length 1.
Tensor reduce(Op fold, const Tensor& x, const std::vector<int>& axes);
// The int64 position of the first largest (or smallest) element, or of the first NaN.
// Keeps the axis with length 1.
Tensor arg_max(const Tensor& x, int axis, bool smallest = false);
Tensor cumsum(const Tensor& x, int axis);
// The int64 positions that sort an axis upwards, stably and with NaN last.
Tensor arg_sort(const Tensor& x, int axis);
// The int64 positions of the k largest (Max) or smallest (Min) elements along an axis, from the
// most extreme on. NaN counts as the largest. Among equals the first comes first, or the last.
Tensor top_k(Op fold, const Tensor& x, int axis, std::int64_t k, bool last_of_equals = false);

// (B..., M..., K...) times (B..., K..., N...) gives (B..., M..., N...), where B has `batch` axes
// and K has `contracted`. Pass several axes as they are: merging them by reshape gains nothing.
// Takes any dtype; float32 and float64 have fast kernels.
Tensor dot(const Tensor& a, const Tensor& b, int batch, int contracted);

// How the values in an index tensor are taken. One out of range raises IndexError at the read.
struct Indexing {
  // The leading axes that the operand and the indices share.
  int batch = 0;
  // Whether -n to -1 count from the end.
  bool wrap_negative = true;
  // The op that the error names.
  std::string caller = "take";
};

// (B..., n, R...) at int32 or int64 indices (B..., I...) gives (B..., I..., R...).
Tensor gather(const Tensor& x, const Tensor& indices, const Indexing& indexing);
// The transpose of gather: `base` with `updates` folded in by Add, Mul, Max or Min, or put in
// their place by Identity, where the last one for an index wins.
Tensor scatter(Op fold, const Tensor& base, const Tensor& indices, const Tensor& updates,
               const Indexing& indexing);
// The indices as int64, counted from the start of an axis of `length`. Each must be the first of
// `extent` elements that lie within the axis. With an extent over 1, an index cannot count from the
// end.
Tensor check_index(const Tensor& indices, std::int64_t length, std::int64_t extent,
                   const Indexing& indexing);

// Where a block lies: at `start`, but along the ascending `axes` at `offsets`, which are int64
// scalars known only at run time. check_index must have passed them. Kernels clamp them to fit.
struct Corner {
  Shape start;
  std::vector<int> axes;
  Tensors offsets;
};

// The block of `shape` at the corner.
Tensor slice_at(const Tensor& x, const Corner& corner, const Shape& shape);
// `base` with `block` put at the corner by Identity, or added there by Add. It is done in the
// memory of `base` wherever nothing needs what it overwrites.
Tensor update_slice(Op fold, const Tensor& base, const Tensor& block, const Corner& corner);

}  // namespace steppe::prim
