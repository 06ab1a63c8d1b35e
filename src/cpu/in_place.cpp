#include "cpu/in_place.h"

#include <algorithm>

namespace steppe::cpu {

using graph::key;
using graph::Op;

InPlace::InPlace(const std::vector<Tensors>& schedule, const Tensors& late_reads, bool atomic,
                 const Tensors& checked_early) {
  for (std::size_t entry = 0; entry < schedule.size(); ++entry) {
    for (std::size_t i = 0; i < schedule[entry].size(); ++i) {
      const Tensor& node = schedule[entry][i];
      const Op op = node->op;
      positions_[key(node)] = {entry, i};
      for (std::size_t operand = 0; operand < node->inputs.size(); ++operand) {
        const bool in_step = graph::is_elementwise(op) || (op == Op::Scatter && operand == 0) ||
                             (op == Op::Dot && operand == 2);
        add_read(node->inputs[operand], {{entry, i}, in_step});
      }
      const auto is_node = [&](const Tensor& scatter) { return scatter.is(node); };
      const auto indexed_by_node = [&](const Tensor& scatter) {
        return scatter->inputs[1].is(node);
      };
      const bool can_fail =
          op == Op::Gather || graph::has_several_results(op) ||
          (op == Op::Scatter &&
           std::none_of(checked_early.begin(), checked_early.end(), is_node)) ||
          std::any_of(checked_early.begin(), checked_early.end(), indexed_by_node);
      if (atomic && can_fail) first_safe_entry_ = entry + 1;
    }
  }
  for (const Tensor& result : late_reads) add_read(result, {{schedule.size(), 0}, false});
}

void InPlace::add_read(Tensor value, Read read) {
  for (; graph::is_view(value->op); value = value->inputs[0]) read.element_by_element = false;
  if (value->op == Op::Parameter) reads_[key(value)].push_back(read);
}

bool InPlace::allows(const Tensor& writer, const Tensor& parameter) const {
  const Op op = writer->op;
  const Position at = positions_.at(key(writer));
  const bool writes_in_one_go = graph::is_elementwise(op) || op == Op::Dot || op == Op::Scatter;
  if (!writes_in_one_go || at.first < first_safe_entry_) return false;
  const auto reads = reads_.find(key(parameter));
  return reads == reads_.end() ||
         std::all_of(reads->second.begin(), reads->second.end(), [&](const Read& read) {
           return read.position.first < at.first ||
                  (read.position <= at && read.element_by_element);
         });
}

}  // namespace steppe::cpu
