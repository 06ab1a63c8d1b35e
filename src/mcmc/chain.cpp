#include "mcmc/chain.h"

#include <algorithm>
#include <cmath>

#include "graph/message.h"
#include "mcmc/start.h"

namespace steppe::mcmc {

Chain::Chain(const Target& target, const Options& options, int index, const ChainState& from)
    : target_(target), options_(options), index_(index) {
  if (from.iterations == 0) return;
  const std::int64_t n = target.size();
  const auto has = [](const Tensor& x, const Shape& shape) { return x && x.shape() == shape; };
  if (!has(from.position, {n}) || !has(from.scale, {n}) || !from.stretches ||
      !has(from.directions, {from.stretches.size(), n})) {
    throw ValueError(graph::message("sample: the chains to resume are not those of a model with ",
                                    n, " free coordinates"));
  }
  iterations_ = from.iterations;
  step_size_ = from.step_size;
  position_ = from.position.to_vector<double>();
  metric_ = {from.scale.to_vector<double>(), from.directions.to_vector<double>(),
             from.stretches.to_vector<double>()};
}

Point Chain::load(Density& density) {
  if (position_.empty()) {
    Random random(options_.seed, index_, -1);
    Point point = starting_point(target_, options_, index_, density, random);
    step_size_ = warmup_.emplace(options_, density, point, metric_, random).step_size();
    if (options_.warmup == 0) warmup_.reset();
    return point;
  }
  const Vector position = density.new_vector();
  std::ranges::copy(position_, position.data());
  Point point = density.at(position);
  if (!is_finite(point, density)) {
    throw ValueError(graph::message(
        "sample: the log density or its gradient is not finite where chain ", index_, " stands"));
  }
  return point;
}

void Chain::store(const Point& point) {
  position_.assign(point.position.data(), point.position.data() + target_.size());
}

Statistics Chain::transition(Density& density, Point& point, Random& random) const {
  const Hamiltonian system(density, metric_, options_.integrator);
  if (options_.kernel == Kernel::RandomWalk) return random_walk(system, point, step_size_, random);
  if (options_.kernel == Kernel::Hmc) {
    // A length that never varies may come back to where it began every time.
    const double steps = options_.steps * (1 + options_.jitter * (2 * random.uniform() - 1));
    return hmc(system, point, step_size_, std::max<std::int64_t>(1, std::llround(steps)), random);
  }
  const int max_depth = warmup_ ? warmup_->max_tree_depth() : options_.max_tree_depth;
  return nuts(system, point, step_size_, max_depth, random);
}

Statistics Chain::advance(Density& density, Point& point) {
  Random random(options_.seed, index_, iterations_);
  Statistics statistics = transition(density, point, random);
  statistics.log_density = point.log_density;
  statistics.step_size = step_size_;
  if (warmup_) {
    warmup_->observe(density, point, statistics, random);
    step_size_ = warmup_->step_size();
  }
  if (++iterations_ == options_.warmup) warmup_.reset();
  return statistics;
}

ChainState Chain::state() const {
  if (warmup_ || position_.empty()) return {};
  const std::int64_t n = target_.size();
  const std::int64_t rank = std::ssize(metric_.stretches);
  return {.iterations = iterations_,
          .step_size = step_size_,
          .position = Tensor::from_vector(position_, {n}),
          .scale = Tensor::from_vector(metric_.scale, {n}),
          .directions = Tensor::from_vector(metric_.directions, {rank, n}),
          .stretches = Tensor::from_vector(metric_.stretches, {rank})};
}

}  // namespace steppe::mcmc
