#include "compile/print.h"

#include <sstream>

#include "graph/primitive.h"
#include "graph/traverse.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

// The result's dtype and shape are printed anyway.
void print_attributes(const Tensor& node, std::ostream& out) {
  namespace field = graph::field;
  const graph::Primitive& rules = graph::primitive(node->op);
  if (rules.describe != nullptr) {
    out << rules.describe(*key(node));
    return;
  }
  const graph::Coding& coding = rules.coding;
  const graph::Attributes& a = node->attributes;
  if (coding.has(field::kFold)) out << ' ' << graph::primitive(a.fold).name;
  if (coding.has(field::kStart)) out << " start=" << to_string(a.start);
  if (coding.has(field::kStep)) out << " step=" << to_string(a.step);
  if (coding.has(field::kAxes)) out << " axes=" << to_string(Shape(a.axes.begin(), a.axes.end()));
  if (coding.has(field::kAxis)) out << " axis=" << a.axis;
  if (coding.has(field::kProduct | field::kIndexing)) out << " batch=" << a.batch;
  if (coding.has(field::kProduct)) out << " contracted=" << a.contracted;
  if (coding.has(field::kSliding)) {
    out << " axis=" << a.sliding.axis << " lengths=" << to_string(a.sliding.lengths)
        << " strides=" << to_string(a.sliding.strides)
        << " dilations=" << to_string(a.sliding.dilations);
  }
  if (coding.has(field::kLoop)) {
    if (a.scan.length != graph::kUnbounded) out << " length=" << a.scan.length;
    out << (a.scan.reverse ? " reverse" : "") << " carries=" << a.scan.carries;
  }
  if (coding.has(field::kSequences)) out << " xs=" << a.scan.xs << " ys=" << a.scan.ys;
  if (coding.has(field::kIndex)) out << ' ' << a.index;
  if (coding.has(field::kCount)) out << " count=" << a.count;
  if (a.reverse) out << " reverse";
}

void print_graph(const graph::Graph& graph, Labels labels, const std::string& indent,
                 std::ostream& out) {
  graph::NodeMap<std::size_t> numbers;
  const auto print_names = [&](const Tensors& nodes) {
    for (const Tensor& node : nodes) out << " %" << numbers.at(key(node));
  };
  for (const Tensor& node : graph::joined(graph.parameters, graph::sorted_nodes(graph.results))) {
    if (!numbers.emplace(key(node), numbers.size()).second) continue;
    out << indent << '%' << numbers.at(key(node)) << " = " << graph::primitive(node->op).name;
    print_names(node->inputs);
    print_attributes(node, out);
    if (!graph::has_several_results(node->op)) out << " : " << to_string(node.spec());
    if (labels == Labels::Shown && node->label != nullptr && node->op != Op::Parameter)
      out << "  # " << *node->label;
    out << '\n';
    for (const auto& body : node->attributes.bodies)
      print_graph(*body, labels, indent + "  | ", out);
  }
  out << indent << "return";
  print_names(graph.results);
  out << '\n';
}

}  // namespace

std::string print(const graph::Graph& graph, Labels labels) {
  std::ostringstream out;
  print_graph(graph, labels, "", out);
  return out.str();
}

}  // namespace steppe::compile
