// Running the chains together on a GPU.
#pragma once

#include "mcmc/on_gpu/batched_density.h"
#include "mcmc/scheduler.h"

namespace steppe::mcmc {

// Like run_chains, but on a GPU. The host queues a round of ticks that covers many iterations,
// waits once, and then reads what the chains have logged: draws to store, or points for their next
// metrics.
std::exception_ptr run_together(const Target& target, const BatchedDensity& density,
                                const Options& options, std::deque<Chain>& chains, DrawTable& table,
                                const ProgressFunction& progress);

}  // namespace steppe::mcmc
