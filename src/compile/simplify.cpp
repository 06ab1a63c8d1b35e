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
  // Brings in `value` and whatever new nodes it is made of.
  Tensor operator()(const Tensor& value) {
    const auto is_done = [&](const Tensor& node) { return canonical_.has(node); };
    for (const Tensor& node : graph::sorted_nodes({value}, is_done)) {
      if (is_done(node)) continue;
      visited_.push_back(node);
      canonical_.bind(node, node->op == Op::Parameter ? node : simplest(node));
    }
    return canonical_(value);
  }

  // For a node of the old graph, on canonical inputs.
  Tensor add(const Tensor& like, Tensors inputs) {
    graph::Encoding encoding;
    graph::encode_op(like->op, like->attributes, encoding);
    for (const Tensor& input : inputs) encoding.push_back(static_cast<std::int64_t>(input->id));
    if (const auto found = known_.find(encoding); found != known_.end()) return found->second;

    const graph::LabelScope label(like->label);
    Tensor node = graph::record_like(like, std::move(inputs));
    if (const Tensor simpler =
            graph::has_several_results(node->op) ? Tensor() : apply_rules(node)) {
      node = (*this)(simpler);
    } else {
      canonical_.bind(node, node);
    }
    known_.emplace(std::move(encoding), node);
    return node;
  }

 private:
  Tensor simplest(const Tensor& node) { return add(node, canonical_(node->inputs)); }

  graph::Substitution canonical_;
  // Kept alive, since nodes are looked up by address.
  Tensors visited_;
  std::unordered_map<graph::Encoding, Tensor, graph::EncodingHash> known_;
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
