#include "steppe/trainer.h"

#include <algorithm>
#include <list>
#include <numeric>
#include <random>

#include "graph/context.h"
#include "graph/message.h"
#include "graph/traverse.h"
#include "steppe/batches.h"
#include "steppe/distributed.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/profile.h"
#include "steppe/reduction.h"
#include "system/world.h"
#include "train/row_source.h"

namespace steppe {
namespace train {

enum class Purpose : std::uint8_t { Train, Test, Predict };
constexpr const char* kStepNames[] = {"train_step", "test_step", "predict_step"};

// What a trace depends on.
struct StepKind {
  Purpose purpose;
  std::size_t inputs;
  std::size_t targets;
  std::vector<TensorSpec> arguments;

  bool operator==(const StepKind&) const = default;
};

// A mean over an epoch, which the steps add to.
struct RunningMean {
  Variable total{Tensor::scalar(0.0), false};
  Variable weight{Tensor::scalar(0.0), false};

  void add(const Tensor& more_total, const Operand& more_weight) const {
    total.assign(total + more_total);
    weight.assign(weight + more_weight);
  }
  void reset() const {
    for (const Variable& sum : {total, weight}) sum.assign(Tensor::scalar(0.0));
  }
  double result() const {
    const auto divisor = weight.value().item<double>();
    return divisor == 0 ? 0 : total.value().item<double>() / divisor;
  }
};

}  // namespace train

namespace {

using graph::message;
using graph::part_of;
using train::Purpose;
using train::RunningMean;
using train::StepKind;

std::vector<ArrayView> arrays_of(const Dataset& data) {
  std::vector<ArrayView> arrays = graph::joined(data.inputs, data.targets);
  if (data.sample_weight) arrays.push_back(*data.sample_weight);
  return arrays;
}

std::int64_t checked_rows(const char* caller, const Dataset& data, std::int64_t batch_size) {
  if (!graph::context().is_top_level()) {
    throw TraceError(message(caller, ": cannot run under a tape or inside a trace"));
  }
  if (batch_size < 1) throw ValueError(message(caller, ": the batch size is ", batch_size));
  if (data.inputs.empty()) throw ValueError(message(caller, ": got no inputs"));
  const Shape& first = data.inputs[0].shape;
  for (const ArrayView& array : arrays_of(data)) {
    if (array.shape.empty() || array.shape[0] < 1) {
      throw ShapeError(message(caller, ": an array of shape ", array.shape, " has no rows"));
    }
    if (array.shape[0] == first[0]) continue;
    throw ShapeError(message(caller, ": arrays of shapes ", first, " and ", array.shape,
                             " differ in their rows"));
  }
  return first[0];
}

// Checks that all ranks have the same data in the same order. Ranks that had each shuffled their
// own copy would train on some rows twice, and on others never. A checksum of evenly spaced rows is
// enough to show that.
void check_ranks_share(const char* caller, const Dataset& data) {
  constexpr std::int64_t kComparedRows = 256;
  std::uint64_t checksum = 0;
  for (const ArrayView& array : arrays_of(data)) {
    const train::RowSource source(array, {array.dtype, array.shape});
    std::string row(source.row_bytes(), '\0');
    for (std::int64_t i = 0; i < array.shape[0]; i += 1 + array.shape[0] / kComparedRows) {
      source.gather({}, i, 1, reinterpret_cast<std::byte*>(row.data()));
      checksum = system::stable_hash(row, checksum);
    }
  }
  distributed::barrier(message(caller, " on data with the checksum ", checksum,
                               " (all need the same rows, in the same order)"));
}

// The standard's distributions differ between libraries, but its generators do not.
std::vector<std::int64_t> shuffled_rows(std::int64_t rows, std::uint64_t seed,
                                        std::uint64_t epoch) {
  const ProfileSpan span(Phase::Input, "shuffling");
  std::seed_seq words{seed, seed >> 32, epoch, epoch >> 32};
  std::mt19937_64 random(words);
  std::vector<std::int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  for (std::int64_t i = rows - 1; i > 0; --i) std::swap(order[i], order[random() % (i + 1)]);
  return order;
}

// The weights, with the shape and dtype of `values`.
Tensor spread_weights(const Tensor& weights, const Tensor& values) {
  Shape shape = weights.shape();
  if (shape.size() > values.rank() && shape.back() == 1) shape.pop_back();
  if (shape.size() > values.rank() || shape != part_of(values.shape(), 0, shape.size())) {
    throw ShapeError(message("sample weights of shape ", weights.shape(),
                             " do not fit a loss or metric of shape ", values.shape()));
  }
  shape.resize(values.rank(), 1);
  return broadcast_to(reshape(astype(weights, values.dtype()), shape), values.shape());
}

Tensor as_wide_float(const Tensor& x) {
  return x.dtype() == DType::Float64 ? x : astype(x, DType::Float32);
}

}  // namespace

class Trainer::Steps {
 public:
  Steps(Forward forward, Objective loss, optimizers::Optimizer optimizer,
        std::map<std::string, Objective> metrics)
      : forward_(std::move(forward)),
        loss_(std::move(loss)),
        optimizer_(std::move(optimizer)),
        metrics_(std::move(metrics)) {
    if (!forward_ || !loss_) throw ValueError("Trainer: needs a forward function and a loss");
    means_["loss"];
    for (const auto& [name, metric] : metrics_) {
      if (!metric || name == "loss") throw ValueError("Trainer: a metric is empty, or named loss");
      means_[name];
    }
  }

