#include "compile/program.h"

#include "compile/listing.h"
#include "compile/observer.h"
#include "compile/passes.h"
#include "compile/verify.h"
#include "graph/composite.h"
#include "graph/context.h"
#include "graph/traverse.h"

namespace steppe::compile {

std::vector<Pass> common_passes() {
  return {
      {"order_collectives", on_graph(order_collectives)},
      {"merge_loops", on_graph(merge_loops)},
      {"simplify", on_graph(simplify)},
      {"prune", on_graph(prune)},
      {"narrow", tidied(narrow)},
      {"merge_products", on_graph(merge_products)},
      {"expand_thin_products", on_graph(expand_thin_products)},
      {"keep_rows_sparse", on_graph(keep_rows_sparse)},
      {"simplify", on_graph(simplify)},
  };
}

Program run_passes(Program program, const std::vector<Pass>& passes) {
  const graph::InternalScope internal;
  const KeptListing kept;
  const Signature signature(program.graph);
  if (observer != nullptr) observer->before_passes(program.graph);
  graph::Graph simplest;
  for (const Pass& pass : passes) {
    // `simplify` has nothing to do unless some pass has changed the graph since it last ran.
    const bool simplifies = pass.name == "simplify";
    if (!simplifies || !is_same(program.graph, simplest)) program.graph = pass.run(program);
    if (simplifies) simplest = program.graph;
    if (!is_same(program.graph, simplest)) simplest = {};
    if (observer != nullptr) observer->after_pass(pass.name, program.graph);
  }
  verify(program.graph, signature);
  return program;
}

graph::Attributes with_bodies(const Tensor& node,
                              const std::function<graph::Graph(const graph::Graph&)>& pass) {
  graph::Attributes attributes = node->attributes;
  if (graph::is_composite(*graph::key(node))) return attributes;
  for (auto& body : attributes.bodies) {
    graph::Graph changed = pass(*body);
    if (!is_same(changed, *body)) body = graph::share(std::move(changed));
  }
  return attributes;
}

}  // namespace steppe::compile
