#include "mcmc/draw_table.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "graph/message.h"
#include "graph/traverse.h"
#include "steppe/config.h"

namespace steppe::mcmc {
namespace {

struct StatisticField {
  const char* name;
  DType dtype;
  std::size_t offset;
  // The simplest kernel that has this statistic.
  Kernel from;
};

constexpr StatisticField kStatisticFields[] = {
    {"lp", DType::Float64, offsetof(Statistics, log_density), Kernel::RandomWalk},
    {"acceptance_rate", DType::Float64, offsetof(Statistics, acceptance), Kernel::RandomWalk},
    {"step_size", DType::Float64, offsetof(Statistics, step_size), Kernel::RandomWalk},
    {"energy", DType::Float64, offsetof(Statistics, energy), Kernel::Hmc},
    {"n_steps", DType::Int64, offsetof(Statistics, steps), Kernel::Hmc},
    {"diverging", DType::Bool, offsetof(Statistics, diverged), Kernel::Hmc},
    {"tree_depth", DType::Int64, offsetof(Statistics, tree_depth), Kernel::Nuts},
    {"reached_max_treedepth", DType::Bool, offsetof(Statistics, reached_max_depth), Kernel::Nuts},
    {"halvings", DType::Int64, offsetof(Statistics, halvings), Kernel::Nuts}};

void check_memory(const std::vector<TensorSpec>& row, double rows) {
  double bytes = 0;
  for (const TensorSpec& spec : row) bytes += rows * static_cast<double>(spec.bytes());
  if (bytes <= static_cast<double>(config::memory_limit())) return;
  throw MemoryError(graph::message(
      "sample: the draws need ", static_cast<std::int64_t>(std::min(bytes / 1e6, 1e18)),
      " MB, but the limit is ", config::memory_limit() / 1'000'000,
      " MB. Thin them, keep fewer quantities, or stream them to a directory"));
}

}  // namespace

DrawTable::DrawTable(const std::vector<TensorSpec>& kept, const Options& options,
                     std::int64_t draws, const std::vector<ChainState>& from)
    : draws_(draws), capacity_(draws), kept_count_(kept.size()), rows_(from.size()) {
  for (const ChainState& state : from) {
    if (!state.ahead.empty() && state.ahead[0].rank() > 0)
      capacity_ = std::max(capacity_, state.ahead[0].shape()[0]);
  }
  std::vector<TensorSpec> row = kept;
  for (const StatisticField& field : kStatisticFields) {
    if (field.from <= options.kernel) row.push_back({field.dtype, {}});
  }
  if (options.kernel == Kernel::Nuts && options.max_halvings == 0) row.pop_back();
  check_memory(row, static_cast<double>(capacity_) * static_cast<double>(from.size()));
  for (const TensorSpec& spec : row) {
    columns_.push_back(
        {spec, spec.bytes(),
         std::make_shared<graph::Storage>(std::ssize(from) * capacity_ * spec.bytes())});
  }
  for (int chain = 0; chain < std::ssize(from); ++chain) take_rows_ahead(chain, from[chain].ahead);
}

void DrawTable::take_rows_ahead(int chain, const Tensors& ahead) {
  if (ahead.empty()) return;
  rows_[chain] = ahead[0].rank() > 0 ? ahead[0].shape()[0] : 0;
  const auto fits = [&](const Tensor& rows, const Column& column) {
    return rows.spec() ==
           TensorSpec{column.row.dtype, graph::joined(Shape{rows_[chain]}, column.row.shape)};
  };
  if (!std::ranges::equal(ahead, columns_, fits))
    throw ValueError("sample: the chains to resume kept other quantities than this model does");
  for (std::size_t i = 0; i < ahead.size(); ++i) {
    std::copy_n(static_cast<const std::byte*>(ahead[i].read().get()), ahead[i].spec().bytes(),
                cell(columns_[i], chain, 0));
  }
}

std::byte* DrawTable::cell(const Column& column, std::int64_t chain, std::int64_t row) const {
  return column.storage->data() + (chain * capacity_ + row) * column.row_bytes;
}

void DrawTable::locate_row(int chain, std::span<std::byte*> addresses) const {
  for (std::size_t i = 0; i < kept_count_; ++i)
    addresses[i] = cell(columns_[i], chain, rows_[chain]);
}

void DrawTable::finish_row(int chain, const Statistics& statistics) {
  for (std::size_t i = kept_count_; i < columns_.size(); ++i) {
    const std::size_t offset = kStatisticFields[i - kept_count_].offset;
    std::memcpy(cell(columns_[i], chain, rows_[chain]),
                reinterpret_cast<const std::byte*>(&statistics) + offset, columns_[i].row_bytes);
  }
  ++rows_[chain];
}

Run DrawTable::into_run(std::vector<ChainState> state) && {
  const std::int64_t common = rows_.empty() ? draws_ : std::min(draws_, std::ranges::min(rows_));
  Run run{.state = std::move(state)};
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const Column& column = columns_[i];
    for (std::int64_t chain = 0; chain < std::ssize(rows_); ++chain) {
      if (rows_[chain] > common) {
        run.state[chain].ahead.push_back(
            Tensor::copy_of({cell(column, chain, common), column.row.dtype,
                             graph::joined(Shape{rows_[chain] - common}, column.row.shape)}));
      }
      // Moves the chains' rows together, in place.
      const std::int64_t bytes = common * column.row_bytes;
      if (bytes > 0 && common < capacity_)
        std::memmove(column.storage->data() + chain * bytes, cell(column, chain, 0), bytes);
    }
    const Shape shape = graph::joined(Shape{std::ssize(rows_), common}, column.row.shape);
    Tensor values = graph::data({{column.row.dtype, shape}, column.storage});
    if (i < kept_count_) {
      run.draws.push_back(std::move(values));
    } else {
      run.statistics.emplace_back(kStatisticFields[i - kept_count_].name, std::move(values));
    }
  }
  return run;
}

}  // namespace steppe::mcmc
