// Folds along the rows and along the columns of a matrix.
#pragma once

#include "cpu/simd/kernels.h"
#include "cpu/simd/math.h"

namespace steppe::cpu {
namespace {

// How many values one lane takes in before its sum is added to a higher total.
inline constexpr int64_t kRunLength = 64;
// How many sums of bands of rows may be added to one total.
inline constexpr int64_t kMostBands = 2048;
// Up to this length, folding a row's lanes would take longer than reading it.
inline constexpr int64_t kShortRowVectors = 8;

template <graph::Op kFold>
struct Fold {
  template <class V>
  STEPPE_INLINE V operator()(V a, V b) const {
    return kFold == graph::Op::Add   ? a + b
           : kFold == graph::Op::Max ? maximum(a, b)
                                     : minimum(a, b);
  }
  template <class T>
  static constexpr T kNeutral = kFold == graph::Op::Add   ? T{0}
                                : kFold == graph::Op::Max ? -kInfinity<T>
                                                          : kInfinity<T>;
};

template <class Fn>
STEPPE_INLINE void with_fold(graph::Op fold, Fn fn) {
  if (fold == graph::Op::Add) return fn(Fold<graph::Op::Add>{});
  if (fold == graph::Op::Max) return fn(Fold<graph::Op::Max>{});
  fn(Fold<graph::Op::Min>{});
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
    const auto inside = lane_numbers<Vec<T>>() < static_cast<int>(count - i);
    sum = fold(sum, inside ? load_first(from + i, count - i) : neutral);
  }
  return fold_lanes(sum, fold);
}

// As many rows as a vector has lanes, side by side.
template <class T, class F>
STEPPE_INLINE Vec<T> fold_rows_together(const T* from, int64_t stride, int64_t columns, F fold) {
  const int64_t last = (columns - 1) / kLanes<T> * kLanes<T>;
  const auto inside = lane_numbers<Vec<T>>() < static_cast<int>(columns - last);
  Vec<T> sums[kLanes<T>];
#pragma GCC unroll 16
  for (int row = 0; row < kLanes<T>; ++row) {
    sums[row] = inside ? load_first(from + row * stride + last, columns - last)
                       : splat(F::template kNeutral<T>);
  }
  for (int64_t column = 0; column < last; column += kLanes<T>) {
#pragma GCC unroll 16
    for (int row = 0; row < kLanes<T>; ++row)
      sums[row] = fold(sums[row], load(from + row * stride + column));
  }
  return fold_each_vector<T>(sums, fold);
}

template <class T>
void fold_each_row(graph::Op op, const MatrixView& in, void* results, bool accumulate) {
  with_fold(op, [&]<class F>(F fold) {
    constexpr int64_t kRun = 4 * kRunLength * kLanes<T>;
    T* out = static_cast<T*>(results);
    int64_t row = 0;
    for (;
         in.columns > 0 && in.columns <= kShortRowVectors * kLanes<T> && row + kLanes<T> <= in.rows;
         row += kLanes<T>) {
      const Vec<T> totals = fold_rows_together(static_cast<const T*>(in.data) + row * in.row_stride,
                                               in.row_stride, in.columns, fold);
      store(out + row, accumulate ? fold(load(out + row), totals) : totals);
    }
    for (; row < in.rows; ++row) {
      const T* from = static_cast<const T*>(in.data) + row * in.row_stride;
      double total = accumulate ? out[row] : F::template kNeutral<T>;
      for (int64_t i = 0; i < in.columns; i += kRun) {
        total = fold(total, double{fold_run(from + i, smaller(kRun, in.columns - i), fold)});
      }
      out[row] = static_cast<T>(total);
    }
  });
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

template <class T>
void fold_each_column(graph::Op op, const MatrixView& in, void* results, bool accumulate) {
  with_fold(op, [&]<class F>(F fold) {
    // Wide rows are taken a few at a time, so that memory is read in long runs.
    const int64_t few = in.rows > kRunLength * kMostBands ? in.rows / kMostBands : kRunLength;
    const int64_t band = in.columns > 8 * kLanes<T> ? few : in.rows;
    int64_t row = 0;
    do {
      for (int64_t column = 0; column < in.columns; column += kLanes<T>) {
        const int64_t lanes = smaller(kLanes<T>, in.columns - column);
        T* out = static_cast<T*>(results) + column;
        const Vec<T> sum =
            fold_down<T, F>(static_cast<const T*>(in.data) + row * in.row_stride + column,
                            smaller(band, in.rows - row), in.row_stride, lanes);
        store_first(out, accumulate || row > 0 ? fold(load_first(out, lanes), sum) : sum, lanes);
      }
      row += band;
    } while (row < in.rows);
  });
}

template <class T>
void arg_max_each_row(graph::Op op, const MatrixView& in, int64_t* out) {
  using Position = Element<Mask<Vec<T>>>;
  with_fold(op, [&]<class F>(F fold) {
    for (int64_t row = 0; row < in.rows; ++row) {
      const T* from = static_cast<const T*>(in.data) + row * in.row_stride;
      const T best = fold_run(from, in.columns, fold);
      // A lane past the end may match too, but it comes after a real match.
      Mask<Vec<T>> first = Mask<Vec<T>>{} + static_cast<Position>(in.columns);
      for (int64_t i = 0; i < in.columns; i += kLanes<T>) {
        const Vec<T> values = load_first(from + i, smaller(kLanes<T>, in.columns - i));
        const auto here = minimum(first, lane_numbers<Vec<T>>() + static_cast<Position>(i));
        first = values == best ? here : first;
        first = values != values ? here : first;  // NOLINT(misc-redundant-expression)
      }
      out[row] = fold_lanes(first, [](auto a, auto b) { return minimum(a, b); });
    }
  });
}

}  // namespace
}  // namespace steppe::cpu
