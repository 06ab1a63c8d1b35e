#include "compile/ranks/partition.h"

#include <algorithm>
#include <list>
#include <unordered_map>

#include "compile/passes.h"
#include "compile/print.h"
#include "compile/ranks/rank_plan.h"
#include "compile/rows/block.h"
#include "compile/rules.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "graph/primitives/collectives.h"
#include "system/world.h"

namespace steppe::compile {
namespace {

// Records the tasks of a plan, in the graph's own order as far as the exchanges allow.
class RankRecorder {
 public:
  RankRecorder(const graph::Graph& graph, std::size_t arguments, const RankRows& own)
      : own_(own),
        plan_(graph, arguments, own.rows),
        tag_(system::stable_hash(print(graph, Labels::Omitted))) {
    for (std::size_t i = 0; i < graph.parameters.size(); ++i) {
      const Tensor& whole = graph.parameters[i];
      part_.parameters.push_back(graph::parameter(
          resized(whole.spec(), i < arguments ? 0 : graph::kWhole, own.rows, own.count)));
      parameters_.bind(whole, part_.parameters.back());
    }
    // Each exchange waits for the last round that it can, so all gradients travel together.
    for (const RankTask* task : plan_.tasks()) {
      if (task->kind == Kind::Exchange) rounds_[task->exchanges_ahead].push_back(task);
    }
  }

  graph::Graph record() {
    std::list<const RankTask*> left(plan_.tasks().begin(), plan_.tasks().end());
    while (!left.empty()) left.remove_if([&](const RankTask* task) { return try_to_make(*task); });
    for (const RankTask* result : plan_.results()) part_.results.push_back(made_.at(result));
    return part_;
  }

 private:
  using Kind = RankTask::Kind;

  bool is_ready(const RankTask* task) const {
    return std::ranges::all_of(task->inputs, [&](auto* input) { return made_.contains(input); });
  }

  bool try_to_make(const RankTask& task) {
    if (made_.contains(&task)) return true;
    if (!is_ready(&task)) return false;
    if (task.kind == Kind::Exchange) return try_to_exchange(rounds_.at(task.exchanges_ahead));
    const graph::LabelScope label(task.node->label);
    Tensors inputs;
    for (const RankTask* input : task.inputs) inputs.push_back(made_.at(input));
    made_[&task] = make(task, std::move(inputs));
    return true;
  }

  bool try_to_exchange(const std::vector<const RankTask*>& round) {
    if (!std::all_of(round.rbegin(), round.rend(), [&](auto* task) { return is_ready(task); }))
      return false;
    const graph::LabelScope label(graph::intern("between ranks"));
    Tensors shares;
    for (const RankTask* task : round) shares.push_back(made_.at(task->inputs[0]));
    const Tensors sums = prim::all_reduce(graph::Op::Add, shares, 0, tag_);
    for (std::size_t i = 0; i < round.size(); ++i) made_[round[i]] = sums[i];
    return true;
  }

  Tensor make(const RankTask& task, Tensors inputs) const {
    const Tensor& node = task.node;
    if (node->op == graph::Op::Parameter && task.kind == Kind::Compute) return parameters_(node);
    if (task.kind == Kind::Compute) {
      const Member* how = node->op == graph::Op::Result ? nullptr : task.how;
      return resized(node, std::move(inputs), how, own_.rows, own_.count);
    }
    const Shape shape = resized(node.spec(), task.place, own_.rows, own_.count).shape;
    if (task.kind == Kind::Fill) return refill(node, shape);
    const int axis = task.kind == Kind::Take ? task.place : task.inputs[0]->place;
    if (axis == graph::kWhole) return own_.is_leader ? inputs[0] : prim::full_like(node, 0);
    Shape start(node.rank(), 0);
    start[axis] = node.shape()[axis] / own_.rows * own_.first;
    const Shape step(node.rank(), 1);
    return (task.kind == Kind::Take ? prim::slice : prim::pad)(inputs[0], start, step, shape);
  }

  const RankRows& own_;
  const RankPlan plan_;
  // A hash of the whole graph, by which ranks notice that their models differ.
  std::uint64_t tag_;
  graph::Graph part_;
  graph::Substitution parameters_;
  std::map<int, std::vector<const RankTask*>> rounds_;
  std::unordered_map<const RankTask*, Tensor> made_;
};

}  // namespace

graph::Graph partition(const graph::Graph& graph, std::size_t arguments, const RankRows& own) {
  const graph::InternalScope internal;
  // The rows of a table's gradient must leave loops and branches as rows, to travel as such.
  const graph::Graph whole = simplify(keep_rows_sparse(prune(simplify(merge_loops(graph)))));
  return RankRecorder(whole, arguments, own).record();
}

}  // namespace steppe::compile
