#include "export/capture.h"

#include <algorithm>
#include <set>

#include "export/contents.h"
#include "export/row_proof.h"
#include "export/weights.h"
#include "graph/primitive.h"

namespace steppe::exporting {
namespace {

using graph::message;

std::set<std::int64_t> sizes_to_hold(const std::vector<Port>& inputs,
                                     const ExportOptions& options) {
  for (const Port& input : inputs) {
    const auto is_unknown = [](std::int64_t length) { return length < 0; };
    if (std::ranges::count_if(input.shape, is_unknown) > (has_rows(input) ? 1 : 0)) {
      throw ShapeError(message("export: only an input's first axis may vary, but one is ",
                               to_string(input), ". Give its other axes fixed lengths."));
    }
  }
  if (std::ranges::none_of(inputs, has_rows)) return {1};
  std::set<std::int64_t> sizes(options.batch_sizes.begin(), options.batch_sizes.end());
  if (sizes.empty() || sizes.size() > kMaxBatchSizes || *sizes.begin() < 1) {
    throw ValueError(message("export: needs 1 to ", kMaxBatchSizes,
                             " batch sizes of at least 1, but got ", options.batch_sizes));
  }
  return sizes;
}

graph::TracedBody trace_for(const TensorFunction& fn, const std::vector<TensorSpec>& specs) {
  graph::TracedBody body = graph::trace_body(fn, specs, graph::Numbers::Inline);
  if (body.made_variables) {
    throw TraceError(
        "export: the function made a variable. Call it once first, so that all exist.");
  }
  return body;
}

// Adds traces until there are two for batch sizes above 1. One row shows neither whether rows mix,
// nor whether the size matters. If the function fails at such a size, returns that as the obstacle.
std::string add_probes(const TensorFunction& fn, const std::vector<Port>& inputs, Bodies& bodies) {
  for (std::int64_t size = 2; bodies.size() - bodies.count(1) < 2; ++size) {
    try {
      if (!bodies.contains(size)) bodies.emplace(size, trace_for(fn, specs_for(inputs, size)));
    } catch (const Error&) {
      return message("it does not take a batch of ", size);
    }
  }
  return "";
}

std::vector<Output> outputs_of(const Bodies& bodies, const ExportOptions& options,
                               bool is_batched) {
  const std::size_t count = bodies.begin()->second.result_count;
  const std::vector<std::string>& names = options.output_names;
  if (!names.empty() && names.size() != count) {
    throw ValueError(message("export: got ", names.size(), " names for ", count, " outputs"));
  }
  std::vector<Output> outputs;
  for (std::size_t i = 0; i < count; ++i) {
    outputs.push_back({names.empty() ? message("output_", i) : names[i], is_batched});
  }
  for (const auto& [size, body] : bodies) {
    if (body.result_count != count) {
      throw ValueError("export: the number of outputs depends on the batch size");
    }
    for (std::size_t i = 0; i < count; ++i) {
      const Shape& shape = body.graph.results[i].shape();
      if (shape.empty() || shape[0] != size) outputs[i].has_rows = false;
    }
  }
  return outputs;
}

std::string describe_mixing(const Output& output, const RowFacts& facts) {
  if (facts.mixer == nullptr)
    return message("the first axis of ", output.name, " is not the batch");
  const std::string* const label = facts.mixer->label;
  return message("a row of ", output.name, " may depend on other rows or on its position, through ",
                 graph::primitive(facts.mixer->op).name,
                 label != nullptr ? message(" (in ", *label, ")") : "");
}

// Marks the variants that compute the same function of each row as the largest one does. If one
// with several rows does not, none is marked, and the reason is returned.
std::string mark_by_rows(Contents& contents) {
  RowProver prover;
  const Variant& largest = contents.variants.back();
  std::vector<bool> batched(largest.graph.parameters.size());
  std::transform(contents.inputs.begin(), contents.inputs.end(), batched.begin(), has_rows);
  const std::vector<RowFacts> wanted = prover.prove(largest.graph, batched, largest.batch_size);
  const auto obstacle_in = [&](const Variant& variant) -> std::string {
    const std::vector<RowFacts> facts = prover.prove(variant.graph, batched, variant.batch_size);
    for (std::size_t i = 0; i < facts.size(); ++i) {
      const Output& output = contents.outputs[i];
      const bool holds =
          output.has_rows ? std::ranges::count(facts[i].places, 1) > 0 : facts[i].shared;
      if (!holds) return describe_mixing(output, facts[i]);
      TensorSpec spec = largest.graph.results[i].spec();
      if (output.has_rows) spec.shape[0] = variant.batch_size;
      if (facts[i].formula != wanted[i].formula || variant.graph.results[i].spec() != spec) {
        return message(output.name, " depends on the batch size");
      }
    }
    return "";
  };
  for (auto variant = contents.variants.rbegin(); variant != contents.variants.rend(); ++variant) {
    std::string obstacle = variant->batch_size > 1 ? obstacle_in(*variant) : "";
    if (!obstacle.empty()) return obstacle;
  }
  for (Variant& variant : contents.variants) {
    variant.by_rows = variant.batch_size > 1 || obstacle_in(variant).empty();
  }
  return "";
}

}  // namespace

Container capture(const TensorFunction& fn, const std::vector<Port>& inputs,
                  const ExportOptions& options) {
  const InitScope outside_traces;
  const std::set<std::int64_t> sizes = sizes_to_hold(inputs, options);
  const bool is_batched = std::ranges::any_of(inputs, has_rows);
  Bodies bodies;
  for (const std::int64_t size : sizes)
    bodies.emplace(size, trace_for(fn, specs_for(inputs, size)));
  Contents contents{options.metadata, inputs};
  if (is_batched) contents.obstacle = add_probes(fn, inputs, bodies);
  contents.outputs = outputs_of(bodies, options, is_batched);

  const Weights weights(bodies);
  contents.state.assign(weights.state().begin(), weights.state().end());
  for (const auto& [size, body] : bodies)
    contents.variants.push_back({size, false, weights.close(body)});
  if (!contents.state.empty()) contents.obstacle = "it assigns variables or draws random numbers";
  if (is_batched && contents.obstacle.empty()) contents.obstacle = mark_by_rows(contents);
  std::erase_if(contents.variants,
                [&](const Variant& probe) { return !sizes.contains(probe.batch_size); });
  if (contents.obstacle.empty() && !contents.variants.back().by_rows) {
    contents.obstacle = "it treats one row in another way than several";
  }
  return {FileKind::Function, describe(contents), weights.arrays()};
}

}  // namespace steppe::exporting
