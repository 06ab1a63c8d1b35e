#include "compile/pack/families.h"

#include <algorithm>
#include <tuple>

#include "compile/forms/arranging.h"
#include "compile/numbering.h"
#include "compile/pack/lanes.h"
#include "graph/vectorize.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

// A Gather moves elements one by one, which pays only for values up to this size.
constexpr std::int64_t kMostGatheredElements = 256;
// Columns this narrow leave most of a vector empty, however long they are.
constexpr std::int64_t kNarrowestFullRow = 8;
constexpr std::int64_t kMostNarrowElements = 1 << 16;
// The fewest terms of a long sum, and the fewest parts of a Concat, that are worth packing.
constexpr std::size_t kFewestTerms = 8;

bool only_relabels(const Tensor& node) { return !under_reshapes(node).is(node); }

}  // namespace

bool joins_many_parts(const Tensor& node) {
  return node->op == Op::Concat && node->inputs.size() >= kFewestTerms && node.size() > 0 &&
         graph::product_of(node.shape(), 0, node->attributes.axis) == 1 &&
         node.size() <= kMostGatheredElements * std::ssize(node->inputs);
}

Families::Families(const Tensors& nodes, const Tensors& results, const Stacking& stacking)
    : stacking_(stacking) {
  facts_.reserve(nodes.size());
  for (const Tensor& node : nodes) {
    facts_.try_emplace(key(node));
    for (const Tensor& input : node->inputs) ++facts_.at(key(input)).uses;
  }
  for (const Tensor& result : results) ++facts_.at(key(result)).uses;

  const auto is_brief = [](const Tensor& x) { return x.size() <= kMostPackedElements; };
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const Op op = (*node)->op;
    Facts& facts = facts_.at(key(*node));
    if (!facts.is_inside_sum) find_long_sum(*node);
    facts.is_late =
        facts.is_late && (graph::is_view(op) || ((graph::is_elementwise(op) || op == Op::Reduce) &&
                                                 is_brief((*node)->inputs[0])));
    if (facts.is_late) continue;
    for (const Tensor& input : (*node)->inputs) facts_.at(key(input)).is_late = false;
  }

  const Tensors candidates = measure_heights(nodes);
  std::vector<std::tuple<bool, std::int64_t, std::size_t>> order;
  for (const Tensor& node : candidates) {
    const Facts& facts = facts_.at(key(node));
    order.emplace_back(facts.is_late, facts.height, order.size());
  }
  std::ranges::sort(order);
  Tensors level;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const auto [is_late, height, index] = order[i];
    level.push_back(candidates[index]);
    if (i + 1 < order.size() && std::get<0>(order[i + 1]) == is_late &&
        std::get<1>(order[i + 1]) == height)
      continue;
    if (level.size() >= stacking.fewest_members() || !sums_.empty()) group(level);
    level.clear();
  }
  order_members();
  order_terms();
}

const LongSum* Families::sum_at(const Tensor& node) const {
  const auto found = sums_.find(key(node));
  return found == sums_.end() ? nullptr : &found->second;
}

const Tensors& Families::inputs_of(const Tensor& node) const {
  const LongSum* sum = sum_at(node);
  return sum != nullptr ? sum->terms : node->inputs;
}

Tensors Families::operands(const Tensors& members, std::size_t slot) const {
  Tensors found;
  found.reserve(members.size());
  for (const Tensor& member : members) found.push_back(inputs_of(member)[slot]);
  return found;
}

bool Families::is_small(const Tensor& x) const {
  const bool is_narrow = x.rank() > 0 && x.shape().back() < kNarrowestFullRow;
  const std::int64_t most = stacking_.by_tables ? kMostGatheredElements
                            : is_narrow         ? kMostNarrowElements
                                                : kMostPackedElements;
  const std::int64_t size = x.size();
  return size > 0 && size <= most && x.rank() + 2 <= kMaxRank && !is_half(x.dtype());
}

// An op that may fail stays apart, where its error names its own layer.
bool Families::can_be_packed(const Tensor& node) const {
  const Op op = node->op;
  if (node->inputs.empty() || graph::has_several_results(op) || op == Op::Result ||
      only_relabels(node) || !is_small(node) ||
      !std::ranges::all_of(node->inputs, [&](const Tensor& x) { return is_small(x); }))
    return false;
  return graph::is_elementwise(op) || ((stacking_.by_tables || !graph::can_fail(*key(node))) &&
                                       !joins_many_parts(node) && graph::takes_leading_axis(node));
}

// Notes the long sum that ends in `root`, if there is one. With tables, as for a sampler, it may be
// any tree of additions and subtractions. Other programs keep their brackets and their differences,
// which may cancel exactly, so there it must be a running total.
void Families::find_long_sum(const Tensor& root) {
  const auto adds = [&](const Tensor& node) {
    return node->op == Op::Add || (node->op == Op::Sub && stacking_.by_tables);
  };
  const auto is_inner = [&](const Tensor& node) {
    return adds(node) && facts_.at(key(node)).uses == 1;
  };
  if (!adds(root) || !is_float(root.dtype()) || !is_small(root) ||
      root.size() > kMostPackedElements || std::ranges::none_of(root->inputs, is_inner))
    return;
  Tensors inner, added, subtracted;
  // Each with whether it is subtracted, and whether its own operands are terms.
  for (std::vector<std::tuple<Tensor, bool, bool>> open{{root, false, true}}; !open.empty();) {
    const auto [node, negated, opens] = std::move(open.back());
    open.pop_back();
    if (!node.is(root)) (opens ? inner : negated ? subtracted : added).push_back(node);
    if (!opens) continue;
    const bool opens_left = is_inner(node->inputs[0]);
    const bool opens_right = is_inner(node->inputs[1]) && (stacking_.by_tables || !opens_left);
    open.emplace_back(node->inputs[1], negated != (node->op == Op::Sub), opens_right);
    open.emplace_back(node->inputs[0], negated, opens_left);
  }
  if (added.size() + subtracted.size() < kFewestTerms) return;
  for (const Tensor& node : inner) facts_.at(key(node)).is_inside_sum = true;
  sums_[key(root)] = {graph::joined(added, subtracted), added.size()};
}

