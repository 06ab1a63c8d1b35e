#include "steppe/batches.h"

#include <chrono>
#include <cstring>

#include "compile/tiling.h"
#include "graph/message.h"
#include "graph/traverse.h"
#include "runtime/replay.h"
#include "runtime/thread_pool.h"
#include "steppe/config.h"
#include "steppe/profile.h"
#include "system/machine.h"
#include "train/row_source.h"

namespace steppe {
namespace {

using graph::message;
using Clock = std::chrono::steady_clock;

void check_rows(const std::vector<ArrayView>& arrays, const BatchRange& range, std::int64_t batch) {
  const std::int64_t stride = std::max(batch, range.stride);
  const auto check_within = [&](std::int64_t rows) {
    if (range.first_row < 0 || range.batches < 0 || range.first_row > rows || range.stride < 0 ||
        (batch > 0 && range.batches > (rows - range.first_row - batch + stride) / stride)) {
      throw IndexError(message("run_batches: ", range.batches, " batches of ", batch, " from row ",
                               range.first_row, " do not fit in ", rows, " rows"));
    }
  };
  if (!range.order.empty()) return check_within(static_cast<std::int64_t>(range.order.size()));
  for (const ArrayView& array : arrays) check_within(array.shape[0]);
}

void check_sinks(const Trace& step, const BatchRange& range, const std::vector<ResultSink>& sinks) {
  if (sinks.empty()) return;
  const std::vector<TensorSpec> results = step.results();
  if (sinks.size() != results.size()) {
    throw ValueError(
        message("run_batches: ", sinks.size(), " sinks for ", results.size(), " results"));
  }
  for (std::size_t i = 0; i < sinks.size(); ++i) {
    if (sinks[i].bytes < range.batches * results[i].bytes()) {
      throw ShapeError(message("run_batches: ", range.batches, " results of ", results[i],
                               " do not fit in ", sinks[i].bytes, " bytes"));
    }
  }
}

// Fills `outs` with the same rows of each source.
void gather(std::span<const train::RowSource> sources, std::span<const std::int64_t> order,
            std::int64_t first, std::int64_t count, std::span<std::byte* const> outs) {
  const ProfileSpan span(Phase::Input, runtime::profiler::kGathering);
  std::int64_t bytes = 0;
  for (const train::RowSource& source : sources) bytes += count * source.row_bytes();
  const double cycles = static_cast<double>(bytes) / system::rates().memory_bytes;
  const int threads = compile::threads_for(cycles, config::threads());
  const auto tiles = static_cast<int>(
      std::clamp<std::int64_t>(count, 1, threads * compile::tiles_a_thread(cycles, threads)));
  runtime::for_tiles(threads, tiles, [&](int tile, int) {
    const runtime::Range rows = runtime::share_of(count, tile, tiles);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      sources[i].gather(order, first + rows.begin, rows.size(),
                        outs[i] + rows.begin * sources[i].row_bytes());
    }
  });
}

}  // namespace

BatchOutcome run_batches(const Trace& step, const std::vector<ArrayView>& arrays,
                         const BatchRange& range, const std::vector<ResultSink>& sinks) {
  const std::vector<TensorSpec>& arguments = step.arguments();
  if (arrays.size() != arguments.size()) {
    throw ValueError(
        message("run_batches: ", arrays.size(), " arrays for ", arguments.size(), " arguments"));
  }
  if (!graph::context().is_top_level()) {
    throw TraceError("run_batches: cannot run under a tape or inside a trace");
  }
  // A step that does not fit in memory is refused before its batch is allocated.
  const auto executable = step.replay().executable();
  std::vector<train::RowSource> sources;
  runtime::Replay::Buffers buffers;
  // A GPU takes the next batch into a second set of buffers, while it computes on the first.
  runtime::Storages other_arguments;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    sources.emplace_back(arrays[i], arguments[i]);
    if (arguments[i].shape[0] != arguments[0].shape[0]) {
      throw ShapeError(message("run_batches: arguments ", arguments[0], " and ", arguments[i],
                               " differ in their first axis"));
    }
    buffers.arguments.push_back(std::make_shared<graph::Storage>(arguments[i].bytes()));
    if (!executable->is_on_host())
      other_arguments.push_back(std::make_shared<graph::Storage>(arguments[i].bytes()));
  }
  const std::int64_t batch = arguments.empty() ? 0 : arguments[0].shape[0];
  check_rows(arrays, range, batch);
  check_sinks(step, range, sinks);

  BatchOutcome outcome;
  const Clock::time_point start = Clock::now();
  const auto deliver = [&] {
    for (std::size_t i = 0; outcome.batches_run > 0 && i < sinks.size(); ++i) {
      const graph::Storage& result = *buffers.results[i];
      std::memcpy(
          static_cast<std::byte*>(sinks[i].data) + (outcome.batches_run - 1) * result.bytes(),
          result.data(), result.bytes());
    }
  };
  std::vector<std::byte*> outs(sources.size());
  const auto fill = [&](std::int64_t first) {
    if (executable->is_on_host()) {
      for (std::size_t i = 0; i < outs.size(); ++i)
        outs[i] = buffers.arguments[i]->data_to_overwrite();
      return gather(sources, range.order, first, batch, outs);
    }
    std::swap(buffers.arguments, other_arguments);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const auto write = [&](std::int64_t row, std::int64_t count, std::byte* out) {
        gather({&sources[i], 1}, range.order, first + row, count, {&out, 1});
      };
      executable->fill(*buffers.arguments[i], batch, std::cref(write));
    }
  };
  const auto run_all = [&] {
    const runtime::PoolShare share;
    while (outcome.batches_run < range.batches) {
      graph::check_interrupt();
      fill(range.first_row + outcome.batches_run * std::max(batch, range.stride));
      // The previous results are copied out only now, so that a GPU computed them while this batch
      // was gathered.
      deliver();
      step.replay().run(buffers, runtime::Errors::Later);
      ++outcome.batches_run;
      if (std::chrono::duration<double>(Clock::now() - start).count() >= range.seconds) break;
    }
    deliver();
  };
  graph::run_unlocked([&] {
    const ProfileSpan loop(Phase::Compute, "batch loop");
    try {
      run_all();
    } catch (...) {
      executable->finish();
      throw;
    }
    executable->finish();
  });
  outcome.last_results = step.replay().results_as_tensors(buffers);
  return outcome;
}

}  // namespace steppe
