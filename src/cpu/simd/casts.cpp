// Conversions between dtypes. Most are simple enough for the compiler to vectorise.
#include <limits>

#include "cpu/simd/elementwise.h"
#include "cpu/simd/families.h"
#include "cpu/simd/half.h"
#include "cpu/simd/visit.h"

namespace steppe::cpu {
namespace {

// Floats saturate on their way to an integer, and NaN gives 0.
template <class To, class From>
STEPPE_INLINE To convert(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    constexpr To kMost = std::numeric_limits<To>::max();
    constexpr auto kLow = static_cast<From>(std::numeric_limits<To>::min());
    constexpr auto kHigh = static_cast<From>(kMost);
    const From finite = x < kHigh ? x : 0;
    const auto whole = static_cast<To>(finite > kLow ? finite : kLow);
    return x >= kHigh ? kMost : whole;
  } else {
    return static_cast<To>(x);
  }
}

template <class From, class To>
void convert_tile(const Tile& given) {
  const Tile tile = given;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const From* __restrict from =
        static_cast<const From*>(tile.in[0].data) + row * tile.in[0].row_stride;
    To* __restrict to = static_cast<To*>(tile.out) + row * tile.out_row_stride;
    if (tile.in[0].column_stride == 0) {
      const Vec<To> value = splat(convert<To>(from[0]));
      for (int64_t i = 0; i < tile.columns; i += kLanes<To>)
        store_first(to + i, value, smaller(kLanes<To>, tile.columns - i));
    } else {
      for (int64_t i = 0; i < tile.columns; ++i) to[i] = convert<To>(from[i]);
    }
  }
}

// Signs are dropped where they do not matter, so that dtypes share loops.
template <class From, class To>
TileLoop number_loop() {
  constexpr bool kFromFloat = std::is_floating_point_v<From>;
  constexpr bool kToFloat = std::is_floating_point_v<To>;
  if constexpr (kFromFloat == kToFloat && sizeof(From) == sizeof(To)) {
    return STEPPE_SET::move_loop(sizeof(To));
  } else if constexpr (kFromFloat || kToFloat) {
    return convert_tile<From, To>;
  } else {
    using Source =
        std::conditional_t<(sizeof(To) < sizeof(From)), std::make_unsigned_t<From>, From>;
    return convert_tile<Source, std::make_unsigned_t<To>>;
  }
}

template <class T>
TileLoop flag_loop(bool to_flag) {
  if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    return flag_loop<std::make_unsigned_t<T>>(to_flag);
  } else {
    if (to_flag) return loop_of<T, 1, Flag>([](Vec<T> x) { return x != 0; });
    return loop_of<T, 1, T, Flag>([](Mask<Vec<T>> flag) { return flag ? splat(T{1}) : Vec<T>{}; });
  }
}

}  // namespace

TileLoop STEPPE_SET::cast_loop(DType from, DType to) {
  if (from == to) return move_loop(size_of(to));
  using Single = PlainFormat<float>;
  if (from == DType::Float32 && to == DType::BFloat16) return reformat_tile<Single, BFloat16Format>;
  if (from == DType::Float32 && to == DType::Float16) return reformat_tile<Single, Float16Format>;
  if (from == DType::BFloat16 && to == DType::Float32) return reformat_tile<BFloat16Format, Single>;
  if (from == DType::Float16 && to == DType::Float32) return reformat_tile<Float16Format, Single>;
  if (from == DType::Bool || to == DType::Bool) {
    return visit_number(to == DType::Bool ? from : to,
                        [to]<class T>(T) { return flag_loop<T>(to == DType::Bool); });
  }
  return visit_number(from, [to]<class From>(From) {
    return visit_number(to, []<class To>(To) { return number_loop<From, To>(); });
  });
}

}  // namespace steppe::cpu
