#include <algorithm>
#include <optional>

#include "export/capture.h"
#include "export/loaded.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "ops/exact_cast.h"
#include "steppe/config.h"
#include "steppe/export.h"

namespace steppe {
namespace {

using exporting::explained;
using exporting::FileKind;
using graph::message;

// Checks arrays or specs against the ports, and gives their batch size.
template <class Given>
std::int64_t batch_size_of(std::span<const Given> given, const std::vector<Port>& ports) {
  if (given.size() != ports.size()) {
    throw ValueError(
        message("exported function: takes ", ports.size(), " input(s), not ", given.size()));
  }
  std::optional<std::int64_t> rows;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    const Shape& shape = given[i].shape;
    const auto mismatch = [&] {
      return message("exported function: takes ", to_string(port), ", not ", given[i].dtype, shape);
    };
    const auto fits = [](std::int64_t length, std::int64_t wanted) {
      return length >= 0 && (length == wanted || wanted == kBatchAxis);
    };
    if (!std::ranges::equal(shape, port.shape, fits)) throw ShapeError(mismatch());
    if (is_float(given[i].dtype) && !is_float(port.dtype)) throw DTypeError(mismatch());
    if (!exporting::has_rows(port)) continue;
    if (rows.value_or(shape[0]) != shape[0]) {
      throw ShapeError(message("exported function: input ", port.name, " has ", shape[0],
                               " rows, but an earlier one has ", *rows));
    }
    rows = shape[0];
  }
  return rows.value_or(1);
}

// Copying an array into its port would wrap the integers that do not fit.
void check_fit(const ArrayView& array, const Port& port) {
  if (array.dtype == port.dtype || !is_integer(array.dtype) || !is_integer(port.dtype)) return;
  evaluate({ops::exact_cast(Tensor::copy_of(array), port.dtype)});
}

// As a float, since many rows of a wide output may not fit in 64 bits.
double bytes_for(const exporting::BatchProgram& program, const exporting::Output& output,
                 const TensorSpec& result, std::int64_t rows) {
  if (!program.by_rows() || !output.has_rows) return static_cast<double>(result.bytes());
  const std::int64_t row_bytes = result.bytes() / program.batch_size();
  return static_cast<double>(row_bytes) * static_cast<double>(rows);
}

}  // namespace

void export_function(const TensorFunction& fn, const std::filesystem::path& path,
                     const std::vector<Port>& inputs, const ExportOptions& options) {
  ExportedFunction(fn, inputs, options).save(path);
}

ExportedFunction::ExportedFunction(std::shared_ptr<const Loaded> loaded)
    : loaded_(std::move(loaded)) {}

// It is read back as a file would be, so nothing is written that cannot be loaded.
ExportedFunction::ExportedFunction(const TensorFunction& fn, const std::vector<Port>& inputs,
                                   const ExportOptions& options)
    : loaded_(explained("cannot export the function", [&] {
        return std::make_shared<const Loaded>(exporting::capture(fn, inputs, options));
      })) {}

ExportedFunction ExportedFunction::load(const std::filesystem::path& path) {
  return ExportedFunction(explained("cannot load " + path.string(), [&] {
    return std::make_shared<const Loaded>(exporting::read_container(path, FileKind::Function));
  }));
}

ExportedFunction ExportedFunction::from_bytes(std::span<const std::byte> bytes) {
  return ExportedFunction(explained("cannot load a function from these bytes", [&] {
    return std::make_shared<const Loaded>(exporting::read_container(bytes, FileKind::Function));
  }));
}

void ExportedFunction::save(const std::filesystem::path& path) const {
  explained("cannot write " + path.string(),
            [&] { exporting::write_container(loaded_->container(), path); });
}

std::vector<std::byte> ExportedFunction::to_bytes() const {
  return exporting::container_bytes(loaded_->container());
}

const std::vector<Port>& ExportedFunction::inputs() const { return loaded_->contents.inputs; }
const std::vector<Port>& ExportedFunction::outputs() const { return loaded_->outputs; }

const std::map<std::string, std::string>& ExportedFunction::metadata() const {
  return loaded_->contents.metadata;
}

std::vector<std::int64_t> ExportedFunction::batch_sizes() const {
  std::vector<std::int64_t> sizes;
  if (std::ranges::none_of(inputs(), exporting::has_rows)) return sizes;
  for (const exporting::BatchProgram& program : loaded_->programs)
    sizes.push_back(program.batch_size());
  return sizes;
}

bool ExportedFunction::takes_any_batch_size() const { return !loaded_->splitters.empty(); }

