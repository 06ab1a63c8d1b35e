#include "compile/verify.h"

#include "compile/listing.h"
#include "compile/print.h"
#include "graph/message.h"
#include "graph/primitive.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

void require(bool holds, std::string_view rule, const graph::Graph& graph) {
  if (!holds) {
    throw Error(graph::message("steppe made a faulty program, please report it: ", rule, "\n",
                               print(graph)));
  }
}

}  // namespace

void verify(const graph::Graph& graph) {
  graph::NodeSet parameters;
  for (const Tensor& parameter : graph.parameters) {
    require(parameter->op == Op::Parameter && parameters.insert(key(parameter)).second,
            "the parameters must be distinct Parameter nodes", graph);
  }
  for (const Tensor& result : graph.results) {
    require(!graph::has_several_results(result->op), "a result must be one value", graph);
  }
  const auto listing = listing_of(graph);
  for (const Tensor& node : listing->nodes()) {
    require(node->op != Op::Data && (node->op != Op::Parameter || parameters.contains(key(node))),
            "the graph must be closed", graph);
    for (const Tensor& input : node->inputs) {
      require(graph::has_several_results(input->op) == (node->op == Op::Result),
              "several results must be picked out by Result nodes", graph);
    }
    const graph::Primitive& rules = graph::primitive(node->op);
    require(graph::has_several_results(node->op) ? rules.result_specs(*key(node)) == node->results
                                                 : rules.spec(*key(node)) == node->spec,
            "a node must have the shape and dtype that its rule gives", graph);
    for (const auto& body : node->attributes.bodies) verify(*body);
  }
}

void verify(const graph::Graph& graph, const Signature& signature) {
  verify(graph);
  require(graph::specs_of(graph.parameters) == signature.parameters &&
              graph::specs_of(graph.results) == signature.results,
          "a pass must keep the parameters and results", graph);
}

}  // namespace steppe::compile
