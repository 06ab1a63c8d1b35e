#include "mcmc/target.h"

#include <cmath>

#include "graph/flat_roots.h"
#include "graph/message.h"
#include "graph/prim.h"
#include "graph/trace_frame.h"
#include "graph/traverse.h"
#include "mcmc/non_finite.h"
#include "mcmc/parameters.h"
#include "runtime/thread_pool.h"
#include "steppe/math.h"
#include "steppe/tape.h"

namespace steppe::mcmc {
namespace {

using graph::joined;
using graph::message;
using graph::part_of;

Tensor checked_log_density(const Model& model, const Tensors& values) {
  const Tensor value = model.log_density(values);
  if (!value) throw ValueError("sample: the log density gives an empty Tensor");
  if (value.rank() != 0) {
    throw ShapeError(message("sample: the log density must be a scalar, but has shape ",
                             value.shape(),
                             ". Sum its terms; it is called for one chain at a time"));
  }
  if (!is_float(value.dtype()))
    throw DTypeError(message("sample: the log density must be a float, but is ", value.dtype()));
  return astype(value, DType::Float64);
}

// Records the model as a function of the free parameters. It returns the log density, its gradient
// if wanted, and the kept quantities.
Tensors record_model(const Model& model, bool with_gradient, const Tensors& free) {
  Tensors values;
  const auto log_density = [&](const Tensors& own) {
    // Flat roots (graph/flat_roots.h) apply only to the sampler's gradient. Gradients that the
    // model itself takes keep the usual rules.
    const graph::FlatRootsScope flat_roots(false);
    const Constrained constrained = constrain(model, own);
    values = constrained.values;
    Tensor total = checked_log_density(model, values);
    for (const Tensor& term : constrained.log_jacobians)
      total = prim::add(total, astype(term, DType::Float64));
    return total;
  };
  Tensors results;
  if (with_gradient) {
    const graph::FlatRootsScope flat_roots(true);
    auto [value, gradients] = value_and_grad(log_density)(free);
    for (Tensor& part : gradients)
      part = prim::reshape(astype(part, DType::Float64), {part.size()});
    results = {value, gradients.size() == 1 ? gradients[0] : prim::concat(gradients, 0)};
  } else {
    results = {log_density(free)};
  }
  return joined(results, model.keep ? model.keep(values) : values);
}

graph::TracedBody trace_model(const Model& model, bool with_gradient, const Tensors& free) {
  const auto trace = [&] {
    const ProfileSpan span(steppe::Phase::Tracing, "the log density");
    return graph::trace_body(
        [&](const Tensors& own) { return record_model(model, with_gradient, own); },
        graph::specs_of(free), graph::Numbers::Inline);
  };
  graph::TracedBody body = trace();
  // A first call that builds a layer also traces the layer's set-up, so the model is traced again.
  if (body.made_variables) body = trace();
  if (!body.written.empty()) {
    throw ValueError(
        "sample: the model assigns a variable, so it is not a function of its parameters alone. "
        "A random draw does that, and so does a layer in training mode");
  }
  return body;
}

// A graph of the results [first, last), which takes one vector in place of the free parameters.
graph::Graph on_one_vector(const graph::TracedBody& body, std::int64_t size, std::size_t first,
                           std::size_t last) {
  const graph::InternalScope internal;
  const Tensor vector = graph::parameter({DType::Float64, {size}});
  const Tensors fixed = graph::parameters_like(part_of(body.graph.parameters, body.argument_count));
  Tensors free;
  std::int64_t offset = 0;
  for (const Tensor& like : part_of(body.graph.parameters, 0, body.argument_count)) {
    const Tensor piece = prim::slice_axis(vector, 0, offset, like.size());
    free.push_back(astype(prim::reshape(piece, like.shape()), like.dtype()));
    offset += like.size();
  }
  const graph::Graph chosen{body.graph.parameters, part_of(body.graph.results, first, last)};
  return {joined(Tensors{vector}, fixed), graph::inline_graph(chosen, joined(free, fixed))};
}

// Returns the log density, and then its gradient if the target has one.
std::vector<double> density_at_start(const Target& target, int chain) {
  std::vector<double> found(1 + target.size());
  std::byte* const results[] = {reinterpret_cast<std::byte*>(found.data()),
                                reinterpret_cast<std::byte*>(found.data() + 1)};
  runtime::RepeatedProgram::Runner runner(target.density());
  graph::run_unlocked([&] {
    const runtime::FlushDenormals flush;
    runner(target.start(chain).data(), {results, target.has_gradient() ? 2U : 1U});
  });
  return found;
}

std::string non_finite_text(double x) { return std::isnan(x) ? "NaN" : message(x); }

void check_all_are_used(const Model& model, const graph::Graph& graph) {
  const Tensors nodes = graph::sorted_nodes({graph.results[0]});
  const graph::NodeMap<int> uses = graph::count_uses(nodes, {graph.results[0]});
  for (std::size_t i = 0; i < model.parameters.size(); ++i) {
    if (graph.parameters[i].size() == 0 || uses.contains(graph::key(graph.parameters[i]))) continue;
    throw ValueError(message("sample: the log density does not depend on ", name_of(model, i),
                             ", which would drift without bound. Give it a prior"));
  }
}

void check_gradient(const Model& model, const Tensors& free, const double* gradient,
                    const std::string& place) {
  for (std::size_t i = 0; i < free.size(); ++i) {
    for (std::int64_t element = 0; element < free[i].size(); ++element, ++gradient) {
      if (std::isfinite(*gradient)) continue;
      throw ValueError(message(
          "sample: at ", place, ", the gradient for ", name_of(model, i), " is ",
          non_finite_text(*gradient), free[i].size() > 1 ? message(" at element ", element) : "",
          ". Start elsewhere, or look for an op that has no finite slope there"));
    }
  }
}

}  // namespace

Target::Target(const Model& model, bool with_gradient, int threads)
    : has_gradient_(with_gradient), threads_(threads) {
  std::vector<Tensors> free{free_start(model)};
  if (!model.starts.empty()) free.clear();
  for (std::size_t chain = 0; chain < model.starts.size(); ++chain)
    free.push_back(free_start(model, chain));
  for (const Tensors& parts : free) {
    std::vector<double>& start = starts_.emplace_back();
    for (const Tensor& part : parts) start = joined(std::move(start), part.to_vector<double>());
  }
  if (size() == 0) throw ValueError("sample: the model has no parameters");
  std::int64_t end = 0;
  for (std::size_t i = 0; i < free[0].size(); ++i)
    names_.emplace(end += free[0][i].size(), name_of(model, i));

  const graph::TracedBody body = trace_model(model, with_gradient, free[0]);
  Tensors fixed;
  for (const Variable& variable : body.variables) fixed.push_back(variable.value());
  fixed = joined(fixed, body.captures);

  const std::size_t first_kept = with_gradient ? 2 : 1;
  kept_ = graph::specs_of(part_of(body.graph.results, first_kept));
  const auto compiled = [&](std::size_t first, std::size_t last, const char* name) {
    return std::make_unique<const runtime::RepeatedProgram>(
        on_one_vector(body, size(), first, last), fixed, runtime::cpu_cores(threads), name);
  };
  density_ = compiled(0, first_kept, "the log density");
  keep_ = compiled(first_kept, body.result_count, "the kept values");

  for (int chain = 0; chain < std::ssize(free); ++chain) {
    const std::string place =
        model.starts.empty() ? "the start" : message("the start of chain ", chain);
    const std::vector<double> found = density_at_start(*this, chain);
    if (!std::isfinite(found[0])) {
      throw ValueError(message("sample: the log density is ", non_finite_text(found[0]), " at ",
                               place,
                               explain_non_finite(model, body.graph, joined(free[chain], fixed))));
    }
    check_gradient(model, free[chain], found.data() + 1, place);
  }
  check_all_are_used(model, body.graph);
}

const std::string& Target::parameter_at(std::int64_t coordinate) const {
  return names_.upper_bound(coordinate)->second;
}

}  // namespace steppe::mcmc
