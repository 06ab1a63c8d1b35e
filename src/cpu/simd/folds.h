// Folds along the rows and along the columns of a matrix.
#pragma once

#include <limits>

#include "cpu/simd/kernels.h"
#include "cpu/simd/math.h"

namespace steppe::cpu {
namespace {

// Sums are blocked, to bound their rounding error. These four sizes are estimates.
// How many values one lane adds up before that partial sum joins the total.
inline constexpr int64_t kRunLength = 64;
// How many sums of bands of rows may be added to one total.
inline constexpr int64_t kMostBands = 2048;
// Rows of up to so many vectors are folded side by side: a horizontal fold for each row would take
// longer than reading the row.
inline constexpr int64_t kShortRowVectors = 8;
// Up to this many rows are folded in one pass, with no call for each vector.
inline constexpr int64_t kFewRows = 8;

template <graph::Op kFold>
struct Fold {
  template <class V>
  STEPPE_INLINE V operator()(V a, V b) const {
    if constexpr (kFold == graph::Op::Add) return a + b;
    if constexpr (kFold == graph::Op::Mul) return a * b;
    return kFold == graph::Op::Max ? maximum(a, b) : minimum(a, b);
  }

  static constexpr bool kChooses = kFold == graph::Op::Max || kFold == graph::Op::Min;
  template <class T, class Limits = std::numeric_limits<T>>
  static constexpr T kNeutral =
      !kChooses ? T{kFold == graph::Op::Mul}
      : std::is_floating_point_v<T>
          ? static_cast<T>(kFold == graph::Op::Max ? -Limits::infinity() : Limits::infinity())
      : kFold == graph::Op::Max ? Limits::min()
                                : Limits::max();
};

// The type to add and multiply in, where integers wrap.
template <class T>
using Ring = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>,
                                         std::type_identity<T>>::type;

// Calls fn with the fold, and a value of the type to do it in.
template <class T, class Fn>
STEPPE_INLINE void with_fold(graph::Op fold, Fn fn) {
  if (fold == graph::Op::Add) return fn(Fold<graph::Op::Add>{}, Ring<T>{});
  if constexpr (!std::is_same_v<T, float>) {
    if (fold == graph::Op::Mul) return fn(Fold<graph::Op::Mul>{}, Ring<T>{});
  }
  if (fold == graph::Op::Max) return fn(Fold<graph::Op::Max>{}, T{});
  fn(Fold<graph::Op::Min>{}, T{});
}

template <class T, class F>
STEPPE_INLINE T fold_run(const T* from, int64_t count, F fold) {
  constexpr int kStep = kLanes<T>;
  const Vec<T> neutral = splat(F::template kNeutral<T>);
  Vec<T> sum = neutral;
  int64_t i = 0;
  for (; i + 4 * kStep <= count; i += 4 * kStep) {
    sum = fold(sum, fold(fold(load(from + i), load(from + i + kStep)),
                         fold(load(from + i + 2 * kStep), load(from + i + 3 * kStep))));
  }
  for (; i + kStep <= count; i += kStep) sum = fold(sum, load(from + i));
  if (i < count) {
    const bool may_overlap = F::kChooses && i > 0;
    sum = fold(sum, may_overlap ? load(from + count - kStep)
                                : load_first_or(from + i, count - i, neutral));
  }
  return fold_lanes(sum, fold);
}

// As many rows as a vector has lanes, side by side.
template <class T, class F>
STEPPE_INLINE Vec<T> fold_rows_together(const T* from, int64_t stride, int64_t columns, F fold) {
  const int64_t last = (columns - 1) / kLanes<T> * kLanes<T>;
  Vec<T> sums[kLanes<T>];
#pragma GCC unroll 16
  for (int row = 0; row < kLanes<T>; ++row) {
    sums[row] =
        load_first_or(from + row * stride + last, columns - last, splat(F::template kNeutral<T>));
  }
  for (int64_t column = 0; column < last; column += kLanes<T>) {
#pragma GCC unroll 16
    for (int row = 0; row < kLanes<T>; ++row)
      sums[row] = fold(sums[row], load(from + row * stride + column));
  }
  return fold_each_vector<T>(sums, fold);
}

template <class T, class F>
void fold_rows(const MatrixView& in, T* out, bool accumulate) {
  constexpr int64_t kRun = 4 * kRunLength * kLanes<T>;
  const F fold;
  const T* const data = static_cast<const T*>(in.data);
  int64_t row = 0;
  if constexpr (sizeof(T) >= 4) {
    for (;
         in.columns > 0 && in.columns <= kShortRowVectors * kLanes<T> && row + kLanes<T> <= in.rows;
         row += kLanes<T>) {
      const Vec<T> totals =
          fold_rows_together(data + row * in.row_stride, in.row_stride, in.columns, fold);
      store(out + row, accumulate ? fold(load(out + row), totals) : totals);
    }
  }
  using Total = std::conditional_t<std::is_floating_point_v<T>, double,
                                   std::conditional_t<std::is_signed_v<T>, int64_t, std::uint64_t>>;
  for (; row < in.rows; ++row) {
    const T* from = data + row * in.row_stride;
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number.
    auto total = static_cast<Total>(accumulate ? out[row] : F::template kNeutral<T>);
    for (int64_t i = 0; i < in.columns; i += kRun) {
      total =
          fold(total, static_cast<Total>(fold_run(from + i, smaller(kRun, in.columns - i), fold)));
    }
    out[row] = static_cast<T>(total);
  }
}

template <class T, class F>
Vec<T> fold_down(const T* from, int64_t rows, int64_t stride, int64_t lanes) {
  const F fold;
  const auto row_at = [&](int64_t row) { return load_first(from + row * stride, lanes); };
  if (rows > 4 * kRunLength) {
    const int64_t half = rows / 2;
    return fold(fold_down<T, F>(from, half, stride, lanes),
                fold_down<T, F>(from + half * stride, rows - half, stride, lanes));
  }
  Vec<T> sum = splat(F::template kNeutral<T>);
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) {
    sum =
        fold(sum, fold(fold(row_at(row), row_at(row + 1)), fold(row_at(row + 2), row_at(row + 3))));
  }
  for (; row < rows; ++row) sum = fold(sum, row_at(row));
  return sum;
}

template <class T, class F>
void fold_columns(const MatrixView& given, T* out, bool accumulate) {
  const MatrixView in = given;
  const F fold;
  const T* const data = static_cast<const T*>(in.data);
  if (in.columns > 0 && in.columns < kLanes<T> && in.row_stride == in.columns &&
      in.rows >= 4 * kLanes<T>) {
    // Treats each kLanes short rows as one long row, so that vectors are full.
    T joined[kLanes<T> * kLanes<T>];
    const int64_t width = kLanes<T> * in.columns, whole = in.rows / kLanes<T>;
    fold_columns<T, F>({data, whole, width, width, 1}, joined, false);
    fold_columns<T, F>({data + whole * width, in.rows % kLanes<T>, in.columns, in.columns, 1},
                       joined, true);
    return fold_columns<T, F>({joined, kLanes<T>, in.columns, in.columns, 1}, out, accumulate);
  }
  int64_t first = 0;
  for (; in.rows > 0 && in.rows <= kFewRows && first + kLanes<T> <= in.columns;
       first += kLanes<T>) {
    Vec<T> sum = load(data + first);
#pragma GCC unroll 1
    for (int64_t row = 1; row < in.rows; ++row)
      sum = fold(sum, load(data + row * in.row_stride + first));
    store(out + first, accumulate ? fold(load(out + first), sum) : sum);
  }
  // Wide rows are taken a few at a time, so that memory is read in long runs.
  const int64_t few = in.rows > kRunLength * kMostBands ? in.rows / kMostBands : kRunLength;
  const int64_t band = in.columns > 8 * kLanes<T> ? few : in.rows;
  int64_t row = 0;
  do {
    for (int64_t column = first; column < in.columns; column += kLanes<T>) {
      const int64_t lanes = smaller(kLanes<T>, in.columns - column);
      const Vec<T> sum = fold_down<T, F>(data + row * in.row_stride + column,
                                         smaller(band, in.rows - row), in.row_stride, lanes);
      store_first(out + column,
                  accumulate || row > 0 ? fold(load_first(out + column, lanes), sum) : sum, lanes);
    }
    row += band;
  } while (row < in.rows);
}

}  // namespace
}  // namespace steppe::cpu
