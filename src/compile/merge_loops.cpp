// A gradient records its forward loop again, with residuals as further results, and so does a
// second forward pass. All such copies become one loop with the results of each.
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

// Gives equal numbers to nodes with equal values, and to Scans whose carries have equal values.
class ValueNumbers {
 public:
  explicit ValueNumbers(const Tensors& nodes) {
    for (const Tensor& node : nodes) numbers_[key(node)] = find(node);
  }

  std::int64_t operator()(const Tensor& node) const { return numbers_.at(key(node)); }

 private:
  std::int64_t find(const Tensor& node) {
    if (node->op == Op::Identity) return (*this)(node->inputs[0]);
    const Tensor source = node->op == Op::Result ? node->inputs[0] : node;
    if (node->op == Op::Result && source->op == Op::CustomGradient) {
      return (*this)(source->inputs[source->attributes.index + node->attributes.index]);
    }
    Encoding encoding;
    if (source->op == Op::Scan) {
      const graph::ScanLayout& scan = source->attributes.scan;
      const Graph& body = *source->attributes.bodies[0];
      encoding = {-1, scan.length, scan.reverse, scan.carries, scan.xs};
      Tensors results = part_of(body.results, 0, scan.carries);
      if (node->op == Op::Result) {
        const int index = node->attributes.index;
        encoding.push_back(index < scan.carries ? 0 : index < scan.first_sum() ? 1 : 2);
        encoding.push_back(index < scan.carries ? index : 0);
        results = {body.results[index]};
      }
      graph::encode_graph({body.parameters, results}, encoding);
    } else if (node->op == Op::Parameter) {
      encoding = {-2, static_cast<std::int64_t>(node->id)};
    } else {
      graph::encode_op(node->op, node->attributes, encoding);
    }
    for (const Tensor& input : node->inputs) encoding.push_back((*this)(input));
    return known_.try_emplace(std::move(encoding), known_.size()).first->second;
  }

  graph::NodeMap<std::int64_t> numbers_;
  std::unordered_map<Encoding, std::int64_t, graph::EncodingHash> known_;
};

void merge(const Tensors& scans, Rewriter& rewriter) {
  graph::ScanParts merged = graph::parts_of_scan(scans[0]->attributes, rewriter(scans[0]->inputs));
  const int carries = merged.layout.carries;
  Tensors ys;
  Tensors sums;
  for (const Tensor& scan : scans) {
    const Tensors results =
        graph::inline_graph(*scan->attributes.bodies[0], merged.body.parameters);
    const int first_sum = scan->attributes.scan.first_sum();
    ys = joined(ys, part_of(results, carries, first_sum));
    sums = joined(sums, part_of(results, first_sum));
  }
  merged.layout.ys = static_cast<int>(ys.size());
  merged.body.results = joined(part_of(merged.body.results, 0, carries), ys, sums);
  merged.body = merge_loops(merged.body);

  const Tensors outputs = graph::record_scan(merged);
  std::size_t next_y = carries;
  std::size_t next_sum = merged.layout.first_sum();
  for (const Tensor& scan : scans) {
    Tensors results = part_of(outputs, 0, carries);
    while (results.size() < scan->results.size()) {
      const bool is_y = results.size() < scan->attributes.scan.first_sum();
      results.push_back(outputs[is_y ? next_y++ : next_sum++]);
    }
    rewriter.replace_results(scan, std::move(results));
  }
}

}  // namespace

Graph merge_loops(const Graph& graph) {
  if (!listing_of(graph)->has_bodies()) return graph;
  Rewriter rewriter(graph);
  const ValueNumbers number(rewriter.nodes());
  std::unordered_map<std::int64_t, Tensors> groups;
  for (const Tensor& node : rewriter.nodes()) {
    if (node->op == Op::Scan) groups[number(node)].push_back(node);
  }
  return rewriter.run([&](const Tensor& node) -> Tensor {
    if (node->op != Op::Scan || groups[number(node)].size() == 1) {
      return rewriter.copy(node, merge_loops);
    }
    const Tensors& group = groups[number(node)];
    if (node.is(group[0])) merge(group, rewriter);
    return {};
  });
}

}  // namespace steppe::compile
