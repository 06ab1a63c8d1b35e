// Applies the rules of rules.h until none applies, and merges equal nodes (common subexpression
// elimination).
#include "compile/numbering.h"
#include "compile/passes.h"
#include "compile/rewrite.h"
#include "compile/rules.h"
#include "graph/context.h"
#include "graph/structure.h"

namespace steppe::compile {
namespace {

using graph::Op;

// Keeps one simplest node for each value.
class Canon {
 public:
  // The simplest node for `value`, which may be made of nodes that a rule has just recorded.
  Tensor operator()(const Tensor& value) {
    if (canonical_.has(value)) return canonical_(value);
    const auto is_done = [&](const Tensor& node) { return canonical_.has(node); };
    for (const Tensor& node : graph::sorted_nodes({value}, is_done)) {
      if (is_done(node)) continue;
      visited_.push_back(node);
      canonical_.bind(node, node->op == Op::Parameter ? node : simplest(node));
    }
    return canonical_(value);
  }

  // The simplest node for the op of `like` on inputs that are already the simplest.
  Tensor add(const Tensor& like, Tensors inputs) {
    encoding_.clear();
    graph::encode_op(like->op, like->attributes, encoding_);
    for (const Tensor& input : inputs) encoding_.push_back(static_cast<std::int64_t>(input->id));
    const std::size_t number = numbering_(encoding_);
    if (number < known_.size()) return known_[number];
    known_.emplace_back();

    const graph::LabelScope label(like->label);
    Tensor node = graph::record_like(like, std::move(inputs));
    if (const Tensor simpler =
            graph::has_several_results(node->op) ? Tensor() : apply_rules(node)) {
      node = (*this)(simpler);
    } else {
      canonical_.bind(node, node);
    }
    return known_[number] = node;
  }

 private:
  Tensor simplest(const Tensor& node) { return add(node, canonical_(node->inputs)); }

  graph::Substitution canonical_;
  // Kept alive, since nodes are looked up by address.
  Tensors visited_;
  graph::Encoding encoding_;
  Numbering numbering_;
  Tensors known_;
};

}  // namespace

graph::Graph simplify(const graph::Graph& graph) {
  Rewriter rewriter(graph);
  Canon canon;
  return rewriter.run([&](const Tensor& node) -> Tensor {
    if (!graph::has_several_results(node->op)) return canon.add(node, rewriter(node->inputs));
    Tensors results = simplify_control(node, rewriter(node->inputs));
    for (Tensor& result : results) result = canon(result);
    rewriter.replace_results(node, std::move(results));
    return {};
  });
}

}  // namespace steppe::compile
