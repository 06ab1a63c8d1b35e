// The random numbers of one iteration of one chain.
#pragma once

#include <cmath>
#include <cstdint>

namespace steppe::mcmc {

// SplitMix64 (Steele, Lea and Flood, 2014). Each iteration has a stream of its own, so a chain can
// stop and go on anywhere with no generator to save.
class Random {
 public:
  Random(std::uint64_t seed, std::int64_t chain, std::int64_t iteration)
      : state_(mixed(mixed(mixed(seed + kIncrement) + chain) + iteration)) {}

  // In (0, 1), and never 1/2.
  double uniform() { return (static_cast<double>(bits() >> 12) + 0.5) * 0x1p-52; }
  bool coin() { return (bits() >> 63) != 0; }

  // By Marsaglia's polar method.
  void fill_normal(double* out, std::int64_t count) {
    for (std::int64_t i = 0; i < count;) {
      const double x = 2 * uniform() - 1;
      const double y = 2 * uniform() - 1;
      const double square = x * x + y * y;
      if (square >= 1) continue;
      const double factor = std::sqrt(-2 * std::log(square) / square);
      out[i++] = x * factor;
      if (i < count) out[i++] = y * factor;
    }
  }

 private:
  static constexpr std::uint64_t kIncrement = 0x9E3779B97F4A7C15;

  static std::uint64_t mixed(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }
  std::uint64_t bits() { return mixed(state_ += kIncrement); }

  std::uint64_t state_;
};

}  // namespace steppe::mcmc
