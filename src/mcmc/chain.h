// One Markov chain: its position, its tuning, and how it makes an iteration.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "mcmc/transition.h"
#include "mcmc/warmup.h"

namespace steppe::mcmc {

// A chain holds no per-thread state, so any thread may make its next iterations.
class Chain {
 public:
  // Throws ValueError if `from` is not a state of this target.
  Chain(const Target& target, const Options& options, int index, const ChainState& from);
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;

  int index() const { return index_; }
  std::int64_t iterations() const { return iterations_; }
  // How many more iterations the chain needs to produce `draws` draws.
  std::int64_t iterations_for(std::int64_t draws) const;

  // Evaluates the chain's current point with this thread's Density. Starts the chain if it is new.
  Point load(Density& density);
  // Makes one iteration from `point`, and updates it. If it throws after the warm-up, nothing has
  // changed.
  Statistics advance(Density& density, Point& point);
  // Keeps the point for the next `load`.
  void store(const Point& point) { reach(iterations_, point.position.data()); }

  // A coordinate whose gradient was not finite in this run, after the warm-up.
  std::optional<std::int64_t> non_finite_coordinate;

  // The methods from here to `refuse_position` serve a GPU, which makes the iterations itself.
  bool has_started() const { return !position_.empty(); }
  // Finds the starting point. The warm-up's first search for a step size continues with the same
  // `random`.
  Point start(Density& density, Random& random);
  const std::vector<double>& position() const { return position_; }
  const Metric& metric() const { return metric_; }
  double step_size() const { return step_size_; }
  // Null once the warm-up is over.
  Warmup* warmup() { return warmup_ ? &*warmup_ : nullptr; }
  void reach(std::int64_t iterations, const double* position);
  // Records that the iterations of the warm-up's current regime have been made, and have left this
  // tuning.
  void complete_regime(const rules::Tuning& tuning);
  // Throws the ValueError for a position at which the log density is not finite.
  [[noreturn]] void refuse_position() const;

  // The state as of the last `store`. Its `ahead` is left empty.
  ChainState state() const;

 private:
  Statistics transition(Density& density, Point& point, Random& random) const;
  void adapt(Warmup& warmup, Density& density, const Point& point, Random& random);
  // Takes the warm-up's step size, and ends the warm-up after its last iteration.
  void follow(const Warmup& warmup);

  const Target& target_;
  const Options& options_;
  int index_;
  std::int64_t iterations_ = 0;
  double step_size_ = 0;
  Metric metric_;
  std::optional<Warmup> warmup_;
  // Empty until the chain has started.
  std::vector<double> position_;
};

}  // namespace steppe::mcmc
