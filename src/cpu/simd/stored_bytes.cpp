// Products of bytes, summed exactly in int32. The build compiles this once more for each extension
// that has a dot product of four bytes. Without one, a lane holds two 16-bit integers, whose
// products fit in 16 bits too.
#include "cpu/simd/families.h"
#include "cpu/simd/product.h"
#include "cpu/simd/read_ahead.h"

namespace steppe::cpu {
namespace {

// Unsigned, so that sums wrap.
using Lane = std::uint32_t;
using Lanes = Vec<Lane>;
using Bytes = Vec<std::uint8_t>;
using Shorts = Vec<std::int16_t>;

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
constexpr int kDepthPerLane = 4;
#else
constexpr int kDepthPerLane = 2;
#endif
#if defined(__ARM_FEATURE_DOTPROD)
constexpr Codes kNativeCodes = Codes::Int8;
#else
constexpr Codes kNativeCodes = Codes::UInt8;
#endif
// One element of a row, in a lane.
using Part = std::conditional_t<kDepthPerLane == 4, std::int8_t, std::int16_t>;
constexpr int kDepthPerVector = kDepthPerLane * kLanes<Lane>;
constexpr int kPanelWidth = kPanelVectors * kLanes<Lane>;

struct ByteArithmetic {
  using Lane = cpu::Lane;

  static STEPPE_INLINE Lanes repeat(const Lane* lane) { return splat(*lane); }
  // `a` is signed, and `w` has the native codes. AVX2's instruction for bytes would saturate.
  static STEPPE_INLINE Lanes multiply_add(Lanes sum, Lanes a, Lanes w) {
#if defined(__AVX512VNNI__)
    // GCC copies the sums from one register to another around the intrinsic.
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(w), "v"(a));
    return sum;
#elif defined(STEPPE_AVX512)
    return sum + bits_as<Lanes>(_mm512_madd_epi16(bits_as<__m512i>(a), bits_as<__m512i>(w)));
#elif defined(__AVXVNNI__)
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(w), "x"(a));
    return sum;
#elif defined(STEPPE_AVX2)
    return sum + bits_as<Lanes>(_mm256_madd_epi16(bits_as<__m256i>(a), bits_as<__m256i>(w)));
#elif defined(__ARM_FEATURE_DOTPROD)
    return bits_as<Lanes>(
        vdotq_s32(bits_as<int32x4_t>(sum), bits_as<int8x16_t>(a), bits_as<int8x16_t>(w)));
#elif defined(STEPPE_NEON)
    return bits_as<Lanes>(vpadalq_s16(bits_as<int32x4_t>(sum),
                                      bits_as<int16x8_t>(bits_as<Shorts>(a) * bits_as<Shorts>(w))));
#else
    const auto products = bits_as<Vec<std::int32_t> >(bits_as<Shorts>(a) * bits_as<Shorts>(w));
    const auto low = bits_as<Vec<std::int32_t> >(bits_as<Lanes>(products) << 16);
    return sum + bits_as<Lanes>((low >> 16) + (products >> 16));
#endif
  }
};

// Flipping the top bit shifts a code by 128, to the other sign.
STEPPE_INLINE Bytes flip_for(Codes codes) {
  return splat<std::uint8_t>(codes == kNativeCodes ? 0 : 0x80);
}

std::int32_t prepare_row(const std::int8_t* row, int64_t depth, Codes codes, std::int32_t* lanes) {
  Part* __restrict const parts = reinterpret_cast<Part*>(lanes);
  Lane sum = 0;
  for (int64_t i = 0; i < depth; ++i) {
    parts[i] = row[i];  // NOLINT(bugprone-signed-char-misuse,cert-str34-c): they are numbers.
    sum += static_cast<Lane>(row[i]);
  }
  for (int64_t i = depth; i % Patch::kDepthGrain != 0; ++i) parts[i] = 0;
  const int shift = codes == kNativeCodes ? 0 : codes == Codes::Int8 ? -128 : 128;
  return static_cast<std::int32_t>(sum * static_cast<Lane>(shift));
}

