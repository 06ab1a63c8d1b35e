// How a loop's kernel is laid over a card, as a cost model chooses it.
//
// A team of groups takes some rows through all steps, and then the next rows. Its members divide
// each stage's units, and each holds the weights of its own units. A team of one needs nothing but
// its group's barrier. A larger one passes its arrays through global memory.
#pragma once

#include "gpu/loops/stages.h"

namespace steppe::gpu {

// Weights and vectors are read four steps of depth at a time.
inline constexpr int kQuad = 4;

inline std::int64_t parts_of(std::int64_t count, std::int64_t each) {
  return (count + each - 1) / each;
}

// A thread takes `columns` columns of one vector's panels, for all of the team's rows, over one of
// `splits` interleaved parts of the depth.
struct BankTiling {
  int columns = 1;
  // The threads that cover a member's columns of one vector, and all those that work.
  int lanes = 1, threads = 1;
  int splits = 1;
  // A thread's quads of depth. It has the weights of the first in registers, and those of the next
  // in shared memory. The rest it reads from global memory in every step.
  int quads = 0, in_registers = 0, in_shared = 0;
  // Between the partial sums of one split and those of the next.
  std::int64_t split_stride = 0;
};

struct Tiling {
  int threads = 0;
  // Of a team.
  int rows = 1, members = 1;
  std::int64_t teams = 1;
  // Whether a stage's inputs are read a step ahead, into registers.
  bool prefetches = false;
  std::vector<BankTiling> banks;
  // Of one step for all rows.
  double cycles = 0;

  // A member's share of a width, and how many of those units, for all rows, one thread takes.
  std::int64_t units(std::int64_t width) const { return parts_of(width, members); }
  std::int64_t items(std::int64_t width) const { return parts_of(rows * units(width), threads); }
  // Between the rows of an array.
  std::int64_t stride(const Stages& stages, const SharedArray& array) const;
  // An array that the first phase writes might still be read by the last phase of the step before.
  // So steps take turns at two copies. A team's members have a barrier of their own in between.
  int copies(const SharedArray& array) const {
    return members == 1 && array.first_phase == 0 && array.feeds_stages ? 2 : 1;
  }
};

// Null if the card has no room for any.
std::optional<Tiling> fastest_tiling(const RowBody& body, const Stages& stages,
                                     const Traits& traits);

// What one step of the body would take as launches.
double cycles_as_launches(const graph::Graph& body, int phases, const Traits& traits);

}  // namespace steppe::gpu
