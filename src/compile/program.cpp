#include "compile/program.h"

#include "compile/observer.h"
#include "compile/passes.h"
#include "compile/verify.h"
#include "graph/composite.h"
#include "graph/context.h"
#include "graph/traverse.h"

namespace steppe::compile {

std::vector<Pass> common_passes() {
  return {{"order_collectives", [](const Program& p) { return order_collectives(p.graph); }},
          {"merge_loops", [](const Program& p) { return merge_loops(p.graph); }},
          {"simplify", [](const Program& p) { return simplify(p.graph); }},
          {"prune", [](const Program& p) { return prune(p.graph); }},
          {"keep_to_touched_rows", keep_to_touched_rows},
          {"merge_products", [](const Program& p) { return merge_products(p.graph); }},
          {"simplify", [](const Program& p) { return simplify(p.graph); }}};
}

Program run_passes(Program program, const std::vector<Pass>& passes) {
  const graph::InternalScope internal;
  const graph::Graph original = program.graph;
  if (observer != nullptr) observer->before_passes(original);
  for (const Pass& pass : passes) {
    program.graph = pass.run(program);
    if (observer != nullptr) observer->after_pass(pass.name, program.graph);
  }
  verify(program.graph, original);
  return program;
}

graph::Attributes with_bodies(const Tensor& node,
                              const std::function<graph::Graph(const graph::Graph&)>& pass) {
  graph::Attributes attributes = node->attributes;
  if (graph::is_composite(*graph::key(node))) return attributes;
  for (auto& body : attributes.bodies) body = graph::share(pass(*body));
  return attributes;
}

}  // namespace steppe::compile
