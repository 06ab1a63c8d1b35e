// The samplers' scalar arithmetic, which the host and a GPU's kernels compile from one text. So it
// keeps to what C++ and OpenCL C have in common, and passes everything by value.
#pragma once

#include <cmath>
#include <cstdint>

// Compiles the code here, and keeps its text under `name`.
#define STEPPE_ALSO_FOR_KERNELS(name, ...) \
  __VA_ARGS__                              \
  inline constexpr const char* name = #__VA_ARGS__;

namespace steppe::mcmc::rules {

using u8 = std::uint8_t;
using i64 = std::int64_t;
using u64 = std::uint64_t;
using std::exp, std::fabs, std::isfinite, std::log, std::pow, std::round, std::sqrt;

// clang-format off
STEPPE_ALSO_FOR_KERNELS(kRandomText,

// SplitMix64 (Steele, Lea and Flood, 2014). A stream is a counter, and its random bits are a hash
// of that counter.
inline u64 stream_after(u64 stream, u64 draws) { return stream + draws * 0x9E3779B97F4A7C15; }
inline u64 mixed(u64 x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}
inline u64 stream_of(u64 seed, i64 chain, i64 iteration) {
  return mixed(mixed(mixed(stream_after(seed, 1)) + chain) + iteration);
}
// In (0, 1), and never 1/2.
inline double uniform_at(u64 stream) { return ((double)(mixed(stream) >> 12) + 0.5) * 0x1p-52; }
inline bool coin_at(u64 stream) { return (mixed(stream) >> 63) != 0; }

// A Dart is a random point in a square, made of a stream's next two draws, for Marsaglia's polar
// method. If it falls within the unit circle, x and y times `polar_factor` are two normal numbers.
struct Dart {
  double x, y, square;
};
inline Dart dart_after(u64 stream) {
  const double x = 2 * uniform_at(stream_after(stream, 1)) - 1;
  const double y = 2 * uniform_at(stream_after(stream, 2)) - 1;
  const Dart dart = {x, y, x * x + y * y};
  return dart;
}
inline double polar_factor(Dart dart) { return sqrt(-2 * log(dart.square) / dart.square); }
)

STEPPE_ALSO_FOR_KERNELS(kTransitionText,

struct Statistics {
  double log_density;
  // The mean of the Metropolis probabilities, which the step size is tuned on.
  double acceptance;
  double step_size;
  double energy;
  i64 steps;
  i64 tree_depth;
  // The most halvings of any step in the iteration.
  i64 halvings;
  u8 diverged;
  // Whether it diverged with a finite energy, and so not by leaving the support.
  u8 was_unstable;
  u8 reached_max_depth;
};

inline double smaller(double a, double b) { return b < a ? b : a; }
inline double larger(double a, double b) { return a < b ? b : a; }

// The share of a step that each of its first and last kicks takes. The two-stage integrator uses
// McLachlan's value (1995), which minimises the second-order error.
inline double outer_kick(bool is_two_stage) { return is_two_stage ? 0.1931833275037836 : 0.5; }
// Whether the integrator has left the true trajectory for good. NaN counts as a divergence.
inline bool diverges(double energy_error) { return !isfinite(energy_error) || energy_error > 1000; }
// The chance of accepting a proposal whose log density is greater by `gain`.
inline double metropolis_chance(double gain) { return isfinite(gain) ? exp(smaller(gain, 0)) : 0; }
// The length is jittered, because a fixed one may return to its start every time. `share` is a
// uniform draw.
inline i64 hmc_steps(double mean, double jitter, double share) {
  return (i64)larger(1, round(mean * (1 + jitter * (2 * share - 1))));
}

// For joining two parts of a trajectory: the chance that the later part supplies the chosen point,
// and the log of their total weight. Favouring the later part moves the chain further, but is valid
// only at the top level of the tree.
struct Joint {
  double chance, log_weight;
};
inline Joint joint_of(double earlier, double later, bool favours_later) {
  const double ratio = exp(-fabs(later - earlier));
  const Joint joint = {(later > earlier ? 1 : ratio) / (favours_later ? 1 : 1 + ratio),
                       larger(earlier, later) + log(1 + ratio)};
  return joint;
}
)

STEPPE_ALSO_FOR_KERNELS(kTuningText,

// The search that doubles or halves a step until it is accepted about half the time. `trial` starts
// equal to `size`.
struct Search {
  double size, trial;
  i64 trials;
  u8 grows, is_over;
};
inline Search after_trial(Search s, double energy_error) {
  const i64 most_trials = 60;
  const u8 is_accepted = isfinite(energy_error) && energy_error < log(2.0);
  if (s.trials == 0) s.grows = is_accepted;
  s.size = is_accepted == s.grows ? s.trial : smaller(s.size, s.trial);
  s.is_over = is_accepted != s.grows || s.trials++ == most_trials;
  s.trial = s.grows ? s.size * 2 : s.size / 2;
  return s;
}

// The settings of a range of iterations: one window of the warm-up, or all that follow the last
// window. `end` is the first iteration after the range.
struct Regime {
  i64 end;
  // Before iteration `early_end`, NUTS is limited to `early_depth`.
  i64 early_end, early_depth, max_depth;
  i64 max_halvings;
  // Divergences after this iteration raise the target acceptance rate.
  i64 heeds_after;
  // Whether a new metric will follow, so that shorter trajectories and a lower acceptance rate will
  // do.
  u8 is_hasty;
  u8 tunes_simply, tunes_by_dual_averaging;
};

struct Tuning {
  double first_size, wanted_acceptance;
  // The logs of the current and the averaged step size, relative to `first_size`.
  double log_size, log_average;
  double excess, observed, averaged;
  // The depth of the last trajectory that was not cut short by `is_spared`.
  i64 full_depth;
};
// Shorter trajectories estimate a metric about as well. So three in four iterations of a window
// stop one level short of the last full trajectory, which saves a third of the warm-up's gradients.
inline bool is_spared(Regime regime, i64 iteration) { return regime.is_hasty && iteration % 4 != 0; }
inline i64 max_tree_depth(Regime regime, Tuning t, i64 iteration) {
  if (iteration < regime.early_end) return regime.early_depth;
  return is_spared(regime, iteration) && t.full_depth > 1 ? t.full_depth - 1 : regime.max_depth;
}
inline Tuning tuning_from(double size, double wanted_acceptance) {
  const Tuning tuning = {size, wanted_acceptance, 0, 0, 0, 0, 0, 0};
  return tuning;
}
// The size for the next iteration, and the one to keep if tuning ends now.
inline double current_size(Tuning t) { return t.first_size * exp(t.log_size); }
inline double settled_size(Tuning t) { return t.first_size * exp(t.log_average); }

// Updates the tuning after an iteration with the statistics `seen`. `iterations` includes that
// iteration.
inline Tuning tuned(Tuning t, Regime regime, i64 iterations, Statistics seen) {
  // Raises the target rate, as a user would, after a divergence or a step that was halved twice to
  // avert one. It ignores unusually long trial steps, and divergences at the support's edge, which
  // no step size can cure.
  if ((seen.was_unstable || seen.halvings > 1) && iterations > regime.heeds_after &&
      seen.step_size <= 1.2 * settled_size(t))
    t.wanted_acceptance = smaller(0.99, 1 - 0.6 * (1 - t.wanted_acceptance));
  // The target rate includes a margin against divergences, which do no harm while only the metric
  // is wanted. The power takes 0.85 to about 0.65, the most efficient rate (Beskos et al., 2013).
  const double target = regime.is_hasty ? pow(t.wanted_acceptance, 2.5) : t.wanted_acceptance;
  t.observed += 1;
  if (!is_spared(regime, iterations - 1)) t.full_depth = seen.tree_depth;
  if (regime.tunes_simply) t.log_size += (seen.acceptance - target) * 2 / sqrt(t.observed);
  if (regime.tunes_by_dual_averaging) {
    // Hoffman and Gelman's dual averaging, with twice their damping: a size that swings less ends
    // nearer the target, and wastes fewer steps on the way.
    const double shrinkage = 0.1, delay = 10;
    t.excess += seen.acceptance - target;
    t.log_size = t.excess * sqrt(t.observed) / (shrinkage * (t.observed + delay));
  }
  // An improper density accepts any step, and a broken one none. The clamp keeps the size finite
  // and positive.
  t.log_size = smaller(larger(t.log_size, -100), 100);
  t.averaged += 1;
  t.log_average += (t.log_size - t.log_average) * pow(t.averaged, -0.75);
  return t;
}
)
// clang-format on

}  // namespace steppe::mcmc::rules