// Lanes for kVectorBytes columns, from kDepthPerLane lines that are `stride` apart.
STEPPE_INLINE void interleave_lines(const std::byte* from, int64_t stride, Bytes flip,
                                    Lanes (&w)[4]) {
  // The interleaving instructions work within 16 bytes. So the columns are first permuted, four at
  // a time, to come out in order.
  const auto line = [&](int i) {
    const auto fours =
        bits_as<Lanes>(load(reinterpret_cast<const std::uint8_t*>(from + i * stride)) ^ flip);
    return bits_as<Bytes>(
        shuffle(fours, fours, [](int j) { return j % 4 * (kVectorBytes / 16) + j / 4; }));
  };
  const auto spread = [&](Bytes first, Bytes second, Lanes* to) {
    const auto x = bits_as<Shorts>(first), y = bits_as<Shorts>(second);
    to[0] = bits_as<Lanes>(interleave<0, 8>(x, y));
    to[1] = bits_as<Lanes>(interleave<4, 8>(x, y));
  };
  const Bytes a = line(0), b = line(1);
  if constexpr (kDepthPerLane == 4) {
    const Bytes c = line(2), d = line(3);
    spread(interleave<0, 16>(a, b), interleave<0, 16>(c, d), w);
    spread(interleave<8, 16>(a, b), interleave<8, 16>(c, d), w + 2);
  } else {
    spread(interleave<0, 16>(a, Bytes{}), interleave<0, 16>(b, Bytes{}), w);
    spread(interleave<8, 16>(a, Bytes{}), interleave<8, 16>(b, Bytes{}), w + 2);
  }
}

// Lanes for kDepthPerVector positions of one line.
STEPPE_INLINE Lanes lanes_along(const std::byte* from, Bytes flip) {
  if constexpr (kDepthPerLane == 4)
    return bits_as<Lanes>(load(reinterpret_cast<const std::uint8_t*>(from)) ^ flip);
  Vec<std::uint8_t, kVectorBytes / 2> half;
  __builtin_memcpy(&half, from, sizeof half);
#if defined(STEPPE_AVX512)
  const auto wide = bits_as<Shorts>(_mm512_cvtepu8_epi16(bits_as<__m256i>(half)));
#elif defined(STEPPE_AVX2)
  const auto wide = bits_as<Shorts>(_mm256_cvtepu8_epi16(bits_as<__m128i>(half)));
#else
  const auto wide = __builtin_convertvector(half, Shorts);
#endif
  return bits_as<Lanes>(wide ^ (bits_as<Shorts>(flip) & 0xFF));
}

// A block of a patch, read in place or, at an edge, from a padded copy. The padding is multiplied
// by zeros in the rows, or gives columns that are not stored.
template <int kLines, int kWidth>
class ByteBlock {
 public:
  STEPPE_INLINE ByteBlock(const StoredMatrix& m, const Patch& patch, int64_t line, int64_t at,
                          std::byte (&room)[kLines][kWidth], int64_t spacing = 1)
      : start(m.data + line * m.stride + at), stride(m.stride * spacing) {
    if (__builtin_expect(line + kLines <= patch.end_line && at + kWidth <= patch.end, 1)) return;
    copy(start, stride, smaller(kLines, patch.end_line - line), smaller(kWidth, patch.end - at),
         room);
    start = room[0];
    stride = kWidth;
  }

  const std::byte* start;
  int64_t stride;

 private:
  __attribute__((noinline)) static void copy(const std::byte* from, int64_t stride, int64_t lines,
                                             int64_t count, std::byte (&to)[kLines][kWidth]) {
    __builtin_memset(to, 0, sizeof to);
    for (int64_t l = 0; l < lines; ++l) __builtin_memcpy(to[l], from + l * stride, count);
  }
};

STEPPE_INLINE ReadAhead read_ahead(const StoredMatrix& m, const Patch& patch, int at_once) {
  return {m.data + patch.first_line * m.stride + patch.first, patch.end - patch.first, m.stride,
          patch.end_line - patch.first_line, at_once};
}

STEPPE_INLINE Lane addend_of(const FewRows& p, int64_t row) {
  return p.addend != nullptr ? static_cast<const Lane*>(p.addend)[row * p.addend_stride] : 0;
}

