#include "compile/pack/pack_alike.h"

#include <algorithm>
#include <unordered_map>

#include "compile/pack/stack.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "graph/structure.h"
#include "graph/traverse.h"
#include "graph/vectorize.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::NodeMap;
using graph::Op;

// A larger value repays the start of its own step.
constexpr std::int64_t kMostPackedElements = 256;
// Of nodes for a pack, of terms for a sum, and of parts for a Concat.
constexpr std::size_t kFewestToPack = 8;

bool is_small(const Tensor& x) {
  return x.size() > 0 && x.size() <= kMostPackedElements && x.rank() + 2 <= kMaxRank &&
         !is_half(x.dtype());
}

bool is_small_sum(const Tensor& node) {
  return (node->op == Op::Add || node->op == Op::Sub) && is_float(node.dtype()) && is_small(node);
}

bool joins_many_parts(const Tensor& node) {
  return node->op == Op::Concat && node->inputs.size() >= kFewestToPack && node.size() > 0 &&
         graph::product_of(node.shape(), 0, node->attributes.axis) == 1 &&
         node.size() <= kMostPackedElements * std::ssize(node->inputs);
}

// A tree of additions and subtractions, as a loop of `total += term` gives.
struct LongSum {
  Tensors terms;
  // The terms from here on are subtracted.
  std::size_t added = 0;
};

// Nodes with the same op at the same height, so that none depends on another, whose inputs come
// from the same families in turn.
using Family = Tensors;

class Packer {
 public:
  explicit Packer(const Tensors& results)
      : results_(results), nodes_(graph::sorted_nodes(results)) {
    find_long_sums();
    for (const Tensor& node : nodes_) {
      if (!inside_sums_.contains(key(node))) classify(node);
    }
  }

  Tensors run() {
    const auto is_large = [](const Family& family) { return family.size() >= kFewestToPack; };
    if (sums_.empty() && std::ranges::none_of(families_, is_large) &&
        std::ranges::none_of(nodes_, joins_many_parts))
      return results_;
    for (const Tensor& node : nodes_) {
      if (!inside_sums_.contains(key(node))) bring_in(node);
    }
    return copies_(results_);
  }

 private:
  // Nodes that cannot be packed are one of these to their users.
  static constexpr std::int64_t kConstant = -1, kOther = -2;
  struct Kind {
    std::int64_t family = kOther;
    std::int64_t height = 0;
  };

  void find_long_sums() {
    const NodeMap<int> uses = graph::count_uses(nodes_, results_);
    for (auto root = nodes_.rbegin(); root != nodes_.rend(); ++root) {
      if (!is_small_sum(*root) || inside_sums_.contains(key(*root))) continue;
      Tensors inner, added, subtracted;
      for (std::vector<std::pair<Tensor, bool>> open{{*root, false}}; !open.empty();) {
        const auto [node, negated] = std::move(open.back());
        open.pop_back();
        if (!node.is(*root)) {
          const bool is_inner = is_small_sum(node) && uses.at(key(node)) == 1;
          (is_inner ? inner : negated ? subtracted : added).push_back(node);
          if (!is_inner) continue;
        }
        open.emplace_back(node->inputs[1], negated != (node->op == Op::Sub));
        open.emplace_back(node->inputs[0], negated);
      }
      if (added.size() + subtracted.size() < kFewestToPack) continue;
      for (const Tensor& node : inner) inside_sums_.insert(key(node));
      sums_[key(*root)] = {graph::joined(added, subtracted), added.size()};
    }
  }

  const LongSum* sum_at(const Tensor& node) const {
    const auto found = sums_.find(key(node));
    return found == sums_.end() ? nullptr : &found->second;
  }

  const Tensors& inputs_of(const Tensor& node) const {
    const LongSum* sum = sum_at(node);
    return sum != nullptr ? sum->terms : node->inputs;
  }

  void classify(const Tensor& node) {
    Kind kind{node->op == Op::Constant ? kConstant : kOther};
    const Tensors& inputs = inputs_of(node);
    for (const Tensor& input : inputs)
      kind.height = std::max(kind.height, kinds_.at(key(input)).height + 1);
    if (picks_elements(node)) {
      kind = kinds_.at(key(inputs[0]));
    } else if (!inputs.empty() && graph::takes_leading_axis(node) && !joins_many_parts(node) &&
               is_small(node) && std::ranges::all_of(inputs, is_small)) {
      const LongSum* sum = sum_at(node);
      graph::Encoding encoding{kind.height, sum != nullptr ? std::int64_t(sum->added) : -1};
      graph::encode_op(node->op, node->attributes, encoding);
      for (const Tensor& input : inputs) {
        encoding.push_back(kinds_.at(key(input)).family);
        graph::encode_spec(input.spec(), encoding);
      }
      kind.family = numbers_.try_emplace(std::move(encoding), families_.size()).first->second;
      if (kind.family == std::ssize(families_)) families_.emplace_back();
      families_[kind.family].push_back(node);
    }
    kinds_[key(node)] = kind;
  }

