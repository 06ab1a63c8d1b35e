// Sharing the chains among the pool's threads.
#pragma once

#include <chrono>
#include <deque>
#include <exception>

#include "mcmc/chain.h"
#include "mcmc/draw_table.h"

namespace steppe::mcmc {

inline constexpr auto kReportPeriod = std::chrono::milliseconds(100);

// How many teams of threads work on so many chains at once.
int workers_for(const Target& target, int chains);

// Runs the chains until the table is full. Where there are more chains than threads they take
// turns, so that all are about equally far whenever the run stops. Throws the engine's own errors,
// and returns what else was thrown to stop it.
std::exception_ptr run_chains(const Target& target, const Options& options,
                              std::deque<Chain>& chains, DrawTable& table,
                              const ProgressFunction& progress);

}  // namespace steppe::mcmc
