// A sum whose terms come from several tiles or strands. Each has a share of its own, and the shares
// are added in the order of their numbers, so the bits do not depend on who ran what.
#pragma once

#include "cpu/builder.h"
#include "graph/tile.h"

namespace steppe::cpu {

class Shares {
 public:
  // `total` is in C order, and is itself share 0. The others belong to the scope at `depth`.
  Shares(Builder& builder, const Place& total, int count, int depth);
  Shares(Builder& builder, const Place& total, int count)
      : Shares(builder, total, count, builder.depth()) {}

  // Among how many threads of a scope to divide a pass over so many bytes of shares.
  static int threads_for(const Builder& builder, int depth, std::int64_t bytes);

  // Of one share.
  std::int64_t bytes() const { return elements_ * size_; }
  std::byte* of(const Frame& frame, int share) const {
    return share == 0 ? frame[total_] : frame[others_] + (share - 1) * stride_ * size_;
  }

  void add_up(const Frame& frame) const;
  // These two do one of so many parts of the elements.
  void add_up(const Frame& frame, int part, int parts) const;
  void clear(const Frame& frame, int share, int part, int parts) const;

 private:
  int count_, threads_;
  std::int64_t elements_, stride_, size_;
  Operand total_, others_;
  graph::TileLoop add_;
};

}  // namespace steppe::cpu
