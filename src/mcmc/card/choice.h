// Whether the chains run on a GPU.
#pragma once

#include "mcmc/target.h"

namespace steppe::mcmc {

// A GPU can if it has float64, unless programs are to be interpreted.
bool can_run_chains(const runtime::Device& device);

// Of the density, in one iteration.
double usual_evaluations(const Options& options);

// From counts alone, so that one program on one machine always chooses alike. In doubt it says no.
bool is_faster_on_card(const Target& target, const Options& options, std::int64_t chains,
                       const runtime::Device& device);

}  // namespace steppe::mcmc
