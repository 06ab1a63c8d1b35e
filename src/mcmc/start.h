// Where a chain begins.
#pragma once

#include "mcmc/density.h"
#include "mcmc/random.h"

namespace steppe::mcmc {

// Finds a point with a finite log density near the target's start, and away from the other chains'
// points.
Point starting_point(const Target& target, const Options& options, int chain, Density& density,
                     Random& random);

}  // namespace steppe::mcmc
