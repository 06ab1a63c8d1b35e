#include "graph/calls.h"

#include <algorithm>

#include "graph/context.h"
#include "graph/pending.h"
#include "graph/primitive.h"
#include "graph/traverse.h"

namespace steppe::graph {
namespace {

// The *exposed* nodes, which must stay outside Calls because other code looks for them in the
// pending graph: assignments for ops that can fail and their indices, and devices and ranks for
// loops and collectives.
NodeSet exposed_nodes(const Tensors& nodes) {
  NodeSet exposed;
  Tensors indices;
  for (const Tensor& node : nodes) {
    const bool follows = node->op == Op::Result && exposed.contains(key(node->inputs[0]));
    const bool has_body = !node->attributes.bodies.empty();
    if (follows || has_body || can_fail(*key(node)) || node->op == Op::AllReduce)
      exposed.insert(key(node));
    if (const auto range = primitive(node->op).index_range;
        range != nullptr && can_fail(*key(node)))
      indices.push_back(node->inputs[range(*key(node)).operand]);
  }
  const auto is_costly = [](const Tensor& node) {
    return node->op == Op::Dot || has_several_results(node->op) || node->op == Op::Result;
  };
  for (const Tensor& node : sorted_nodes(indices, is_costly)) {
    if (!is_costly(node)) exposed.insert(key(node));
  }
  return exposed;
}

// Moves constants, and views and casts of them and of parameters, to the stage of their first use.
void delay_sources(const Tensors& nodes, const Tensors& results, NodeMap<int>& stage_of) {
  NodeSet sources;
  for (const Tensor& node : nodes) {
    const bool only_reads = is_view(node->op) || node->op == Op::Cast;
    if (node->inputs.empty() || (only_reads && sources.contains(key(node->inputs[0]))))
      sources.insert(key(node));
  }
  for (const Tensor& result : results) sources.erase(key(result));
  NodeMap<int> first_use;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if ((*node)->op == Op::Parameter) continue;
    int& stage = stage_of.at(key(*node));
    if (sources.contains(key(*node))) stage = first_use.at(key(*node));
    for (const Tensor& input : (*node)->inputs) {
      int& first = first_use.try_emplace(key(input), stage).first->second;
      first = std::min(first, stage);
    }
  }
}

// Divides a graph into stages. Each even stage may become one Call, and the odd stages hold the
// exposed nodes. Whatever uses a watchable result goes in a later stage, so that its gradient
// passes through that result, where a tape can see it.
class Outliner {
 public:
  Outliner(const Graph& graph, std::size_t watchable) : graph_(graph) {
    const Tensors nodes = sorted_nodes(graph.results);
    const NodeSet exposed = exposed_nodes(nodes);
    NodeSet watched;
    for (const Tensor& result : part_of(graph.results, 0, watchable)) {
      if (is_float(result.dtype())) watched.insert(key(result));
    }
    NodeMap<int> stage_of;
    for (const Tensor& node : nodes) {
      if (node->op == Op::Parameter) continue;
      int stage = 0;
      for (const Tensor& input : node->inputs) {
        if (input->op == Op::Parameter) continue;
        stage = std::max(stage, stage_of.at(key(input)) + (watched.contains(key(input)) ? 1 : 0));
      }
      stage_of[key(node)] = stage + ((stage % 2 == 1) != exposed.contains(key(node)) ? 1 : 0);
    }
    delay_sources(nodes, graph.results, stage_of);
    for (const Tensor& node : nodes) {
      if (node->op == Op::Parameter) continue;
      const int stage = stage_of.at(key(node));
      stages_[stage].push_back(node);
      for (const Tensor& input : node->inputs) {
        if (input->op != Op::Parameter && stage_of.at(key(input)) != stage)
          leaving_.insert(key(input));
      }
    }
    for (const Tensor& result : graph.results) leaving_.insert(key(result));
  }

  Graph run() {
    Graph outlined{parameters_like(graph_.parameters)};
    copies_ = Substitution(graph_.parameters, outlined.parameters);
    for (const auto& [stage, nodes] : stages_) {
      if (stage % 2 == 0 && record_call(nodes)) continue;
      for (const Tensor& node : nodes) copies_.rebuild(node);
    }
    outlined.results = copies_(graph_.results);
    return outlined;
  }

 private:
  // Records the nodes as one Call. False, with nothing recorded, if that would save few nodes.
  bool record_call(const Tensors& nodes) {
    NodeSet known;
    Tensors operands;
    Tensors results;
    const auto callee = std::make_shared<Callee>();
    for (const Tensor& node : nodes) {
      for (const Tensor& input : node->inputs) {
        if (known.insert(key(input)).second) operands.push_back(input);
      }
      known.insert(key(node));
      if (leaving_.contains(key(node))) results.push_back(node);
      if (!is_view(node->op) && !has_several_results(node->op))
        callee->bytes += static_cast<double>(node.spec().bytes());
    }
    if (nodes.size() < 2 * (results.size() + 2)) return false;
    callee->nodes = std::ssize(nodes);
    callee->parameters = parameters_like(operands);
    callee->results = Substitution(operands, callee->parameters).rebuild_all(results);
    // `bits` identifies the body in cache keys. Node ids are never reused, so no other body has
    // this one.
    const Tensors given = record_results(Op::Call, copies_(operands),
                                         {.bits = callee->results[0]->id, .bodies = {callee}});
    for (std::size_t i = 0; i < results.size(); ++i) copies_.bind(results[i], given[i]);
    return true;
  }

  const Graph& graph_;
  std::map<int, Tensors> stages_;
  // The nodes that another stage uses, and the results.
  NodeSet leaving_;
  Substitution copies_;
};

}  // namespace

OutlinedGraph::OutlinedGraph(Graph graph, std::size_t watchable)
    : whole_(std::move(graph)), nodes_(std::ssize(sorted_nodes(whole_.results))) {
  const InternalScope internal;
  outlined_ = Outliner(whole_, watchable).run();
}

Tensors OutlinedGraph::record(const Tensors& operands) const {
  const bool is_pending = context().frame == nullptr && !context().internal &&
                          std::ranges::none_of(operands, &Tensor::is_symbolic);
  return inline_graph(is_pending && has_room_for(nodes_) ? outlined_ : whole_, operands);
}

Graph inline_calls(Graph graph) {
  const Tensors nodes = sorted_nodes(graph.results);
  const auto is_call = [](const Tensor& node) { return node->op == Op::Call; };
  if (std::ranges::none_of(nodes, is_call)) return graph;
  const InternalScope internal;
  Substitution copies(graph.parameters, graph.parameters);
  NodeMap<Tensors> results;
  for (const Tensor& node : nodes) {
    if (is_call(node)) {
      results[key(node)] = inline_graph(callee_of(node->attributes), copies(node->inputs));
    } else if (node->op == Op::Result && is_call(node->inputs[0])) {
      copies.bind(node, results.at(key(node->inputs[0]))[node->attributes.index]);
    } else if (!copies.has(node)) {
      copies.rebuild(node);
    }
  }
  graph.results = copies(graph.results);
  return graph;
}

}  // namespace steppe::graph
