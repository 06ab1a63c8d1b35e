// Turns blocks of a StoredMatrix into float32 vectors, with the bits that separate ops would give.
#pragma once

#include "cpu/simd/half.h"
#include "cpu/simd/read_ahead.h"

namespace steppe::cpu {
namespace {

using Ints = Vec<std::int32_t>;

// A block is a few lines of two vectors each.
inline constexpr int kBlockWidth = 2 * kLanes<float>;

template <class T>
STEPPE_INLINE Ints widen_bytes(const T* from, int64_t count) {
  constexpr bool kSigned = std::is_signed_v<T>;
#if defined(STEPPE_AVX512)
  const __m128i bytes = count == kLanes<float>
                            ? _mm_loadu_si128(reinterpret_cast<const __m128i*>(from))
                            : _mm_maskz_loadu_epi8(first_bits(count), from);
  return bits_as<Ints>(kSigned ? _mm512_maskz_cvtepi8_epi32(0xFFFF, bytes)
                               : _mm512_maskz_cvtepu8_epi32(0xFFFF, bytes));
#else
  Vec<T, 16> bytes{};
  if (count == kLanes<float>) {
    std::conditional_t<kLanes<float> == 8, std::uint64_t, std::uint32_t> word = 0;
    __builtin_memcpy(&word, from, sizeof word);
    bytes = bits_as<Vec<T, 16> >(Vec<decltype(word), 16 / sizeof word>{word});
  } else {
    for (int i = 0; i < kLanes<float> - 1 && i < count; ++i) bytes[i] = from[i];
  }
#if defined(STEPPE_AVX2)
  return bits_as<Ints>(kSigned ? _mm256_cvtepi8_epi32(bits_as<__m128i>(bytes))
                               : _mm256_cvtepu8_epi32(bits_as<__m128i>(bytes)));
#else
  // Each byte fills its lane, and a shift leaves one of them.
  const auto pairs = bits_as<Vec<std::uint16_t> >(interleave<0, 16>(bytes, bytes));
  const auto filled = interleave<0, 8>(pairs, pairs);
  return kSigned ? bits_as<Ints>(filled) >> 24 : bits_as<Ints>(bits_as<Words>(filled) >> 24);
#endif
#endif
}

template <class T>
STEPPE_INLINE Floats read_bytes(const void* from, int64_t at, int64_t count) {
  return __builtin_convertvector(widen_bytes(static_cast<const T*>(from) + at, count), Floats);
}

STEPPE_INLINE Floats rounded_to_bfloat16(Floats x) {
  const auto word = bits_as<Words>(x);
  const auto near = bits_as<Floats>((word + 0x7FFF + ((word >> 16) & 1)) & 0xFFFF0000);
  return x == x ? near : x;  // NOLINT(misc-redundant-expression): only a NaN differs from itself.
}

STEPPE_INLINE Floats rounded_to_float16(Floats x) {
#if defined(STEPPE_AVX512)
  return bits_as<Floats>(
      _mm512_maskz_cvtph_ps(0xFFFF, _mm512_maskz_cvtps_ph(0xFFFF, bits_as<__m512>(x), 0)));
#elif defined(STEPPE_AVX2)
  return bits_as<Floats>(_mm256_cvtph_ps(_mm256_cvtps_ph(bits_as<__m256>(x), 0)));
#else
  std::uint16_t halves[kLanes<float>];
  Float16Format::write(halves, x, kLanes<float>);
  return Float16Format::read(halves, kLanes<float>);
#endif
}

// Reads a line of a block of NibblesAlong. A nibble stays where it is in its word, under an
// exponent that makes its lowest bit count 1. Taking the `bases` away then leaves its code exactly,
// also together with a zero point that is an integer.
class NibbleFloats {
 public:
  STEPPE_INLINE explicit NibbleFloats(const StoredMatrix& m) {
    const Ints shifts = (lane_numbers<Floats>() / kWords ^ int{m.high_nibble_first}) * 4;
    const Ints exponents = (kExponentBias<float> + kMantissaBits<float> - shifts) << 23;
    masks_ = bits_as<Words>(15 << shifts);
    exponents_ = bits_as<Words>(exponents | m.flip << shifts);
    bases = bits_as<Floats>(exponents) + static_cast<float>(m.bias);
  }

  // The first vector takes the low four nibbles of each word, and the second the high four.
  STEPPE_INLINE Floats read(const std::byte* line, int vector) const {
    return bits_as<Floats>((repeated_words(line) >> (16 * vector) & masks_) ^ exponents_);
  }