  // Calls fn(trace, range) for the whole batches, and then for a short one.
  template <class Fn>
  void for_each_range(Purpose purpose, const Dataset& data, std::int64_t batch_size, const Fn& fn) {
    const std::int64_t rows = data.inputs[0].shape[0];
    const std::int64_t rest = rows % batch_size;
    const auto visit = [&](std::int64_t size, BatchRange range) {
      if (is_shared(purpose)) {
        range.first_row += distributed::share_of(size).first;
        range.stride = size;
      }
      fn(trace_for(purpose, data, size), range);
    };
    if (rows > rest) visit(batch_size, {.batches = rows / batch_size});
    if (rest > 0) visit(rest, {.first_row = rows - rest});
  }

  void set_data_parallel(bool on) {
    if (std::exchange(is_data_parallel_, on) != on) traces_.clear();
  }
  bool is_shared(Purpose purpose) const { return is_data_parallel_ && purpose != Purpose::Predict; }

  Logs run_epoch(Purpose purpose, const Dataset& data, std::int64_t batch_size,
                 std::span<const std::int64_t> order = {}) {
    for (const auto& entry : means_) entry.second.reset();
    for_each_range(purpose, data, batch_size, [&](const Trace& step, BatchRange range) {
      range.order = order;
      if (is_shared(purpose)) distributed::broadcast_variables(step.variables());
      run_batches(step, arrays_of(data), range);
    });
    Logs logs;
    for (const auto& [name, running] : means_) logs[name] = running.result();
    return logs;
  }

  Trace trace_for(Purpose purpose, const Dataset& data, std::int64_t rows) {
    constexpr std::size_t kMaxTraces = 512;
    StepKind kind{purpose, data.inputs.size(), data.targets.size()};
    for (const ArrayView& array : arrays_of(data)) {
      kind.arguments.push_back(
          {is_float(array.dtype) ? optimizer_.state().dtype() : array.dtype, array.shape});
      kind.arguments.back().shape[0] = rows;
    }
    const auto found = std::ranges::find(traces_, kind, &std::pair<StepKind, Trace>::first);
    if (found != traces_.end()) {
      traces_.splice(traces_.begin(), traces_, found);
      return found->second;
    }
    Trace trace([&](const Tensors& batch) { return step(kind, batch); }, kind.arguments,
                train::kStepNames[static_cast<int>(purpose)]);
    if (trace.made_variables()) {
      throw ValueError(
          "Trainer: the forward function made a variable. Make the layers before the optimizer.");
    }
    if (is_shared(purpose)) trace = distributed::data_parallel(trace, distributed::share_of(rows));
    traces_.emplace_front(kind, trace);
    if (traces_.size() > kMaxTraces) traces_.pop_back();
    return trace;
  }

 private:
  Tensors step(const StepKind& kind, const Tensors& batch) const {
    const Tensors inputs = part_of(batch, 0, kind.inputs);
    if (kind.purpose == Purpose::Predict) return forward_(inputs, false);
    const Tensors targets = part_of(batch, kind.inputs, kind.inputs + kind.targets);
    const Tensor weights = batch.size() > kind.inputs + kind.targets ? batch.back() : Tensor();
    Tensors predictions;
    const auto mean_loss = [&] {
      predictions = forward_(inputs, kind.purpose == Purpose::Train);
      const NameScope scope("loss");
      const Tensor values = as_wide_float(loss_(targets, predictions));
      return mean(weights ? values * spread_weights(weights, values) : values);
    };
    const Tensor loss =
        kind.purpose == Purpose::Train ? optimizer_.minimize(mean_loss) : mean_loss();
    const std::int64_t rows = batch[0].shape()[0];
    means_.at("loss").add(loss * rows, rows);
    for (const auto& [name, metric] : metrics_) {
      const NameScope scope(name);
      const Tensor values = as_wide_float(metric(targets, predictions));
      if (weights) {
        const Tensor spread = spread_weights(weights, values);
        means_.at(name).add(sum(values * spread), sum(spread));
      } else {
        means_.at(name).add(mean(values) * rows, rows);
      }
    }
    return {};
  }

