// Makes a vector loop of an element-wise formula.
#pragma once

#include "cpu/simd/flags.h"
#include "cpu/simd/kernels.h"
#include "cpu/simd/math.h"

namespace steppe::cpu {
namespace {

using graph::Op;
using graph::Tile;
using graph::TileLoop;

// Marks an operand or a result that is a bool beside vectors of another type.
struct Flag {};

template <class Kind, class T>
using Stored = std::conditional_t<std::is_same_v<Kind, Flag>, std::uint8_t, T>;

// Reads one input along a row. A repeated element is read from a vector's worth of copies, so
// that one loop serves both kinds of input.
template <class Kind, class T>
class RowReader {
 public:
  using Item = Stored<Kind, T>;

  STEPPE_INLINE RowReader(const Tile::Input& input, int64_t row, Item* copies)
      : next_(static_cast<const Item*>(input.data) + row * input.row_stride),
        step_(input.column_stride * kLanes<T>) {
    if (step_ != 0) return;
    store(copies, splat(*next_));
    next_ = copies;
  }

  template <bool kWhole>
  STEPPE_INLINE auto read(int64_t count) {
    const Item* from = next_;
    next_ += step_;
    if constexpr (std::is_same_v<Kind, Flag>) {
      return load_flags<T>(from, count);
    } else {
      return kWhole ? load(from) : load_first(from, count);
    }
  }

 private:
  const Item* next_;
  int64_t step_;
};

// A RowReader that knows at compile time whether its input is one repeated element. It needs no
// copies, so short rows start sooner, and long rows need only one loop counter.
template <class T, bool kRepeated>
class KnownReader {
 public:
  STEPPE_INLINE KnownReader(const Tile::Input& input, int64_t row)
      : next_(static_cast<const T*>(input.data) + row * input.row_stride),
        repeated_(kRepeated ? splat(*next_) : Vec<T>{}) {}

  template <bool kWhole>
  STEPPE_INLINE Vec<T> read(int64_t count) {
    if constexpr (kRepeated) return repeated_;
    const T* from = next_;
    next_ += kLanes<T>;
    return kWhole ? load(from) : load_first(from, count);
  }

