#include "autodiff/backprop.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "autodiff/common_subexpressions.h"
#include "autodiff/cotangent_sum.h"
#include "autodiff/repeated_operands.h"
#include "graph/context.h"
#include "graph/general_forms.h"
#include "graph/labels.h"
#include "graph/narrow_control.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/state_lock.h"
#include "graph/traverse.h"

namespace steppe::autodiff {
namespace {

using graph::Op;

bool is_pad(const Tensor& cotangent) {
  const graph::StateLock lock;  // It may be a user's tensor, which another thread is reading.
  return cotangent->op == Op::Pad;
}

// What each custom gradient has returned, by the id of its node.
using CustomResults = std::unordered_map<std::uint64_t, Tensors>;

// One backward pass over a list of recorded ops. With `narrows`, an op of whose result only a slice
// was used is differentiated on that slice alone: see graph/narrowing.h.
class Backpropagation {
 public:
  Backpropagation(const std::vector<Recorded>& ops, const std::vector<Source>& sources,
                  bool is_recorded, bool narrows, CustomResults& custom_results)
      : is_recorded_(is_recorded), narrows_(narrows), custom_results_(custom_results) {
    std::unordered_set<std::uint64_t> alone;
    for (const Source& source : sources) {
      active_.insert(source.begin(), source.end());
      if (source.size() == 1) alone.insert(source[0]);
    }
    sources_ = active_;
    // The reads of a variable share one sum of cotangents, except a read that is also a source by
    // itself.
    for (const Source& source : sources) {
      std::optional<std::uint64_t> first;
      for (const std::uint64_t id : source) {
        if (alone.contains(id)) continue;
        if (first) shares_total_of_[id] = *first;
        first = first.value_or(id);
      }
    }
    for (const Recorded& op : ops) {
      if (std::any_of(op.inputs.begin(), op.inputs.end(),
                      [&](const Tensor& input) { return is_active(input); })) {
        active_.insert(op.node->id);
      }
    }
    if (!is_recorded) shares_total_of_.merge(find_common_subexpressions(ops, sources, active_));
  }

  Tensors run(const std::vector<Recorded>& ops, const Tensors& targets, const Tensors& seeds,
              const std::vector<Source>& sources) {
    for (std::size_t i = 0; i < targets.size(); ++i) add(targets[i], seeds[i]);
    for (auto op = ops.rbegin(); op != ops.rend(); ++op) pass_through(*op);
    Tensors cotangents;
    for (const Source& source : sources) {
      Tensors terms;
      for (const std::uint64_t id : source) {
        if (Tensor term = total(id)) terms.push_back(std::move(term));
      }
      cotangents.push_back(sum_cotangents(terms));
    }
    return cotangents;
  }

  // Whether narrowing has left an operand with no cotangent, where the whole op would have given it
  // zeros.
  bool has_left_out() const { return has_left_out_; }

 private:
  void add(const Tensor& node, Tensor cotangent) {
    if (!cotangent || !is_active(node)) return;
    const auto shared = shares_total_of_.find(node->id);
    Tensors& terms = terms_[shared == shares_total_of_.end() ? node->id : shared->second];
    // Adding at once frees each term early. The gradients of slices, which are Pads, are collected
    // instead, so that sum_cotangents can concatenate them.
    if (!terms.empty() && !is_pad(terms.back()) && !is_pad(cotangent)) {
      terms.back() = prim::add(terms.back(), cotangent);
    } else {
      terms.push_back(std::move(cotangent));
    }
  }

  Tensor total(std::uint64_t id) {
    const auto found = terms_.find(id);
    if (found == terms_.end()) return {};
    found->second = {sum_cotangents(found->second)};
    return found->second[0];
  }