// As with floats, a block of weights stays in registers while all rows pass.
template <int kSteps>
__attribute__((flatten)) void add_lines(const StoredMatrix m, const Patch patch, const FewRows p) {
  constexpr int kLines = kSteps * kDepthPerLane;
  const Bytes flip = flip_for(m.codes);
  ReadAhead ahead = read_ahead(m, patch, kLines);
  std::byte room[kLines][kVectorBytes];
  const Bands<kLines> bands(patch, patch.first, patch.end, m.stride, /*may_spread=*/p.rows <= 2);
  Lane factors[FewRows::kMost][kSteps];
  for (int64_t band = 0; band < bands.size(); ++band) {
    const auto [line, spacing] = bands[band];
    for (int64_t row = 0; row < p.rows; ++row) {
      const Part* const a = static_cast<const Part*>(p.a) + row * p.a_stride * kDepthPerLane + line;
      Part parts[kLines];
      for (int l = 0; l < kLines && spacing > 1; ++l) parts[l] = a[l * spacing];
      __builtin_memcpy(factors[row], spacing > 1 ? parts : a, sizeof parts);
    }
    auto* sums = reinterpret_cast<Lanes*>(p.scratch);
    for (int64_t at = patch.first; at < patch.end; at += kVectorBytes) {
      if (bands.are_spread()) {
        bands.template ask_ahead<kVectorBytes>(m.data + line * m.stride, spacing * m.stride, at);
      } else {
        ahead.advance<kLines * kVectorBytes>();
      }
      const ByteBlock block(m, patch, line, at, room, spacing);
      Lanes w[kSteps][4];
#pragma GCC unroll 4
      for (int s = 0; s < kSteps; ++s)
        interleave_lines(block.start + s * kDepthPerLane * block.stride, block.stride, flip, w[s]);
      for (int64_t row = 0; row < p.rows; ++row, sums += 4) {
        const Lane* const a = factors[row];
        Lanes own[4] = {sums[0], sums[1], sums[2], sums[3]};
#pragma GCC unroll 16
        for (int i = 0; i < 4 * kSteps; ++i)
          own[i % 4] = ByteArithmetic::multiply_add(own[i % 4], splat(a[i / 4]), w[i / 4][i % 4]);
#pragma GCC unroll 4
        for (int v = 0; v < 4; ++v) sums[v] = own[v];
      }
    }
  }
}

void multiply_lines_of_depth(const StoredMatrix& m, const Patch& patch, const FewRows& p) {
  const int64_t most = FewRows::kScratchBytes / (p.rows * int64_t{sizeof(Lanes[4])});
  const int64_t blocks = (patch.end - patch.first + kVectorBytes - 1) / kVectorBytes;
  const int64_t strips = (blocks + most - 1) / most;
  const int64_t width = (blocks + strips - 1) / strips * kVectorBytes;
  for (int64_t first = patch.first; first < patch.end; first += width) {
    const Patch strip{patch.first_line, patch.end_line, first, smaller(first + width, patch.end)};
    __builtin_memset(p.scratch, 0, p.rows * width * sizeof(Lane));
    // NOLINTNEXTLINE(misc-redundant-expression): they are the same with 16 registers.
    (p.rows <= 2 ? add_lines<2> : add_lines<kRegisters / 8>)(m, strip, p);
    for (int64_t row = 0; row < p.rows; ++row) {
      const Lanes* const sums = reinterpret_cast<const Lanes*>(p.scratch) + 4 * row;
      const Lane addend = addend_of(p, row);
      for_each_vector<Lane>(strip.end - first, [&](int64_t at, int64_t count) {
        store_first(static_cast<Lane*>(p.out) + row * p.out_stride + first + at,
                    sums[at / kVectorBytes * 4 * p.rows + at / kLanes<Lane> % 4] + addend, count);
      });
    }
  }
}

template <int kRows>
__attribute__((flatten)) void multiply_along_lines(const StoredMatrix m, const Patch patch,
                                                   const FewRows p) {
  constexpr int kLines = kRegisters == 32 || kRows < 4 ? 4 : 2;
  const Bytes flip = flip_for(m.codes);
  ReadAhead ahead = read_ahead(m, patch, kLines);
  std::byte room[kLines][kDepthPerVector];
  for (int64_t line = patch.first_line; line < patch.end_line; line += kLines) {
    for (int64_t row = 0; row < p.rows; row += kRows) {
      const Lane* a[kRows];
      for (int r = 0; r < kRows; ++r)
        a[r] = static_cast<const Lane*>(p.a) + smaller(row + r, p.rows - 1) * p.a_stride;
      Lanes sums[kRows][kLines] = {};
      for (int64_t at = patch.first; at < patch.end; at += kDepthPerVector) {
        ahead.advance<kLines * kDepthPerVector>(kRows < 4 ? 1 : (p.rows + kRows - 1) / kRows);
        const ByteBlock block(m, patch, line, at, room);
        Lanes w[kLines];
#pragma GCC unroll 4
        for (int l = 0; l < kLines; ++l) w[l] = lanes_along(block.start + l * block.stride, flip);
#pragma GCC unroll 4
        for (int r = 0; r < kRows; ++r) {
          const Lanes factor = load(a[r] + static_cast<std::uint64_t>(at) / kDepthPerLane);
#pragma GCC unroll 4
          for (int l = 0; l < kLines; ++l)
            sums[r][l] = ByteArithmetic::multiply_add(sums[r][l], factor, w[l]);
        }
      }
#pragma GCC unroll 16
      for (int i = 0; i < kRows * kLines; ++i) {
        const int r = i / kLines, l = i % kLines;
        if (row + r >= p.rows || line + l >= patch.end_line) continue;
        static_cast<Lane*>(p.out)[(row + r) * p.out_stride + line + l] =
            fold_lanes(sums[r][l], [](auto x, auto y) { return x + y; }) + addend_of(p, row + r);
      }
    }
  }
}

