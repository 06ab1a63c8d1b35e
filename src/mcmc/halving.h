// Adapts the step within a trajectory (WALNUTS: Bou-Rabee, Carpenter, Kleppe and Liu, arXiv
// 2506.18746). The host and a GPU compile this one text. It is a state machine that sees only
// energies, and whose `order` tells the integrator what to do next.
//
// A step is tried whole, then in 2, 4, 8... parts, until the energy stays within a tolerance. The
// result counts only if the same search, run backwards from the step's end, would settle on the
// same number of parts. So each step that counts is reversible and preserves volume, which is all
// that NUTS needs to be exact. Where halving does not help, as at a jump in the density, the step
// is taken whole.
#pragma once

#include "mcmc/rules.h"

namespace steppe::mcmc::rules {

// clang-format off
STEPPE_ALSO_FOR_KERNELS(kHalvingText,

// The orders. The anchor is the point from which attempts begin: the step's start, or during the
// backward check its end.
enum {
  // Integrate one more part: from the current point, from the anchor, or from the current point
  // after making it the anchor.
  kNextPart, kFromAnchor, kAnchorHere,
  // The step is over. It ends at the current point, or at the anchor, or it is not reversible.
  kEndsHere, kEndsAtAnchor, kIrreversible
};

struct Halving {
  i64 order;
  // The current attempt: its number of halvings, the parts taken so far, and the energies seen.
  i64 count, parts;
  double lowest, highest, latest;
  // The current search: the anchor's energy, the leap in energy that ended the last attempt, and
  // how often the same leap has recurred.
  double origin, leap;
  i64 stalls;
  // The halvings that the forward search settled on, or -1 if halving did not help.
  i64 found;
  u8 is_checking;
};

inline Halving halving_from(double energy) {
  const Halving h = {kFromAnchor, 0, 0, energy, energy, energy, energy, 0, 0, 0, 0};
  return h;
}
// The signed length of a part.
inline double part_of_step(Halving h, double step) {
  return (h.is_checking ? -step : step) / (double)((i64)1 << h.count);
}

inline Halving ordered(Halving h, i64 order) {
  h.order = order;
  return h;
}
inline Halving attempt(Halving h, i64 count) {
  h.count = count;
  h.parts = 0;
  h.lowest = h.highest = h.latest = h.origin;
  return ordered(h, kFromAnchor);
}
inline Halving checked_from(Halving h, double energy) {
  Halving back = halving_from(energy);
  back.found = h.found;
  back.is_checking = 1;
  return ordered(back, kAnchorHere);
}

inline Halving after_failure(Halving h, double leap, i64 most) {
  // If the same leap recurs with shorter parts, and not in the first part, it is a discontinuity of
  // the density.
  h.stalls += h.parts > 1 && (leap == h.leap || fabs(leap - h.leap) < 0.1 * leap);
  h.leap = leap;
  if (h.stalls == 2 || h.count == most) {
    if (h.is_checking) return ordered(h, h.found < 0 ? kEndsAtAnchor : kIrreversible);
    h.found = -1;
    return attempt(h, 0);
  }
  // The next attempt would retrace the forward step, and so is known to succeed.
  if (h.is_checking && h.count + 1 == h.found) return ordered(h, kEndsAtAnchor);
  return attempt(h, h.count + 1);
}

// Takes the energy after one part, and gives the next order. `most` is the limit on halvings.
inline Halving after_part(Halving h, double energy, i64 most) {
  if (most == 0) return ordered(h, kEndsHere);
  if (h.found < 0 && !h.is_checking)
    return diverges(energy - h.origin) ? ordered(h, kEndsHere) : checked_from(h, energy);
  // A whole step has a wider tolerance, so that steps in an ordinary posterior are seldom halved.
  const double tolerance = h.count == 0 ? 3 : 1.5;
  h.parts += 1;
  if (!isfinite(energy)) return after_failure(h, -1, most);
  h.lowest = smaller(h.lowest, energy);
  h.highest = larger(h.highest, energy);
  if (h.highest - h.lowest > tolerance) return after_failure(h, fabs(energy - h.latest), most);
  h.latest = energy;
  if (h.parts < (i64)1 << h.count) return ordered(h, kNextPart);
  if (h.is_checking) return ordered(h, kIrreversible);
  h.found = h.count;
  return h.count == 0 ? ordered(h, kEndsHere) : checked_from(h, energy);
}

// For tuning, a step that was halved counts as rejected. Otherwise the warm-up would lengthen the
// step without end.
inline double acceptance_of(Halving h, double gain) {
  return h.found > 0 ? 0 : metropolis_chance(gain);
}
)
// clang-format on

}  // namespace steppe::mcmc::rules
