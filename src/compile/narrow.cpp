// A value that is only sliced is computed only where its slices lie, and so on up the graph.
#include <algorithm>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "graph/narrow_control.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;
using graph::Window;

// Whether the node would fuse with its user if no slice lay between them: a Pad or Concat is built
// in place, and an element-wise op joins the user's chain. A chain is slow on short runs, though.
bool fuses_if_narrowed(const Tensor& node, const Window& part) {
  constexpr std::int64_t kLeastRun = 128;
  if (node->op == Op::Pad || node->op == Op::Concat) return true;
  if (is_product_epilogue(node)) return false;
  std::int64_t run = 1;
  for (int axis = node.rank(); axis-- > 0 && part.step[axis] == 1;) {
    run *= part.shape[axis];
    if (part.shape[axis] < node.shape()[axis]) break;
  }
  return graph::is_elementwise(node->op) && run >= kLeastRun;
}

class Narrower {
 public:
  explicit Narrower(const graph::Graph& graph) : rewriter_(graph) {
    for (auto node = rewriter_.nodes().rbegin(); node != rewriter_.nodes().rend(); ++node) {
      if ((*node)->op == Op::Result) {
        results_of_[key((*node)->inputs[0])].push_back(*node);
      } else {
        graph::has_several_results((*node)->op) ? plan_control(*node) : plan_op(*node);
      }
    }
  }

  bool narrows_control() const { return !controls_.empty(); }

  graph::Graph run() {
    return rewriter_.run([&](const Tensor& node) {
      const auto found = parts_.find(key(node));
      if (found == parts_.end() || node->op == Op::Result) {
        return node->op == Op::Slice && parts_.contains(key(node->inputs[0]))
                   ? part_of(node->inputs[0], Window::of_slice(node))
                   : rewriter_.copy(node);
      }
      Tensors operands;
      for (std::size_t i = 0; i < node->inputs.size(); ++i)
        operands.push_back(part_of(node->inputs[i], found->second.operands[i]));
      if (node->op == Op::Slice) return operands[0];
      return graph::record_like(node, std::move(operands),
                                graph::has_several_results(node->op)
                                    ? controls_.at(key(node))
                                    : graph::narrowed_attributes(*key(node), found->second));
    });
  }

 private:
  struct Demand {
    Window hull;
    int uses = 0;
    bool are_alike = true;
  };

  void demand(const Tensor& value, const Window& part) {
    if ((!graph::may_narrow(value->op) && value->op != Op::Result) ||
        element_count(part.shape) == 0)
      return;
    Demand& all = demands_[key(value)];
    all.are_alike = all.are_alike && (all.uses == 0 || part.around(part) == all.hull);
    all.hull = part.around(all.uses++ == 0 ? part : all.hull);
  }

  // Null unless all its users take only a part.
  const Demand* demand_for(const Tensor& node) const {
    const auto found = demands_.find(key(node));
    return found != demands_.end() && found->second.uses == rewriter_.uses(node) ? &found->second
                                                                                 : nullptr;
  }

  void accept(const Tensor& node, graph::PartOfOp part) {
    for (std::size_t i = 0; i < part.operands.size(); ++i)
      demand(node->inputs[i], part.operands[i]);
    parts_[key(node)] = std::move(part);
  }

  void plan_op(const Tensor& node) {
    if (const Demand* asked = demand_for(node)) {
      const bool fuses = asked->are_alike && fuses_if_narrowed(node, asked->hull);
      if (auto part = graph::narrowing(*key(node), asked->hull, fuses || node->op == Op::Slice))
        return accept(node, std::move(*part));
    }
    if (node->op == Op::Slice) demand(node->inputs[0], Window::of_slice(node));
  }

  void plan_control(const Tensor& node) {
    const Tensors& results = results_of_[key(node)];
    if (std::ranges::none_of(results, [&](const Tensor& result) { return demand_for(result); }))
      return;
    graph::Needs wanted(node->results.size());
    for (const Tensor& result : results) {
      const Demand* asked = demand_for(result);
      std::optional<Window>& own = wanted[result->attributes.index];
      own = asked != nullptr && !own ? asked->hull : Window::whole(result.shape());
    }
    auto part = graph::narrow_control(node->op, node->attributes, node->inputs, wanted);
    if (!part) return;
    accept(node, {{}, std::move(part->operands)});
    controls_[key(node)] = std::move(part->attributes);
    for (const Tensor& result : results)
      parts_[key(result)] = {part->results[result->attributes.index]};
  }

  Tensor part_of(const Tensor& value, const Window& part) const {
    const auto found = parts_.find(key(value));
    return (found == parts_.end() ? part : found->second.result.locate(part)).of(rewriter_(value));
  }

  Rewriter rewriter_;
  graph::NodeMap<Demand> demands_;
  graph::NodeMap<Tensors> results_of_;
  graph::NodeMap<graph::PartOfOp> parts_;
  graph::NodeMap<graph::Attributes> controls_;
};

}  // namespace

graph::Graph narrow(const graph::Graph& graph) {
  Narrower narrower(graph);
  const graph::Graph narrowed = narrower.run();
  // A narrowed loop now equals the copy that its gradient has narrowed already, so the two can be
  // merged.
  return narrower.narrows_control() ? merge_loops(prune(simplify(narrowed))) : narrowed;
}

}  // namespace steppe::compile