  void pass_through(const Recorded& op) {
    const graph::LabelScope label(graph::backward_label(op.node->label));
    if (graph::has_several_results(op.op)) return pass_through_control(op);
    const Tensor cotangent = total(op.node->id);
    if (!cotangent) return;
    if (op.op == Op::Result) {
      std::vector<Tensors>& results = result_terms_[op.inputs[0]->id];
      results.resize(op.inputs[0]->results.size());
      results[op.node->attributes.index].push_back(cotangent);
      return;
    }
    if (pass_through_part(op, cotangent) || pass_through_repeated_operand(op, cotangent)) return;
    for (int i = 0; i < op.inputs.size(); ++i) {
      if (!is_active(op.inputs[i])) continue;
      add(op.inputs[i], graph::primitive(op.op).gradient(
                            {op.node->attributes, op.inputs, op.node, cotangent, i}));
    }
  }

  bool is_active(const Tensor& node) const { return active_.contains(node->id); }

  // Where only a slice of a result was used, differentiates the op narrowed to that slice. False if
  // the cotangent is not the gradient of a slice, or the op cannot be narrowed.
  bool pass_through_part(const Recorded& op, const Tensor& cotangent) {
    if (!narrows_ || cotangent->id < first_own_id_ || !graph::may_narrow(op.op) ||
        graph::wants_general_forms)
      return false;
    graph::StateLock lock;
    if (cotangent->op != Op::Pad) return false;
    const graph::Window used = graph::Window::of_pad(cotangent);
    const Tensor inner = cotangent->inputs[0];
    lock.release();
    // The recorded node may have been evaluated, and have lost its operands.
    graph::Node node(op.op, op.inputs, op.node->shared_attributes);
    node.spec = op.node.spec();
    const auto part = graph::narrowing(node, used);
    if (!part) return false;

    Tensors inputs;
    for (int i = 0; i < op.inputs.size(); ++i) inputs.push_back(part->operands[i].of(op.inputs[i]));
    const graph::Attributes attributes = graph::narrowed_attributes(node, *part);
    const Tensor output = part->result.of(op.node);
    const Tensor own = part->result.locate(used).placed(inner, part->result.shape);
    for (int i = 0; i < op.inputs.size(); ++i) {
      if (!is_active(op.inputs[i])) continue;
      has_left_out_ |= inputs[i].size() == 0;
      if (inputs[i].size() == 0) continue;
      if (const Tensor term =
              graph::primitive(op.op).gradient({attributes, inputs, output, own, i}))
        add(op.inputs[i], part->operands[i].placed(term, op.inputs[i].shape()));
    }
    return true;
  }

  // See repeated_operands.h. It skips nodes, so it cannot be used while an outer tape records,
  // which might want their gradients.
  bool pass_through_repeated_operand(const Recorded& op, const Tensor& cotangent) {
    if (op.op != Op::Dot || is_recorded_) return false;
    const auto active = [&](const Tensor& node) { return is_active(node); };
    const auto terms = gradient_of_repeated_operand(op, cotangent, active, [&](const Tensor& node) {
      return !sources_.contains(node->id) &&
             is_active(node) == std::ranges::any_of(node->inputs, active);
    });
    for (const auto& [value, term] : terms) add(value, term);
    return !terms.empty();
  }

  void pass_through_control(const Recorded& op) {
    const auto found = result_terms_.find(op.node->id);
    if (found == result_terms_.end()) return;
    Tensors cotangents;
    for (const Tensors& terms : found->second) cotangents.push_back(sum_cotangents(terms));
    std::vector<bool> wanted;
    for (const Tensor& input : op.inputs) wanted.push_back(is_active(input));
    Tensors inputs = op.inputs;
    const std::optional<graph::PartOfControl> part = narrow_to_use(op, inputs, cotangents);
    const Tensors results = control_gradient(op, {part ? part->attributes : op.node->attributes,
                                                  inputs, cotangents, wanted, op.early.get()});
    for (std::size_t i = 0; i < results.size(); ++i) {
      has_left_out_ |= part && wanted[i] && !results[i];
      add(op.inputs[i], part && results[i]
                            ? part->operands[i].placed(results[i], op.inputs[i].shape())
                            : results[i]);
    }
  }

