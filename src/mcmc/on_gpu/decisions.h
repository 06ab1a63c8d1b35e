// The samplers as a state machine that stops at each evaluation of the density. It is the iterative
// form of nuts.cpp, metropolis.cpp and chain.cpp, and draws the same random numbers in the same
// order. One thread for each chain runs it. It sees only sums over the vectors, and leaves orders
// in the Course for the kernels that update them.
#pragma once

namespace steppe::mcmc {

// Point number k of a trajectory completes one subtree for each trailing 1 bit of k. It is joined
// with levels 0, 1 and so on, and the result is stored in the next level. The trajectory before the
// current doubling is simply the highest level.
inline constexpr const char* kDecisionsText = R"(
FUNCTION double next_uniform(GLOBAL Course* c) { return uniform_at(c->stream = stream_after(c->stream, 1)); }
FUNCTION bool next_coin(GLOBAL Course* c) { return coin_at(c->stream = stream_after(c->stream, 1)); }

FUNCTION void close_step(GLOBAL const Leg* leg, GLOBAL Course* c) {
  c->is_midway = 0;
  c->closing_kick = outer_kick(leg->is_two_stage) * c->part;
  if (c->doing != kInNuts) return;
  for (i64 point = c->points + 1; point & 1; point >>= 1) c->joins += 1;
}

FUNCTION void begin_part(GLOBAL const Leg* leg, GLOBAL Course* c, i64 move, double part) {
  c->move = move;
  c->part = part;
  c->kick = outer_kick(leg->is_two_stage) * part;
  c->is_midway = leg->is_two_stage && part != 0;
  c->drift = c->is_midway ? part / 2 : part;
  if (!c->is_midway) close_step(leg, c);
}

// From a point of that energy.
FUNCTION void begin_step(GLOBAL const Leg* leg, GLOBAL Course* c, i64 move, double energy) {
  c->halving = halving_from(energy);
  if (leg->regime.max_halvings > 0) c->anchor = kAnchorHere;
  begin_part(leg, c, move, c->signed_step);
}

// The choice becomes the chain's point, from which it searches, iterates or rests.
FUNCTION void go_on_from(GLOBAL const Leg* leg, GLOBAL Course* c, i64 choice) {
  c->choice = choice;
  c->level = 0;
  if (c->wants_search) {
    const Search search = {settled_size(c->tuning), settled_size(c->tuning), 0, 0, 0};
    c->search = search;
    c->doing = kSearching;
  } else if (c->iterations < c->until && c->logged < leg->rows) {
    const Statistics fresh = {0, 0, current_size(c->tuning), 0, 0, 0, 0, 0, 0, 0};
    c->statistics = fresh;
    c->points = 0;
    c->stream = stream_of(leg->seed, c->chain, c->iterations);
    c->doing = leg->transition;
    if (c->doing == kInHmc) c->planned_steps = hmc_steps(leg->mean_steps, leg->jitter, next_uniform(c));
  } else {
    c->doing = kResting;
    c->move = kHalt;
    return;
  }
  c->wants_noise = 1;
}

// Once the noise has been drawn, whose squares add up to `squares`.
FUNCTION void launch(GLOBAL const Leg* leg, GLOBAL Course* c, GLOBAL Level* levels, double squares) {
  levels[0].log_weight = 0;
  levels[0].energy = c->start_energy = c->back_energy = squares / 2 - levels[0].log_density;
  c->signed_step = c->doing == kSearching ? c->search.trial : c->statistics.step_size;
  if (c->doing == kInNuts && next_coin(c)) c->signed_step = -c->signed_step;
  if (c->doing != kWalking) {
    begin_step(leg, c, kLaunch, c->start_energy);
    return;
  }
  c->move = kLaunch;
  c->kick = 0;
  c->drift = c->signed_step;
}

// These give kNone while the iteration goes on, and else its choice, whose numbers are in `point`.
FUNCTION i64 walk(GLOBAL Course* c, GLOBAL Level* levels, const Level* point) {
  c->statistics.acceptance = metropolis_chance(point->log_density - levels[0].log_density);
  return next_uniform(c) < c->statistics.acceptance ? kFront : 0;
}

FUNCTION bool has_diverged(GLOBAL Course* c, double energy) {
  c->statistics.diverged = diverges(energy - c->start_energy);
  c->statistics.was_unstable = c->statistics.diverged && isfinite(energy);
  return c->statistics.diverged;
}

FUNCTION i64 hmc(GLOBAL const Leg* leg, GLOBAL Course* c, const Level* point) {
  c->statistics.steps += 1;
  if (has_diverged(c, point->energy)) return 0;
  if (c->statistics.steps < c->planned_steps) {
    begin_step(leg, c, kOnward, point->energy);
    return kNone;
  }
  c->statistics.acceptance = metropolis_chance(point->log_weight);
  return next_uniform(c) < c->statistics.acceptance ? kFront : 0;
}

// Whether the step is over. One that ends at the anchor goes back there by a part of no length.
FUNCTION bool ends_step(GLOBAL const Leg* leg, GLOBAL Course* c, double energy) {
  if (c->halving.order == kEndsAtAnchor) return true;
  c->statistics.steps += 1;
  c->halving = after_part(c->halving, energy, leg->regime.max_halvings);
  const i64 order = c->halving.order;
  if (order == kEndsHere || order == kIrreversible) return true;
  c->anchor = order == kEndsAtAnchor ? kFromAnchor : order;
  begin_part(leg, c, kOnward, order == kEndsAtAnchor ? 0 : part_of_step(c->halving, c->signed_step));
  return false;
}

FUNCTION i64 nuts(GLOBAL const Leg* leg, GLOBAL Course* c, GLOBAL Level* levels, Level* point,
                  GLOBAL const double* checks, i64 joins) {
  const i64 depth = c->statistics.tree_depth;
  double energy = point->energy;
  if (!ends_step(leg, c, energy)) return kNone;
  c->points += 1;
  if (c->halving.found > c->statistics.halvings) c->statistics.halvings = c->halving.found;
  if (c->halving.order == kIrreversible || has_diverged(c, energy)) return depth;
  c->statistics.acceptance += acceptance_of(c->halving, point->log_weight);
  i64 choice = kFront, move = kOnward;
  for (i64 level = 0; level < joins; ++level) {
    const Joint joint = joint_of(levels[level].log_weight, point->log_weight, level == depth);
    if (!(next_uniform(c) < joint.chance)) *point = levels[choice = level];
    point->log_weight = joint.log_weight;
    bool has_turned = false;
    for (int i = 0; i < kChecks; ++i) has_turned = has_turned || checks[level * kChecks + i] <= 0;
    if (level == depth) c->statistics.tree_depth = depth + 1;
    if (has_turned) return level == depth ? choice : depth;
  }
  if (joins > depth) {
    c->statistics.reached_max_depth = joins == max_tree_depth(leg->regime, c->tuning, c->iterations);
    if (c->statistics.reached_max_depth) return choice;
    if (next_coin(c)) move = kTurn;
  }
  levels[joins] = *point;
  c->choice = choice;
  c->level = joins;
  if (move == kTurn) {
    const double back_energy = c->back_energy;
    c->back_energy = energy;
    energy = back_energy;
    c->signed_step = -c->signed_step;
  }
  begin_step(leg, c, move, energy);
  return kNone;
}

// `log` is the chain's first row, and the next lies `stride` doubles on.
FUNCTION void end_iteration(GLOBAL const Leg* leg, GLOBAL Course* c, Level point,
                            GLOBAL double* log, i64 stride) {
  Statistics seen = c->statistics;
  seen.log_density = point.log_density;
  seen.energy = point.energy;
  if (c->doing == kInNuts) seen.acceptance /= (double)c->points;
  c->iterations += 1;
  if (leg->tunes) c->tuning = tuned(c->tuning, leg->regime, c->iterations, seen);
  c->divergences += seen.diverged;
  seen.diverged = c->has_diverged |= seen.diverged;
  if (leg->thin > 1 && (c->iterations - leg->origin) % leg->thin != 0) return;
  c->has_diverged = 0;
  c->row = c->logged++;
  *(GLOBAL Statistics*)(log + c->row * stride) = seen;
}

// The first of the sums is the squared momentum, and the U-turn checks follow from kChecks on.
FUNCTION void decide(GLOBAL const Leg* leg, GLOBAL Course* c, GLOBAL Level* levels,
                     double log_density, GLOBAL const double* sums, GLOBAL double* log, i64 stride) {
  const i64 joins = c->joins;
  c->choice = c->level = c->row = c->anchor = kNone;
  c->move = kStay;
  c->closing_kick = c->joins = c->wants_noise = 0;
  if (c->doing == kResting || c->doing == kLost) return;
  c->ticks += 1;
  if (c->is_midway && isfinite(log_density)) {
    c->move = kOnward;
    c->kick = c->part - 2 * (outer_kick(true) * c->part);
    close_step(leg, c);
    return;
  }
  const double energy = c->is_midway ? -log_density : sums[0] / 2 - log_density;
  Level point = {c->start_energy - energy, log_density, energy};
  c->is_midway = 0;
  i64 choice = kFront;
  if (c->doing == kArriving) {
    if (!isfinite(energy)) {
      c->doing = kLost;
      return;
    }
  } else if (c->doing == kSearching) {
    c->search = after_trial(c->search, energy - c->start_energy);
    if (!c->search.is_over) {
      c->signed_step = c->search.trial;
      c->choice = c->level = 0;
      begin_step(leg, c, kLaunch, c->start_energy);
      return;
    }
    c->tuning = tuning_from(c->search.size, c->tuning.wanted_acceptance);
    c->wants_search = 0;
    point = levels[choice = 0];
  } else {
    choice = c->doing == kWalking ? walk(c, levels, &point)
             : c->doing == kInHmc ? hmc(leg, c, &point)
                                  : nuts(leg, c, levels, &point, sums + kChecks, joins);
    if (choice == kNone) return;
    if (choice != kFront) point = levels[choice];
    end_iteration(leg, c, point, log, stride);
  }
  levels[0] = point;
  go_on_from(leg, c, choice);
}
)";

}  // namespace steppe::mcmc
