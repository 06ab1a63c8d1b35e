// Writes the loops of a PanelProduct in AVX2 or AVX-512, for the System V calling convention.
#pragma once

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <vector>

#include "cpu/simd/lookahead.h"

namespace steppe::cpu::jit {

inline constexpr int kTileLineBytes = 64;
inline constexpr int kTallestTile = 8;
// So many steps along the depth make a round, which prefetches a little memory.
inline constexpr int kStepsInARound = 4;

// A lane holds one float or, following each other along the depth, two bfloat16 or four bytes.
// Those of a are signed and those of b are not, and their sums are int32.
enum class LaneHolds : std::uint8_t { Float, Pair, Bytes };

struct PanelShape {
  int vector_bytes, lane_bytes;
  LaneHolds holds;
  int columns;
  // Whether the code also stores the rows of b that it reads, as a packed panel. It then computes
  // just one tile.
  bool packs_b = false;

  int vectors() const { return (lane_bytes * columns - 1) / vector_bytes + 1; }
  int registers() const { return vector_bytes / 2; }
  // As many rows as leave registers for one row of b and one element of a.
  int tallest_tile() const { return std::min(kTallestTile, (registers() - 1) / vectors() - 1); }
  // How often a round asks for a part of the next panel, and of the lookahead.
  int requests_in_a_round() const { return vector_bytes / 32; }

  auto fields() const { return std::tuple(vector_bytes, lane_bytes, holds, columns, packs_b); }
  bool operator<(const PanelShape& other) const { return fields() < other.fields(); }
};

// The code's one argument, which it changes. Strides count bytes.
struct TileLoops {
  std::int64_t panels;
  // A panel has so many tiles of `height` rows, after so many of one row more.
  std::int64_t height, tiles, taller_tiles;
  // A run's depth is a few single steps, and then rounds.
  std::int64_t steps, rounds, rounds_but_one;
  // Offsets into a, in lanes.
  const std::int64_t *run_starts, *run_starts_end;
  const void* a;
  std::int64_t a_row_stride, a_depth_stride;
  const void* b;
  std::int64_t b_stride, b_panel_stride;
  const void* addend;
  std::int64_t addend_stride;
  void* out;
  std::int64_t out_stride;
  // Each panel prefetches the next, and the last panel `next_b`, by so many bytes a request.
  const void* next_b;
  std::int64_t b_asked_at_once;
  // For `packs_b`.
  void* packed_b;
  // Not null.
  Lookahead* lookahead;
  std::int64_t asked_at_once;
};

std::vector<std::uint8_t> write_tiles(const PanelShape& shape);

}  // namespace steppe::cpu::jit
