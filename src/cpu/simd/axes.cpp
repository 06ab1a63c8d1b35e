// The kernels that work along an axis: folds, the positions of maxima, and running sums.
#include "cpu/simd/families.h"
#include "cpu/simd/folds.h"
#include "cpu/simd/visit.h"

namespace steppe::cpu {
namespace {

using graph::Op;

template <class Given>
void fold_each_row(Op op, const MatrixView& in, void* out, bool accumulate) {
  with_fold<Given>(
      op, [&]<class F, class T>(F, T) { fold_rows<T, F>(in, static_cast<T*>(out), accumulate); });
}

template <class Given>
void fold_each_column(Op op, const MatrixView& in, void* out, bool accumulate) {
  with_fold<Given>(op, [&]<class F, class T>(F, T) {
    fold_columns<T, F>(in, static_cast<T*>(out), accumulate);
  });
}

template <class T>
void arg_max_each_row(Op op, const MatrixView& in, int64_t* out) {
  using Position = Element<Mask<Vec<T>>>;
  for (int64_t row = 0; row < in.rows; ++row) {
    const T* from = static_cast<const T*>(in.data) + row * in.row_stride;
    const T best = op == Op::Max ? fold_run(from, in.columns, Fold<Op::Max>{})
                                 : fold_run(from, in.columns, Fold<Op::Min>{});
    // A zero that pads the last vector may match too, but a real match always comes before it.
    Mask<Vec<T>> first = Mask<Vec<T>>{} + static_cast<Position>(in.columns);
    for_each_vector<T>(in.columns, [&](int64_t i, int64_t lanes) {
      const Vec<T> values = load_first(from + i, lanes);
      const auto here = minimum(first, lane_numbers<Vec<T>>() + static_cast<Position>(i));
      // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself.
      first = ((values == best) | (values != values)) ? here : first;
    });
    out[row] = fold_lanes(first, [](auto a, auto b) { return minimum(a, b); });
  }
}

// Carries one state down the rows for each kStep columns. It takes a few rows at a time across all
// columns, so that memory is read in long runs. It calls step(state, row, column, count) and then
// finish(state, column, count).
template <int kStep, class State, class Step, class Finish>
STEPPE_INLINE void sweep_down(const MatrixView& in, State start, Step step, Finish finish) {
  constexpr int64_t kStates = 128;
  for (int64_t first = 0; first < in.columns; first += kStates * kStep) {
    const int64_t end = smaller(in.columns, first + kStates * kStep);
    State states[kStates];
    for (int64_t top = 0; top < in.rows; top += kFewRows) {
      const int64_t bottom = smaller(in.rows, top + kFewRows);
      const auto take = [&](int64_t column, int64_t count) {
        State& kept = states[(column - first) / kStep];
        State state = top == 0 ? start : kept;
#pragma GCC unroll 1
        for (int64_t row = top; row < bottom; ++row) step(state, row, column, count);
        if (bottom == in.rows) return finish(state, column, count);
        kept = state;
      };
      int64_t column = first;
      for (; column + kStep <= end; column += kStep) take(column, kStep);
      if (column < end) take(column, end - column);
    }
  }
}

template <class T, Op kFold>
__attribute__((flatten)) void arg_max_down(const MatrixView& given, int64_t* out) {
  using Positions = Mask<Vec<T>>;
  struct Best {
    Vec<T> value;
    Positions position;
  };
  const MatrixView in = given;
  const auto step = [&](Best& best, int64_t row, int64_t column, int64_t count) {
    const Vec<T> value =
        load_first(static_cast<const T*>(in.data) + row * in.row_stride + column, count);
    // The first NaN wins: it replaces any number, and nothing replaces it.
    const Positions stays = (kFold == Op::Max ? value <= best.value : value >= best.value) |
                            (best.value != best.value);  // NOLINT(misc-redundant-expression)
    best.position = stays ? best.position : Positions{} + static_cast<Element<Positions>>(row);
    best.value = stays ? best.value : value;
  };
  sweep_down<kLanes<T>>(in, Best{splat(Fold<kFold>::template kNeutral<T>), {}}, step,
                        [&](const Best& best, int64_t column, int64_t count) {
                          const auto wide =
                              __builtin_convertvector(best.position, Vec<int64_t, kLanes<T>>);
                          __builtin_memcpy(out + column, &wide, count * sizeof(int64_t));
                        });
}

template <class T>
void arg_max_each_column(Op op, const MatrixView& in, int64_t* out) {
  op == Op::Max ? arg_max_down<T, Op::Max>(in, out) : arg_max_down<T, Op::Min>(in, out);
}

template <class T>
using Running = std::conditional_t<std::is_floating_point_v<T>, double, T>;

// Scalar, as each sum depends on the last. Many rows are faster transposed, in cumsum_each_column.
template <class T>
void cumsum_each_row(const MatrixView& given, void* sums) {
  const MatrixView in = given;
  T* out = static_cast<T*>(sums);
  for (int64_t row = 0; row < in.rows; ++row) {
    const T* from = static_cast<const T*>(in.data) + row * in.row_stride;
    Running<T> total = 0;
    for (int64_t i = 0; i < in.columns; ++i) *out++ = static_cast<T>(total += from[i]);
  }
}

template <class T>
__attribute__((flatten)) void cumsum_each_column(const MatrixView& given, void* sums) {
  constexpr int kParts = kLanes<T> / kLanes<Running<T>>;
  struct Totals {
    Vec<Running<T>> parts[kParts];
  };
  const MatrixView in = given;
  const auto step = [&](Totals& totals, int64_t row, int64_t column, int64_t count) {
    const Vec<T> terms =
        load_first(static_cast<const T*>(in.data) + row * in.row_stride + column, count);
    T* const out = static_cast<T*>(sums) + row * in.row_stride + column;
    if constexpr (kParts == 1) {
      store_first(out, totals.parts[0] += terms, count);
    } else {
      store_first(out,
                  to_floats(totals.parts[0] += to_doubles<0>(terms),
                            totals.parts[1] += to_doubles<1>(terms)),
                  count);
    }
  };
  sweep_down<kLanes<T>>(in, Totals{}, step, [](const Totals&, int64_t, int64_t) {});
}

template <class T>
constexpr AxisKernels kernels_for() {
  AxisKernels kernels{.lanes = kLanes<T>,
                      .fold_each_row = fold_each_row<T>,
                      .fold_each_column = fold_each_column<T>,
                      .cumsum_each_row = cumsum_each_row<Ring<T>>,
                      .cumsum_each_column = cumsum_each_column<Ring<T>>};
  if constexpr (sizeof(T) >= 4) {
    kernels.arg_max_each_row = arg_max_each_row<T>;
    kernels.arg_max_each_column = arg_max_each_column<T>;
  }
  return kernels;
}

template <class T>
constexpr AxisKernels kAxisKernels = kernels_for<T>();

}  // namespace

const AxisKernels* STEPPE_SET::axis_kernels(DType dtype) {
  return visit_number(dtype, []<class T>(T) { return &kAxisKernels<T>; });
}

}  // namespace steppe::cpu