  Forward forward_;
  Objective loss_;
  optimizers::Optimizer optimizer_;
  std::map<std::string, Objective> metrics_;
  std::map<std::string, RunningMean> means_;
  bool is_data_parallel_ = false;
  // Most recently used first.
  std::list<std::pair<StepKind, Trace>> traces_;
};

Trainer::Trainer(Forward forward, Objective loss, optimizers::Optimizer optimizer,
                 std::map<std::string, Objective> metrics)
    : steps_(std::make_shared<Steps>(std::move(forward), std::move(loss), std::move(optimizer),
                                     std::move(metrics))) {}

void Trainer::set_data_parallel(bool on) { steps_->set_data_parallel(on); }

std::vector<Logs> Trainer::fit(const Dataset& data, const FitOptions& options) {
  const std::int64_t rows = checked_rows("fit", data, options.batch_size);
  if (options.validation) {
    // Validation data that does not fit is refused now, and not after an epoch.
    checked_rows("fit", *options.validation, options.batch_size);
    steps_->for_each_range(Purpose::Test, *options.validation, options.batch_size,
                           [](const Trace&, const BatchRange&) {});
  }
  const bool is_shared = steps_->is_shared(Purpose::Train);
  if (is_shared) {
    distributed::barrier(message("fit on ", rows, " rows in batches of ", options.batch_size,
                                 options.shuffle ? message(" with seed ", options.seed) : "",
                                 " from epoch ", options.initial_epoch, " to ", options.epochs));
    check_ranks_share("fit", data);
  }
  std::vector<Logs> history;
  for (std::int64_t epoch = options.initial_epoch; epoch < options.epochs; ++epoch) {
    const auto order =
        options.shuffle ? shuffled_rows(rows, options.seed, epoch) : std::vector<std::int64_t>();
    Logs& logs =
        history.emplace_back(steps_->run_epoch(Purpose::Train, data, options.batch_size, order));
    if (options.validation) {
      const ProfileSpan span(Phase::Validation, "validation");
      for (const auto& [name, value] : evaluate(*options.validation, options.batch_size))
        logs["val_" + name] = value;
    }
    bool stops = false;
    if (options.on_epoch_end) {
      const ProfileSpan span(Phase::Callbacks, "on_epoch_end");
      stops = !options.on_epoch_end(epoch, logs);
    }
    if (is_shared) stops = distributed::all_reduce(Tensor::scalar(stops)).item<bool>();
    if (stops) break;
  }
  return history;
}

Logs Trainer::evaluate(const Dataset& data, std::int64_t batch_size) {
  checked_rows("evaluate", data, batch_size);
  if (steps_->is_shared(Purpose::Test)) check_ranks_share("evaluate", data);
  return steps_->run_epoch(Purpose::Test, data, batch_size);
}

Tensors Trainer::predict(const std::vector<ArrayView>& inputs, std::int64_t batch_size) {
  const Dataset data{inputs};
  const std::int64_t rows = checked_rows("predict", data, batch_size);
  std::vector<TensorSpec> one_row;
  graph::Arrays joined;
  steps_->for_each_range(
      Purpose::Predict, data, batch_size, [&](const Trace& step, const BatchRange& range) {
        std::vector<TensorSpec> specs = step.results();
        for (TensorSpec& spec : specs) {
          if (spec.shape.empty() || spec.shape[0] != step.arguments()[0].shape[0]) {
            throw ShapeError(
                message("predict: the first axis of a prediction of ", spec, " is not the batch"));
          }
          spec.shape[0] = 1;
        }
        if (range.first_row == 0) one_row = specs;
        if (specs != one_row)
          throw ShapeError("predict: the predictions' shapes depend on the batch size");
        std::vector<ResultSink> sinks;
        for (std::size_t i = 0; i < specs.size(); ++i) {
          specs[i].shape[0] = rows;
          if (range.first_row == 0) joined.push_back(graph::Array::uninitialised(specs[i]));
          const std::int64_t done = range.first_row * one_row[i].bytes();
          sinks.push_back({joined[i].data() + done, specs[i].bytes() - done});
        }
        run_batches(step, inputs, range, sinks);
      });
  const graph::InternalScope internal;
  Tensors predictions;
  for (const graph::Array& array : joined) predictions.push_back(graph::data(array));
  return predictions;
}

}  // namespace steppe