 private:
  const T* next_;
  Vec<T> repeated_;
};

template <class T, class Formula, class Out, class... Readers>
STEPPE_INLINE void map_row(Stored<Out, T>* out, int64_t columns, Readers... readers) {
  if constexpr (std::is_floating_point_v<T> && std::is_same_v<Out, T>) {
    // The loop is unrolled. That hides the latency of a long formula, and the loop's own overhead
    // in a short formula.
    constexpr int kAbreast = requires { Formula::kLong; }
    ? kRegisters / 8 : 4;
    for (; columns >= kAbreast * kLanes<T>; columns -= kAbreast * kLanes<T>) {
      Vec<T> values[kAbreast];
#pragma GCC unroll 4
      for (Vec<T>& value : values) value = Formula{}(readers.template read<true>(kLanes<T>)...);
#pragma GCC unroll 4
      for (int i = 0; i < kAbreast; ++i, out += kLanes<T>) store(out, values[i]);
    }
  }
  for (; columns >= kLanes<T>; columns -= kLanes<T>, out += kLanes<T>) {
    const auto value = Formula{}(readers.template read<true>(kLanes<T>)...);
    if constexpr (std::is_same_v<Out, Flag>) {
      store_flags<T>(out, value, kLanes<T>);
    } else {
      store(out, value);
    }
  }
  if (columns == 0) return;
  const auto value = Formula{}(readers.template read<false>(columns)...);
  if constexpr (std::is_same_v<Out, Flag>) {
    store_flags<T>(out, value, columns);
  } else {
    store_first(out, value, columns);
  }
}

template <class T, class Formula, class Out, bool kRepeatsFirst, bool kRepeatsSecond>
STEPPE_INLINE void map_pair(const Tile& tile) {
  for (int64_t row = 0; row < tile.rows; ++row) {
    map_row<T, Formula, Out>(static_cast<Stored<Out, T>*>(tile.out) + row * tile.out_row_stride,
                             tile.columns, KnownReader<T, kRepeatsFirst>(tile.in[0], row),
                             KnownReader<T, kRepeatsSecond>(tile.in[1], row));
  }
}

template <class T, class Formula, int kInputs, class Out, class First>
__attribute__((flatten)) void map_tile(const Tile& given) {
  const Tile tile = given;
  if constexpr (kInputs == 2 && std::is_floating_point_v<T>) {
    const bool first = tile.in[0].column_stride == 0, second = tile.in[1].column_stride == 0;
    if (!first && !second) return map_pair<T, Formula, Out, false, false>(tile);
    if (!first) return map_pair<T, Formula, Out, false, true>(tile);
    if (!second) return map_pair<T, Formula, Out, true, false>(tile);
  }
  alignas(kVectorBytes) Stored<First, T> first_copies[kLanes<Stored<First, T>>];
  alignas(kVectorBytes) T copies[2][kLanes<T>];
  for (int64_t row = 0; row < tile.rows; ++row) {
    auto* out = static_cast<Stored<Out, T>*>(tile.out) + row * tile.out_row_stride;
    const RowReader<First, T> first(tile.in[0], row, first_copies);
    const auto other = [&](int i) { return RowReader<T, T>(tile.in[i], row, copies[i - 1]); };
    if constexpr (kInputs == 1) {
      map_row<T, Formula, Out>(out, tile.columns, first);
    } else if constexpr (kInputs == 2) {
      map_row<T, Formula, Out>(out, tile.columns, first, other(1));
    } else {
      map_row<T, Formula, Out>(out, tile.columns, first, other(1), other(2));
    }
  }
}

template <class T, int kInputs, class Out = T, class First = T, class Formula>
TileLoop loop_of(Formula) {
  return map_tile<T, Formula, kInputs, Out, First>;
}

template <class T, class Formula>
TileLoop long_loop_of(Formula) {
  struct Long : Formula {
    enum : bool { kLong = true };
  };
  return map_tile<T, Long, 1, T, T>;
}

// For a formula so long that the loop around it costs nothing. The formula is inlined only once,
// and spare lanes repeat a real element, so that they never take a slow path of their own.
template <class T, class Formula, int... kInput>
__attribute__((flatten)) void map_compactly(const Tile& given) {
  const Tile tile = given;
  for (int64_t row = 0; row < tile.rows; ++row) {
    T* const out = static_cast<T*>(tile.out) + row * tile.out_row_stride;
    for (int64_t column = 0; column < tile.columns; column += kLanes<T>) {
      const int64_t count = smaller(kLanes<T>, tile.columns - column);
      const auto read = [&](const Tile::Input& input) {
        const T* from = static_cast<const T*>(input.data) + row * input.row_stride;
        if (input.column_stride == 0) return splat(*from);
        return count == kLanes<T> ? load(from + column)
                                  : load_first_or(from + column, count, splat(from[column]));
      };
      store_first(out + column, Formula{}(read(tile.in[kInput])...), count);
    }
  }
}

template <class T, int kInputs, class Formula>
TileLoop compact_loop_of(Formula) {
  if constexpr (kInputs == 1) {
    return map_compactly<T, Formula, 0>;
  } else {
    return map_compactly<T, Formula, 0, 1>;
  }
}

// Comparisons and choices, for every dtype.
template <class T>
TileLoop order_loop(Op op) {
  using V = Vec<T>;
  switch (op) {
    case Op::Less: return loop_of<T, 2, Flag>([](V a, V b) { return a < b; });
    case Op::LessEqual: return loop_of<T, 2, Flag>([](V a, V b) { return a <= b; });
    case Op::Max: return loop_of<T, 2>([](V a, V b) { return maximum(a, b); });
    case Op::Min: return loop_of<T, 2>([](V a, V b) { return minimum(a, b); });
    default: return nullptr;
  }
}

template <class T>
TileLoop choice_loop(Op op) {
  using V = Vec<T>;
  switch (op) {
    case Op::Equal: return loop_of<T, 2, Flag>([](V a, V b) { return a == b; });
    case Op::NotEqual: return loop_of<T, 2, Flag>([](V a, V b) { return a != b; });
    case Op::Select:
      return loop_of<T, 3, T, Flag>([](Mask<V> flag, V a, V b) { return flag ? a : b; });
    default: return order_loop<T>(op);
  }
}

// For floats and unsigned integers. Signed integers use the unsigned loops, which give their bits.
template <class T>
TileLoop ring_loop(Op op) {
  using V = Vec<T>;
  switch (op) {
    case Op::Neg: return loop_of<T, 1>([](V x) { return -x; });
    case Op::Add: return loop_of<T, 2>([](V a, V b) { return a + b; });
    case Op::Sub: return loop_of<T, 2>([](V a, V b) { return a - b; });
    case Op::Mul: return loop_of<T, 2>([](V a, V b) { return a * b; });
    default: return nullptr;
  }
}

}  // namespace
}  // namespace steppe::cpu
