// The register-tile kernel of matrix products.
#pragma once

#include "cpu/simd/kernels.h"
#include "cpu/simd/lanes.h"

namespace steppe::cpu {
namespace {

// With AVX2, tiles of 4 rows by 3 vectors ran up to 3% faster than 6 by 2: they load less.
inline constexpr int kPanelVectors = kRegisters == 32 ? 4 : kVectorBytes == 32 ? 3 : 2;
inline constexpr int64_t kDeep = 192;

template <class T>
struct PlainArithmetic {
  using Lane = T;

  static STEPPE_INLINE Vec<T> repeat(const T* element) { return splat(*element); }
  static STEPPE_INLINE Vec<T> multiply_add(Vec<T> sum, Vec<T> a, Vec<T> b) { return sum + a * b; }
};

// Prefetching kLinesAtOnce cache lines every kStepsBetweenAsking steps is about one core's
// bandwidth.
inline constexpr int kLinesAtOnce = 4;
inline constexpr int64_t kStepsBetweenAsking = kRegisters == 32 ? 16 : 32;

// Prefetches the next few cache lines into L2. False if none were left.
STEPPE_INLINE bool ask_for_lines(Lookahead* ahead) {
  if (ahead == nullptr) return false;
  if (ahead->at >= ahead->row_end) {
    if (ahead->current == ahead->end) return false;
    const MemoryRows& rows = *ahead->current;
    const std::byte* const start = rows.start + ahead->row * rows.row_stride;
    ahead->at = start - reinterpret_cast<std::uintptr_t>(start) % kLineBytes;
    ahead->row_end = start + rows.row_bytes;
    if (++ahead->row == rows.rows) {
      ahead->row = 0;
      ++ahead->current;
    }
  }
  const int64_t last = ahead->row_end - ahead->at - 1;
#pragma GCC unroll 4
  for (int i = 0; i < kLinesAtOnce; ++i)
    __builtin_prefetch(ahead->at + smaller(i * kLineBytes, last), 0, 2);
  ahead->at += kLinesAtOnce * kLineBytes;
  return true;
}

// As many rows as leave registers for one row of b and one element of a.
constexpr int tile_rows(int vectors) { return smaller(8, (kRegisters - 1 - vectors) / vectors); }

// kRows rows from `first_row` on. Their sums stay in registers all along the depth.
template <class Arithmetic, int kVectors, int kRows, class T = typename Arithmetic::Lane>
__attribute__((noinline)) void multiply_tile(const PanelProduct& p, int64_t first_row) {
  constexpr int kLast = kVectors - 1;
  const int64_t last_lanes = p.columns - kLast * kLanes<T>;
  Vec<T> sums[kRows][kVectors] = {};

  // A deep product is large, so its result is not in the cache: prefetch the next tile's result.
  // A shallow product prefetches this tile's, if it will add to it.
  if (const bool is_deep = p.depth * p.runs >= kDeep; is_deep || p.addend == p.out) {
    const T* next =
        static_cast<const T*>(p.out) + (first_row + (is_deep ? kRows : 0)) * p.out_stride;
    for (int row = 0; row < kRows; ++row) {
      for (int i = 0; i < kVectors * kLanes<T>; i += kLineBytes / sizeof(T))
        __builtin_prefetch(next + row * p.out_stride + i, 1);
    }
  }

  const int64_t a_row_stride = p.a_row_stride;
  const int64_t a_depth_stride = p.a_depth_stride;
  const int64_t b_stride = p.b_stride;
  const T* b = static_cast<const T*>(p.b);
  for (int64_t run = 0; run < p.runs; ++run) {
    const T* a = static_cast<const T*>(p.a) + first_row * a_row_stride;
    if (p.run_starts != nullptr) a += p.run_starts[run];
    for (int64_t left = p.depth; left > 0;) {
      int64_t steps = ask_for_lines(p.lookahead) ? smaller(left, kStepsBetweenAsking) : left;
      left -= steps;
      do {
        Vec<T> b_row[kVectors];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) b_row[v] = load(b + v * kLanes<T>);
#pragma GCC unroll 8
        for (int row = 0; row < kRows; ++row) {
          const Vec<T> factor = Arithmetic::repeat(a + row * a_row_stride);
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v)
            sums[row][v] = Arithmetic::multiply_add(sums[row][v], factor, b_row[v]);
        }
        a += a_depth_stride;
        b += b_stride;
      } while (--steps > 0);
    }
  }

