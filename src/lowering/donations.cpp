#include "lowering/donations.h"

#include <algorithm>
#include <limits>

#include "graph/primitive.h"

namespace steppe::lowering {

using graph::key;
using graph::Op;

// Follows the schedule, and keeps for each owner the reads of its memory that are still to come.
class Donations::Search {
 public:
  Search(Donations& found, const graph::Graph& graph, const std::vector<Tensors>& schedule,
         const Sinks& sinks, std::size_t first_safe_entry, bool can_undo)
      : found_(found), first_safe_entry_(first_safe_entry), can_undo_(can_undo) {
    for (std::size_t entry = 0; entry < schedule.size(); ++entry) {
      for (const Tensor& node : schedule[entry]) note_reads_of(node, entry);
    }
    for (std::size_t i = 0; i < sinks.size(); ++i) {
      const Sink& sink = sinks[i];
      if (!sink.overwrites()) {
        note_delivery(graph.results[i]);
        continue;
      }
      note_read({graph.results[i], kAtTheEnd});
      const Tensor& parameter = graph.parameters[sink.parameter];
      writable_[key(parameter)].push_back(sink.part.value_or(whole_box(parameter.shape())));
    }
    for (std::size_t entry = 0; entry < schedule.size(); ++entry) visit(schedule[entry][0], entry);
  }

 private:
  static constexpr std::size_t kAtTheEnd = std::numeric_limits<std::size_t>::max();

  struct Read {
    Tensor value;
    std::size_t entry;
    // Null for a result.
    const graph::Node* reader = nullptr;
    int operand = 0;
  };

  void note_read(const Read& read) { reads_[key(under_views(read.value))].push_back(read); }

  // Pins a value that is wanted in a result or a join: it may be computed there, and must then not
  // be overwritten. A guest, or a part of a value, is copied there instead and needs no pin.
  void note_delivery(Tensor value) {
    while (value->op == Op::Reshape || value->op == Op::Transpose ||
           (value->op == Op::Slice && value.shape() == value->inputs[0].shape()))
      value = value->inputs[0];
    if (value->op != Op::Parameter) pinned_.insert(key(value));
  }

  void note_reads_of(const Tensor& node, std::size_t entry) {
    if (node->op == Op::Result) results_[key(node->inputs[0])].push_back(node);
    if (graph::is_view(node->op) || node->op == Op::Result) return;
    for (int i = 0; i < node->inputs.size(); ++i) {
      note_read({node->inputs[i], entry, key(node), i});
      if (node->op == Op::Concat || node->op == Op::Pad) note_delivery(node->inputs[i]);
    }
  }

  void visit(const Tensor& node, std::size_t entry) {
    if (node->op == Op::Concat) {
      const auto is_saved = [&](const Tensor& part) { return saved_.contains(key(part)); };
      if (std::ranges::none_of(node->inputs, is_saved) && found_.aliases_.rejoin(node))
        move_in(node);
      return;
    }
    if (!graph::has_several_results(node->op) && !graph::primitive(node->op).updates_in_place)
      return;
    std::vector<std::pair<Tensor, Takeover>> granted;
    for (const Takeover& takeover : takeovers_of(*key(node))) {
      const Tensor result =
          graph::has_several_results(node->op) ? only_result(node, takeover.result) : node;
      if (result && grant(node, entry, takeover)) granted.emplace_back(result, takeover);
    }
    for (const auto& [result, takeover] : granted) {
      found_.aliases_.take_over(result, node->inputs[takeover.operand], takeover.box);
      move_in(result);
    }
  }

  // The Result node for that result of a loop or branch. Empty unless there is exactly one.
  Tensor only_result(const Tensor& control, int index) {
    const Tensors& all = results_[key(control)];
    const auto picks = [&](const Tensor& result) { return result->attributes.index == index; };
    return std::ranges::count_if(all, picks) == 1 ? *std::ranges::find_if(all, picks) : Tensor();
  }

  bool may_write(const Tensor& owner, const Box& box, bool is_safe) {
    if (owner->op == Op::Parameter) {
      const auto holds = [&](const Box& allowed) { return contains(allowed, box); };
      return is_safe && std::ranges::any_of(writable_[key(owner)], holds);
    }
    if (owner->op == Op::Result && !only_result(owner->inputs[0], owner->attributes.index))
      return false;
    return !owner->inputs.empty() && !pinned_.contains(key(owner));
  }

