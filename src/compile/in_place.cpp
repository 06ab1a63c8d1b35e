#include "compile/in_place.h"

#include <algorithm>

namespace steppe::compile {

using graph::key;
using graph::Op;

namespace {

// By a bad index, by ranks that disagree, or by being interrupted.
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

}  // namespace

InPlace::InPlace(const std::vector<Tensors>& schedule, const Tensors& late_reads, bool atomic,
                 const Tensors& checked_early, bool stores_last) {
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
            graph::is_elementwise(op) || (op == Op::Scatter && operand == 0) ||
            (op == Op::Dot && operand == 2) ||
            (op == Op::Cond && operand > 0 &&
             std::count_if(node->inputs.begin(), node->inputs.end(), is_operand) == 1);
        add_read(node->inputs[operand], {{entry, i}, in_step});
      }
      const auto is_node = [&](const Tensor& scatter) { return scatter.is(node); };
      const auto indexed_by_node = [&](const Tensor& scatter) {
        return scatter->inputs[1].is(node);
      };
      const bool can_fail =
          (atomic && may_throw(node) &&
           std::none_of(checked_early.begin(), checked_early.end(), is_node)) ||
          std::any_of(checked_early.begin(), checked_early.end(), indexed_by_node);
      if (can_fail) first_safe_entry_ = entry + 1;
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
  const bool writes_in_one_go =
      graph::is_elementwise(op) || op == Op::Dot || op == Op::Scatter || op == Op::Cond;
  if (!writes_in_one_go || at.first < first_safe_entry_) return false;
  const auto reads = reads_.find(key(parameter));
  return reads == reads_.end() ||
         std::all_of(reads->second.begin(), reads->second.end(), [&](const Read& read) {
           return read.position.first < at.first ||
                  (read.position <= at && read.element_by_element);
         });
}

}  // namespace steppe::compile
