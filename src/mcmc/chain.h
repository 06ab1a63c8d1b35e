// One chain: where it stands, and how it goes on.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "mcmc/warmup.h"

namespace steppe::mcmc {

// It holds nothing of a thread's, so any thread may take its next iterations.
class Chain {
 public:
  // Throws ValueError if the state is not one of this target.
  Chain(const Target& target, const Options& options, int index, const ChainState& from);
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;

  std::int64_t iterations() const { return iterations_; }

  // Brings the chain's point into this thread's vectors.
  Point load(Density& density);
  // Makes one iteration from that point. If it throws after the warm-up, nothing has changed.
  Statistics advance(Density& density, Point& point);
  // Keeps the point for the next `load`.
  void store(const Point& point);

  // As of the last `store`, and with no rows ahead.
  ChainState state() const;

 private:
  Statistics transition(Density& density, Point& point, Random& random) const;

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