  // Between the order of the positions and that in which they are read.
  static STEPPE_INLINE void to_read_order(Floats (&x)[2]) {
    const Floats first = x[0];
    x[0] = shuffle(first, x[1], [](int i) { return i % kWords * 8 + i / kWords; });
    x[1] = shuffle(first, x[1], [](int i) { return i % kWords * 8 + i / kWords + 4; });
  }
  static STEPPE_INLINE void from_read_order(Floats (&x)[2]) {
    const Floats first = x[0];
    x[0] = shuffle(first, x[1], [](int i) { return lane_of(i); });
    x[1] = shuffle(first, x[1], [](int i) { return lane_of(i + kLanes<float>); });
  }

  Floats bases;

 private:
  // The 32-bit words that hold one line of a block.
  static constexpr int kWords = kLanes<float> / 4;
  static constexpr int lane_of(int position) {
    return position % 8 / 4 * kLanes<float> + position % 4 * kWords + position / 8;
  }

  static STEPPE_INLINE Words repeated_words(const std::byte* from) {
#if defined(STEPPE_AVX512)
    return bits_as<Words>(_mm512_maskz_broadcast_i32x4(
        0xFFFF, _mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
#else
    std::conditional_t<kWords == 2, std::uint64_t, std::uint32_t> words = 0;
    __builtin_memcpy(&words, from, sizeof words);
    return bits_as<Words>(splat(words));
#endif
  }

  Words masks_, exponents_;
};

enum class Scaling : std::uint8_t { None, ByPosition, ByLine, Unknown };

STEPPE_INLINE Scaling scaling_of(const StoredMatrix& m) {
  if (m.scales.data == nullptr) return Scaling::None;
  return m.groups_lines ? Scaling::ByPosition : Scaling::ByLine;
}

// Nibbles take longer to convert than to fetch, and twice as long if each block tests the format.
// So the usual formats get code of their own: those that multiply by the scale, have integer zero
// points or none, and do not round.
STEPPE_INLINE bool is_usual(const StoredMatrix& m, Scaling scaling) {
  return scaling_of(m) == scaling && !m.divides && m.zeros.codes != Codes::Float32 &&
         m.rounded_to == Codes::Float32;
}

// Reads a patch kLines at a time. Whatever lies outside it comes as zeros.
template <Codes kCodes, int kLines, Scaling kUsual>
class StoredReader {
 public:
  using Block = Floats[kLines][2];

  // `block_groups` has room for each block of a line.
  STEPPE_INLINE StoredReader(const StoredMatrix& matrix, const Patch& patch, int* block_groups)
      : m_(matrix),
        patch_(patch),
        stride_(matrix.stride),
        block_groups_(block_groups),
        scaling_(scaling_of(matrix)),
        nibbles_(matrix) {
    zero_mask_ = m_.zeros.data == nullptr ? 0 : m_.zeros.codes == Codes::UInt8 ? 255 : -1;
    for (int64_t at = patch.first; scaling() == Scaling::ByLine && at + kBlockWidth <= patch.end;
         at += kBlockWidth) {
      *block_groups++ = common_group(at, kBlockWidth);
    }
  }

  static constexpr int kLinesInOne = kCodes == Codes::NibblesAcross ? 2 : 1;
  static constexpr int64_t bytes_of(int64_t positions) {
    if (kCodes == Codes::NibblesAlong) return (positions + 1) / 2;
    return positions * (kCodes == Codes::Float32 ? 4 : kCodes <= Codes::BFloat16 ? 2 : 1);
  }
  static constexpr int kBlockBytes = kLines / kLinesInOne * bytes_of(kBlockWidth);

  STEPPE_INLINE ReadAhead read_ahead() const {
    return {start_of(patch_.first_line) + bytes_of(patch_.first),
            bytes_of(patch_.end - patch_.first), m_.stride,
            (patch_.end_line - patch_.first_line + kLinesInOne - 1) / kLinesInOne,
            kLines / kLinesInOne};
  }

  // Nibbles and scaled codes take too long to convert to gain from lines that lie apart.
  STEPPE_INLINE Bands<kLines> bands() const {
    return {patch_, bytes_of(patch_.first), bytes_of(patch_.end), m_.stride,
            kCodes < Codes::NibblesAlong && scaling() == Scaling::None};
  }
  // For the block at `at` of a band that is spread.
  STEPPE_INLINE void ask_ahead(const Bands<kLines>& bands, int64_t at) const {
    bands.template ask_ahead<bytes_of(kBlockWidth)>(start_, stride_, bytes_of(at));
  }

  // Calls use(at, block, factors) for each block of a band. A line's two
  // vectors come in the order that is cheapest to read. With kLeavesScales, a sum of the lines has
  // yet to be multiplied by the two `factors`.
  template <bool kLeavesScales = false, class Use>
  STEPPE_INLINE void for_each_block(typename Bands<kLines>::Band band, Use use) {
    stride_ = m_.stride * band.spacing;
    move_to(band.line);
    const int64_t end = patch_.end;
    const int* group = block_groups_;
    for (int64_t at = patch_.first; at < end; at += kBlockWidth, ++group) {
      Block w;
      Floats factors[2] = {splat(1.0F), splat(1.0F)};
      if (__builtin_expect(at > last_regular_ || !takes_up(group), 0)) {
        Block edge;
        read_irregular(StoredReader(*this), at, edge);
        for_each([&](int l, int v) { w[l][v] = edge[l][v]; });
      } else {
        read<kLeavesScales>(at, w, factors);
      }
      use(at, w, factors);
    }
  }

  // Between the order of the positions and that in which they are read.
  static STEPPE_INLINE void to_read_order(Floats (&x)[2]) {
    if constexpr (kCodes == Codes::NibblesAlong) NibbleFloats::to_read_order(x);
  }
  static STEPPE_INLINE void from_read_order(Floats (&x)[2]) {
    if constexpr (kCodes == Codes::NibblesAlong) NibbleFloats::from_read_order(x);
  }

 private:
  static constexpr bool kIsUsual = kUsual != Scaling::Unknown;
  static constexpr int kMixed = -1;

  STEPPE_INLINE Scaling scaling() const {
    return kCodes < Codes::Int8 ? Scaling::None : kIsUsual ? kUsual : scaling_;
  }
  STEPPE_INLINE bool has_whole_zeros() const {
    return kIsUsual || m_.zeros.codes != Codes::Float32;
  }
  STEPPE_INLINE bool divides() const { return !kIsUsual && m_.divides; }
  STEPPE_INLINE bool adds_last() const { return !kIsUsual && m_.adds_last; }
  STEPPE_INLINE Codes rounded_to() const { return kIsUsual ? Codes::Float32 : m_.rounded_to; }

  STEPPE_INLINE void move_to(int64_t line) {
    line_ = line;
    start_ = start_of(line);
    group_ = kMixed;
    bool is_regular = line + kLines <= patch_.end_line;
    if (is_regular && scaling() == Scaling::ByPosition) {
      group_ = common_group(line, kLines);
      is_regular = group_ != kMixed;
    }
    last_regular_ = is_regular ? patch_.end - kBlockWidth : -1;
    if (!is_regular || scaling() == Scaling::None) return;
    const auto first_entry = [&](const StoredMatrix::Table& table) {
      return scaling() == Scaling::ByLine ? line * table.line_stride : group_ * table.group_stride;
    };
    scales_start_ = static_cast<const float*>(m_.scales.data) + first_entry(m_.scales);
    // Without zero points, bytes of the scales are read and masked away.
    zeros_start_ = m_.zeros.data == nullptr
                       ? reinterpret_cast<const std::int8_t*>(scales_start_)
                       : static_cast<const std::int8_t*>(m_.zeros.data) + first_entry(m_.zeros);
  }

  // Fetches the lines' entries where a new group of positions begins. False if a block has several.
  STEPPE_INLINE bool takes_up(const int* group) {
    if (scaling() != Scaling::ByLine) return true;
    if (*group == group_) return group_ != kMixed;
    group_ = *group;
    if (group_ == kMixed) return false;
    const float* scale = scales_start_ + group_ * m_.scales.group_stride;
    const std::int8_t* zero = zeros_start_ + group_ * m_.zeros.group_stride;
#pragma GCC unroll 8
    for (int l = 0; l < kLines; ++l) {
      scales_[l] = scale[l * m_.scales.line_stride];
      zeros_[l] = has_whole_zeros()
                      ? static_cast<float>(zero[l * m_.zeros.line_stride] & zero_mask_)
                      : entry(m_.zeros, group_, line_ + l);
    }
    return true;
  }

  template <bool kLeavesScales>
  STEPPE_INLINE void read(int64_t at, Block& w, Floats (&factors)[2]) const {
    if (scaling() == Scaling::ByPosition) {
      Floats zeros[2], scales[2];
#pragma GCC unroll 2
      for (int v = 0; v < 2; ++v) {
        const int64_t first = at + v * kLanes<float>;
        zeros[v] = has_whole_zeros()
                       ? __builtin_convertvector(
                             widen_bytes(zeros_start_ + first, kLanes<float>) & zero_mask_, Floats)
                       : entries(m_.zeros, group_, first, kLanes<float>);
        scales[v] = load(scales_start_ + first);
      }
      to_read_order(zeros);
      to_read_order(scales);
      if (kLeavesScales && rounded_to() == Codes::Float32 && !adds_last()) {
        read_less(at, w, [&](int, int v) { return zeros[v]; });
        factors[0] = divides() ? 1 / scales[0] : scales[0];
        factors[1] = divides() ? 1 / scales[1] : scales[1];
        return;
      }
      read_scaled(
          at, w, [&](int, int v) { return zeros[v]; }, [&](int, int v) { return scales[v]; });
    } else if (scaling() == Scaling::ByLine) {
      read_scaled(
          at, w, [&](int l, int) { return splat(zeros_[l]); },
          [&](int l, int) { return splat(scales_[l]); });
    } else {
      read_less(at, w, [](int, int) { return Floats{}; });
    }
    round(w);
  }

  // The codes less their zero points.
  template <class Zeros>
  STEPPE_INLINE void read_less(int64_t at, Block& w, Zeros zeros) const {
    if constexpr (kCodes == Codes::NibblesAlong) {
      const bool are_whole = has_whole_zeros();
      for_each([&](int l, int v) {
        w[l][v] = nibbles_.read(start_ + l * stride_ + (at >> 1), v) -
                  (nibbles_.bases + (are_whole ? zeros(l, v) : Floats{}));
      });
      if (!are_whole) for_each([&](int l, int v) { w[l][v] -= zeros(l, v); });
    } else {
      for_each([&](int l, int v) {
        w[l][v] = codes(l, at + v * kLanes<float>, kLanes<float>) - zeros(l, v);
      });
    }
  }

  template <class Fn>
  static STEPPE_INLINE void for_each(Fn fn) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) __attribute__((always_inline)) {
      (fn(kIndex / 2, kIndex % 2), ...);
    }
    (std::make_integer_sequence<int, 2 * kLines>{});
  }

