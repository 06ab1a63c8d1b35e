// Copies between any layouts: of long or short rows, repeating, strided and transposing.
#include "cpu/simd/families.h"
#include "cpu/simd/shuffles.h"
#include "cpu/simd/transposition.h"

namespace steppe::cpu {
namespace {

using graph::Tile;

// Calls fn with the largest power of two, up to a vector, that `bytes` holds.
template <int kPiece = kVectorBytes, class Fn>
STEPPE_INLINE void with_piece(int64_t bytes, Fn fn) {
  if constexpr (kPiece > 1) {
    if (bytes < kPiece) return with_piece<kPiece / 2>(bytes, fn);
  }
  fn(std::integral_constant<int, kPiece>{});
}

// A row is moved in pieces of one size, of which the last may overlap the one before.
__attribute__((flatten)) void copy_rows(const char* from, int64_t from_stride, char* to,
                                        int64_t to_stride, int64_t rows, int64_t bytes) {
  with_piece(bytes, [&]<int kPiece>(std::integral_constant<int, kPiece>) {
    const auto move = [&](int64_t at) { __builtin_memmove(to + at, from + at, kPiece); };
    const auto move_vector = [&](int64_t at) { store(to + at, load(from + at)); };
    if (kPiece < kVectorBytes && bytes == kPiece) {
#pragma GCC unroll 4
      for (; rows > 0; --rows, from += from_stride, to += to_stride) move(0);
    }
    for (; rows > 0; --rows, from += from_stride, to += to_stride) {
      if constexpr (kPiece == kVectorBytes) {
#pragma GCC unroll 4
        for (int64_t at = 0; at < bytes - kPiece; at += kPiece) move_vector(at);
        move_vector(bytes - kPiece);
      } else {
        move(0);
        move(bytes - kPiece);
      }
    }
  });
}

template <class T>
void copy_tile(const T* from, int64_t from_stride, T* to, int64_t to_stride, int64_t rows,
               int64_t columns) {
  constexpr int64_t kSize = sizeof(T);
  const auto copy = [](const T* source, int64_t step, T* target, int64_t pitch, int64_t count,
                       int64_t length) {
    copy_rows(reinterpret_cast<const char*>(source), step * kSize, reinterpret_cast<char*>(target),
              pitch * kSize, count, length * kSize);
  };
  if (to_stride != columns || rows == 1)
    return copy(from, from_stride, to, to_stride, rows, columns);
  if (from_stride == columns) return copy(from, 0, to, 0, 1, rows * columns);
  if (from_stride != 0 || columns >= kLanes<T> || rows < 4 * kLanes<T>)
    return copy(from, from_stride, to, to_stride, rows, columns);
  // Enough copies of a short row make whole vectors.
  const int64_t period = kLanes<T> * columns, periods = rows / kLanes<T>;
  copy(from, 0, to, columns, kLanes<T>, columns);
  copy(to, 0, to + period, period, periods - 1, period);
  copy(from, 0, to + periods * period, columns, rows % kLanes<T>, columns);
}

// Each row repeats one element.
template <class T>
__attribute__((flatten)) void fill_tile(const T* from, int64_t from_stride, T* to,
                                        int64_t to_stride, int64_t rows, int64_t columns) {
  const int64_t bytes = columns * static_cast<int64_t>(sizeof(T));
  // Where rows follow one another, a store may run on into the next.
  if (to_stride == columns && bytes < kVectorBytes) {
    with_piece(2 * bytes - 1, [&]<int kPiece>(std::integral_constant<int, kPiece>) {
#pragma GCC unroll 4
      for (; rows > 1; --rows, from += from_stride, to += to_stride) {
        const Vec<T> value = splat(*from);
        __builtin_memcpy(to, &value, kPiece);
      }
    });
  }
  with_piece(bytes, [&]<int kPiece>(std::integral_constant<int, kPiece>) {
    for (; rows > 0; --rows, from += from_stride, to += to_stride) {
      const Vec<T> value = splat(*from);
      char* const start = reinterpret_cast<char*>(to);
      for (int64_t at = 0; at < bytes - kPiece; at += kPiece)
        __builtin_memcpy(start + at, &value, kPiece);
      __builtin_memcpy(start + bytes - kPiece, &value, kPiece);
    }
  });
}

template <class T>
void gather_row(const T* from, int64_t stride, T* to, int64_t count) {
  constexpr int kStep = kLanes<T>;
  int64_t i = 0;
  if (stride == -1) {
    for (; i + kStep <= count; i += kStep) {
      const Vec<T> values = load(from - i - (kStep - 1));
      store(to + i, shuffle(values, values, [](int lane) { return kStep - 1 - lane; }));
    }
  } else if (stride == 2) {
    for (; i + kStep < count; i += kStep) {
      store(to + i, shuffle(load(from + 2 * i), load(from + 2 * i + kStep),
                            [](int lane) { return 2 * lane; }));
    }
  }
#pragma GCC unroll 4
  for (; i < count; ++i) to[i] = from[i * stride];
}

template <class T>
void transpose_tile(const Transposition<T>& t) {
  if (t.in_vectors()) return;
  if (t.height >= t.width) {
    for (int64_t j = 0; j < t.width; ++j)
      gather_row(t.from + j, t.from_stride, t.to + j * t.to_stride, t.height);
  } else {
    for (int64_t i = 0; i < t.height; ++i)
      copy_tile(t.from + i * t.from_stride, 1, t.to + i, t.to_stride, t.width, 1);
  }
}

// Words at small steps are picked out of whole vectors. False if gather_row is as fast.
bool pick_words(const Word* from, int64_t row_stride, int64_t step, Word* to, int64_t to_stride,
                int64_t rows, int64_t columns) {
  constexpr int64_t kStep = kLanes<Word>, kLeastItems = 8;
  if (step < -kMostShuffleLoads || step > kMostShuffleLoads) return false;
  if (columns >= kLeastItems * kStep) {
    if (step == -1 || step == 2) return false;
    const ShufflePass pass = pass_at_steps(step, 0, kStep, kStep);
    const int64_t done = columns / kStep * kStep;
    for (int64_t row = 0; row < rows; ++row, from += row_stride, to += to_stride) {
      const ShuffleSource source{from, step * kStep};
      shuffle_words(pass, &source, to, kStep, columns / kStep);
      gather_row(from + done * step, step, to + done, columns - done);
    }
    return true;
  }
  if (rows < kLeastItems || columns < 3) return false;
  const ShuffleSource source{from, row_stride};
  const int64_t count = smaller(columns, kStep);
  for (int64_t first = 0; first < columns; first += kStep) {
    shuffle_words(pass_at_steps(step, smaller(first, columns - count), count, columns), &source, to,
                  to_stride, rows);
  }
  return true;
}

template <class T>
void move_tile(const Tile& tile) {
  const auto [data, row_stride, column_stride] = tile.in[0];
  const T* const from = static_cast<const T*>(data);
  T* const to = static_cast<T*>(tile.out);
  const int64_t rows = tile.rows, columns = tile.columns, to_stride = tile.out_row_stride;
  if (rows == 0 || columns == 0) return;
  if (columns == 1 && rows > 1 && to_stride == 1)
    return move_tile<T>({.columns = rows, .out = to, .in = {{from, 0, row_stride}}});
  if (column_stride == 1 || columns == 1)
    return copy_tile(from, row_stride, to, to_stride, rows, columns);
  if (column_stride == 0) return fill_tile(from, row_stride, to, to_stride, rows, columns);
  if (row_stride == 1 && rows > 1)
    return transpose_tile<T>({from, to, column_stride, to_stride, columns, rows});
  if constexpr (std::is_same_v<T, Word>) {
    if (pick_words(from, row_stride, column_stride, to, to_stride, rows, columns)) return;
  }
  if (columns < kLanes<T> / 2 && rows > columns) {
    for (int64_t i = 0; i < columns; ++i)
      copy_tile(from + i * column_stride, row_stride, to + i, to_stride, rows, 1);
    return;
  }
  for (int64_t row = 0; row < rows; ++row)
    gather_row(from + row * row_stride, column_stride, to + row * to_stride, columns);
}

}  // namespace

void STEPPE_SET::shuffle_pass(const ShufflePass& pass, const ShuffleSource* sources, void* out,
                              int64_t out_stride, int64_t items) {
  shuffle_words(pass, sources, out, out_stride, items);
}

graph::TileLoop STEPPE_SET::move_loop(int64_t element_bytes) {
  switch (element_bytes) {
    case 1: return move_tile<std::uint8_t>;
    case 2: return move_tile<std::uint16_t>;
    case 4: return move_tile<std::uint32_t>;
    default: return move_tile<std::uint64_t>;
  }
}

}  // namespace steppe::cpu
