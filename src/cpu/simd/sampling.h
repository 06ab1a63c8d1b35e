// The kernels that sampling_kernels.h declares.
#pragma once

#include "cpu/simd/lanes.h"
#include "cpu/simd/sampling_kernels.h"

namespace steppe::cpu {
namespace {

using Doubles = Vec<double>;

// One vector's worth of each array. Past the arrays' end it reads zeros and writes nothing.
template <bool kWhole>
struct Lanes {
  int64_t offset;
  int64_t count;

  STEPPE_INLINE Doubles operator()(const double* array) const {
    return kWhole ? load(array + offset) : load_first(array + offset, count);
  }
  STEPPE_INLINE void put(double* array, Doubles value) const {
    return kWhole ? store(array + offset, value) : store_first(array + offset, value, count);
  }
};

template <class Fn>
STEPPE_INLINE void for_each_vector(int64_t n, Fn fn) {
  int64_t i = 0;
  for (; i + kLanes<double> <= n; i += kLanes<double>) fn(Lanes<true>{i, kLanes<double>});
  if (i < n) fn(Lanes<false>{i, n - i});
}

STEPPE_INLINE double sum_of_lanes(Doubles value) {
  return fold_lanes(value, [](auto a, auto b) { return a + b; });
}

inline double add_product(int64_t n, const double* base, double factor, const double* a,
                          const double* b, double* out) {
  Doubles squares{};
  for_each_vector(n, [&](auto at) {
    Doubles value = factor * at(a);
    if (b != nullptr) value *= at(b);
    if (base != nullptr) value += at(base);
    at.put(out, value);
    squares += value * value;
  });
  return sum_of_lanes(squares);
}

inline void kick_and_drift(int64_t n, double kick, double drift, const double* scale,
                           const double* gradient, const double* momentum, const double* position,
                           double* new_momentum, double* new_position) {
  for_each_vector(n, [&](auto at) {
    const Doubles stride = drift * at(scale);
    const Doubles kicked = at(momentum) + kick * at(scale) * at(gradient);
    at.put(new_momentum, kicked);
    at.put(new_position, at(position) + stride * kicked);
  });
}

inline bool join(int64_t n, const MomentumSpan& earlier, const MomentumSpan& later, double* sum) {
  const MomentumSpan a = earlier;
  const MomentumSpan b = later;
  Doubles along[6] = {};
  for_each_vector(n, [&](auto at) {
    const Doubles a_first = at(a.first), a_last = at(a.last), a_sum = at(a.sum);
    const Doubles b_first = at(b.first), b_last = at(b.last), b_sum = at(b.sum);
    // The end points have half weight, as in the trapezoid rule. Otherwise a trajectory that goes
    // right round in a few long steps would show no U-turn.
    const Doubles both = a_sum + b_sum - 0.5 * (a_first + b_last);
    const Doubles a_and_one = a_sum + 0.5 * (b_first - a_first);
    const Doubles one_and_b = b_sum + 0.5 * (a_last - b_last);
    along[0] += both * a_first;
    along[1] += both * b_last;
    along[2] += a_and_one * a_first;
    along[3] += a_and_one * b_first;
    along[4] += one_and_b * a_last;
    along[5] += one_and_b * b_last;
    at.put(sum, a_sum + b_sum);
  });
  bool turned = false;
  for (const Doubles& product : along) turned |= sum_of_lanes(product) <= 0;
  return turned;
}

// Calls fn<rows>(first row) for groups of four rows, and then for single ones.
template <class Fn>
STEPPE_INLINE void for_each_row_group(int64_t count, Fn fn) {
  int64_t row = 0;
  for (; row + 4 <= count; row += 4) fn(std::integral_constant<int, 4>{}, row);
  for (; row < count; ++row) fn(std::integral_constant<int, 1>{}, row);
}

inline void project(int64_t n, int64_t count, const double* matrix, const double* v, double* out) {
  for_each_row_group(count, [&](auto rows, int64_t first) {
    Doubles sums[rows()] = {};
    for_each_vector(n, [&](auto at) {
      for (int i = 0; i < rows(); ++i) sums[i] += at(matrix + (first + i) * n) * at(v);
    });
    for (int i = 0; i < rows(); ++i) out[first + i] = sum_of_lanes(sums[i]);
  });
}

inline void add_rows(int64_t n, int64_t count, const double* matrix, const double* weights,
                     double* out) {
  for_each_row_group(count, [&](auto rows, int64_t first) {
    double own[rows()];
    for (int i = 0; i < rows(); ++i) own[i] = weights[first + i];
    for_each_vector(n, [&](auto at) {
      Doubles sum = at(out);
      for (int i = 0; i < rows(); ++i) sum += own[i] * at(matrix + (first + i) * n);
      at.put(out, sum);
    });
  });
}

inline constexpr SamplingKernels kSampling = {add_product, kick_and_drift, join, project, add_rows};

}  // namespace
}  // namespace steppe::cpu
