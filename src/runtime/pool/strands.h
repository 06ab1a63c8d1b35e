// Balances blocks among threads while keeping their sums reproducible.
//
// A *strand* is a fixed range of blocks that run in order, and add into a partial sum of the
// strand's own. A *runner* is a thread or an inner team. A strand may pass from one runner to
// another between two blocks, which does not change its sum. With a few more strands than runners,
// all runners end at about the same time, however uneven their speeds are.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "runtime/thread_pool.h"

namespace steppe::runtime {

class Strands {
 public:
  static constexpr int kNone = -1;

  static std::int64_t bytes_for(int count);
  // It keeps its state in `room`, which is aligned to 8 bytes.
  Strands(std::int64_t blocks, int count, std::byte* memory);

  // The longer strands come first, as runners start on those.
  Range blocks_of(int strand) const { return {first_block(strand), first_block(strand + 1)}; }

  // The state of one runner.
  class Runner {
   public:
    // It starts on strand `first` if that is free.
    Runner(const Strands& strands, int first) : strands_(strands), first_(first) {}

    // Moves on to the next block to run, once the previous one is done. False if no free strand has
    // blocks left.
    bool advance();
    // Drops the rest of this strand.
    void give_up();

    int strand() const { return strand_; }
    std::int64_t block() const { return block_; }
    // Whether this block is in another strand than the runner's previous block, or is its first.
    bool has_switched() const { return has_switched_; }

   private:
    bool take(int strand);
    void take_any();
    void consider_switching(std::int64_t left);

    const Strands& strands_;
    int first_;
    int strand_ = kNone;
    std::int64_t block_ = 0;
    std::int64_t blocks_run_ = 0;
    // How many blocks to run before looking at the other strands again.
    std::int64_t blocks_until_check_ = 0;
    bool has_switched_ = false;
  };

 private:
  struct State {
    // Blocks that have not begun.
    std::atomic<std::int64_t> left;
    std::atomic<bool> is_taken;
  };
  struct Backlog;

  std::int64_t first_block(std::int64_t strand) const {
    return strand * (blocks_ / count_) + std::min(strand, blocks_ % count_);
  }
  State& state(int strand) const;
  Backlog backlog() const;

  std::int64_t blocks_;
  int count_;
  std::byte* memory_;
};

}  // namespace steppe::runtime
