// Products that read their weights as they are stored, and convert them in registers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/simd/kernels.h"

namespace steppe::cpu {

enum class Codes : std::uint8_t {
  Float32,
  Float16,
  BFloat16,
  Int8,
  UInt8,
  // A byte holds two neighbours in one line, or the same position of two lines.
  NibblesAlong,
  NibblesAcross,
};

// A code is a weight as it is stored, and a line is a row or column whose codes are adjacent. A
// weight is (code - zero) * scale, or divided by the scale, and is then rounded. Whether the lines
// are a product's depth or its columns is up to the kernel.
struct StoredMatrix {
  // Zero points or scales. Strides count elements.
  struct Table {
    // Null if there are none. Only integers have scales, and zero points come only with those.
    const void* data = nullptr;
    // Float32, and for zero points also Int8 or UInt8.
    Codes codes = Codes::Int8;
    std::int64_t group_stride = 0;
    // Where lines are grouped, a group's entries are adjacent instead.
    std::int64_t line_stride = 0;
  };

  Codes codes = Codes::Float32;
  const std::byte* data = nullptr;
  // In bytes, from one line to the next, or with NibblesAcross from one pair of them.
  std::int64_t stride = 0;
  // A nibble's code is (nibble ^ flip) - bias.
  int flip = 0, bias = 0;
  bool high_nibble_first = false;

  Table zeros, scales;
  bool divides = false;
  // A weight is code * scale + zero instead. The zeros are then floats.
  bool adds_last = false;
  // A group is either some lines, with an entry for each position, or some positions, with one for
  // each line. `groups` gives each one's group, and is null if there is only one.
  bool groups_lines = true;
  const std::int64_t* groups = nullptr;
  Codes rounded_to = Codes::Float32;
  // NibblesAlong, whose lines are the depth and are what is grouped, with whole zero points or none
  // and no rounding. `multiply` then takes any number of rows.
  bool suits_nibble_tiles = false;
};

// A rectangle of a StoredMatrix: some lines, and some positions along them. It starts at an even
// line and position, and in a product of bytes at a depth that is a multiple of kDepthGrain.
struct Patch {
  static constexpr std::int64_t kMostPositions = 16384;
  // Of the columns that are packed at once.
  static constexpr std::int64_t kMostPacked = 1024;
  static constexpr std::int64_t kDepthGrain = 64;

  std::int64_t first_line, end_line, first, end;
};

// out = addend + a * patch. All three are indexed as the whole matrix is, and have adjacent columns
// of four bytes.
struct FewRows {
  // The most that the sums may take of the scratch, which keeps them in the second cache. Strips
  // narrow enough for the first were slower on Zen 5, as they cut the lines into short runs.
  static constexpr std::int64_t kScratchBytes = 131072;
  static constexpr std::int64_t kMost = 32;

  std::int64_t rows;
  const void* a;
  std::int64_t a_stride;
  // Null for zeros, and it may be `out`. A product of bytes has just one number for each row.
  const void* addend;
  std::int64_t addend_stride;
  void* out;
  std::int64_t out_stride;
  std::byte* scratch;
};

struct StoredKernels {
  using Multiply = void (*)(const StoredMatrix&, const Patch&, const FewRows&);
  // Converts a patch to the panels that ProductKernels read, all of the full width but the last.
  using Pack = void (*)(const StoredMatrix&, const Patch&, void* panels);

  // Each for lines that are the depth, and then for lines that are the columns.
  Multiply multiply[2];
  Pack pack[2];
};

// For int8 rows and weights of one byte, summed in int32.
struct ByteKernels {
  StoredKernels stored;
  // Their operands are lanes, each of which holds so much depth.
  ProductKernels tiles;
  int depth_per_lane;
  // Copies a row to lanes, with zeros up to a multiple of kDepthGrain. The kernels shift the codes
  // to the sign that their instruction takes, and this gives the addend that makes up for it.
  std::int32_t (*prepare_row)(const std::int8_t* row, std::int64_t depth, Codes codes,
                              std::int32_t* lanes);
};

}  // namespace steppe::cpu
