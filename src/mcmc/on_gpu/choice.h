// Whether the chains run on a GPU.
#pragma once

#include "mcmc/target.h"

namespace steppe::mcmc {

// True for a GPU that has float64, except in reference mode.
bool can_run_chains(const runtime::Device& device);

// The usual number of evaluations of the density in one iteration.
double usual_evaluations(const Options& options);

// Decides from counts alone, so that one program on one machine always makes the same choice. In
// doubt it returns false.
bool is_faster_on_gpu(const Target& target, const Options& options, std::int64_t chains,
                      const runtime::Device& device);

}  // namespace steppe::mcmc
