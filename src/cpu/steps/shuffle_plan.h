// Turns a table of where each word of an item comes from into passes of the shuffle kernel.
#pragma once

#include <span>

#include "cpu/loops.h"

namespace steppe::cpu {

inline constexpr std::int64_t kWordBytes = 4;

struct WordOrigin {
  // Negative for a word that is left as it is.
  int source = -1;
  std::int64_t offset = 0;
};

// The words of a source's item that may be read.
struct WordExtent {
  std::int64_t begin, end;
};

// Nothing here allocates, so a step may plan while it runs.
class Shuffler {
 public:
  std::int64_t lanes() const { return lanes_; }

  // Writes at most one pass for each word, and gives their number. With `adds`, the words are
  // floats that are added to those of the result.
  std::size_t plan(std::span<const WordOrigin> origins, const WordExtent* extents, bool adds,
                   ShufflePass* passes) const;
  // The estimate for one item.
  double cycles(std::span<const ShufflePass> passes) const;
  // How many items of that many words stay in the L1 cache from pass to pass.
  static std::int64_t items_at_once(std::int64_t words);

  void run(std::span<const ShufflePass> passes, const ShuffleSource* sources, std::byte* out,
           std::int64_t out_stride, std::int64_t items) const;

 private:
  ShufflePass* plan_vector(const WordOrigin* origins, const WordExtent* extents, ShufflePass first,
                           ShufflePass* passes) const;

  std::int64_t lanes_ = kernels().fold32.lanes;
  ShuffleKernel shuffle_ = kernels().shuffle;
  graph::TileLoop move_ = cast_loop(DType::UInt32, DType::UInt32);
};

}  // namespace steppe::cpu