  STEPPE_INLINE const std::byte* start_of(int64_t line) const {
    return m_.data + line / kLinesInOne * m_.stride;
  }
  STEPPE_INLINE int64_t group_of(int64_t index) const {
    return m_.groups != nullptr ? m_.groups[index] : 0;
  }
  STEPPE_INLINE int common_group(int64_t first, int count) const {
    if (m_.groups == nullptr) return 0;
    int64_t differences = 0;
    for (int i = 0; i < count; ++i) differences |= m_.groups[first + i] ^ m_.groups[first];
    return differences == 0 ? static_cast<int>(m_.groups[first]) : kMixed;
  }

  static STEPPE_INLINE float entry(const StoredMatrix::Table& table, int64_t group, int64_t line) {
    const int64_t at = group * table.group_stride + line * table.line_stride;
    if (table.data == nullptr) return 0;
    if (table.codes == Codes::Float32) return static_cast<const float*>(table.data)[at];
    if (table.codes == Codes::Int8) return static_cast<const std::int8_t*>(table.data)[at];
    return static_cast<const std::uint8_t*>(table.data)[at];
  }

  static STEPPE_INLINE Floats entries(const StoredMatrix::Table& table, int64_t group,
                                      int64_t first, int64_t count) {
    const int64_t at = group * table.group_stride + first;
    if (table.data == nullptr) return Floats{};
    if (table.codes == Codes::Int8) return read_bytes<std::int8_t>(table.data, at, count);
    if (table.codes == Codes::UInt8) return read_bytes<std::uint8_t>(table.data, at, count);
    return PlainFormat<float>::read(static_cast<const float*>(table.data) + at, count);
  }

