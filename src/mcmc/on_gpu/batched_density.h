// The density of many chains at once, as a program for a GPU.
#pragma once

#include <cstdint>
#include <memory>

#include "gpu/device_context.h"
#include "mcmc/target.h"

namespace steppe::mcmc {

// How many subtrees a chain may hold at once.
inline std::int64_t levels_for(const Options& options) {
  return options.kernel == Kernel::Nuts ? options.max_tree_depth + 1 : 1;
}

// A chain's log has at least this many rows, however long they are.
inline constexpr std::int64_t kFewestLogRows = 4;

// Vectorises a graph whose first parameter is one chain's position. That parameter and each result
// get a leading axis of chains.
graph::Graph for_all_chains(const graph::Graph& one, std::int64_t chains);

class BatchedDensity {
 public:
  // Compiles for all the chains, or for an even share of them if they do not fit on the GPU
  // together. Throws MemoryError if not even one fits.
  BatchedDensity(const Target& target, const Options& options, std::int64_t chains,
                 const runtime::Device& device);

  gpu::DeviceContext& context() const { return context_; }
  // How many chains it evaluates at once.
  std::int64_t seats() const { return seats_; }
  // The memory that is left for the chains' log. It is at least enough for kFewestLogRows.
  std::int64_t most_log_bytes() const { return most_log_bytes_; }
  runtime::Work work() const { return executable_->work(); }

  // Queues one evaluation, from positions of shape (seats, n) to the log densities, and the
  // gradients if the target has them.
  void queue(const std::shared_ptr<graph::Storage>& positions,
             const runtime::Storages& results) const;
  // Throws the error of any queued run that has failed.
  void finish() const { executable_->finish(); }

 private:
  compile::Program compile(const Target& target, const runtime::Device& device,
                           int memory_pressure);

  gpu::DeviceContext& context_;
  std::int64_t seats_, most_log_bytes_ = 0;
  std::shared_ptr<const runtime::Executable> executable_;
  runtime::Storages fixed_;
};

}  // namespace steppe::mcmc
