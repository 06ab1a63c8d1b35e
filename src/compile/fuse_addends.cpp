// A product's epilogue. Its accumulators start from the *addend*, the term that would be added to
// it afterwards: a bias, or another product.
#include "compile/passes.h"
#include "compile/rewrite.h"
#include "graph/primitives/quantised_dot.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

// The most products in a series, each the addend of the next, that a term is moved through. Moving
// it through more would keep all their operands alive.
constexpr int kMaxChain = 3;

class AddendFusion {
 public:
  explicit AddendFusion(const graph::Graph& graph) : rewriter_(graph) {}

  graph::Graph run() {
    return rewriter_.run([&](const Tensor& node) {
      Tensor copy = node->op == Op::Add ? fuse(rewriter_(node->inputs)) : Tensor();
      if (!copy) copy = rewriter_.copy(node, fuse_addends);
      if (copy->op == Op::Dot && !graph::is_quantised_dot(*key(copy)) && rewriter_.uses(node) == 1)
        used_once_.insert(key(copy));
      return copy;
    });
  }

 private:
  Tensor fuse(Tensors terms) const {
    if (terms[0]->id > terms[1]->id) std::swap(terms[0], terms[1]);
    for (int chain = 1; chain <= kMaxChain; ++chain) {
      if (Tensor sum = absorb(terms[1], terms[0], chain)) return sum;
      if (Tensor sum = absorb(terms[0], terms[1], chain)) return sum;
    }
    return {};
  }

  // `dot` plus `term`. If `dot` has an addend already, the term goes to the start of its series of
  // at most `chain` products. Empty if it cannot.
  Tensor absorb(const Tensor& dot, const Tensor& term, int chain) const {
    if (chain == 0 || !used_once_.contains(key(dot))) return {};
    const Tensor addend = dot->inputs.size() == 2 ? term : absorb(dot->inputs[2], term, chain - 1);
    return addend ? graph::record_like(dot, {dot->inputs[0], dot->inputs[1], addend}) : Tensor();
  }

  Rewriter rewriter_;
  graph::NodeSet used_once_;
};

}  // namespace

graph::Graph fuse_addends(const graph::Graph& graph) { return AddendFusion(graph).run(); }

bool is_product_epilogue(const Tensor& node) {
  return node->op == Op::Add && node->inputs[0]->op == Op::Dot;
}

}  // namespace steppe::compile
