// A sum whose terms come from several tiles or strands. Each has its own partial sum, called a
// share. The shares are added in the order of their numbers, so the bits do not depend on which
// thread ran what.
#pragma once

#include "cpu/builder.h"
#include "graph/tile.h"

namespace steppe::cpu {

class Shares {
 public:
  // `total` is in C order, and serves as share 0. The other shares belong to the scope at `depth`.
  Shares(Builder& builder, const Place& total, int count, int depth);
  Shares(Builder& builder, const Place& total, int count)
      : Shares(builder, total, count, builder.depth()) {}

  // How many threads of the scope at `depth` should divide a pass over `bytes` of shares.
  static int threads_for(const Builder& builder, int depth, std::int64_t bytes);

  // The size of one share.
  std::int64_t bytes() const { return elements_ * size_; }
  std::byte* of(const Frame& frame, int share) const {
    return share == 0 ? frame[total_] : frame[others_] + (share - 1) * stride_ * size_;
  }

  void add_up(const Frame& frame) const;
  // These two handle only part number `part` of the elements.
  void add_up(const Frame& frame, int part, int parts) const;
  void clear(const Frame& frame, int share, int part, int parts) const;

 private:
  int count_, threads_;
  std::int64_t elements_, stride_, size_;
  Operand total_, others_;
  graph::TileLoop add_;
};

}  // namespace steppe::cpu
