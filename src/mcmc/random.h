// The random numbers of one iteration of one chain.
#pragma once

#include <cstdint>

#include "mcmc/rules.h"

namespace steppe::mcmc {

// Each iteration has a stream of its own, so a chain can stop and go on anywhere with no generator
// to save.
class Random {
 public:
  Random(std::uint64_t seed, std::int64_t chain, std::int64_t iteration)
      : stream_(rules::stream_of(seed, chain, iteration)) {}

  std::uint64_t stream() const { return stream_; }

  // In (0, 1), and never 1/2.
  double uniform() { return rules::uniform_at(stream_ = rules::stream_after(stream_, 1)); }
  bool coin() { return rules::coin_at(stream_ = rules::stream_after(stream_, 1)); }

  void fill_normal(double* out, std::int64_t count) {
    for (std::int64_t i = 0; i < count; stream_ = rules::stream_after(stream_, 2)) {
      const rules::Dart dart = rules::dart_after(stream_);
      if (dart.square >= 1) continue;
      const double factor = rules::polar_factor(dart);
      out[i++] = dart.x * factor;
      if (i < count) out[i++] = dart.y * factor;
    }
  }

 private:
  std::uint64_t stream_;
};

}  // namespace steppe::mcmc
