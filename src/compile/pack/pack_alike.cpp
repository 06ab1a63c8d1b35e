#include "compile/pack/pack_alike.h"

#include <algorithm>

#include "compile/forms/arranging.h"
#include "compile/groups.h"
#include "compile/pack/loop_operands.h"
#include "compile/pack/savings.h"
#include "compile/pack/stack.h"
#include "compile/passes.h"
#include "compile/rewrite.h"
#include "compile/rules.h"
#include "graph/prim.h"
#include "graph/vectorize.h"

namespace steppe::compile {
namespace {

using graph::joined;
using graph::key;
using graph::Op;

class Packer final : GroupRewriter {
 public:
  Packer(const Tensors& nodes, const Tensors& results, const Stacking& stacking)
      : nodes_(nodes),
        results_(results),
        by_tables_(stacking.by_tables),
        families_(nodes, results, stacking),
        is_packed_(worth_packing(families_, nodes, results, stacking)) {}

  Tensors run() {
    if (std::ranges::count(is_packed_, true) == 0 &&
        !(by_tables_ && std::ranges::any_of(nodes_, joins_many_parts)))
      return results_;
    // Late nodes are copied last. Otherwise a pack of them would pull all the work that it needs
    // ahead of the rest.
    const auto waits = [&](const Tensor& node) { return families_.is_late(node); };
    for (const bool late : {false, true}) {
      for (const Tensor& node : nodes_) {
        if (waits(node) == late && !families_.is_inside_sum(node)) bring_in(node);
      }
    }
    return counterparts(results_);
  }

 private:
  const Tensors* group_of(const Tensor& node) const override {
    const int family = families_.of(node);
    return family != Families::kNone && is_packed_[family] ? &families_.all()[family] : nullptr;
  }

  const Tensors& inputs_of(const Tensor& node) const override {
    return group_of(node) != nullptr ? families_.inputs_of(node) : node->inputs;
  }

  // In `copies_`, a member and any reshape of it are bound to the whole pack. The member's own
  // slice is made only here, since few are ever wanted alone.
  Tensors counterparts(const Tensors& nodes) const {
    Tensors found = copies_(nodes);
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const Tensor& member = under_reshapes(nodes[i]);
      if (group_of(member) == nullptr) continue;
      found[i] = prim::reshape(
          prim::slice_axis(found[i], 0, families_.position_in_family(member), 1), nodes[i].shape());
    }
    return found;
  }

  bool are_one_pack(const Tensors& nodes) const {
    const Tensors* members = group_of(under_reshapes(nodes[0]));
    return members != nullptr &&
           std::ranges::equal(nodes, *members, [](const Tensor& node, const Tensor& member) {
             return under_reshapes(node).is(member);
           });
  }

  void make_alone(const Tensor& node) override {
    if (group_of(under_reshapes(node)) != nullptr) {
      copies_.bind(node, copies_(node->inputs[0]));
    } else if (by_tables_ && joins_many_parts(node)) {
      copies_.bind(node, prim::reshape(in_a_row(counterparts(node->inputs)), node.shape()));
    } else {
      copies_.bind(node, graph::record_like(node, counterparts(node->inputs)));
    }
  }

  // The counterparts of `operands` along new axes of this shape.
  Tensor stack(const Tensors& operands, const Shape& front) const {
    const Shape shape = joined(front, operands[0].shape());
    if (are_one_pack(operands)) return prim::reshape(copies_(operands[0]), shape);
    if (std::ranges::all_of(operands, [&](const Tensor& x) { return x.is(operands[0]); }))
      return prim::broadcast(counterparts({operands[0]})[0], shape);
    const Tensors parts = counterparts(operands);
    return prim::reshape(by_tables_ ? in_a_row(parts) : stacked(parts), shape);
  }

  Tensor total(const Tensors& sums, std::size_t first, std::size_t last) const {
    const auto terms = static_cast<std::int64_t>(last - first);
    const std::int64_t count = std::ssize(sums);
    const Tensor all = stack(terms_in_a_row(families_, sums, first, last),
                             terms >= count ? Shape{count, terms} : Shape{terms, count});
    // The terms come in another order, in which float32 might lose what cancelled as written.
    const Tensor wide = by_tables_ ? all : prim::cast(all, DType::Float64);
    const Tensor sum = prim::reduce(Op::Add, wide, {terms >= count ? 1 : 0});
    return prim::reshape(prim::cast(sum, all.dtype()), joined(Shape{count}, sums[0].shape()));
  }

  Tensor packed(const Tensors& members) const {
    const Tensor& like = members[0];
    if (const LongSum* sum = families_.sum_at(like)) {
      const Tensor added = total(members, 0, sum->added);
      const std::size_t count = sum->terms.size();
      return sum->added == count ? added : prim::sub(added, total(members, sum->added, count));
    }
    Tensors inputs;
    for (std::size_t i = 0; i < like->inputs.size(); ++i)
      inputs.push_back(stack(families_.operands(members, i), {std::ssize(members)}));
    const Tensor pack = graph::record_batched(like, std::move(inputs));
    // The columns of one matrix are worked on where they lie.
    const Tensor unmoved = graph::is_elementwise(pack->op) ? in_stored_order(pack) : Tensor();
    return unmoved ? unmoved : pack;
  }

  void make_group(const Tensors& members) override {
    const Tensor pack = packed(members);
    for (const Tensor& member : members) copies_.bind(member, pack);
  }

  const Tensors& nodes_;
  const Tensors& results_;
  const bool by_tables_;
  const Families families_;
  const std::vector<bool> is_packed_;
};

graph::Graph packed_graph(const graph::Graph& graph, const Stacking& stacking) {
  Rewriter rewriter(graph);
  // Loops come first, since what they give may then be slices of packs.
  const graph::Graph inner = rewriter.run([&](const Tensor& node) -> Tensor {
    if (node->op != Op::Scan && node->op != Op::While) return rewriter.copy(node, pack_alike);
    graph::ScanParts scan = graph::parts_of_scan(node->attributes, rewriter(node->inputs));
    scan.op = node->op;
    Stacking in_loop;
    for (std::size_t i = 0; i < scan.operands.size(); ++i)
      in_loop.loop_operands[key(scan.body.parameters[i])] = scan.operands[i];
    scan.body = packed_graph(scan.body, in_loop);
    if (is_same(scan.body, *node->attributes.bodies[0])) return rewriter.copy(node);
    rewriter.replace_results(node, record_with_packed_operands(scan));
    return {};
  });
  if (is_same(inner, graph))
    return {graph.parameters, Packer(rewriter.nodes(), graph.results, stacking).run()};
  return {graph.parameters,
          Packer(graph::sorted_nodes(inner.results), inner.results, stacking).run()};
}

}  // namespace

graph::Graph pack_alike(const graph::Graph& graph) { return packed_graph(graph, {}); }

Tensors pack_with_tables(const Tensors& results) {
  return Packer(graph::sorted_nodes(results), results, {.by_tables = true}).run();
}

}  // namespace steppe::compile
