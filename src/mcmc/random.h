// The random numbers of one iteration of one chain.
#pragma once

#include <algorithm>
#include <cstdint>

#include "mcmc/rules.h"

namespace steppe::mcmc {

// Each iteration has its own stream, so a chain can stop and resume anywhere without saving a
// generator's state.
class Random {
 public:
  Random(std::uint64_t seed, std::int64_t chain, std::int64_t iteration)
      : stream_(rules::stream_of(seed, chain, iteration)) {}

  std::uint64_t stream() const { return stream_; }

  // In (0, 1), and never 1/2.
  double uniform() { return rules::uniform_at(stream_ = rules::stream_after(stream_, 1)); }
  bool coin() { return rules::coin_at(stream_ = rules::stream_after(stream_, 1)); }

  // Marsaglia's polar method. The accepted pairs are collected first, so that no branch depends on
  // random numbers.
  void fill_normal(double* out, std::int64_t count) {
    constexpr std::int64_t kBatch = 64;
    rules::Dart darts[kBatch];
    std::uint64_t stream = stream_;
    for (std::int64_t i = 0; i < count;) {
      const std::int64_t pairs = std::min(kBatch, (count - i + 1) / 2);
      for (std::int64_t hits = 0; hits < pairs; stream = rules::stream_after(stream, 2)) {
        const rules::Dart dart = rules::dart_after(stream);
        darts[hits] = dart;
        hits += static_cast<std::int64_t>(dart.square < 1);
      }
      for (std::int64_t k = 0; k < pairs; ++k) {
        const double factor = rules::polar_factor(darts[k]);
        out[i++] = darts[k].x * factor;
        if (i < count) out[i++] = darts[k].y * factor;
      }
    }
    stream_ = stream;
  }

 private:
  std::uint64_t stream_;
};

}  // namespace steppe::mcmc
