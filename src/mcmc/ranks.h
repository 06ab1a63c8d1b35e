// Joining the chains that the ranks of an MPI job have run.
#pragma once

#include "steppe/mcmc.h"

namespace steppe::mcmc {

// Every rank gets all chains, in the order of the ranks. `own` may have no chains.
Run gather_chains(const Run& own);

}  // namespace steppe::mcmc
