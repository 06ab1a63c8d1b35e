#include "export/loaded.h"

#include <algorithm>
#include <limits>

#include "graph/context.h"
#include "graph/state_lock.h"
#include "graph/traverse.h"
#include "runtime/evaluation.h"

namespace steppe {
namespace {

// A run reads all the weights, whatever its batch size. That is estimated to cost as much as this
// many rows.
constexpr double kRowsPerRun = 3;

std::vector<Port> output_ports(const exporting::Contents& contents) {
  std::vector<Port> ports;
  for (std::size_t i = 0; i < contents.outputs.size(); ++i) {
    const TensorSpec& spec = contents.variants.back().graph.results[i].spec();
    Port& port = ports.emplace_back(Port{contents.outputs[i].name, spec.dtype, spec.shape});
    for (std::size_t axis = 0; axis < port.shape.size(); ++axis) {
      const auto differs = [&](const exporting::Variant& variant) {
        const Shape& other = variant.graph.results[i].shape();
        return other.size() == spec.shape.size() && other[axis] != spec.shape[axis];
      };
      if ((axis == 0 && contents.outputs[i].has_rows) ||
          std::ranges::any_of(contents.variants, differs)) {
        port.shape[axis] = kBatchAxis;
      }
    }
  }
  return ports;
}

}  // namespace

ExportedFunction::Loaded::Loaded(exporting::Container container)
    : contents(exporting::read_contents(container)),
      outputs(output_ports(contents)),
      container_(std::move(container)) {
  const InitScope outside_traces;
  Tensors weights;
  for (const graph::Array& array : container_.arrays) {
    const graph::InternalScope internal;
    weights.push_back(graph::data(array));
  }
  for (const std::size_t array : contents.state)
    state_.emplace_back(weights[array], /*trainable=*/false);

  for (exporting::Variant& variant : contents.variants) {
    const graph::Graph graph = std::exchange(variant.graph, {});
    const auto call = [&](const Tensors& inputs) {
      Tensors arrays = weights;
      for (std::size_t i = 0; i < state_.size(); ++i) arrays[contents.state[i]] = state_[i].value();
      const Tensors results = graph::inline_graph(graph, graph::joined(inputs, arrays));
      for (std::size_t i = 0; i < state_.size(); ++i) state_[i].assign(results[outputs.size() + i]);
      return graph::part_of(results, 0, outputs.size());
    };
    programs.emplace_back(contents, variant,
                          Trace(call, exporting::specs_for(contents.inputs, variant.batch_size),
                                "exported function"));
    if (variant.by_rows) splitters.push_back(&programs.back());
  }
}

exporting::Container ExportedFunction::Loaded::container() const {
  exporting::Container now = container_;
  const InitScope outside_traces;
  const graph::StateLock lock;
  for (std::size_t i = 0; i < state_.size(); ++i) {
    const Tensor value = state_[i].value();
    evaluate({value});
    now.arrays[contents.state[i]].storage = runtime::storage_of(value);
  }
  return now;
}

const exporting::BatchProgram* ExportedFunction::Loaded::exact(std::int64_t rows) const {
  const auto found = std::ranges::find(programs, rows, &exporting::BatchProgram::batch_size);
  return found == programs.end() ? nullptr : &*found;
}

void ExportedFunction::Loaded::check_batch_size(std::int64_t rows) const {
  const bool all_have_rows = std::ranges::all_of(contents.outputs, &exporting::Output::has_rows);
  if (exact(rows) != nullptr || (!splitters.empty() && rows >= (all_have_rows ? 0 : 1))) return;
  if (rows < 1)
    throw ShapeError(graph::message("exported function: takes no batch of ", rows, " rows"));
  Shape sizes;
  for (const exporting::BatchProgram& program : programs) sizes.push_back(program.batch_size());
  throw ShapeError(graph::message("exported function: got a batch of ", rows,
                                  ", but it holds only the batch sizes ", sizes,
                                  ", and cannot split or pad a batch because ", contents.obstacle,
                                  ". Export it again with ", rows, " among its batch sizes."));
}

const exporting::BatchProgram& ExportedFunction::Loaded::typical(std::int64_t rows) const {
  const exporting::BatchProgram* const whole = exact(rows);
  return whole != nullptr ? *whole : *splitters.front();
}

double ExportedFunction::Loaded::cost(std::int64_t rows, std::size_t count) const {
  if (rows == 0) return 0;
  if (count == 0) return std::numeric_limits<double>::infinity();
  const std::int64_t size = splitters[count - 1]->batch_size();
  const std::int64_t whole_runs = rows / size;
  const double one_run = static_cast<double>(size) + kRowsPerRun;
  return static_cast<double>(whole_runs) * one_run +
         std::min(one_run, cost(rows % size, count - 1));
}

const exporting::BatchProgram& ExportedFunction::Loaded::next_for(std::int64_t rows) const {
  for (std::size_t smaller = splitters.size() - 1;; --smaller) {
    const std::int64_t size = splitters[smaller]->batch_size();
    if (size <= rows || static_cast<double>(size) + kRowsPerRun <= cost(rows, smaller)) {
      return *splitters[smaller];
    }
  }
}

}  // namespace steppe