  // The nodes that are made together with this one, itself included, or null if it stays as it is.
  const Tensors* pack_of(const Tensor& node) const {
    const std::int64_t family = kinds_.at(key(node)).family;
    if (family < 0 || picks_elements(node)) return nullptr;
    const Tensors& members = families_[family];
    return members.size() >= kFewestToPack || sum_at(node) != nullptr ? &members : nullptr;
  }

  // A pack needs the inputs of its later members too. All else keeps its order.
  void bring_in(const Tensor& wanted) {
    for (Tensors open{wanted}; !open.empty();) {
      const Tensor node = open.back();
      if (copies_.has(node)) {
        open.pop_back();
        continue;
      }
      const Tensors alone{node};
      const Tensors* pack = pack_of(node);
      const std::size_t before = open.size();
      for (const Tensor& member : pack != nullptr ? *pack : alone) {
        for (const Tensor& input : inputs_of(member)) {
          if (!copies_.has(input)) open.push_back(input);
        }
      }
      std::reverse(open.begin() + static_cast<std::ptrdiff_t>(before), open.end());
      if (open.size() > before) continue;
      const graph::LabelScope label(node->label);
      pack != nullptr ? make_pack(*pack) : make_alone(node);
    }
  }

  void make_alone(const Tensor& node) {
    if (node->inputs.empty()) {
      copies_.bind(node, node);
    } else if (joins_many_parts(node)) {
      copies_.bind(node, prim::reshape(in_a_row(copies_(node->inputs)), node.shape()));
    } else {
      copies_.rebuild(node);
    }
  }

  // The members' inputs from `first` to `last`, as (members, inputs, ...).
  Tensor stacked_inputs(const Tensors& members, std::size_t first, std::size_t last) const {
    Tensors parts;
    for (const Tensor& member : members) {
      for (std::size_t i = first; i < last; ++i) parts.push_back(copies_(inputs_of(member)[i]));
    }
    const Shape shape = graph::joined(
        Shape{std::ssize(members), static_cast<std::int64_t>(last - first)}, parts[0].shape());
    const bool is_shared =
        std::ranges::all_of(parts, [&](const Tensor& x) { return x.is(parts[0]); });
    return is_shared ? prim::broadcast(parts[0], shape) : prim::reshape(in_a_row(parts), shape);
  }

  Tensor packed(const Tensors& members) const {
    const Tensor& like = members[0];
    if (const LongSum* sum = sum_at(like)) {
      const auto total = [&](std::size_t first, std::size_t last) {
        return prim::reduce(Op::Add, stacked_inputs(members, first, last), {1});
      };
      const Tensor added = total(0, sum->added);
      const std::size_t count = sum->terms.size();
      return sum->added == count ? added : prim::sub(added, total(sum->added, count));
    }
    Tensors inputs;
    for (std::size_t i = 0; i < like->inputs.size(); ++i) {
      inputs.push_back(
          prim::reshape(stacked_inputs(members, i, i + 1),
                        graph::joined(Shape{std::ssize(members)}, like->inputs[i].shape())));
    }
    return graph::record_batched(like, std::move(inputs));
  }

  void make_pack(const Tensors& members) {
    const std::int64_t size = members[0].size();
    const Tensor all = prim::reshape(packed(members), {std::ssize(members) * size});
    for (std::int64_t i = 0; i < std::ssize(members); ++i) {
      copies_.bind(members[i],
                   prim::reshape(prim::slice_axis(all, 0, i * size, size), members[i].shape()));
    }
  }

  const Tensors& results_;
  const Tensors nodes_;
  NodeMap<LongSum> sums_;
  graph::NodeSet inside_sums_;
  NodeMap<Kind> kinds_;
  std::vector<Family> families_;
  std::unordered_map<graph::Encoding, std::int64_t, graph::EncodingHash> numbers_;
  graph::Substitution copies_;
};

}  // namespace

Tensors pack_alike(const Tensors& results) { return Packer(results).run(); }

}  // namespace steppe::compile
