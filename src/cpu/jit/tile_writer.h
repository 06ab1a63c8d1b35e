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
// So many steps along the depth make a round, which asks for a little memory.
inline constexpr int kStepsInARound = 4;

struct PanelShape {
  int vector_bytes, lane_bytes;
  // Whether a lane holds two bfloat16 that follow each other along the depth.
  bool has_pairs;
  int columns;

  int vectors() const { return (lane_bytes * columns - 1) / vector_bytes + 1; }
  int registers() const { return vector_bytes / 2; }
  // As many rows as leave registers for one row of b and one element of a.
  int tallest_tile() const { return std::min(kTallestTile, (registers() - 1) / vectors() - 1); }
  // How often a round asks for a part of the next panel.
  int requests_for_b() const { return vector_bytes / 32; }

  auto fields() const { return std::tuple(vector_bytes, lane_bytes, has_pairs, columns); }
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
  // Each panel asks for the next one, and the last for this, by so many bytes a request.
  const void* next_b;
  std::int64_t b_asked_at_once;
  // Not null.
  Lookahead* lookahead;
  std::int64_t asked_in_a_round;
};

std::vector<std::uint8_t> write_tiles(const PanelShape& shape);

}  // namespace steppe::cpu::jit
