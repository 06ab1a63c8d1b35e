// Software prefetching for kernels that stream weights from memory.
#pragma once

#include "cpu/simd/stored_kernels.h"
#include "cpu/simd/vector.h"

namespace steppe::cpu {
namespace {

// A kernel reads several lines side by side, which the processor's own prefetching follows badly
// where they share a page. This prefetches the same memory in its stored order.
class ReadAhead {
 public:
  // `count` runs of `bytes`, of which the kernel reads `at_once` side by side.
  ReadAhead(const std::byte* start, int64_t bytes, int64_t stride, int64_t count, int at_once) {
    const int64_t skipped = smaller(at_once + kBytesAhead / bytes, count - 1);
    const bool is_one_run = bytes == stride;
    bytes_ = is_one_run ? (count - skipped) * bytes : bytes;
    stride_ = stride;
    runs_left_ = is_one_run ? 1 : count - skipped;
    at_ = start + skipped * stride;
    run_end_ = at_ + bytes_;
  }

  // Call it for each so many bytes that the kernel reads.
  template <int kBytes>
  STEPPE_INLINE void advance() {
#pragma GCC unroll 16
    for (int i = 0; i < kBytes; i += kLineBytes) __builtin_prefetch(at_ + i);
    at_ += kBytes;
    if (__builtin_expect(at_ < run_end_, 1)) return;
    // A run that starts within a cache line ends in a further one.
    __builtin_prefetch(run_end_ - 1);
    // After the last run it prefetches that run's end again, which is cheaper than a test.
    if (--runs_left_ > 0) run_end_ += stride_;
    at_ = run_end_ - (runs_left_ > 0 ? bytes_ : kBytes);
  }

  // The same for a kernel that reads each byte so many times.
  template <int kBytes>
  STEPPE_INLINE void advance(int64_t passes) {
    if (passes > 1 && ++calls_ < passes) return;
    calls_ = 0;
    advance<kBytes>();
  }

 private:
  // On Zen 5, anything from 1 to 16 KB did about as well.
  static constexpr int64_t kBytesAhead = 4096;

  const std::byte *at_, *run_end_;
  int64_t bytes_, stride_, runs_left_, calls_ = 0;
};

// Groups the lines of a patch into bands of kLines. When bands are spread, a band takes one line
// from each of kLines distant parts of the patch. The kernel then reads kLines long sequential
// streams, and prefetches a little ahead in each. On Zen 5 that was a fifth faster than ReadAhead.
template <int kLines>
class Bands {
 public:
  struct Band {
    int64_t line, spacing;
  };

  // The patch has the bytes from `first` up to `end` of lines that are `stride` apart.
  Bands(const Patch& patch, int64_t first, int64_t end, int64_t stride, bool may_spread)
      : first_(patch.first_line),
        lines_(patch.end_line - patch.first_line),
        end_(end),
        gap_(stride - (end - first)),
        spread_(may_spread && (gap_ == 0 || end - first >= kBytesAhead) ? lines_ / kLines : 0) {}

  int64_t size() const { return (lines_ + kLines - 1) / kLines; }
  Band operator[](int64_t i) const {
    return i < spread_ ? Band{first_ + i, spread_} : Band{first_ + i * kLines, 1};
  }
  bool are_spread() const { return spread_ > 0; }

  // Call it on reading kBytes, from byte `at` on, of lines that are `apart` from `start` on.
  template <int kBytes>
  STEPPE_INLINE void ask_ahead(const std::byte* start, int64_t apart, int64_t at) const {
    start += at + kBytesAhead + (at + kBytesAhead >= end_ ? gap_ : 0);
#pragma GCC unroll 16
    for (int l = 0; l < kLines; ++l) {
      for (int i = 0; i < kBytes; i += kLineBytes) __builtin_prefetch(start + l * apart + i);
    }
  }

 private:
  static constexpr int64_t kBytesAhead = 512;

  int64_t first_, lines_, end_, gap_, spread_;
};

}  // namespace
}  // namespace steppe::cpu
