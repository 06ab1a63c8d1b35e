// Sharing the chains among the pool's threads.
#pragma once

#include <chrono>
#include <deque>
#include <exception>

#include "mcmc/chain.h"
#include "mcmc/draw_table.h"

namespace steppe::mcmc {

inline constexpr auto kReportPeriod = std::chrono::milliseconds(100);

// How many teams of threads work at once, given this many chains.
int workers_for(const Target& target, int chains);

// Runs the chains until the table is full. If there are more chains than threads they take turns,
// so that all have come about equally far whenever the run stops. The engine's own errors are
// thrown. Any other exception, such as Ctrl-C, stops the run and is returned.
std::exception_ptr run_chains(const Target& target, const Options& options,
                              std::deque<Chain>& chains, DrawTable& table,
                              const ProgressFunction& progress);

}  // namespace steppe::mcmc
