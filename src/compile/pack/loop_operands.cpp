#include "compile/pack/loop_operands.h"

#include <algorithm>
#include <map>

#include "compile/forms/arranging.h"
#include "graph/prim.h"
#include "graph/traverse.h"
#include "graph/vectorize.h"

namespace steppe::compile {
namespace {

using graph::joined;
using graph::key;
using graph::Op;
using graph::part_of;
using Positions = std::vector<std::size_t>;

enum class Role : std::uint8_t { Carry, X, Invariant };

Tensors at_positions(const Tensors& values, const Positions& positions) {
  Tensors chosen;
  for (const std::size_t position : positions) chosen.push_back(values[position]);
  return chosen;
}

Tensor member_of(const Tensor& pack, std::size_t index) {
  return prim::reshape(prim::slice_axis(pack, 0, static_cast<std::int64_t>(index), 1),
                       part_of(pack.shape(), 1));
}

class OperandPacker {
 public:
  explicit OperandPacker(const graph::ScanParts& scan)
      : old_(scan), new_{{}, scan.layout, {}, scan.op} {}

  Tensors record() {
    const std::vector<Positions> packs = find_packs();
    Tensors arguments(old_.operands.size());
    new_.layout.carries = new_.layout.xs = 0;
    for (const Positions& pack : packs) add_operand(pack, arguments);
    const Tensors results = graph::inline_graph(old_.body, arguments);

    for (int i = 0; i < new_.layout.carries; ++i) {
      const Tensors next = at_positions(results, packs[i]);
      new_.body.results.push_back(next.size() == 1 ? next[0] : stacked(next));
    }
    const std::size_t first_y = old_.layout.carries;
    const std::size_t first_sum = old_.layout.first_sum();
    Positions sources = add_results(part_of(results, first_y, first_sum));
    new_.layout.ys = static_cast<int>(new_.body.results.size()) - new_.layout.carries;
    sources = joined(sources, add_results(part_of(results, first_sum)));

    const Tensors outputs = graph::record_scan(new_);
    Tensors found(results.size());
    for (int i = 0; i < new_.layout.carries; ++i) {
      for (std::size_t j = 0; j < packs[i].size(); ++j)
        found[packs[i][j]] = packs[i].size() == 1 ? outputs[i] : member_of(outputs[i], j);
    }
    for (std::size_t i = first_y; i < results.size(); ++i) {
      const std::size_t source = sources[i - first_y];
      found[i] = outputs[source];
      if (new_.body.results[source].is(results[i])) continue;
      const Tensor& slice = under_reshapes(results[i]);
      found[i] = i < first_sum
                     ? prim::reshape(graph::record_batched(slice, {found[i]}),
                                     joined(Shape{found[i].shape()[0]}, results[i].shape()))
                     : prim::reshape(graph::record_like(slice, {found[i]}), results[i].shape());
    }
    return found;
  }

 private:
  Role role_of(std::size_t position) const {
    const auto i = static_cast<int>(position);
    return i < old_.layout.carries             ? Role::Carry
           : i < old_.layout.first_invariant() ? Role::X
                                               : Role::Invariant;
  }

  // Groups the operands' positions into packs. Every operand is in exactly one, perhaps alone, and
  // the packs keep the order of the operands.
  std::vector<Positions> find_packs() const {
    const Tensors& parameters = old_.body.parameters;
    graph::NodeMap<std::size_t> unpacked;
    // A While's first carry decides on its steps.
    for (std::size_t i = old_.op == Op::While ? 1 : 0; i < parameters.size(); ++i) {
      if (parameters[i].size() > 0 && parameters[i].rank() + 2 <= kMaxRank)
        unpacked[key(parameters[i])] = i;
    }
    std::vector<Positions> packs;
    if (old_.op == Op::While) packs.push_back({0});
    for (const Tensor& node : graph::sorted_nodes(old_.body.results)) {
      if (node->op != Op::Concat || node->attributes.axis != 0) continue;
      std::map<std::pair<Role, Shape>, Positions> kinds;
      for (const Tensor& part : node->inputs) {
        const auto found = unpacked.find(key(under_reshapes(part)));
        if (found == unpacked.end() || part.shape()[0] != 1) continue;
        const std::size_t position = found->second;
        kinds[{role_of(position), parameters[position].shape()}].push_back(position);
        unpacked.erase(key(parameters[position]));
      }
      for (auto& entry : kinds) packs.push_back(std::move(entry.second));
    }
    std::vector<bool> is_placed(parameters.size());
    for (const Positions& pack : packs) {
      for (const std::size_t position : pack) is_placed[position] = true;
    }
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (!is_placed[i]) packs.push_back({i});
    }
    std::ranges::sort(packs, {}, [](const Positions& pack) { return pack[0]; });
    return packs;
  }

  void add_operand(const Positions& pack, Tensors& arguments) {
    const Role role = role_of(pack[0]);
    new_.layout.carries += role == Role::Carry ? 1 : 0;
    new_.layout.xs += role == Role::X ? 1 : 0;
    Tensors operands = at_positions(old_.operands, pack);
    TensorSpec spec = old_.body.parameters[pack[0]].spec();
    if (pack.size() == 1) {
      new_.operands.push_back(operands[0]);
      new_.body.parameters.push_back(arguments[pack[0]] = graph::parameter(spec));
      return;
    }
    if (role == Role::X) {
      // A step's members lie side by side.
      const Shape one = joined(Shape{operands[0].shape()[0], 1}, spec.shape);
      for (Tensor& operand : operands) operand = prim::reshape(operand, one);
    }
    new_.operands.push_back(role == Role::X ? prim::concat(operands, 1) : stacked(operands));
    spec.shape.insert(spec.shape.begin(), std::ssize(pack));
    new_.body.parameters.push_back(graph::parameter(spec));
    for (std::size_t i = 0; i < pack.size(); ++i)
      arguments[pack[i]] = member_of(new_.body.parameters.back(), i);
  }

  // Adds results to the new body. Returns for each value the position of the result that is the
  // value, or of which it is a slice.
  Positions add_results(const Tensors& values) {
    graph::NodeMap<std::int64_t> sliced_elements;
    for (const Tensor& value : values) {
      const Tensor& slice = under_reshapes(value);
      if (slice->op == Op::Slice) sliced_elements[key(slice->inputs[0])] += slice.size();
    }
    graph::NodeMap<std::size_t> added;
    Positions sources;
    for (const Tensor& value : values) {
      const Tensor& slice = under_reshapes(value);
      const bool takes_all =
          slice->op == Op::Slice && slice.rank() < kMaxRank &&
          2 * sliced_elements.at(key(slice->inputs[0])) > slice->inputs[0].size();
      const Tensor& source = takes_all ? slice->inputs[0] : value;
      const auto [found, is_new] = added.try_emplace(key(source), new_.body.results.size());
      if (is_new) new_.body.results.push_back(source);
      sources.push_back(found->second);
    }
    return sources;
  }

  const graph::ScanParts& old_;
  graph::ScanParts new_;
};

}  // namespace

Tensors record_with_packed_operands(const graph::ScanParts& scan) {
  return OperandPacker(scan).record();
}

}  // namespace steppe::compile