std::vector<TensorSpec> ExportedFunction::results(std::int64_t batch_size) const {
  if (batch_sizes().empty()) batch_size = 1;
  loaded_->check_batch_size(batch_size);
  const exporting::BatchProgram& program = loaded_->typical(batch_size);
  std::vector<TensorSpec> specs = program.trace().results();
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (program.by_rows() && loaded_->contents.outputs[i].has_rows) specs[i].shape[0] = batch_size;
  }
  return specs;
}

void ExportedFunction::compile() const {
  for (const exporting::BatchProgram& program : loaded_->programs)
    program.trace().replay().executable();
}

void ExportedFunction::run(std::span<const ArrayView> inputs,
                           std::span<const ResultSink> outputs) const {
  if (!graph::context().is_top_level()) {
    throw TraceError("exported function: cannot run on arrays under a tape or inside a trace");
  }
  const std::int64_t rows = batch_size_of(inputs, this->inputs());
  for (const ArrayView& array : inputs) {
    if (array.byte_strides.empty() || array.byte_strides.size() == array.shape.size()) continue;
    throw ShapeError(message("exported function: strides ", array.byte_strides,
                             " do not fit shape ", array.shape));
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) check_fit(inputs[i], this->inputs()[i]);
  loaded_->check_batch_size(rows);
  const std::vector<exporting::Output>& wanted = loaded_->contents.outputs;
  if (outputs.size() != wanted.size()) {
    throw ValueError(
        message("exported function: ", outputs.size(), " sinks for ", wanted.size(), " outputs"));
  }
  const exporting::BatchProgram& typical = loaded_->typical(rows);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const TensorSpec& result = typical.trace().replay().results()[i];
    if (static_cast<double>(outputs[i].bytes) >= bytes_for(typical, wanted[i], result, rows))
      continue;
    throw ShapeError(message("exported function: ", wanted[i].name, " is ", results(rows)[i],
                             ", which does not fit in ", outputs[i].bytes, " bytes"));
  }
  const auto run_pieces = [&] {
    loaded_->for_each_piece(
        rows, [&](const auto& program, const auto& piece) { program.run(inputs, piece, outputs); });
  };
  graph::run_unlocked(std::cref(run_pieces));
}

Tensors ExportedFunction::operator()(const Tensors& inputs) const {
  const std::vector<TensorSpec> specs = graph::specs_of(inputs);
  const std::int64_t rows = batch_size_of(std::span(specs), this->inputs());
  Tensors arguments;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    arguments.push_back(ops::exact_cast(inputs[i], this->inputs()[i].dtype));
  if (const exporting::BatchProgram* whole = loaded_->exact(rows)) return whole->trace()(arguments);

  const std::vector<TensorSpec> result_specs = results(rows);
  Tensors joined;
  for (const TensorSpec& spec : result_specs) joined.push_back(prim::full(spec, 0));
  if (rows == 0) return joined;
  if (!graph::context().is_top_level() || std::ranges::any_of(inputs, &Tensor::is_symbolic)) {
    std::vector<Tensors> parts(joined.size());
    loaded_->for_each_piece(rows, [&](const auto& program, const auto& piece) {
      const Tensors results = program.record(arguments, piece);
      for (std::size_t i = 0; i < parts.size(); ++i) parts[i].push_back(results[i]);
    });
    for (std::size_t i = 0; i < parts.size(); ++i) {
      joined[i] = loaded_->contents.outputs[i].has_rows ? prim::concat(parts[i], 0) : parts[i][0];
    }
    return joined;
  }

  std::int64_t room = config::memory_limit();
  for (const TensorSpec& spec : result_specs) {
    if ((room -= spec.bytes()) >= 0) continue;
    throw MemoryError(message("exported function: an output of ", spec,
                              " does not fit in steppe.config.memory_limit"));
  }
  evaluate(inputs);
  std::vector<std::shared_ptr<const void>> held;
  std::vector<ArrayView> arrays;
  for (const Tensor& input : inputs)
    arrays.push_back({held.emplace_back(input.read()).get(), input.dtype(), input.shape()});
  graph::Arrays memory;
  std::vector<ResultSink> sinks;
  for (const TensorSpec& spec : result_specs) {
    sinks.push_back({memory.emplace_back(graph::Array::uninitialised(spec)).data(), spec.bytes()});
  }
  run(arrays, sinks);
  const graph::InternalScope internal;
  std::ranges::transform(memory, joined.begin(), graph::data);
  return joined;
}

}  // namespace steppe