  bool meets(const Read& read, const Box& written) const {
    const Alias alias = found_.aliases_.of(read.value);
    if (!overlap(alias.box, written)) return false;
    return read.reader == nullptr ||
           std::ranges::any_of(parts_read(*read.reader, read.operand), [&](const Box& part) {
             return overlap(alias.part(read.value.shape(), part).box, written);
           });
  }

  bool grant(const Tensor& node, std::size_t entry, const Takeover& takeover) {
    const Tensor& base = node->inputs[takeover.operand];
    const Alias alias = found_.aliases_.of(base);
    const Box written = alias.part(base.shape(), takeover.written).box;
    // A branch makes its own checks before it writes.
    const bool is_safe = entry + (node->op == Op::Cond ? 1 : 0) >= first_safe_entry_;
    // A view that reshapes by copying would be written back later, which nothing undoes.
    const bool is_undoable = can_undo_ && node->op == Op::UpdateSlice &&
                             2 * node->inputs[1].size() <= base.size() && alias.in_order &&
                             (alias.box.count == alias.owner.shape() ||
                              long_axes(alias.box.count) == long_axes(base.shape()));
    if (base.size() == 0 || alias.repeats || saved_.contains(key(base)) ||
        !may_write(alias.owner, written, is_safe || is_undoable))
      return false;

    std::vector<Read>& reads = reads_[key(alias.owner)];
    std::erase_if(reads, [&](const Read& read) {
      return read.entry < entry || saved_.contains(key(read.value));
    });
    Tensors to_save;
    std::int64_t elements = 0;
    for (const Read& read : reads) {
      if (read.entry == entry && read.operand == takeover.operand) continue;
      if (!meets(read, written)) continue;
      if (std::ranges::any_of(to_save, [&](const Tensor& value) { return value.is(read.value); }))
        continue;
      to_save.push_back(read.value);
      elements += read.value.size();
      if (2 * elements > element_count(takeover.box.count)) return false;
    }
    // A loop's operand that it already takes over cannot be moved.
    const Grants* const earlier = found_.of(node);
    for (const Tensor& value : to_save) {
      const auto takes = [&](const Takeover& other) {
        return node->inputs[other.operand].is(value);
      };
      if (earlier != nullptr && std::ranges::any_of(earlier->takeovers, takes)) return false;
    }
    Grants& grants = found_.grants_[key(node)];
    grants.takeovers.push_back(takeover);
    grants.needs_undo = !is_safe && alias.owner->op == Op::Parameter;
    for (const Tensor& value : to_save) {
      saved_.insert(key(value));
      grants.saved.push_back(value);
    }
    return true;
  }

  void move_in(const Tensor& guest) {
    const Tensor owner = found_.aliases_.of(guest).owner;
    const std::vector<Read> own = std::move(reads_[key(guest)]);
    std::vector<Read>& reads = reads_[key(owner)];
    reads.insert(reads.end(), own.begin(), own.end());
    found_.newest_[key(owner)] = guest;
  }

  Donations& found_;
  std::size_t first_safe_entry_;
  bool can_undo_;
  graph::NodeMap<std::vector<Read>> reads_;
  graph::NodeMap<std::vector<Box>> writable_;
  graph::NodeMap<Tensors> results_;
  graph::NodeSet pinned_, saved_;
};

Donations::Donations(const graph::Graph& graph, const std::vector<Tensors>& schedule,
                     const Sinks& sinks, std::size_t first_safe_entry, bool can_undo) {
  const auto may_update = [](const Tensors& entry) {
    const Op op = entry[0]->op;
    return graph::primitive(op).updates_in_place ||
           (graph::has_several_results(op) && !takeovers_of(*key(entry[0])).empty());
  };
  if (std::ranges::any_of(schedule, may_update))
    Search(*this, graph, schedule, sinks, first_safe_entry, can_undo);
}

const Donations::Grants* Donations::of(const Tensor& node) const {
  const auto found = grants_.find(key(node));
  return found == grants_.end() ? nullptr : &found->second;
}

bool Donations::is_newest(const Tensor& guest) const {
  return newest_.at(key(aliases_.of(guest).owner)).is(guest);
}

}  // namespace steppe::lowering
