// A gradient records its forward loop or Cond again, with residuals as further results, and so does
// a second forward pass. All such copies become one node with the results of each.
#include <algorithm>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "graph/scan_parts.h"
#include "graph/structure.h"

namespace steppe::compile {
namespace {

using graph::Encoding;
using graph::Graph;
using graph::joined;
using graph::key;
using graph::Op;
using graph::part_of;

bool can_merge(const Tensor& node) {
  return node->op == Op::Scan || node->op == Op::While || node->op == Op::Cond;
}

// Gives equal numbers to nodes with equal values, to loops whose carries have equal values, and to
// Conds on equal operands.
class ValueNumbers {
 public:
  explicit ValueNumbers(const Tensors& nodes) {
    for (const Tensor& node : nodes) numbers_[key(node)] = find(node);
  }

  std::int64_t operator()(const Tensor& node) const { return numbers_.at(key(node)); }
  // A number that is equal also for loops that differ only in their lengths.
  std::int64_t of_any_length(const Tensor& loop) const { return courses_.at(key(loop)); }

 private:
  std::int64_t find(const Tensor& node) {
    if (node->op == Op::Identity) return (*this)(node->inputs[0]);
    const Tensor source = node->op == Op::Result ? node->inputs[0] : node;
    const int index = node->attributes.index;
    if (node->op == Op::Result && source->op == Op::CustomGradient)
      return (*this)(source->inputs[source->attributes.index + index]);
    Encoding encoding;
    if (can_merge(source)) {
      const graph::ScanLayout& scan = source->attributes.scan;
      encoding = {-1, static_cast<std::int64_t>(source->op), scan.reverse, scan.carries, scan.xs};
      if (node->op == Op::Result)
        encoding.push_back(index < scan.carries ? index : index < scan.first_sum() ? -1 : -2);
      for (const auto& body : source->attributes.bodies) {
        const Tensors results = node->op == Op::Result ? Tensors{body->results[index]}
                                                       : part_of(body->results, 0, scan.carries);
        graph::encode_graph({body->parameters, results}, encoding);
      }
    } else if (node->op == Op::Parameter) {
      encoding = {-2, static_cast<std::int64_t>(node->id)};
    } else {
      graph::encode_op(node->op, node->attributes, encoding);
    }
    for (const Tensor& input : node->inputs) encoding.push_back((*this)(input));
    if (!can_merge(node)) return number(std::move(encoding));
    const std::int64_t course = courses_[key(node)] = number(std::move(encoding));
    return number({-3, course, node->attributes.scan.length});
  }

  std::int64_t number(Encoding encoding) {
    return known_.try_emplace(std::move(encoding), known_.size()).first->second;
  }

  graph::NodeMap<std::int64_t> numbers_, courses_;
  std::unordered_map<Encoding, std::int64_t, graph::EncodingHash> known_;
};

// A While's gradient may record a shorter copy of the loop, to stack only its first steps. The
// original is then split into that shorter loop and the rest, so that the copies can be merged.
Graph resume_from_shorter(const Graph& graph) {
  Rewriter rewriter(graph);
  const auto is_plain = [](const Tensor& node) {
    return node->op == Op::While && node->inputs[0].dtype() == DType::Bool &&
           node->attributes.scan.xs == 0;
  };
  if (std::ranges::count_if(rewriter.nodes(), is_plain) < 2) return graph;
  const ValueNumbers number(rewriter.nodes());
  std::unordered_map<std::int64_t, std::int64_t> shortest;
  for (const Tensor& node : rewriter.nodes()) {
    if (!is_plain(node)) continue;
    std::int64_t& length =
        shortest.try_emplace(number.of_any_length(node), graph::kUnbounded).first->second;
    length = std::min(length, node->attributes.scan.length);
  }
  return rewriter.run([&](const Tensor& node) -> Tensor {
    const graph::ScanLayout& layout = node->attributes.scan;
    if (!is_plain(node) || node->results.size() > layout.carries ||
        shortest.at(number.of_any_length(node)) == layout.length)
      return graph::record_like(node, rewriter(node->inputs));
    graph::ScanParts loop = graph::parts_of_scan(node->attributes, rewriter(node->inputs));
    loop.op = Op::While;
    loop.layout.length = shortest.at(number.of_any_length(node));
    std::ranges::copy(graph::record_scan(loop), loop.operands.begin());
    loop.layout.length = graph::steps_left(layout.length, loop.layout.length);
    rewriter.replace_results(node, graph::record_scan(loop));
    return {};
  });
}

// Replaces the copies by one node. A Cond has no carries or ys, so all its results are handled as
// sums.
void merge(const Tensors& copies, Rewriter& rewriter) {
  graph::Attributes merged = copies[0]->attributes;
  const int carries = merged.scan.carries;
  for (std::size_t i = 0; i < merged.bodies.size(); ++i) {
    const Graph first = *merged.bodies[i];
    Tensors ys, sums;
    for (const Tensor& copy : copies) {
      const Tensors results =
          copy.is(copies[0]) ? first.results
                             : graph::inline_graph(*copy->attributes.bodies[i], first.parameters);
      const int first_sum = copy->attributes.scan.first_sum();
      ys = joined(ys, part_of(results, carries, first_sum));
      sums = joined(sums, part_of(results, first_sum));
    }
    merged.scan.ys = static_cast<int>(ys.size());
    merged.bodies[i] = graph::share(
        merge_loops({first.parameters, joined(part_of(first.results, 0, carries), ys, sums)}));
  }

  const Tensors outputs = graph::record_results(copies[0]->op, rewriter(copies[0]->inputs), merged);
  std::size_t next_y = carries;
  std::size_t next_sum = merged.scan.first_sum();
  for (const Tensor& copy : copies) {
    Tensors results = part_of(outputs, 0, carries);
    while (results.size() < copy->results.size()) {
      const bool is_y = results.size() < copy->attributes.scan.first_sum();
      results.push_back(outputs[is_y ? next_y++ : next_sum++]);
    }
    rewriter.replace_results(copy, std::move(results));
  }
}

}  // namespace

Graph merge_loops(const Graph& graph) {
  if (!listing_of(graph)->has_bodies()) return graph;
  const Graph resumed = resume_from_shorter(graph);
  Rewriter rewriter(resumed);
  const ValueNumbers number(rewriter.nodes());
  std::unordered_map<std::int64_t, Tensors> groups;
  for (const Tensor& node : rewriter.nodes()) {
    if (can_merge(node)) groups[number(node)].push_back(node);
  }
  return rewriter.run([&](const Tensor& node) -> Tensor {
    if (!can_merge(node) || groups[number(node)].size() == 1)
      return rewriter.copy(node, merge_loops);
    const Tensors& group = groups[number(node)];
    if (node.is(group[0])) merge(group, rewriter);
    return {};
  });
}

}  // namespace steppe::compile