void multiply_lines_of_columns(const StoredMatrix& m, const Patch& patch, const FewRows& p) {
  (p.rows == 1   ? multiply_along_lines<1>
   : p.rows == 2 ? multiply_along_lines<2>
                 : multiply_along_lines<4>)(m, patch, p);
}

constexpr int64_t whole(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

// Where the vector at a step of the depth and a column lies.
struct Panels {
  Lane* start;
  int64_t depth, columns;

  STEPPE_INLINE Lane* at(int64_t step, int64_t column) const {
    const int64_t panel = column / kPanelWidth * kPanelWidth;
    return start + panel * depth + step * smaller(kPanelWidth, columns - panel) + column - panel;
  }
};

__attribute__((flatten)) void pack_lines_of_depth(const StoredMatrix& matrix, const Patch& given,
                                                  void* to) {
  const StoredMatrix m = matrix;
  const Patch patch = given;
  const Panels panels{static_cast<Lane*>(to),
                      whole(patch.end_line - patch.first_line, kDepthPerLane),
                      whole(patch.end - patch.first, kLanes<Lane>) * kLanes<Lane>};
  const Bytes flip = flip_for(m.codes);
  ReadAhead ahead = read_ahead(m, patch, kDepthPerLane);
  std::byte room[kDepthPerLane][kVectorBytes];
  for (int64_t step = 0; step < panels.depth; ++step) {
    for (int64_t first = 0; first < panels.columns; first += kVectorBytes) {
      ahead.advance<kDepthPerLane * kVectorBytes>();
      const ByteBlock block(m, patch, patch.first_line + step * kDepthPerLane, patch.first + first,
                            room);
      Lanes w[4];
      interleave_lines(block.start, block.stride, flip, w);
#pragma GCC unroll 4
      for (int v = 0; v < 4; ++v) {
        const int64_t column = first + v * kLanes<Lane>;
        if (column < panels.columns) store(panels.at(step, column), w[v]);
      }
    }
  }
}

__attribute__((flatten)) void pack_lines_of_columns(const StoredMatrix& matrix, const Patch& given,
                                                    void* to) {
  constexpr int kSide = kLanes<Lane>;
  const StoredMatrix m = matrix;
  const Patch patch = given;
  const Panels panels{static_cast<Lane*>(to), whole(patch.end - patch.first, kDepthPerLane),
                      whole(patch.end_line - patch.first_line, kSide) * kSide};
  const Bytes flip = flip_for(m.codes);
  ReadAhead ahead = read_ahead(m, patch, kSide);
  std::byte room[kSide][kDepthPerVector];
  for (int64_t column = 0; column < panels.columns; column += kSide) {
    for (int64_t step = 0; step < panels.depth; step += kSide) {
      ahead.advance<kSide * kDepthPerVector>();
      const ByteBlock block(m, patch, patch.first_line + column, patch.first + step * kDepthPerLane,
                            room);
      Lanes square[kSide];
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) square[i] = lanes_along(block.start + i * block.stride, flip);
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) {
        if (step + i < panels.depth) store(panels.at(step + i, column), square[i]);
      }
    }
  }
}

}  // namespace

namespace STEPPE_SET {
const ByteKernels kByteKernels = {.stored = {{multiply_lines_of_depth, multiply_lines_of_columns},
                                             {pack_lines_of_depth, pack_lines_of_columns}},
                                  .tiles = {.lanes = kLanes<Lane>,
                                            .panel_vectors = kPanelVectors,
                                            .element_bytes = sizeof(Lane),
                                            .lane_bytes = sizeof(Lane),
                                            .depth_per_lane = 1,
                                            .multiply_panel = multiply_panel<ByteArithmetic>},
                                  .depth_per_lane = kDepthPerLane,
                                  .prepare_row = prepare_row};
}  // namespace STEPPE_SET

}  // namespace steppe::cpu
