// The gradient of a loop is two loops: the same one again, stacking residuals too, and one that
// takes the same positions the other way. The compiler merges the first with the original.
#include "autodiff/loop_gradient.h"

#include <algorithm>

#include "autodiff/backprop.h"
#include "autodiff/residuals.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "graph/scan_parts.h"
#include "graph/traverse.h"

namespace steppe::autodiff {
namespace {

using graph::joined;
using graph::key;
using graph::NodeSet;
using graph::part_of;
using graph::ScanParts;

// The nodes that a change in a wanted operand reaches, over any number of steps.
NodeSet varied_nodes(const ScanParts& scan, const Tensors& nodes, const std::vector<bool>& wanted) {
  NodeSet varied;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) varied.insert(key(scan.body.parameters[i]));
  }
  for (bool grew = true; grew;) {
    for (const Tensor& node : nodes) {
      for (const Tensor& input : node->inputs) {
        if (varied.contains(key(input)) && carries_gradient(node)) varied.insert(key(node));
      }
    }
    grew = false;
    for (int i = 0; i < scan.layout.carries; ++i) {
      if (varied.contains(key(scan.body.results[i]))) {
        grew = varied.insert(key(scan.body.parameters[i])).second || grew;
      }
    }
  }
  return varied;
}

// For each of the body's results, whether a cotangent reaches it at some step.
std::vector<bool> seeded_results(const ScanParts& scan, const Tensors& cotangents) {
  std::vector<bool> seeded;
  for (const Tensor& cotangent : cotangents) seeded.push_back(static_cast<bool>(cotangent));
  for (bool grew = true; grew;) {
    Tensors roots;
    for (std::size_t i = 0; i < seeded.size(); ++i) {
      if (seeded[i]) roots.push_back(scan.body.results[i]);
    }
    NodeSet reached;
    for (const Tensor& node :
         graph::sorted_nodes(roots, [](const Tensor& x) { return !carries_gradient(x); })) {
      reached.insert(key(node));
    }
    grew = false;
    for (int i = 0; i < scan.layout.carries; ++i) {
      if (seeded[i] || !reached.contains(key(scan.body.parameters[i]))) continue;
      seeded[i] = grew = true;
    }
  }
  return seeded;
}

// Values inside the backward body, each with the outer value that feeds it.
struct Feeds {
  Tensors inner;
  Tensors outer;

  void add(const Tensor& inside, const Tensor& outside) {
    inner.push_back(inside);
    outer.push_back(outside);
  }
};

class BackwardLoop {
 public:
  BackwardLoop(ScanParts forward, const Tensors& cotangents, const std::vector<bool>& wanted)
      : forward_(std::move(forward)), nodes_(graph::sorted_nodes(forward_.body.results)) {
    differentiate_body(cotangents, wanted);
  }

  // Records the backward loop. `stacks` are residuals that have been stacked already, keyed by the
  // body's nodes.
  Tensors record(graph::NodeMap<Tensor> stacks = {}) {
    Tensors gradients(forward_.operands.size());
    if (results_.empty()) return gradients;
    feed_forward_values(std::move(stacks));
    const bool is_while = forward_.op == graph::Op::While;
    const Tensors outputs = graph::record_scan(
        graph::hoist_invariants(is_while ? graph::with_count(closed(), steps_taken()) : closed()));
    for (std::size_t i = 0; i < results_.size(); ++i)
      gradients[operand_of_result_[i]] = outputs[is_while ? i + 1 : i];
    return gradients;
  }

  LoopNeeds needs() {
    nodes_ = with_merged_copies(nodes_, results_, /*with_loops=*/false);
    LoopNeeds found{operand_of_result_};
    for (const Tensor& residual : residuals({})) found.residual_bytes += residual.spec().bytes();
    return found;
  }

  graph::NodeMap<Tensor> record_residuals() const { return stack(residuals({})); }

