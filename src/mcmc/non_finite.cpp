#include "mcmc/non_finite.h"

#include <algorithm>
#include <cmath>

#include "graph/context.h"
#include "graph/interpreter.h"
#include "graph/message.h"
#include "graph/primitive.h"
#include "graph/traverse.h"
#include "mcmc/parameters.h"
#include "runtime/evaluation.h"

namespace steppe::mcmc {
namespace {

using graph::key;
using graph::message;

// For each node, 2 if it holds a NaN, else 1 if it holds an infinity, and else 0.
graph::NodeMap<int> faults_of(const graph::Graph& graph, const Tensors& arguments) {
  Tensors nodes = graph::sorted_nodes({graph.results[0]});
  std::erase_if(nodes, [](const Tensor& node) {
    return graph::has_several_results(node->op) || !is_float(node.dtype());
  });
  graph::Arrays values;
  for (const Tensor& argument : arguments)
    values.push_back({argument.spec(), runtime::storage_of(argument)});
  values = graph::interpret({graph.parameters, nodes}, values);

  graph::NodeMap<int> faults;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    std::vector<double> elements(nodes[i].size());
    graph::import_array({values[i].data(), nodes[i].dtype(), nodes[i].shape()}, DType::Float64,
                        reinterpret_cast<std::byte*>(elements.data()));
    int& fault = faults[key(nodes[i])];
    for (const double x : elements) fault = std::max(fault, std::isnan(x) ? 2 : std::isinf(x));
  }
  return faults;
}

std::string parameters_behind(const Tensor& node, const Model& model, const graph::Graph& graph) {
  constexpr int kMostNamed = 5;
  graph::NodeSet behind;
  for (const Tensor& earlier : graph::sorted_nodes({node})) behind.insert(key(earlier));
  std::string names;
  int count = 0;
  for (std::size_t i = 0; i < model.parameters.size(); ++i) {
    if (behind.contains(key(graph.parameters[i])) && count++ < kMostNamed)
      names += message(names.empty() ? "" : ", ", name_of(model, i));
  }
  if (count > kMostNamed) names += message(" and ", count - kMostNamed, " more");
  return count == 0 ? "the data alone" : names;
}

}  // namespace

std::string explain_non_finite(const Model& model, const graph::Graph& graph,
                               const Tensors& arguments) {
  evaluate(arguments);
  graph::NodeMap<int> faults = faults_of(graph, arguments);
  Tensor culprit = graph.results[0];
  if (faults[key(culprit)] == 0) return "";
  for (;;) {
    if (culprit->op == graph::Op::Result) culprit = Tensor(culprit->inputs[0]);
    const auto worst = std::ranges::max_element(
        culprit->inputs, {}, [&](const Tensor& input) { return faults[key(input)]; });
    if (worst == culprit->inputs.end() || faults[key(*worst)] == 0) break;
    const bool chooses_a_number =
        culprit->op == graph::Op::Select && graph::known_fill(*worst).has_value();
    if (chooses_a_number) {
      return message(": a value is outside the support of ",
                     culprit->label != nullptr ? *culprit->label : "a density",
                     ", or a `where` rules it out. That depends on ",
                     parameters_behind(culprit->inputs[0], model, graph));
    }
    culprit = Tensor(*worst);
  }
  const char* const what = faults[key(culprit)] == 2 ? "NaN" : "an infinity";
  if (culprit->inputs.empty())
    return message(": the model uses data of ", culprit.spec(), " that holds ", what);
  return message(": `", graph::primitive(culprit->op).name, "`",
                 culprit->label != nullptr ? " in " + *culprit->label : "",
                 " is the first op whose result is not finite. Its operands depend on ",
                 parameters_behind(culprit, model, graph));
}

}  // namespace steppe::mcmc
