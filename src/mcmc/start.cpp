#include "mcmc/start.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace steppe::mcmc {
namespace {

// How far the log density at a start may lie below that at `init`. A warm-up that follows the
// gradient and tunes its step recovers from any start. Other chains climb slowly, and an unfinished
// climb would bias their draws. Typical draws lie about size / 2 below a mode anyway.
double greatest_drop(const Options& options, std::int64_t size) {
  constexpr std::int64_t kFullWarmup = 100;
  const bool comes_back = options.kernel != Kernel::RandomWalk &&
                          options.adapt_step != StepAdaptation::Fixed &&
                          options.warmup >= kFullWarmup;
  if (comes_back || options.init_jitter) return std::numeric_limits<double>::infinity();
  return static_cast<double>(size) + static_cast<double>(options.warmup) / 4;
}

Point at_init(const Target& target, int chain, Density& density) {
  const Vector position = density.new_vector();
  std::ranges::copy(target.start(chain), position.data());
  return density.at(position);
}

}  // namespace

// The starts form a Latin hypercube: each coordinate's range has one interval for each chain, so
// the chains cannot all fall on one side by chance. A start that is refused is drawn again from
// half the range.
Point starting_point(const Target& target, const Options& options, int chain, Density& density,
                     Random& random) {
  constexpr double kDefaultReach = 2;
  constexpr int kTrials = 40;
  const double drop = greatest_drop(options, density.size());
  const double lowest =
      std::isinf(drop) ? -drop : at_init(target, chain, density).log_density - drop;
  Random shared_by_chains(options.seed, -1, -1);
  for (int trial = 0; trial < kTrials; ++trial) {
    const double reach = std::ldexp(options.init_jitter.value_or(kDefaultReach), -trial);
    const Vector position = density.new_vector();
    for (std::int64_t i = 0; i < density.size(); ++i) {
      const auto turn = static_cast<int>(shared_by_chains.uniform() * options.chains);
      const double share = ((chain + turn) % options.chains + random.uniform()) / options.chains;
      position.data()[i] = target.start(chain)[i] + reach * (2 * share - 1);
    }
    Point point = density.at(position);
    if (std::isfinite(point.log_density) && point.log_density >= lowest) return point;
  }
  return at_init(target, chain, density);
}

}  // namespace steppe::mcmc