  Tensors control_gradient(const Recorded& op, const ControlBackward& backward) {
    switch (op.op) {
      case Op::Scan: return scan_gradient(backward);
      case Op::While: return while_gradient(backward);
      case Op::Cond: return cond_gradient(backward);
      case Op::Call: return call_gradient(backward);
      default: break;
    }
    // A custom gradient is the user's code, and may have side effects. A second pass asks only
    // which operands get a cotangent, so it takes what the first was given.
    const auto found = custom_results_.find(op.node->id);
    if (found != custom_results_.end()) return found->second;
    return custom_results_[op.node->id] = call_custom_gradient(backward);
  }

  // The same as pass_through_part, for a loop or a branch. If that can be narrowed, this slices
  // `inputs` and `cotangents` to match.
  std::optional<graph::PartOfControl> narrow_to_use(const Recorded& op, Tensors& inputs,
                                                    Tensors& cotangents) const {
    if (!narrows_ || op.early != nullptr) return std::nullopt;
    graph::Needs used(cotangents.size());
    Tensors inner = cotangents;
    for (std::size_t i = 0; i < cotangents.size(); ++i) {
      const Tensor& cotangent = cotangents[i];
      if (!cotangent) continue;
      const graph::StateLock lock;
      const bool is_part = cotangent->id >= first_own_id_ && cotangent->op == Op::Pad;
      used[i] =
          is_part ? graph::Window::of_pad(cotangent) : graph::Window::whole(cotangent.shape());
      if (is_part) inner[i] = cotangent->inputs[0];
    }
    auto part = graph::narrow_control(op.op, op.node->attributes, inputs, used);
    if (!part) return std::nullopt;
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = part->operands[i].of(inputs[i]);
    for (std::size_t i = 0; i < cotangents.size(); ++i) {
      const graph::Window& result = part->results[i];
      if (const auto& own = used[i])
        cotangents[i] = result.locate(*own).placed(inner[i], result.shape);
    }
    return part;
  }

  // Nodes with smaller ids were recorded before this pass, by the caller.
  const std::uint64_t first_own_id_ = graph::next_node_id();
  bool is_recorded_, narrows_, has_left_out_ = false;
  CustomResults& custom_results_;
  std::unordered_set<std::uint64_t> sources_;
  // The nodes that depend on a source.
  std::unordered_set<std::uint64_t> active_;
  std::unordered_map<std::uint64_t, std::uint64_t> shares_total_of_;
  std::unordered_map<std::uint64_t, Tensors> terms_;
  std::unordered_map<std::uint64_t, std::vector<Tensors>> result_terms_;
};

}  // namespace

bool carries_gradient(const Tensor& node) {
  if (graph::has_several_results(node->op)) return true;
  return is_float(node.dtype()) &&
         (node->op == Op::Result || graph::primitive(node->op).gradient != nullptr);
}

Tensors backpropagate(const std::vector<Recorded>& ops, const Tensors& targets,
                      const Tensors& seeds, const std::vector<Source>& sources, bool is_recorded) {
  CustomResults custom_results;
  Backpropagation pass(ops, sources, is_recorded, /*narrows=*/true, custom_results);
  Tensors cotangents = pass.run(ops, targets, seeds, sources);
  const auto is_missing = [](const Tensor& cotangent) { return !cotangent; };
  if (!pass.has_left_out() || std::ranges::none_of(cotangents, is_missing)) return cotangents;
  // A source that only narrowing has cut off must get zeros, and not nothing. A second pass without
  // narrowing finds such sources. Its nodes are never computed.
  const Tensors whole =
      Backpropagation(ops, sources, is_recorded, /*narrows=*/false, custom_results)
          .run(ops, targets, seeds, sources);
  for (std::size_t i = 0; i < whole.size(); ++i) {
    if (whole[i] && !cotangents[i]) cotangents[i] = prim::full_like(whole[i], 0);
  }
  return cotangents;
}

Tensors backpropagate(const Tensors& targets, const Tensors& seeds, const Tensors& sources) {
  std::vector<Recorded> ops;
  for (const Tensor& node : graph::sorted_nodes(targets)) {
    if (carries_gradient(node)) ops.push_back({node->op, node, node->inputs});
  }
  std::vector<Source> ids;
  for (const Tensor& source : sources) ids.push_back(source ? Source{source->id} : Source{});
  return backpropagate(ops, targets, seeds, ids);
}

}  // namespace steppe::autodiff
