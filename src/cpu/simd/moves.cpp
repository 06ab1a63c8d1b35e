// Copies between any layouts: of long or short rows, repeating, strided and transposing.
#include "cpu/simd/families.h"
#include "cpu/simd/lanes.h"

namespace steppe::cpu {
namespace {

using graph::Tile;

// Shuffles are cheapest within 16 bytes.
constexpr int kGroupBytes = 16;
constexpr int kGroups = kVectorBytes / kGroupBytes;
using Group = Vec<std::uint32_t, 4>;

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

template <int kBytes>
STEPPE_INLINE Group load_group(const void* from) {
  Group group{};
  if constexpr (kBytes == kGroupBytes) {
    __builtin_memcpy(&group, from, kBytes);
  } else {
    std::uint64_t first = 0;
    __builtin_memcpy(&first, from, smaller(kBytes, 8));
    group = bits_as<Group>(Vec<std::uint64_t, 2>{first, 0});
    if constexpr (kBytes == 12) group[2] = static_cast<const std::uint32_t*>(from)[2];
  }
  return group;
}

template <int kBytes>
STEPPE_INLINE void store_group(void* to, Group group) {
  __builtin_memcpy(to, &group, kBytes == 12 ? 8 : kBytes);
  if constexpr (kBytes == 12) static_cast<std::uint32_t*>(to)[2] = group[2];
}

// A vector of groups that lie `stride` apart.
template <int kBytes, class T>
STEPPE_INLINE Vec<T> load_groups(const T* from, int64_t stride) {
#if defined(STEPPE_AVX512) || defined(STEPPE_AVX2)
  const auto pair = [&](int i) {
    return _mm256_set_m128i(bits_as<__m128i>(load_group<kBytes>(from + (i + 1) * stride)),
                            bits_as<__m128i>(load_group<kBytes>(from + i * stride)));
  };
#endif
#if defined(STEPPE_AVX512)
  return bits_as<Vec<T>>(
      _mm512_maskz_inserti64x4(0xFF, _mm512_castsi256_si512(pair(0)), pair(2), 1));
#elif defined(STEPPE_AVX2)
  return bits_as<Vec<T>>(pair(0));
#else
  static_cast<void>(stride);
  return bits_as<Vec<T>>(load_group<kBytes>(from));
#endif
}

// to[j][i] = from[i][j], where the source has `height` rows of `width` adjacent elements.
template <class T>
struct Transposition {
  static constexpr int kSide = kGroupBytes / sizeof(T);

  const T* from;
  T* to;
  int64_t from_stride, to_stride, height, width;

  // A vector's worth of rows, and kCount columns, of which it reads kTouched.
  template <int kCount, int kTouched>
  STEPPE_INLINE void tall_block(int64_t row, int64_t column) const {
    Vec<T> square[kSide];
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i)
      square[i] = load_groups<kTouched * sizeof(T)>(from + (row + i) * from_stride + column,
                                                    kSide * from_stride);
    transpose(square);
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) store(to + (column + i) * to_stride + row, square[i]);
  }

  // kCount rows, and a vector's worth of columns. It writes kTouched elements for each, in order.
  template <int kCount, int kTouched>
  STEPPE_INLINE void wide_block(int64_t column, int64_t row) const {
    Vec<T> square[kSide] = {};
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) square[i] = load(from + (row + i) * from_stride + column);
    transpose(square);
#pragma GCC unroll 64
    for (int i = 0; i < kLanes<T>; ++i) {
      Group groups[kGroups];
      __builtin_memcpy(groups, &square[i % kSide], sizeof groups);
      store_group<kTouched * sizeof(T)>(to + (column + i) * to_stride + row, groups[i / kSide]);
    }
  }

  // Blocks go down the long side, and those at an edge overlap the ones before.
  template <bool kTall, int kCount>
  __attribute__((noinline, flatten)) void in_blocks() const {
    const Transposition self = *this;
    const int64_t along = kTall ? height : width, across = kTall ? width : height;
    const auto block = [&]<int kTouched>(std::integral_constant<int, kTouched>, int64_t i,
                                         int64_t j) {
      kTall ? self.template tall_block<kCount, kTouched>(i, j)
            : self.template wide_block<kCount, kTouched>(i, j);
    };
    int64_t i = 0;
    // Where short rows follow one another, whole groups may run on into the next.
    if (kCount < kSide && 2 * kCount >= kSide && (kTall ? from_stride : to_stride) == kCount) {
      for (; i + kLanes<T> < along; i += kLanes<T>)
        block(std::integral_constant<int, kSide>{}, i, 0);
    }
    for (; i < along; i += kLanes<T>) {
      for (int64_t j = 0; j < across; j += kCount) {
        block(std::integral_constant<int, kCount>{}, smaller(i, along - kLanes<T>),
              smaller(j, across - kCount));
      }
    }
  }

  // False if the short side is too short.
  template <bool kTall, int kCount = kSide>
  bool try_blocks() const {
    if ((kTall ? width : height) >= kCount) return in_blocks<kTall, kCount>(), true;
    if constexpr (sizeof(T) >= 4 && kCount > 2) return try_blocks<kTall, kCount - 1>();
    return false;
  }

  void run() const {
    if (height >= kLanes<T> && try_blocks<true>()) return;
    if (width >= kLanes<T> && try_blocks<false>()) return;
    if (height >= width) {
      for (int64_t j = 0; j < width; ++j)
        gather_row(from + j, from_stride, to + j * to_stride, height);
    } else {
      for (int64_t i = 0; i < height; ++i)
        copy_tile(from + i * from_stride, 1, to + i, to_stride, width, 1);
    }
  }
};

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
    return Transposition<T>{from, to, column_stride, to_stride, columns, rows}.run();
  if (columns < kLanes<T> / 2 && rows > columns) {
    for (int64_t i = 0; i < columns; ++i)
      copy_tile(from + i * column_stride, row_stride, to + i, to_stride, rows, 1);
    return;
  }
  for (int64_t row = 0; row < rows; ++row)
    gather_row(from + row * row_stride, column_stride, to + row * to_stride, columns);
}

}  // namespace

graph::TileLoop STEPPE_SET::move_loop(int64_t element_bytes) {
  switch (element_bytes) {
    case 1: return move_tile<std::uint8_t>;
    case 2: return move_tile<std::uint16_t>;
    case 4: return move_tile<std::uint32_t>;
    default: return move_tile<std::uint64_t>;
  }
}

}  // namespace steppe::cpu