 private:
  // Leaves `results_` in terms of the forward body's own nodes and of new cotangent parameters.
  void differentiate_body(const Tensors& cotangents, const std::vector<bool>& wanted) {
    const graph::ScanLayout& layout = forward_.layout;
    const graph::Graph& body = forward_.body;
    const NodeSet varied = varied_nodes(forward_, nodes_, wanted);
    const std::vector<bool> seeded = seeded_results(forward_, cotangents);
    const graph::InternalScope internal;

    Tensors seeds(body.results.size());
    Tensors sources(body.parameters.size());
    for (int i = 0; i < body.results.size(); ++i) {
      const bool is_carry = i < layout.carries;
      if (!seeded[i] || !varied.contains(key(is_carry ? body.parameters[i] : body.results[i]))) {
        continue;
      }
      seeds[i] = graph::parameter(body.results[i].spec());
      const Tensor& given = cotangents[i];
      Feeds& feeds = is_carry ? carries_ : i < layout.first_sum() ? xs_ : invariants_;
      feeds.add(seeds[i], given ? given : prim::full_like(seeds[i], 0));
      if (is_carry) sources[i] = body.parameters[i];
    }
    for (int i = layout.carries; i < sources.size(); ++i) {
      if (wanted[i]) sources[i] = body.parameters[i];
    }

    const Tensors found = backpropagate(body.results, seeds, sources);
    for (int i = 0; i < sources.size(); ++i) {
      if (!found[i] && !(i < layout.carries && sources[i])) continue;
      results_.push_back(found[i] ? found[i] : prim::full_like(sources[i], 0));
      operand_of_result_.push_back(i);
      if (i >= layout.carries && i < layout.first_invariant()) ++ys_;
    }
  }

  Tensor steps_taken() const {
    return graph::has_count(forward_)
               ? forward_.operands[0]
               : graph::record_scan(graph::with_steps_summed(forward_)).back();
  }

  void feed_forward_values(graph::NodeMap<Tensor> stacks) {
    const graph::ScanLayout& layout = forward_.layout;
    const Tensors& parameters = forward_.body.parameters;
    for (int i = layout.carries; i < parameters.size(); ++i) {
      (i < layout.first_invariant() ? xs_ : invariants_).add(parameters[i], forward_.operands[i]);
    }
    if (stacks.empty() || !residuals(stacks).empty()) {
      nodes_ = with_merged_copies(nodes_, results_, /*with_loops=*/false);
      stacks = stack(residuals({}));
    }
    for (const Tensor& node : nodes_) {
      if (stacks.contains(key(node))) xs_.add(node, stacks.at(key(node)));
    }
  }

  // What must be stacked beyond `stacks`.
  Tensors residuals(const graph::NodeMap<Tensor>& stacks) const {
    Tensors given = part_of(forward_.body.parameters, forward_.layout.carries);
    std::ranges::copy_if(nodes_, std::back_inserter(given),
                         [&](const Tensor& node) { return stacks.contains(key(node)); });
    return choose_residuals(nodes_, results_, given);
  }

  graph::NodeMap<Tensor> stack(const Tensors& residuals) const {
    if (residuals.empty()) return {};
    const int carries = forward_.layout.carries;
    ScanParts again = forward_;
    again.body.results = joined(part_of(forward_.body.results, 0, carries), residuals);
    again.layout.ys = static_cast<int>(residuals.size());
    const Tensors stacked = graph::record_scan(again);
    graph::NodeMap<Tensor> stacks;
    for (std::size_t i = 0; i < residuals.size(); ++i)
      stacks[key(residuals[i])] = stacked[carries + i];
    return stacks;
  }

  ScanParts closed() const {
    const graph::InternalScope internal;
    const Tensors inner = joined(carries_.inner, xs_.inner, invariants_.inner);
    const Tensors parameters = graph::parameters_like(inner);
    return {joined(carries_.outer, xs_.outer, invariants_.outer),
            {forward_.layout.length, !forward_.layout.reverse,
             static_cast<int>(carries_.inner.size()), static_cast<int>(xs_.inner.size()), ys_},
            {parameters, graph::Substitution(inner, parameters).rebuild_all(results_)}};
  }

  const ScanParts forward_;
  Tensors nodes_;

  Feeds carries_, xs_, invariants_;
  // The cotangents of the forward carries, xs and invariants: the backward carries, ys and sums.
  Tensors results_;
  std::vector<int> operand_of_result_;
  int ys_ = 0;
};

}  // namespace

Tensors loop_gradient(const ScanParts& loop, const Tensors& cotangents,
                      const std::vector<bool>& wanted) {
  return BackwardLoop(loop, cotangents, wanted).record();
}

LoopNeeds needs_of_gradient(const ScanParts& loop, const Tensors& cotangents,
                            const std::vector<bool>& wanted) {
  return BackwardLoop(loop, cotangents, wanted).needs();
}

Tensors scan_gradient(const ControlBackward& backward) {
  BackwardLoop loop(graph::parts_of_scan(backward.attributes, backward.inputs), backward.cotangents,
                    backward.wanted);
  return backward.early != nullptr ? loop.record(backward.early->stacks) : loop.record();
}

graph::NodeMap<Tensor> scan_residuals(const ControlBackward& backward) {
  return BackwardLoop(graph::parts_of_scan(backward.attributes, backward.inputs),
                      backward.cotangents, backward.wanted)
      .record_residuals();
}

}  // namespace steppe::autodiff
