// The No-U-Turn sampler (Hoffman and Gelman, 2014), with multinomial choice (Betancourt, 2017).
// on_gpu/decisions.h builds the same tree without recursion, and a test checks that both take the
// same path.
#include <cmath>
#include <optional>

#include "mcmc/halving.h"
#include "mcmc/transition.h"

namespace steppe::mcmc {
namespace {

// Consecutive points of a trajectory, in the order in which they were made.
struct Subtree {
  Vector first_momentum;
  Vector last_momentum;
  Vector momentum_sum;
  // One of the points, chosen in proportion to its weight.
  Point choice;
  double choice_energy = 0;
  // The log of the points' total weight, where the trajectory's start has a weight of 1.
  double log_weight = 0;

  cpu::MomentumSpan span() const {
    return {first_momentum.data(), last_momentum.data(), momentum_sum.data()};
  }
};

class Trajectory {
 public:
  Trajectory(const Hamiltonian& system, const Point& start, int max_halvings, Random& random)
      : system_(system),
        random_(random),
        max_halvings_(max_halvings),
        front_(system.launch(start, random)),
        back_(front_),
        start_energy_(front_.energy),
        whole_(leaf(front_)) {}

  // Doubles the trajectory in a random direction. Returns false if it must end.
  bool grow(double step) {
    if (random_.coin()) {
      direction_ = -direction_;
      std::swap(front_, back_);
      std::swap(whole_.first_momentum, whole_.last_momentum);
    }
    std::optional<Subtree> added = build(statistics_.tree_depth, direction_ * step);
    if (!added) return false;
    ++statistics_.tree_depth;
    return append(whole_, *added, /*favour_later=*/true);
  }

  Statistics finish(Point& point) {
    point = whole_.choice;
    statistics_.energy = whole_.choice_energy;
    statistics_.acceptance /= static_cast<double>(points_);
    return statistics_;
  }

 private:
  Subtree leaf(const PhasePoint& at) const {
    return {at.momentum, at.momentum, at.momentum, at.point, at.energy, start_energy_ - at.energy};
  }

  // Moves the front by one step, in as many parts as that takes.
  rules::Halving advance(double step) {
    rules::Halving halving = rules::halving_from(front_.energy);
    PhasePoint anchor = std::move(front_);
    while (halving.order < rules::kEndsHere) {
      if (halving.order == rules::kAnchorHere) anchor = std::move(front_);
      front_ = system_.integrate(halving.order == rules::kNextPart ? front_ : anchor,
                                 part_of_step(halving, step));
      ++statistics_.steps;
      halving = after_part(halving, front_.energy, max_halvings_);
    }
    if (halving.order != rules::kEndsHere) front_ = std::move(anchor);
    statistics_.halvings = std::max(statistics_.halvings, halving.found);
    return halving;
  }

  // Builds the next 2^depth points from the front. Returns nothing if they diverge, make a U-turn,
  // or include a step that is not reversible.
  std::optional<Subtree> build(std::int64_t depth, double step) {
    if (depth == 0) {
      ++points_;
      const rules::Halving halving = advance(step);
      if (halving.order == rules::kIrreversible) return std::nullopt;
      statistics_.diverged = rules::diverges(front_.energy - start_energy_);
      statistics_.was_unstable = statistics_.diverged && std::isfinite(front_.energy);
      if (statistics_.diverged) return std::nullopt;
      statistics_.acceptance += acceptance_of(halving, start_energy_ - front_.energy);
      return leaf(front_);
    }
    std::optional<Subtree> tree = build(depth - 1, step);
    if (!tree) return std::nullopt;
    std::optional<Subtree> later = build(depth - 1, step);
    if (!later || !append(*tree, *later, /*favour_later=*/false)) return std::nullopt;
    return tree;
  }

  // Merges `later` into `tree`. Returns false if the result has a U-turn.
  bool append(Subtree& tree, Subtree& later, bool favour_later) {
    const rules::Joint joint = rules::joint_of(tree.log_weight, later.log_weight, favour_later);
    if (random_.uniform() < joint.chance) {
      tree.choice = std::move(later.choice);
      tree.choice_energy = later.choice_energy;
    }
    tree.log_weight = joint.log_weight;

    Density& density = system_.density();
    Vector sum = density.new_vector();
    const bool turned =
        density.kernels().join(density.size(), tree.span(), later.span(), sum.data());
    tree.momentum_sum = std::move(sum);
    tree.last_momentum = std::move(later.last_momentum);
    return !turned;
  }

  const Hamiltonian& system_;
  Random& random_;
  int max_halvings_;
  // `front_` is the end of the trajectory that grew last.
  PhasePoint front_, back_;
  double direction_ = 1;
  double start_energy_;
  Subtree whole_;
  std::int64_t points_ = 0;
  Statistics statistics_{};
};

}  // namespace

Statistics nuts(const Hamiltonian& system, Point& point, double step, int max_depth,
                int max_halvings, Random& random) {
  Trajectory trajectory(system, point, max_halvings, random);
  bool can_grow = true;
  for (int depth = 0; depth < max_depth && can_grow; ++depth) can_grow = trajectory.grow(step);
  Statistics statistics = trajectory.finish(point);
  statistics.reached_max_depth = can_grow;
  return statistics;
}

}  // namespace steppe::mcmc
