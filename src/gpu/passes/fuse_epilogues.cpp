// Moves work into a product's epilogue, where it costs no launch and no trip through memory: adding
// a bias or another product, and rounding to 16 bits.
#include <algorithm>

#include "compile/rewrite.h"
#include "gpu/kernels/kernels.h"
#include "gpu/loops/loop_kernel.h"
#include "gpu/passes/passes.h"
#include "gpu/passes/unrounded.h"
#include "gpu/regions.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::Op;

bool only_rearranges(const Tensor& node) {
  return node->op == Op::Reshape || node->op == Op::Transpose || node->op == Op::Slice;
}

// A float32 node may be rewritten as a 16-bit one. Each user then widens it separately, so that no
// float32 copy waits in memory for a later user.
class EpilogueFusion {
 public:
  EpilogueFusion(const graph::Graph& graph, const Traits& traits)
      : rewriter_(graph), traits_(traits), kept_(kept_unrounded(graph)) {
    const Tensors& nodes = rewriter_.nodes();
    for (const Tensor& node : nodes) {
      if (graph::is_view(node->op) || runs_in_region(node, traits)) continue;
      for (const Tensor& input : node->inputs) stored_.insert(key(under_views(input)));
    }
    for (const Tensor& result : graph.results) stored_.insert(key(under_views(result)));
  }

  graph::Graph run() {
    return rewriter_.run([&](const Tensor& node) {
      if (graph::has_several_results(node->op)) {
        const bool is_whole = node->op == Op::Scan && is_one_kernel(*key(node), traits_);
        return rewriter_.copy(node, [&](const graph::Graph& body) {
          return is_whole ? body : fuse_epilogues(body, traits_);
        });
      }
      if (Tensor finished = finish(node)) return finished;
      Tensors inputs = rewriter_(node->inputs);
      for (std::size_t i = 0; node->op != Op::Result && i < inputs.size(); ++i)
        inputs[i] = prim::cast(inputs[i], node->inputs[i].dtype());
      return graph::record_like(node, std::move(inputs));
    });
  }

 private:
  bool may_round(const Tensor& node) const {
    return node.dtype() == DType::Float32 && !kept_.contains(key(node));
  }

  Tensor finish(const Tensor& node) {
    if (node->op == Op::Dot) return product(node, may_round(node), {});
    if (node->op == Op::Add) return with_addend(node);
    if (node->op != Op::Cast && !only_rearranges(node)) return {};
    const Tensor& input = rewriter_(node->inputs[0]);
    if (node->op == Op::Cast && under_views(input)->op == Op::Convolve && is_half(input.dtype()) &&
        may_round(node)) {
      return input;
    }
    if (input.dtype() == node->inputs[0].dtype()) return {};
    if (node->op != Op::Cast) return graph::record_like(node, {input});
    return prim::cast(input, node.dtype());
  }

  // The Dot with that epilogue. Empty if there is nothing to change, or if the addend does not have
  // the result's dtype.
  Tensor product(const Tensor& dot, bool rounds, Tensor addend) const {
    if (dot->inputs.size() != 2 || runs_on_host(dot, traits_)) return {};
    rounds = rounds && is_half(dot->inputs[0].dtype());
    if (!rounds && !addend) return {};
    Tensors inputs;
    for (const Tensor& input : dot->inputs)
      inputs.push_back(prim::cast(rewriter_(input), input.dtype()));
    graph::Attributes attributes = dot->attributes;
    if (rounds) attributes.dtype = inputs[0].dtype();
    if (addend) {
      if (rounds) addend = before_widening(addend);
      if (!addend || addend.dtype() != (rounds ? attributes.dtype : dot.dtype())) return {};
      inputs.push_back(addend);
    }
    return graph::record_like(dot, std::move(inputs), std::move(attributes));
  }

  Tensor with_addend(const Tensor& sum) const {
    const Tensors& terms = sum->inputs;
    const int later = under_views(terms[1])->id > under_views(terms[0])->id ? 1 : 0;
    for (const int i : {later, 1 - later}) {
      // The addend must be computed before the product, which would otherwise keep its operands
      // alive while it waits. An element-wise addend is left out too, since it need never be
      // stored.
      const Tensor& addend = rewriter_(terms[1 - i]);
      const bool is_ready = i == later && !graph::is_elementwise(under_views(addend)->op);
      if (Tensor found = absorb(sum, terms[i], addend, is_ready)) return found;
    }
    return {};
  }

  // Returns `term` + `addend` if `term` is a view of a product whose epilogue can add it, and else
  // an empty Tensor.
  Tensor absorb(const Tensor& sum, const Tensor& term, const Tensor& addend, bool is_ready) const {
    if (rewriter_.uses(term) != 1) return {};
    if (term->op == Op::Reshape || term->op == Op::Transpose) {
      const Tensor& inner = term->inputs[0];
      const Tensor undone =
          term->op == Op::Reshape
              ? prim::reshape(addend, inner.shape())
              : prim::transpose(addend, graph::inverse_order(term->attributes.axes));
      const Tensor found = absorb(sum, inner, undone, is_ready);
      return found ? graph::record_like(term, {found}) : Tensor();
    }
    if (term->op != Op::Dot || !is_float(term.dtype()) || under_views(addend).rank() == 0 ||
        (is_for_library(*key(term), traits_) && !traits_.library_adds)) {
      return {};
    }
    const graph::DotAxes axes(*key(term));
    std::optional<graph::Layout> layout = layout_under_views(addend);
    if (layout) layout = layout->reshaped({axes.batch * axes.m, axes.n});
    if (!layout || layout->strides[1] != 1) return {};
    // An element-wise user could add a bias for free. So the epilogue takes a bias only if the sum
    // is stored anyway, or is rounded to 16 bits, which must happen after the addition.
    const bool rounds = may_round(sum) && is_half(term->inputs[0].dtype());
    const bool pays = layout->strides[0] == 0 ? rounds || stored_.contains(key(sum)) : is_ready;
    return pays ? product(term, rounds, addend) : Tensor();
  }

  compile::Rewriter rewriter_;
  const Traits& traits_;
  graph::NodeSet kept_;
  // The nodes that must be stored in memory, whatever is fused.
  graph::NodeSet stored_;
};

}  // namespace

graph::Graph fuse_epilogues(const graph::Graph& graph, const Traits& traits) {
  return EpilogueFusion(graph, traits).run();
}

}  // namespace steppe::gpu
