#include "cpu/shares.h"

#include <cstring>

#include "cpu/loops.h"
#include "runtime/thread_pool.h"
#include "system/machine.h"

namespace steppe::cpu {
namespace {

// In elements, so that shares and parts start on cache lines of their own.
constexpr std::int64_t kShareGrain = 64;
// This many elements of the total, 8 or 16 KB, stay in the L1 cache while all shares are added to
// them.
constexpr std::int64_t kElementsAddedAtOnce = 2048;

}  // namespace

Shares::Shares(Builder& builder, const Place& total, int count, int depth)
    : count_(count),
      threads_(threads_for(builder, depth, count * total.spec().bytes())),
      elements_(element_count(total.shape())),
      stride_((elements_ + kShareGrain - 1) / kShareGrain * kShareGrain),
      size_(size_of(total.dtype)),
      total_(builder.use(total, 0)),
      others_(builder.use(builder.allocate_at(depth, {total.dtype, {count - 1, stride_}}), 0)),
      add_(elementwise_loop(graph::Op::Add, total.dtype)) {}

int Shares::threads_for(const Builder& builder, int depth, std::int64_t bytes) {
  return builder.parts_at(depth, static_cast<double>(bytes) / system::rates().copied_bytes());
}

void Shares::add_up(const Frame& frame) const {
  runtime::parallel(threads_, [&](int part) { add_up(frame, part, threads_); });
}

void Shares::add_up(const Frame& frame, int part, int parts) const {
  const runtime::Range range = runtime::share_of(elements_, part, parts, kShareGrain);
  for (std::int64_t first = range.begin; first < range.end; first += kElementsAddedAtOnce) {
    std::byte* const total = of(frame, 0) + first * size_;
    for (int share = 1; share < count_; ++share) {
      add_({.columns = std::min(kElementsAddedAtOnce, range.end - first),
            .out = total,
            .in = {{total}, {of(frame, share) + first * size_}}});
    }
  }
}

void Shares::clear(const Frame& frame, int share, int part, int parts) const {
  const runtime::Range range = runtime::share_of(elements_, part, parts, kShareGrain);
  std::memset(of(frame, share) + range.begin * size_, 0, range.size() * size_);
}

}  // namespace steppe::cpu
