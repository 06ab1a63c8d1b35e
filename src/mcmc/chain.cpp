#include "mcmc/chain.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/message.h"
#include "mcmc/start.h"

namespace steppe::mcmc {
namespace {

const double* gradient_of(const Point& point, const Density& density) {
  return density.has_gradient() ? point.gradient.data() : nullptr;
}

}  // namespace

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

std::int64_t Chain::iterations_for(std::int64_t draws) const {
  const std::int64_t towards_draw =
      std::max<std::int64_t>(0, iterations_ - options_.warmup) % options_.thin;
  return std::max<std::int64_t>(0, options_.warmup - iterations_) +
         std::max<std::int64_t>(0, draws * options_.thin - towards_draw);
}

Point Chain::start(Density& density, Random& random) {
  Point point = starting_point(target_, options_, index_, density, random);
  warmup_.emplace(options_, target_.size(), gradient_of(point, density), metric_);
  store(point);
  return point;
}

Point Chain::load(Density& density) {
  if (!has_started()) {
    Random random(options_.seed, index_, -1);
    Point point = start(density, random);
    adapt(*warmup(), density, point, random);
    return point;
  }
  const Vector position = density.new_vector();
  std::ranges::copy(position_, position.data());
  Point point = density.at(position);
  if (!std::isfinite(point.log_density)) refuse_position();
  return point;
}

void Chain::refuse_position() const {
  throw ValueError(
      graph::message("sample: the log density is not finite where chain ", index_, " stands"));
}

void Chain::reach(std::int64_t iterations, const double* position) {
  iterations_ = iterations;
  position_.assign(position, position + target_.size());
}

Statistics Chain::transition(Density& density, Point& point, Random& random) const {
  const Hamiltonian system(density, metric_, options_.integrator);
  if (options_.kernel == Kernel::RandomWalk) return random_walk(system, point, step_size_, random);
  if (options_.kernel == Kernel::Hmc) {
    const std::int64_t steps = rules::hmc_steps(options_.steps, options_.jitter, random.uniform());
    return hmc(system, point, step_size_, steps, random);
  }
  const std::int64_t max_depth =
      warmup_ ? max_tree_depth(warmup_->regime(), warmup_->tuning, iterations_)
              : options_.max_tree_depth;
  const std::int64_t max_halvings =
      warmup_ ? warmup_->regime().max_halvings : options_.max_halvings.value_or(0);
  return nuts(system, point, step_size_, static_cast<int>(max_depth),
              static_cast<int>(max_halvings), random);
}

Statistics Chain::advance(Density& density, Point& point) {
  Random random(options_.seed, index_, iterations_);
  Statistics statistics = transition(density, point, random);
  statistics.log_density = point.log_density;
  statistics.step_size = step_size_;
  // A gradient that overflows far out on a divergent trajectory is an effect, and not a cause.
  if (const auto seen = density.take_non_finite();
      seen && !warmup_ && !rules::diverges(point.log_density - seen->log_density)) {
    non_finite_coordinate = seen->coordinate;
  }
  ++iterations_;
  if (Warmup* const own = warmup()) {
    own->tuning = tuned(own->tuning, own->regime(), iterations_, statistics);
    if (own->window()) own->window()->add(point.position.data(), gradient_of(point, density));
    if (iterations_ == own->regime().end) own->end_regime();
    adapt(*own, density, point, random);
  }
  return statistics;
}

void Chain::adapt(Warmup& warmup, Density& density, const Point& point, Random& random) {
  if (std::exchange(warmup.wants_search, false)) {
    const double found = search_step_size({density, metric_, options_.integrator}, point,
                                          settled_size(warmup.tuning), random);
    warmup.tuning = rules::tuning_from(found, warmup.tuning.wanted_acceptance);
  }
  follow(warmup);
}

void Chain::complete_regime(const rules::Tuning& tuning) {
  Warmup& own = *warmup();
  iterations_ = own.regime().end;
  own.tuning = tuning;
  own.wants_search = false;
  own.end_regime();
  follow(own);
}

void Chain::follow(const Warmup& warmup) {
  const bool is_over = iterations_ == options_.warmup;
  step_size_ = is_over ? settled_size(warmup.tuning) : current_size(warmup.tuning);
  if (is_over) warmup_.reset();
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