  if (p.addend != nullptr) {
    const T* from = static_cast<const T*>(p.addend) + first_row * p.addend_stride;
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row, from += p.addend_stride) {
#pragma GCC unroll 4
      for (int v = 0; v < kLast; ++v) sums[row][v] += load(from + v * kLanes<T>);
      sums[row][kLast] += load_first(from + kLast * kLanes<T>, last_lanes);
    }
  }
  const int64_t out_stride = p.out_stride;
  T* out = static_cast<T*>(p.out) + first_row * out_stride;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row, out += out_stride) {
#pragma GCC unroll 4
    for (int v = 0; v < kLast; ++v) store(out + v * kLanes<T>, sums[row][v]);
    store_first(out + kLast * kLanes<T>, sums[row][kLast], last_lanes);
  }
}

template <class Arithmetic, int kVectors, int kRows = tile_rows(kVectors)>
STEPPE_INLINE void multiply_rows(const PanelProduct& p, int64_t first_row, int64_t rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return multiply_rows<Arithmetic, kVectors, kRows - 1>(p, first_row, rows);
  }
  multiply_tile<Arithmetic, kVectors, kRows>(p, first_row);
}

template <class Arithmetic, int kVectors = kPanelVectors, class T = typename Arithmetic::Lane>
void multiply_panel(const PanelProduct& p) {
  if constexpr (kVectors > 1) {
    if (p.columns <= (kVectors - 1) * kLanes<T>) return multiply_panel<Arithmetic, kVectors - 1>(p);
  }
  // The last two tiles share their rows evenly, since a very short one runs below the peak.
  constexpr int kRows = tile_rows(kVectors);
  for (int64_t row = 0; row < p.rows;) {
    const int64_t left = p.rows - row;
    const int64_t rows = left >= 2 * kRows ? kRows : left > kRows ? (left + 1) / 2 : left;
    multiply_rows<Arithmetic, kVectors>(p, row, rows);
    row += rows;
  }
}

// One column would leave a tile's vectors nearly empty, so here they run along the depth.
template <class T>
void multiply_column(const PanelProduct& given) {
  const PanelProduct p = given;
  const T* b = static_cast<const T*>(p.b);
  for (int64_t first = 0; first < p.rows; first += kLanes<T>) {
    const int64_t rows = smaller(kLanes<T>, p.rows - first);
    const T* a[kLanes<T>];
    for (int row = 0; row < kLanes<T>; ++row) {
      a[row] = static_cast<const T*>(p.a) + (first + smaller(row, rows - 1)) * p.a_row_stride;
    }
    Vec<T> sums[kLanes<T>] = {};
    const auto add = [&](int64_t k, auto read) {
      const Vec<T> factor = read(b + k);
#pragma GCC unroll 16
      for (int row = 0; row < kLanes<T>; ++row) sums[row] += read(a[row] + k) * factor;
    };
    int64_t k = 0;
    // Prefetches the next rows, which are too short for the hardware prefetcher.
    const int64_t ahead = kLanes<T> * p.a_row_stride;
    for (constexpr int kLine = kLineBytes / sizeof(T); k + kLine <= p.depth; k += kLine) {
#pragma GCC unroll 16
      for (int row = 0; row < kLanes<T>; ++row) __builtin_prefetch(a[row] + ahead + k);
#pragma GCC unroll 4
      for (int i = 0; i < kLine; i += kLanes<T>)
        add(k + i, [](const T* from) { return load(from); });
    }
    for (; k + kLanes<T> <= p.depth; k += kLanes<T>)
      add(k, [](const T* from) { return load(from); });
    if (k < p.depth) add(k, [&](const T* from) { return load_first(from, p.depth - k); });
    Vec<T> totals = fold_each_vector<T>(sums, [](Vec<T> x, Vec<T> y) { return x + y; });
    if (p.addend != nullptr) totals += load_first(static_cast<const T*>(p.addend) + first, rows);
    store_first(static_cast<T*>(p.out) + first, totals, rows);
  }
}

template <class Arithmetic, class T = typename Arithmetic::Lane>
double spin_multiply_adds(int64_t rounds) {
  constexpr int kChains = kRegisters * 3 / 4;
  volatile T seed = 0;
  const Vec<T> factor = splat<T>(seed);
  Vec<T> chains[kChains];
#pragma GCC unroll 24
  for (Vec<T>& chain : chains) chain = splat<T>(seed);
  for (int64_t round = 0; round < rounds; ++round) {
    // Each chain adds to itself, as a product's sums do: any other form needs a copy of a register.
#pragma GCC unroll 24
    for (Vec<T>& chain : chains) chain = Arithmetic::multiply_add(chain, chain, factor);
  }
  Vec<T> total{};
#pragma GCC unroll 24
  for (const Vec<T>& chain : chains) total += chain;
  seed = fold_lanes(total, [](auto a, auto b) { return a + b; });
  return kChains * kLanes<T> * static_cast<double>(rounds);
}

}  // namespace
}  // namespace steppe::cpu
