#include "compile/in_place.h"

#include <algorithm>
#include <map>

#include "graph/primitive.h"

namespace steppe::compile {

using graph::key;
using graph::Op;

namespace {

// A node may throw for a bad index, for ranks that disagree, or because it is interrupted.
bool may_throw(const Tensor& node) {
  if (node->op != Op::Cond) {
    return graph::can_fail(*key(node)) || node->op == Op::AllReduce ||
           graph::has_several_results(node->op);
  }
  const auto& branches = node->attributes.bodies;
  return std::any_of(branches.begin(), branches.end(), [](const auto& branch) {
    const Tensors nodes = graph::sorted_nodes(branch->results);
    return std::any_of(nodes.begin(), nodes.end(), may_throw);
  });
}

const graph::Node* source_of(const Tensor& value) {
  const graph::Node* node = key(value);
  while (graph::is_view(node->op)) node = key(node->inputs[0]);
  return node;
}

// Whether the node changes little of a value that exists anyway. With `atomic`, a node that may
// throw is not delayed.
bool is_worth_delaying(const Tensor& node, bool atomic) {
  return graph::primitive(node->op).updates_in_place && !graph::known_fill(node->inputs[0]) &&
         !(atomic && may_throw(node)) &&
         2 * graph::cost_of(*key(node)).elements <= static_cast<double>(node.size());
}

}  // namespace

std::size_t first_safe_entry(const std::vector<Tensors>& schedule, bool atomic,
                             const Tensors& checked_early) {
  graph::NodeSet checked, their_indices;
  for (const Tensor& scatter : checked_early) {
    checked.insert(key(scatter));
    their_indices.insert(key(scatter->inputs[1]));
  }
  const auto can_fail = [&](const Tensor& node) {
    return their_indices.contains(key(node)) ||
           (atomic && !checked.contains(key(node)) && may_throw(node));
  };
  std::size_t entry = schedule.size();
  while (entry > 0 && std::ranges::none_of(schedule[entry - 1], can_fail)) --entry;
  return entry;
}

std::vector<Tensors> delay_updates(std::vector<Tensors> schedule, bool atomic) {
  const auto delays = [&](const Tensors& entry) { return is_worth_delaying(entry[0], atomic); };
  if (std::ranges::none_of(schedule, delays)) return schedule;
  const std::size_t first_safe = first_safe_entry(schedule, atomic, {});
  graph::NodeMap<std::size_t> last_read;
  for (std::size_t i = 0; i < schedule.size(); ++i) {
    for (const Tensor& node : schedule[i]) {
      for (const Tensor& input : node->inputs) last_read[source_of(input)] = i;
    }
  }

  std::vector<Tensors> order;
  graph::NodeSet held;
  std::multimap<std::size_t, Tensor> due_after;
  const auto is_held = [&](const Tensor& node) { return held.contains(key(node)); };
  const auto release = [&](const Tensors& values) {
    if (std::ranges::none_of(values, is_held)) return;
    for (const Tensor& node :
         graph::sorted_nodes(values, [&](const Tensor& x) { return !is_held(x); })) {
      if (held.erase(key(node)) > 0) order.push_back({node});
    }
  };
  Tensors followers;
  for (std::size_t i = 0; i < schedule.size(); ++i) {
    const Tensor node = schedule[i][0];
    if ((graph::is_view(node->op) || node->op == Op::Concat) &&
        std::ranges::any_of(node->inputs, is_held)) {
      held.insert(key(node));
      followers.push_back(node);
    } else {
      for (const Tensor& member : schedule[i]) release(member->inputs);
      std::size_t due = i;
      if (delays(schedule[i])) {
        const graph::Node* const source = source_of(node->inputs[0]);
        due = last_read.at(source);
        if (first_safe > 0) due = std::max(due, first_safe - 1);
      }
      if (due > i) {
        held.insert(key(node));
        due_after.emplace(due, node);
      } else {
        order.push_back(std::move(schedule[i]));
      }
    }
    for (; !due_after.empty() && due_after.begin()->first <= i; due_after.erase(due_after.begin()))
      release({due_after.begin()->second});
  }
  release(followers);
  return order;
}

InPlace::InPlace(const std::vector<Tensors>& schedule, const Tensors& late_reads,
                 std::size_t first_safe_entry, bool stores_last)
    : first_safe_entry_(first_safe_entry) {
  for (std::size_t entry = 0; entry < schedule.size(); ++entry) {
    for (std::size_t i = 0; i < schedule[entry].size(); ++i) {
      const Tensor& node = schedule[entry][i];
      const Op op = node->op;
      positions_[key(node)] = {entry, stores_last ? schedule[entry].size() : i};
      for (std::size_t operand = 0; operand < node->inputs.size(); ++operand) {
        const auto is_operand = [&](const Tensor& input) {
          return input.is(node->inputs[operand]);
        };
        const bool in_step =
            graph::is_elementwise(op) || (graph::primitive(op).updates_in_place && operand == 0) ||
            (op == Op::Dot && operand == 2) ||
            (op == Op::Cond && operand > 0 &&
             std::count_if(node->inputs.begin(), node->inputs.end(), is_operand) == 1);
        add_read(node->inputs[operand], {{entry, i}, in_step});
      }
    }
  }
  for (const Tensor& result : late_reads) add_read(result, {{schedule.size(), 0}, false});
}

void InPlace::add_read(Tensor value, Read read) {
  for (; graph::is_view(value->op); value = value->inputs[0]) read.element_by_element = false;
  if (value->op == Op::Parameter) reads_[key(value)].push_back(read);
}

bool InPlace::allows(const Tensor& value, const Tensor& parameter) const {
  const Tensor& writer = value->op == Op::Result ? value->inputs[0] : value;
  const Op op = writer->op;
  const Position at = positions_.at(key(writer));
  const bool writes_in_one_go = graph::is_elementwise(op) || op == Op::Dot ||
                                graph::primitive(op).updates_in_place || op == Op::Cond;
  if (!writes_in_one_go || at.first < first_safe_entry_) return false;
  const auto reads = reads_.find(key(parameter));
  return reads == reads_.end() ||
         std::all_of(reads->second.begin(), reads->second.end(), [&](const Read& read) {
           return read.position.first < at.first ||
                  (read.position <= at && read.element_by_element);
         });
}

}  // namespace steppe::compile
