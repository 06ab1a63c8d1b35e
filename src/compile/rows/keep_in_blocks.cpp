#include "compile/rows/keep_in_blocks.h"

#include <unordered_map>

#include "compile/rewrite.h"
#include "graph/structure.h"

namespace steppe::compile {
namespace {

using graph::key;

// Maps each element-wise op or view that repeats an earlier node to that node.
graph::NodeMap<Tensor> originals_of_repeats(const Tensors& nodes) {
  std::unordered_map<graph::Encoding, Tensor, graph::EncodingHash> firsts;
  graph::NodeMap<Tensor> originals;
  for (const Tensor& node : nodes) {
    if (!graph::is_elementwise(node->op) && !graph::is_view(node->op)) continue;
    graph::Encoding encoding;
    graph::encode_op(node->op, node->attributes, encoding);
    graph::encode_spec(node->spec, encoding);
    for (const Tensor& input : node->inputs) {
      const Tensor& original = originals.contains(key(input)) ? originals.at(key(input)) : input;
      encoding.push_back(static_cast<std::int64_t>(original->id));
    }
    const auto [first, is_new] = firsts.try_emplace(std::move(encoding), node);
    if (!is_new) originals[key(node)] = first->second;
  }
  return originals;
}

// Chooses the repeats that are replaced by their originals, within `room` bytes. It goes backwards,
// so that the end of a repeated chain is kept and not the steps on the way.
graph::NodeMap<Tensor> repeats_to_spare(const graph::Graph& body, const Tensors& nodes,
                                        std::int64_t room) {
  const graph::NodeMap<Tensor> originals = originals_of_repeats(nodes);
  graph::NodeMap<Tensor> spared;
  graph::NodeSet needed;
  for (const Tensor& result : body.results) needed.insert(key(result));
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!needed.contains(key(*node))) continue;
    const std::int64_t bytes = node->spec().bytes();
    if (originals.contains(key(*node)) && !graph::is_view((*node)->op) && bytes <= room) {
      room -= bytes;
      needed.insert(key(spared[key(*node)] = originals.at(key(*node))));
    } else {
      for (const Tensor& input : (*node)->inputs) needed.insert(key(input));
    }
  }
  return spared;
}

graph::Graph keep_within(const graph::Graph& graph, bool is_block, std::int64_t most_bytes) {
  Rewriter rewriter(graph);
  graph::NodeMap<Tensor> spared;
  if (is_block) spared = repeats_to_spare(graph, rewriter.nodes(), most_bytes);
  return rewriter.run([&](const Tensor& node) {
    if (spared.contains(key(node))) return rewriter(spared.at(key(node)));
    return rewriter.copy(node, [&](const graph::Graph& body) {
      return keep_within(body, node->op == graph::Op::RowBlocks, most_bytes);
    });
  });
}

}  // namespace

graph::Graph keep_in_blocks(const graph::Graph& graph, std::int64_t most_bytes) {
  return keep_within(graph, false, most_bytes);
}

}  // namespace steppe::compile
