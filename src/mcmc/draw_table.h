// Where a run's draws and statistics are written.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "graph/array.h"
#include "mcmc/transition.h"
#include "steppe/mcmc.h"

namespace steppe::mcmc {

// A column for each kept quantity and then each statistic, of shape (chains, rows, ...). Threads
// may work on different chains at once.
class DrawTable {
 public:
  // Starts with the rows that the chains of `from` had drawn ahead of the others.
  DrawTable(const std::vector<TensorSpec>& kept, const Options& options, std::int64_t draws,
            const std::vector<ChainState>& from);

  std::int64_t draws() const { return draws_; }
  std::int64_t missing(int chain) const { return std::max<std::int64_t>(0, draws_ - rows_[chain]); }

  // Sets `addresses` to where the kept quantities of the chain's next row go.
  void locate_row(int chain, std::span<std::byte*> addresses) const;
  void finish_row(int chain, const Statistics& statistics);

  // Returns the rows that all chains have. A chain's further rows go into its state's `ahead`.
  Run into_run(std::vector<ChainState> state) &&;

  // A similar table for the iterations of the warm-up, or null.
  std::unique_ptr<DrawTable> warmup;

 private:
  struct Column {
    TensorSpec row;
    std::int64_t row_bytes;
    std::shared_ptr<graph::Storage> storage;
  };

  std::byte* cell(const Column& column, std::int64_t chain, std::int64_t row) const;
  void take_rows_ahead(int chain, const Tensors& ahead);

  std::int64_t draws_;
  std::int64_t capacity_;
  std::size_t kept_count_;
  std::vector<Column> columns_;
  std::vector<std::int64_t> rows_;
};

}  // namespace steppe::mcmc
