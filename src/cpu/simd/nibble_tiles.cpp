// Float32 rows times nibbles that are packed along the columns and grouped along the depth, as
// Keras's are. A tile's sums stay in registers through a group, so its zero points are fetched and
// its scales applied once, and each code is converted on its way into the multiply-adds.
#include "cpu/simd/nibble_tiles.h"

#include "cpu/simd/stored_reader.h"

namespace steppe::cpu {
namespace {

constexpr int kBlockBytes = kBlockWidth / 2;
// Besides the sums, a tile holds a block's codes, their zero points, a factor and two constants.
constexpr int kTallest = (kRegisters - 8) / 2;
constexpr int kMostLines = 128;

// Tiles of few rows are wider, so that they have enough sums to hide the multiply-adds' latency.
constexpr int blocks_for(int rows) {
  return kRegisters < 32 ? (rows == 1 ? 2 : 1) : rows == 1 ? 4 : rows <= 4 ? 2 : 1;
}

// Some lines of one group, and some rows.
struct Piece {
  // All three are indexed by the matrix's columns.
  const std::byte* codes;
  const float* scales;
  const std::int8_t* zeros;
  int64_t lines;
  float factors[kTallest][kMostLines];
  // The addend is null for zeros.
  const float* addend;
  float* out;
  int64_t addend_stride, out_stride;
  // Each line of a tile prefetches once. The next tile starts `ahead_by_column` further on.
  const std::byte* ahead;
  int64_t ahead_by_line, ahead_by_column;
};

template <int kRows, int kBlocks>
STEPPE_INLINE void add_tile(const StoredMatrix& m, const NibbleFloats& nibbles, const Piece& piece,
                            int64_t at, const std::byte* ahead) {
  Floats bases[kBlocks][2] = {}, sums[kRows][kBlocks][2] = {};
  const int zero_mask = m.zeros.codes == Codes::UInt8 ? 255 : -1;
#pragma GCC unroll 4
  for (int b = 0; b < kBlocks; ++b) {
    for (int v = 0; v < 2 && piece.zeros != nullptr; ++v) {
      const std::int8_t* const zeros = piece.zeros + at + b * kBlockWidth + v * kLanes<float>;
      bases[b][v] = __builtin_convertvector(widen_bytes(zeros, kLanes<float>) & zero_mask, Floats);
    }
    NibbleFloats::to_read_order(bases[b]);
    for (Floats& base : bases[b]) base += nibbles.bases;
  }

  const std::byte* codes = piece.codes + at / 2;
  const int64_t stride = m.stride, ahead_by_line = piece.ahead_by_line, lines = piece.lines;
  int64_t line = 0;
  do {
    __builtin_prefetch(ahead);
#pragma GCC unroll 4
    for (int b = 0; b < kBlocks; ++b) {
      const Floats low = nibbles.read(codes + b * kBlockBytes, 0) - bases[b][0];
      const Floats high = nibbles.read(codes + b * kBlockBytes, 1) - bases[b][1];
#pragma GCC unroll 12
      for (int r = 0; r < kRows; ++r) {
        sums[r][b][0] += low * piece.factors[r][line];
        sums[r][b][1] += high * piece.factors[r][line];
      }
    }
    codes += stride;
    ahead += ahead_by_line;
  } while (++line < lines);

#pragma GCC unroll 4
  for (int b = 0; b < kBlocks; ++b) {
    Floats scales[2] = {splat(1.0F), splat(1.0F)};
    for (int v = 0; v < 2 && piece.scales != nullptr; ++v) {
      const Floats own = load(piece.scales + at + b * kBlockWidth + v * kLanes<float>);
      scales[v] = m.divides ? 1 / own : own;
    }
    static constexpr float kZeros[kBlockWidth] = {};
    const float* addend = piece.addend != nullptr ? piece.addend + at + b * kBlockWidth : kZeros;
    float* out = piece.out + at + b * kBlockWidth;
    const int64_t addend_stride = piece.addend != nullptr ? piece.addend_stride : 0;
    const int64_t out_stride = piece.out_stride;
#pragma GCC unroll 12
    for (int r = 0; r < kRows; ++r, addend += addend_stride, out += out_stride) {
      NibbleFloats::from_read_order(sums[r][b]);
      store(out, load(addend) + sums[r][b][0] * scales[0]);
      store(out + kLanes<float>, load(addend + kLanes<float>) + sums[r][b][1] * scales[1]);
    }
  }
}

template <int kRows>
__attribute__((flatten, noinline)) void add_tiles(const StoredMatrix& m, const Piece& piece,
                                                  int64_t first, int64_t end) {
  constexpr int kBlocks = blocks_for(kRows);
  const NibbleFloats nibbles(m);
  const auto ahead = [&](int64_t at) {
    return piece.ahead + (at - first) / kBlockWidth * piece.ahead_by_column;
  };
  int64_t at = first;
  for (; at + kBlocks * kBlockWidth <= end; at += kBlocks * kBlockWidth)
    add_tile<kRows, kBlocks>(m, nibbles, piece, at, ahead(at));
  for (; kBlocks > 1 && at < end; at += kBlockWidth)
    add_tile<kRows, 1>(m, nibbles, piece, at, ahead(at));
}

template <int kRows = kTallest>
STEPPE_INLINE void add_rows(int64_t rows, const StoredMatrix& m, const Piece& piece, int64_t first,
                            int64_t end) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return add_rows<kRows - 1>(rows, m, piece, first, end);
  }
  add_tiles<kRows>(m, piece, first, end);
}

