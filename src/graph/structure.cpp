#include "graph/structure.h"

#include "graph/traverse.h"

namespace steppe::graph {
namespace {

template <class... Values>
void put(Encoding& out, Values... values) {
  (out.push_back(static_cast<std::int64_t>(values)), ...);
}

template <class T>
void put_list(Encoding& out, const std::vector<T>& values) {
  put(out, values.size());
  out.insert(out.end(), values.begin(), values.end());
}

}  // namespace

std::size_t EncodingHash::operator()(const Encoding& encoding) const {
  std::uint64_t hash = 0;
  for (const std::int64_t word : encoding) {
    hash = (hash ^ static_cast<std::uint64_t>(word)) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 29;
  }
  return hash;
}

void encode_spec(const TensorSpec& spec, Encoding& out) {
  put(out, spec.dtype);
  put_list(out, spec.shape);
}

void encode_op(Op op, const Attributes& attributes, Encoding& out) {
  const Attributes& a = attributes;
  put(out, op, a.dtype, a.in_range, a.unspecified, a.provisional, a.barrier);
  if (is_elementwise(op)) return;
  put_list(out, a.shape);
  put_list(out, a.start);
  put_list(out, a.step);
  put_list(out, a.axes);
  put(out, a.axis, a.batch, a.contracted, a.index, a.count, a.fold, a.reverse, a.wrap_negative,
      a.bits, reinterpret_cast<std::uintptr_t>(a.caller));
  put_list(out, a.sliding.lengths);
  if (a.sliding.rank() > 0) {
    put(out, a.sliding.axis);
    put_list(out, a.sliding.strides);
    put_list(out, a.sliding.dilations);
  }
  if (!has_several_results(op) || op == Op::Call) return;
  put(out, a.scan.length, a.scan.reverse, a.scan.carries, a.scan.xs, a.scan.ys, a.blocks.rows,
      a.blocks.blocks, a.blocks.teams, a.blocks.team_size, a.bodies.size());
  put_list(out, a.blocks.split.operands);
  put_list(out, a.blocks.split.results);
  for (const auto& body : a.bodies) encode_graph(*body, out);
}

void encode_graph(const Graph& graph, Encoding& out) {
  NodeMap<std::size_t> numbers;
  put(out, graph.parameters.size());
  for (const Tensor& parameter : graph.parameters) {
    numbers.emplace(key(parameter), numbers.size());
    encode_spec(parameter.spec(), out);
  }
  for (const Tensor& node : sorted_nodes(graph.results)) {
    if (!numbers.emplace(key(node), numbers.size()).second) continue;
    encode_op(node->op, node->attributes, out);
    put(out, node->inputs.size());
    for (const Tensor& input : node->inputs) put(out, numbers.at(key(input)));
  }
  put(out, -1, graph.results.size());
  for (const Tensor& result : graph.results) put(out, numbers.at(key(result)));
}

}  // namespace steppe::graph