  // From the low four bits of each lane. With this exponent, a float's last bits count ones.
  STEPPE_INLINE Floats nibbles(Ints words) const {
    return bits_as<Floats>((words & 15) ^ (0x4B000000 | m_.flip)) -
           (0x1p23F + static_cast<float>(m_.bias));
  }

  STEPPE_INLINE Floats codes(int line, int64_t at, int64_t count) const {
    const std::byte* const from = start_ + line / kLinesInOne * stride_;
    const auto* const halves = reinterpret_cast<const std::uint16_t*>(from);
    if constexpr (kCodes == Codes::Float32) {
      return PlainFormat<float>::read(reinterpret_cast<const float*>(from) + at, count);
    } else if constexpr (kCodes == Codes::Float16) {
      return Float16Format::read(halves + at, count);
    } else if constexpr (kCodes == Codes::BFloat16) {
      return BFloat16Format::read(halves + at, count);
    } else if constexpr (kCodes == Codes::Int8) {
      return read_bytes<std::int8_t>(from, at, count);
    } else if constexpr (kCodes == Codes::UInt8) {
      return read_bytes<std::uint8_t>(from, at, count);
    } else if constexpr (kCodes == Codes::NibblesAcross) {
      const Ints bytes = widen_bytes(reinterpret_cast<const std::uint8_t*>(from) + at, count);
      return nibbles(bytes >> (line % 2 ^ int{m_.high_nibble_first}) * 4);
    } else {
      const Ints bytes =
          widen_bytes(reinterpret_cast<const std::uint8_t*>(from) + at / 2, bytes_of(count));
      return nibbles(shuffle(bytes, bytes, [](int i) { return i / 2; }) >>
                     (lane_numbers<Floats>() % 2 ^ int{m_.high_nibble_first}) * 4);
    }
  }