// Sets each node's height, and returns the nodes that can be packed. Late nodes count from 0 again,
// since the updates of all variables are alike although each gradient comes from another depth.
Tensors Families::measure_heights(const Tensors& nodes) {
  Tensors candidates;
  for (const Tensor& node : nodes) {
    Facts& facts = facts_.at(key(node));
    if (facts.is_inside_sum) continue;
    for (const Tensor& input : inputs_of(node)) {
      const Facts& earlier = facts_.at(key(input));
      if (earlier.is_late == facts.is_late) facts.height = std::max(facts.height, earlier.height);
    }
    if (!only_relabels(node)) ++facts.height;
    if (can_be_packed(node)) candidates.push_back(node);
  }
  return candidates;
}

void Families::group(const Tensors& level) {
  Numbering numbering;
  std::vector<Tensors> groups;
  graph::Encoding encoding;
  for (const Tensor& node : level) {
    const LongSum* sum = sum_at(node);
    encoding = {sum != nullptr ? static_cast<std::int64_t>(sum->added) : -1};
    graph::encode_op(node->op, node->attributes, encoding);
    for (const Tensor& input : inputs_of(node)) {
      const Tensor& source = under_reshapes(input);
      encoding.push_back(source->op == Op::Constant ? kNone - 1 : of(source));
      graph::encode_spec(input.spec(), encoding);
    }
    const std::size_t number = numbering(encoding);
    groups.resize(numbering.size());
    groups[number].push_back(node);
  }
  for (const Tensors& members : groups) split_by_shared_operands(members, 0);
}

// Where a few values each serve many members, as an optimizer's two rates do, each such value gets
// a family, in which it need not be stacked.
void Families::split_by_shared_operands(const Tensors& members, std::size_t slot) {
  constexpr std::size_t kMostSharedValues = 8;
  const bool are_sums = sum_at(members[0]) != nullptr;
  if (!are_sums && members.size() < stacking_.fewest_members()) return;
  for (; !are_sums && !stacking_.by_tables && slot < members[0]->inputs.size(); ++slot) {
    graph::NodeMap<Tensors> users;
    for (std::size_t i = 0; i < members.size() && users.size() <= kMostSharedValues; ++i)
      users[key(members[i]->inputs[slot])].push_back(members[i]);
    if (users.size() == 1 || users.size() > kMostSharedValues ||
        users.size() * stacking_.fewest_members() > members.size())
      continue;
    for (const auto& entry : users) split_by_shared_operands(entry.second, slot + 1);
    return;
  }
  add_family(members);
}

void Families::add_family(Tensors members) {
  for (std::size_t i = 0; i < members.size(); ++i) {
    Facts& facts = facts_.at(key(members[i]));
    facts.family = static_cast<int>(families_.size());
    facts.position = static_cast<std::int64_t>(i);
  }
  families_.push_back(std::move(members));
}

void Families::order_members() {
  const std::vector<Tensors> unordered = std::exchange(families_, {});
  Lanes lanes;
  for (const Tensors& members : unordered) {
    const std::size_t slots =
        members.size() < stacking_.fewest_members() ? 0 : inputs_of(members[0]).size();
    for (std::size_t slot = 0; slot < slots; ++slot) lanes.link(members, operands(members, slot));
  }
  lanes.rank([&](const Tensor& node) {
    const auto outer = stacking_.loop_operands.find(key(node));
    const bool is_given = outer != stacking_.loop_operands.end();
    const std::int64_t place =
        of(node) != kNone ? -1 : place_in_source(is_given ? outer->second : node);
    return place < 0 ? Lanes::Rank{Lanes::kByAge, node->id} : Lanes::Rank{is_given ? 1 : 0, place};
  });
  for (const Tensors& members : unordered) {
    std::vector<Tensors> turns = lanes.in_turns(members);
    // Two members in one lane mostly have different operands, which would have to be stacked. So
    // each turn becomes a family, if the turns are large enough.
    if (stacking_.by_tables || turns.back().size() < stacking_.fewest_members()) {
      for (std::size_t i = 1; i < turns.size(); ++i)
        turns[0].insert(turns[0].end(), turns[i].begin(), turns[i].end());
      turns.resize(1);
    }
    for (Tensors& turn : turns) add_family(std::move(turn));
  }
}

void Families::order_terms() {
  for (auto& entry : sums_) {
    LongSum& sum = entry.second;
    if (families_[facts_.at(entry.first).family].size() > 1) continue;
    const auto place_of = [&](const Tensor& term) {
      const Facts& facts = facts_.at(key(under_reshapes(term)));
      return std::pair(facts.family, facts.position);
    };
    const auto middle = sum.terms.begin() + static_cast<std::ptrdiff_t>(sum.added);
    std::ranges::stable_sort(sum.terms.begin(), middle, {}, place_of);
    std::ranges::stable_sort(middle, sum.terms.end(), {}, place_of);
  }
}

}  // namespace steppe::compile
