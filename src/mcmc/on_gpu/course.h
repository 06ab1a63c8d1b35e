// The state of chains on a GPU, which the host and the kernels share. batch.h defines the words.
#pragma once

#include "mcmc/halving.h"
#include "mcmc/rules.h"

namespace steppe::mcmc::rules {

// clang-format off
STEPPE_ALSO_FOR_KERNELS(kCourseText,

// The values of Course::doing: what the next evaluation of the density is for. A chain is arriving
// while its resting point is evaluated again, and is lost if the density is not finite there.
enum { kResting, kLost, kArriving, kSearching, kWalking, kInHmc, kInNuts };

// The values of Course::move. The chain goes onward from the trajectory's front, turns to its other
// end, launches a trajectory from its point, or returns to its point and halts.
enum { kStay, kOnward, kTurn, kLaunch, kHalt };

// Special values in place of a level or a row: none, or the point that was just evaluated.
enum { kNone = -2, kFront = -1 };

// A chain has these vectors, followed by those of each level. Its position is the density's
// operand.
enum { kMomentum, kForce, kBackPosition, kBackForce,
       kAnchorPosition, kAnchorMomentum, kAnchorForce, kFrontVectors };
// Level l holds a subtree of 2^l points: its chosen point, its momenta at both ends, and their sum
// over all points. Level 0 also holds the chain's current point, and the momentum for the next
// launch.
enum { kChoice, kChoiceForce, kChoiceGradient, kFirst, kLast, kSum, kLevelVectors };
// The U-turn checks for joining two subtrees take this many inner products.
enum { kChecks = 6 };

// The scalars that go with a level's vectors.
struct Level {
  double log_weight, log_density, energy;
};

// The settings of all chains for one leg.
struct Leg {
  Regime regime;
  u64 seed;
  // kWalking, kInHmc or kInNuts.
  i64 transition;
  double mean_steps, jitter;
  // An iteration is logged if the chain has then made origin + k * thin iterations. A row of the
  // log has `row_length` doubles: the Statistics, the position and perhaps the gradient.
  i64 origin, thin, rows, row_length;
  u8 logs_gradient, tunes, is_two_stage;
};

// The state of one chain. It iterates until `iterations` reaches `until`.
struct Course {
  i64 chain, iterations, until, doing;
  // Counts for the current round.
  i64 logged, ticks, divergences;
  // `metric` is the offset of the chain's metric in their common buffer, and `rank` its number of
  // directions. A metric is stored as the scales, each stretch minus 1, room for `rank` inner
  // products, and the directions.
  i64 metric, rank;
  u64 stream;
  Tuning tuning;
  Search search;
  // The current iteration so far.
  Statistics statistics;
  i64 planned_steps, points;
  double signed_step, start_energy, back_energy;
  // The current step so far, and the signed length of the part that is being taken.
  Halving halving;
  double part;
  u8 wants_search, is_midway, has_diverged, wants_noise;

  // What the vector kernels must do in this tick. They copy the point at level `choice` to `level`,
  // and to the log's `row`. If `anchor` is kFromAnchor the move begins at the anchor, and if it is
  // kAnchorHere the move sets the anchor.
  i64 choice, level, row, move, anchor;
  double kick, drift;
  // What they must do in the next tick: the kick that ends a step, and how many levels the new
  // point is joined with.
  double closing_kick;
  i64 joins;
};
)
// clang-format on

}  // namespace steppe::mcmc::rules
