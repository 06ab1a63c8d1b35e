#include "runtime/pool/strands.h"

#include <new>

#include "runtime/pool/waiting.h"

namespace steppe::runtime {

// A snapshot of the work that is left.
struct Strands::Backlog {
  struct Free {
    int strand = kNone;
    std::int64_t left = 0;
  };
  // The longest and the shortest of the free strands that have blocks left.
  Free longest, shortest;
  std::int64_t left = 0;
  int runners = 0;
};

std::int64_t Strands::bytes_for(int count) {
  return count * std::int64_t{pool::kFalseSharingBytes};
}

Strands::Strands(std::int64_t blocks, int count, std::byte* memory)
    : blocks_(blocks), count_(count), memory_(memory) {
  for (int strand = 0; strand < count; ++strand)
    new (memory + strand * pool::kFalseSharingBytes) State{blocks_of(strand).size(), false};
}

Strands::State& Strands::state(int strand) const {
  return *std::launder(reinterpret_cast<State*>(memory_ + strand * pool::kFalseSharingBytes));
}

Strands::Backlog Strands::backlog() const {
  Backlog backlog;
  for (int strand = 0; strand < count_; ++strand) {
    const bool is_taken = state(strand).is_taken;
    const std::int64_t left = state(strand).left.load(std::memory_order_relaxed);
    backlog.left += left;
    backlog.runners += is_taken;
    if (is_taken || left == 0) continue;
    if (left > backlog.longest.left) backlog.longest = {strand, left};
    if (backlog.shortest.strand == kNone || left < backlog.shortest.left)
      backlog.shortest = {strand, left};
  }
  return backlog;
}

bool Strands::Runner::advance() {
  has_switched_ = false;
  const auto left = [this] { return strands_.state(strand_).left.load(std::memory_order_relaxed); };
  if (strand_ == kNone || left() == 0) {
    if (strand_ != kNone) give_up();
    take_any();
    if (strand_ == kNone) return false;
  } else if (--blocks_until_check_ <= 0) {
    consider_switching(left());
  }
  ++blocks_run_;
  block_ = strands_.blocks_of(strand_).end - left();
  strands_.state(strand_).left.store(left() - 1, std::memory_order_relaxed);
  return true;
}

void Strands::Runner::give_up() {
  State& state = strands_.state(std::exchange(strand_, kNone));
  state.left.store(0, std::memory_order_relaxed);
  state.is_taken = false;
}

// Takes the strand if it is free and has blocks left, and frees the runner's current one. No strand
// is ever abandoned: a runner that frees one holds another, and so looks again later.
bool Strands::Runner::take(int strand) {
  State& state = strands_.state(strand);
  if (state.is_taken.exchange(true)) return false;
  if (state.left.load(std::memory_order_relaxed) == 0) {
    state.is_taken = false;
    return false;
  }
  if (strand_ != kNone) strands_.state(strand_).is_taken = false;
  strand_ = strand;
  has_switched_ = true;
  blocks_until_check_ = 0;
  return true;
}

void Strands::Runner::take_any() {
  for (int next = first_; next != kNone && !take(next);) next = strands_.backlog().longest.strand;
}

// A runner that has fallen behind, and at its pace would end last, switches to a shorter strand.
// Any other runner switches to the longest free strand once that has as many blocks left as a
// runner's fair share of all that is left, because leaving it any longer would delay the end. The
// margins were found by simulating runners of uneven speeds.
void Strands::Runner::consider_switching(std::int64_t left) {
  constexpr double kBehind = 1.05, kLate = 1.25;
  const auto ratio = [](double a, double b) { return a / b; };
  const Backlog all = strands_.backlog();
  const std::int64_t run_by_all = strands_.blocks_ - all.left;
  const std::int64_t slack = all.left / all.runners - all.longest.left;
  blocks_until_check_ = std::min(slack / 2, left / 4);
  if (all.longest.strand == kNone) return;
  if (ratio(run_by_all, all.runners) > kBehind * static_cast<double>(blocks_run_ + 1)) {
    const bool would_end_last = ratio(left, blocks_run_) > kLate * ratio(all.left, run_by_all);
    if (would_end_last && all.shortest.left < left) take(all.shortest.strand);
  } else if (slack <= 0 && all.longest.left > left) {
    take(all.longest.strand);
  }
}

}  // namespace steppe::runtime