  template <class Zeros, class Scales>
  STEPPE_INLINE void read_scaled(int64_t at, Block& w, Zeros zeros, Scales scales) const {
    read_less(at, w, [&](int l, int v) { return adds_last() ? Floats{} : zeros(l, v); });
    if (adds_last()) {
      for_each([&](int l, int v) { w[l][v] = rounded(w[l][v] * scales(l, v)) + zeros(l, v); });
    } else if (divides()) {
      for_each([&](int l, int v) { w[l][v] /= scales(l, v); });
    } else {
      for_each([&](int l, int v) { w[l][v] *= scales(l, v); });
    }
  }

  STEPPE_INLINE void round(Block& w) const {
    if (rounded_to() == Codes::Float32) return;
    if (rounded_to() == Codes::BFloat16) {
      for_each([&](int l, int v) { w[l][v] = rounded_to_bfloat16(w[l][v]); });
    } else {
      for_each([&](int l, int v) { w[l][v] = rounded_to_float16(w[l][v]); });
    }
  }

  // At an edge, or with several groups. It takes a copy, so that the reader stays in registers.
  __attribute__((noinline)) static void read_irregular(const StoredReader& reader, int64_t first,
                                                       Block& w) {
    for (int i = 0; i < 2 * kLines; ++i) {
      const int64_t at = first + i % 2 * kLanes<float>;
      const int64_t count = smaller(kLanes<float>, reader.patch_.end - at);
      const bool is_inside = count > 0 && reader.line_ + i / 2 < reader.patch_.end_line;
      w[i / 2][i % 2] = is_inside ? reader.read_vector(i / 2, at, count) : Floats{};
    }
    for (auto& line : w) to_read_order(line);
  }

  STEPPE_INLINE Floats read_vector(int l, int64_t at, int64_t count) const {
    Floats w = codes(l, at, count), zeros{}, scales{};
    if (scaling() == Scaling::ByPosition) {
      zeros = entries(m_.zeros, group_of(line_ + l), at, count);
      scales = entries(m_.scales, group_of(line_ + l), at, count);
    }
    for (int i = 0; scaling() == Scaling::ByLine && i < count; ++i) {
      zeros[i] = entry(m_.zeros, group_of(at + i), line_ + l);
      scales[i] = entry(m_.scales, group_of(at + i), line_ + l);
    }
    if (m_.adds_last) {
      w = rounded(w * scales) + zeros;
    } else if (scaling() != Scaling::None) {
      w = m_.divides ? (w - zeros) / scales : (w - zeros) * scales;
    }
    if (m_.rounded_to == Codes::BFloat16) w = rounded_to_bfloat16(w);
    if (m_.rounded_to == Codes::Float16) w = rounded_to_float16(w);
    return lane_numbers<Floats>() < static_cast<int>(count) ? w : Floats{};
  }

  const StoredMatrix& m_;
  const Patch& patch_;
  int64_t stride_;
  const int* block_groups_;
  Scaling scaling_;
  NibbleFloats nibbles_;
  int zero_mask_;

  int64_t line_ = 0, last_regular_ = -1;
  const std::byte* start_ = nullptr;
  const float* scales_start_ = nullptr;
  const std::int8_t* zeros_start_ = nullptr;
  // The group of the current lines or, with Scaling::ByLine, of the last block. `zeros_` and
  // `scales_` then hold that group's entries.
  int group_ = kMixed;
  float zeros_[kLines] = {}, scales_[kLines] = {};
};

}  // namespace
}  // namespace steppe::cpu
