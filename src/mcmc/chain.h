// One chain: where it stands, and how it goes on.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "mcmc/transition.h"
#include "mcmc/warmup.h"

namespace steppe::mcmc {

// It holds nothing of a thread's, so any thread may take its next iterations.
class Chain {
 public:
  // Throws ValueError if the state is not one of this target.
  Chain(const Target& target, const Options& options, int index, const ChainState& from);
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;

  int index() const { return index_; }
  std::int64_t iterations() const { return iterations_; }
  // How many more give it so many draws.
  std::int64_t iterations_for(std::int64_t draws) const;

  // Brings the chain's point into this thread's vectors.
  Point load(Density& density);
  // Makes one iteration from that point. If it throws after the warm-up, nothing has changed.
  Statistics advance(Density& density, Point& point);
  // Keeps the point for the next `load`.
  void store(const Point& point) { reach(iterations_, point.position.data()); }

  // The rest is for a GPU, which makes the iterations itself.
  bool has_started() const { return !position_.empty(); }
  // Finds the starting point. The warm-up's first search goes on with `random`.
  Point start(Density& density, Random& random);
  const std::vector<double>& position() const { return position_; }
  const Metric& metric() const { return metric_; }
  double step_size() const { return step_size_; }
  // Null once it is over.
  Warmup* warmup() { return warmup_ ? &*warmup_ : nullptr; }
  void reach(std::int64_t iterations, const double* position);
  // Says that the iterations of the warm-up's regime have been made, and have left this tuning.
  void complete_regime(const rules::Tuning& tuning);
  // Throws ValueError.
  [[noreturn]] void refuse_position() const;

  // As of the last `store`, and with no rows ahead.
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
  // Empty before the start.
  std::vector<double> position_;
};

}  // namespace steppe::mcmc
