// Float32 products with weights in any stored format.
#include "cpu/simd/families.h"
#include "cpu/simd/nibble_tiles.h"
#include "cpu/simd/product.h"
#include "cpu/simd/stored_reader.h"

namespace steppe::cpu {
namespace {

constexpr int kMostBlocks = Patch::kMostPositions / kBlockWidth;
constexpr int kMostPacked = Patch::kMostPacked;
constexpr int kPanelWidth = kPanelVectors * kLanes<float>;

// A block of weights stays in registers while all rows pass, so one kernel serves any number of
// them, and the weights are read in their stored order.
template <Codes kCodes, Scaling kUsual, int kLines>
__attribute__((flatten, noinline)) void add_lines(const StoredMatrix& matrix, const Patch& patch,
                                                  const FewRows& p) {
  using Reader = StoredReader<kCodes, kLines, kUsual>;
  int block_groups[kMostBlocks];
  Reader reader(matrix, patch, block_groups);
  ReadAhead ahead = reader.read_ahead();
  const int64_t rows = p.rows, first = patch.first, end = patch.end;
  float factors[FewRows::kMost][kLines];
  const Bands<kLines> bands = reader.bands();
  for (int64_t i = 0; i < bands.size(); ++i) {
    const int64_t line = bands[i].line, spacing = bands[i].spacing;
    const int64_t lines = smaller(kLines, patch.end_line - line);
    for (int64_t row = 0; row < rows; ++row) {
      const float* const a = static_cast<const float*>(p.a) + row * p.a_stride + line;
      if (lines == kLines && spacing == 1) {
        __builtin_memcpy(factors[row], a, sizeof factors[row]);
      } else {
        for (int l = 0; l < kLines; ++l) factors[row][l] = l < lines ? a[l * spacing] : 0;
      }
    }
    auto* sums = reinterpret_cast<Floats*>(p.scratch);
    reader.template for_each_block<true>(bands[i], [&](int64_t at, auto& w, auto& scales) {
      bands.are_spread() ? reader.ask_ahead(bands, at) : ahead.advance<Reader::kBlockBytes>();
      for (int64_t row = 0; row < rows; ++row, sums += 2) {
        Floats low = w[0][0] * factors[row][0], high = w[0][1] * factors[row][0];
#pragma GCC unroll 8
        for (int l = 1; l < kLines; ++l) {
          low = rounded(low) + w[l][0] * factors[row][l];
          high = rounded(high) + w[l][1] * factors[row][l];
        }
        sums[0] += low * scales[0];
        sums[1] += high * scales[1];
      }
    });
  }
  auto* sums = reinterpret_cast<Floats(*)[2]>(p.scratch);
  for (int64_t at = first; at < end; at += kBlockWidth) {
    for (int64_t row = 0; row < rows; ++row) Reader::from_read_order(*sums++);
  }
}

template <Codes kCodes, Scaling kUsual>
struct MultiplyLinesOfDepth {
  static void run(const StoredMatrix& matrix, const Patch& patch, const FewRows& p) {
    const int64_t most =
        smaller(FewRows::kScratchBytes / (p.rows * int64_t{sizeof(Floats[2])}), kMostBlocks);
    const int64_t blocks = (patch.end - patch.first + kBlockWidth - 1) / kBlockWidth;
    const int64_t strips = (blocks + most - 1) / most;
    const int64_t width = (blocks + strips - 1) / strips * kBlockWidth;
    for (int64_t first = patch.first; first < patch.end; first += width) {
      const Patch strip{patch.first_line, patch.end_line, first, smaller(first + width, patch.end)};
      __builtin_memset(p.scratch, 0, p.rows * width * sizeof(float));
      // For one or two rows, floats came faster from memory in four streams than in eight.
      constexpr int kLines = kRegisters / 4, kFewerLines = kCodes < Codes::Int8 ? 4 : kLines;
      (p.rows <= 2 ? add_lines<kCodes, kUsual, kFewerLines>
                   : add_lines<kCodes, kUsual, kLines>)(matrix, strip, p);
      for (int64_t row = 0; row < p.rows; ++row) {
        const Floats* const sums = reinterpret_cast<const Floats*>(p.scratch) + 2 * row;
        for_each_vector<float>(strip.end - first, [&](int64_t at, int64_t count) {
          Floats sum = sums[at / kBlockWidth * 2 * p.rows + at / kLanes<float> % 2];
          if (p.addend != nullptr) {
            sum += load_first(
                static_cast<const float*>(p.addend) + row * p.addend_stride + first + at, count);
          }
          store_first(static_cast<float*>(p.out) + row * p.out_stride + first + at, sum, count);
        });
      }
    }
  }
};

// Vectors run along the depth. Rows that are missing from the last kRows repeat the one before.
template <Codes kCodes, Scaling kUsual, int kRows>
__attribute__((flatten, noinline)) void multiply_along_lines(const StoredMatrix& matrix,
                                                             const Patch& patch, const FewRows p) {
  constexpr int kLines = kRegisters == 32 || kRows == 1 ? 4 : 2;
  using Reader = StoredReader<kCodes, kLines, kUsual>;
  int block_groups[kMostBlocks];
  Reader reader(matrix, patch, block_groups);
  ReadAhead ahead = reader.read_ahead();
  const int64_t end = patch.end, passes = kRows < 4 ? 1 : (p.rows + kRows - 1) / kRows;
  const Bands<kLines> bands = reader.bands();
  for (int64_t band = 0; band < bands.size(); ++band) {
    const auto [line, spacing] = bands[band];
    for (int64_t row = 0; row < p.rows; row += kRows) {
      const float* a[kRows];
      for (int r = 0; r < kRows; ++r)
        a[r] = static_cast<const float*>(p.a) + smaller(row + r, p.rows - 1) * p.a_stride;
      Floats sums[kRows][kLines] = {};
      reader.for_each_block(bands[band], [&](int64_t at, auto& w, auto&) {
        bands.are_spread() ? reader.ask_ahead(bands, at)
                           : ahead.advance<Reader::kBlockBytes>(passes);
        const auto add = [&](int64_t count) {
#pragma GCC unroll 4
          for (int r = 0; r < kRows; ++r) {
            Floats factors[2] = {
                PlainFormat<float>::read(a[r] + at, smaller(count, kLanes<float>))};
            if (count > kLanes<float>)
              factors[1] =
                  PlainFormat<float>::read(a[r] + at + kLanes<float>, count - kLanes<float>);
            Reader::to_read_order(factors);
#pragma GCC unroll 8
            for (int i = 0; i < 2 * kLines; ++i)
              sums[r][i % kLines] += factors[i / kLines] * w[i % kLines][i / kLines];
          }
        };
        __builtin_expect(at + kBlockWidth <= end, 1) ? add(kBlockWidth) : add(end - at);
      });
      float totals[kRows][kLines];
#pragma GCC unroll 16
      for (int i = 0; i < kRows * kLines; ++i) {
        totals[i / kLines][i % kLines] =
            fold_lanes(sums[i / kLines][i % kLines], [](auto x, auto y) { return x + y; });
      }
      for (int r = 0; r < kRows && row + r < p.rows; ++r) {
        for (int64_t l = 0, column = line; l < kLines && column < patch.end_line;
             ++l, column += spacing) {
          if (p.addend != nullptr) {
            totals[r][l] +=
                static_cast<const float*>(p.addend)[(row + r) * p.addend_stride + column];
          }
          static_cast<float*>(p.out)[(row + r) * p.out_stride + column] = totals[r][l];
        }
      }
    }
  }
}

template <Codes kCodes, Scaling kUsual>
struct MultiplyLinesOfColumns {
  static void run(const StoredMatrix& matrix, const Patch& patch, const FewRows& p) {
    (p.rows == 1   ? multiply_along_lines<kCodes, kUsual, 1>
     : p.rows == 2 ? multiply_along_lines<kCodes, kUsual, 2>
                   : multiply_along_lines<kCodes, kUsual, 4>)(matrix, patch, p);
  }
};

// Lays the lines out as the rows of panels that are `width` wide, but for the last.
template <Codes kCodes, Scaling kUsual>
__attribute__((flatten, noinline)) void convert_lines(const StoredMatrix& matrix,
                                                      const Patch& patch, float* panels,
                                                      int64_t width) {
  constexpr int kLines = 4;
  using Reader = StoredReader<kCodes, kLines, kUsual>;
  int block_groups[kMostBlocks];
  Reader reader(matrix, patch, block_groups);
  ReadAhead ahead = reader.read_ahead();
  const int64_t depth = patch.end_line - patch.first_line;
  const int64_t vectors = (patch.end - patch.first + kLanes<float> - 1) / kLanes<float>;
  // Where each vector of a line goes. One that lies past the end goes to `unused`.
  struct Target {
    float* at;
    int64_t stride;
  } targets[kMostPacked / kLanes<float> + 1];
  Floats unused;
  for (int64_t i = 0, panel = 0; i < vectors; ++i) {
    const int64_t column = i * kLanes<float>;
    if (column == panel + width) panel = column;
    targets[i] = {panels + panel * depth + column - panel,
                  smaller(width, vectors * kLanes<float> - panel)};
  }
  targets[vectors] = {reinterpret_cast<float*>(&unused), 0};
  for (int64_t line = 0; line < depth; line += kLines) {
    const Target* target = targets;
    const int64_t lines = depth - line;
    reader.for_each_block({patch.first_line + line, 1}, [&](int64_t, auto& w, auto&) {
      ahead.advance<Reader::kBlockBytes>();
      const Target low = *target++, high = *target++;
#pragma GCC unroll 4
      for (int l = 0; l < kLines; ++l) {
        if (l > 0 && __builtin_expect(l >= lines, 0)) break;
        Reader::from_read_order(w[l]);
        store(low.at + (line + l) * low.stride, w[l][0]);
        store(high.at + (line + l) * high.stride, w[l][1]);
      }
    });
  }
}

template <Codes kCodes, Scaling kUsual>
struct PackLinesOfDepth {
  static void run(const StoredMatrix& matrix, const Patch& patch, void* panels) {
    convert_lines<kCodes, kUsual>(matrix, patch, static_cast<float*>(panels), kPanelWidth);
  }
};

// From squares of `lines` vectors each, which together have `positions` lanes a line.
__attribute__((noinline)) void store_transposed(const Floats* squares, int64_t lines,
                                                int64_t positions, float* to, int64_t stride) {
  for (int64_t at = 0; at < positions; at += kLanes<float>, squares += lines) {
    Floats square[kLanes<float>];
#pragma GCC unroll 16
    for (int i = 0; i < kLanes<float>; ++i) square[i] = i < lines ? squares[i] : Floats{};
    transpose(square);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes<float>; ++i) {
      if (at + i < positions) store(to + (at + i) * stride, square[i]);
    }
  }
}

template <Codes kCodes, Scaling kUsual>
struct PackLinesOfColumns {
  static void run(const StoredMatrix& matrix, const Patch& patch, void* panels) {
    constexpr int kSide = kLanes<float>, kRun = 256;
    const int64_t depth = patch.end - patch.first;
    const int64_t columns = (patch.end_line - patch.first_line + kSide - 1) / kSide * kSide;
    Floats squares[kRun];
    for (int64_t column = 0; column < columns; column += kSide) {
      const int64_t line = patch.first_line + column, lines = smaller(kSide, patch.end_line - line);
      const int64_t panel = column / kPanelWidth * kPanelWidth;
      const int64_t stride = smaller(kPanelWidth, columns - panel);
      float* const to = static_cast<float*>(panels) + panel * depth + column - panel;
      for (int64_t k = 0; k < depth; k += kRun) {
        const int64_t run = smaller(kRun, depth - k);
        convert_lines<kCodes, kUsual>(matrix,
                                      {line, line + lines, patch.first + k, patch.first + k + run},
                                      reinterpret_cast<float*>(squares), kSide);
        store_transposed(squares, lines, run, to + k * stride, stride);
      }
    }
  }
};

// kUsual are the scalings of nibbles that the kernel meets in models.
template <template <Codes, Scaling> class Kernel, class Last, Scaling... kUsual>
void for_codes(const StoredMatrix& matrix, const Patch& patch, Last last) {
  using enum Codes;
  constexpr Scaling kAny = Scaling::Unknown;
  constexpr void (*kKernels[])(const StoredMatrix&, const Patch&, Last) = {
      Kernel<Float32, kAny>::run,      Kernel<Float16, kAny>::run, Kernel<BFloat16, kAny>::run,
      Kernel<Int8, kAny>::run,         Kernel<UInt8, kAny>::run,   Kernel<NibblesAlong, kAny>::run,
      Kernel<NibblesAcross, kAny>::run};
  auto kernel = kKernels[static_cast<int>(matrix.codes)];
  if (matrix.codes == NibblesAlong)
    ((kernel = is_usual(matrix, kUsual) ? Kernel<NibblesAlong, kUsual>::run : kernel), ...);
  kernel(matrix, patch, last);
}

void multiply_lines_of_depth(const StoredMatrix& matrix, const Patch& patch, const FewRows& p) {
  Patch whole = patch, rest = patch;
  if (matrix.suits_nibble_tiles) {
    rest.first = whole.end = patch.end - (patch.end - patch.first) % kBlockWidth;
    STEPPE_SET::multiply_nibble_tiles(matrix, whole, p);
  }
  for (int64_t row = 0; row < p.rows && rest.first < rest.end; row += FewRows::kMost) {
    FewRows some = p;
    some.rows = smaller(FewRows::kMost, p.rows - row);
    some.a = static_cast<const float*>(p.a) + row * p.a_stride;
    if (p.addend != nullptr)
      some.addend = static_cast<const float*>(p.addend) + row * p.addend_stride;
    some.out = static_cast<float*>(p.out) + row * p.out_stride;
    for_codes<MultiplyLinesOfDepth, const FewRows&>(matrix, rest, some);
  }
}

}  // namespace

namespace STEPPE_SET {
const StoredKernels kStoredKernels = {
    {multiply_lines_of_depth, for_codes<MultiplyLinesOfColumns, const FewRows&, Scaling::ByLine>},
    {for_codes<PackLinesOfDepth, void*, Scaling::ByPosition, Scaling::ByLine>,
     for_codes<PackLinesOfColumns, void*, Scaling::ByPosition, Scaling::ByLine>}};
}  // namespace STEPPE_SET

}  // namespace steppe::cpu
