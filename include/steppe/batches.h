// Running a traced step over the batches of a data set.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "steppe/function.h"
#include "steppe/tensor.h"

namespace steppe {

struct BatchRange {
  // The order in which the arrays' rows are taken. Empty means first to last.
  std::span<const std::int64_t> order;
  // The position in that order at which the first batch starts.
  std::int64_t first_row = 0;
  // How many whole batches to run.
  std::int64_t batches = 1;
  // Returns early, after a whole step, once this much time has passed.
  double seconds = std::numeric_limits<double>::infinity();
  // The rows from the start of one batch to the start of the next, if other ranks take the rows
  // between. With 0 the batches are adjacent.
  std::int64_t stride = 0;
};

// Memory that receives one result of every step, one step after another, in C order.
struct ResultSink {
  void* data = nullptr;
  std::int64_t bytes = 0;
};

struct BatchOutcome {
  std::int64_t batches_run = 0;
  Tensors last_results;
};

// Runs `step` on one batch after another. Argument i of a batch is gathered from the rows of
// arrays[i] and converted to that argument's dtype; the step's first axes give the batch size. The
// arrays are borrowed, never copied whole. `sinks` is empty or has one entry for each result. If a
// step throws, the earlier steps keep their effect, and the failed step changes nothing.
BatchOutcome run_batches(const Trace& step, const std::vector<ArrayView>& arrays,
                         const BatchRange& range, const std::vector<ResultSink>& sinks = {});

// Runs `step` on another thread while this one calls `meanwhile`, which may make the next batch.
// Whatever `meanwhile` does to a variable waits for the step, so the outcome is that of calling one
// after the other. If `meanwhile` throws, the step has either been applied whole or changed
// nothing.
Tensors run_step_while(const Trace& step, const Tensors& arguments,
                       const std::function<void()>& meanwhile);

}  // namespace steppe