void multiply_strip(const StoredMatrix& m, const Patch& patch, const FewRows& p) {
  const int64_t tiles = (p.rows + kTallest - 1) / kTallest;
  // One or two rows take shorter pieces, so that the prefetched codes are still in L1 when used.
  const int64_t most_lines = p.rows <= 2 ? kMostLines / 2 : kMostLines;
  const int64_t line_bytes = (patch.end - patch.first) / 2;
  const auto group_of = [&](int64_t line) { return m.groups != nullptr ? m.groups[line] : 0; };
  Piece piece;
  piece.out_stride = p.out_stride;
  for (int64_t line = patch.first_line; line < patch.end_line; line += piece.lines) {
    const int64_t group = group_of(line), most = smaller(most_lines, patch.end_line - line);
    piece.lines = 1;
    while (piece.lines < most && group_of(line + piece.lines) == group) ++piece.lines;
    piece.codes = m.data + line * m.stride;
    piece.scales = static_cast<const float*>(m.scales.data);
    piece.zeros = static_cast<const std::int8_t*>(m.zeros.data);
    if (piece.scales != nullptr) piece.scales += group * m.scales.group_stride;
    if (piece.zeros != nullptr) piece.zeros += group * m.zeros.group_stride;
    const std::byte* const next = piece.codes + piece.lines * m.stride + patch.first / 2;
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const int64_t row = tile * p.rows / tiles, rows = (tile + 1) * p.rows / tiles - row;
      for (int64_t r = 0; r < rows; ++r) {
        const float* const a = static_cast<const float*>(p.a) + (row + r) * p.a_stride + line;
        __builtin_memcpy(piece.factors[r], a, piece.lines * sizeof(float));
        // Prefetches the next piece's factors, which are often in another core's cache.
        for (int64_t l = piece.lines; l < 2 * piece.lines; l += kLineBytes / sizeof(float))
          __builtin_prefetch(a + l, 0, 2);
      }
      piece.addend = piece.out = static_cast<float*>(p.out) + row * p.out_stride;
      piece.addend_stride = p.out_stride;
      if (line == patch.first_line) {
        const auto* const addend = static_cast<const float*>(p.addend);
        piece.addend = addend != nullptr ? addend + row * p.addend_stride : nullptr;
        piece.addend_stride = p.addend_stride;
      }
      // The next piece's codes are prefetched: in their stored order, if they are contiguous.
      const bool is_one_run = line_bytes == m.stride;
      piece.ahead = next;
      piece.ahead_by_line = is_one_run ? blocks_for(rows) * kBlockBytes : m.stride;
      piece.ahead_by_column = is_one_run ? piece.lines * kBlockBytes : kBlockBytes;
      add_rows(rows, m, piece, patch.first, patch.end);
    }
  }
}

}  // namespace

void STEPPE_SET::multiply_nibble_tiles(const StoredMatrix& m, const Patch& patch,
                                       const FewRows& p) {
  // Each group goes over the results, so a strip of them is as much as stays in the second cache.
  constexpr int64_t kMostResults = 131072;
  const int64_t blocks = (patch.end - patch.first) / kBlockWidth;
  const int64_t strips = (p.rows * blocks * kBlockWidth + kMostResults - 1) / kMostResults;
  for (int64_t i = 0; i < strips; ++i) {
    const auto start = [&](int64_t strip) {
      return patch.first + strip * blocks / strips * kBlockWidth;
    };
    multiply_strip(m, {patch.first_line, patch.end_line, start(i), start(i + 1)}, p);
  }
}

}  // namespace steppe::cpu
