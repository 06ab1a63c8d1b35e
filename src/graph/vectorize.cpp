#include "graph/vectorize.h"

#include <algorithm>
#include <numeric>

#include "graph/message.h"
#include "graph/prim.h"
#include "graph/trace_frame.h"
#include "graph/traverse.h"
#include "steppe/control.h"

namespace steppe {
namespace graph {
namespace {

Tensor with_axis_moved(const Tensor& x, int from, int to) {
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return prim::transpose(x, order);
}

// The attributes for operands that all have one more axis in front, if that is all it takes.
std::optional<Attributes> with_leading_axis(const Node& node, std::int64_t length) {
  Attributes a = node.attributes;
  const auto prepend = [](auto& list, auto first) { list.insert(list.begin(), first); };
  for (int& axis : a.axes) ++axis;
  switch (node.op) {
    case Op::Slice:
    case Op::Pad:
      prepend(a.start, 0);
      prepend(a.step, 1);
      [[fallthrough]];
    case Op::Broadcast:
    case Op::Reshape: prepend(a.shape, length); break;
    case Op::Transpose: prepend(a.axes, 0); break;
    case Op::AddWindows: prepend(a.shape, length); [[fallthrough]];
    case Op::Windows:
    case Op::PickAtMax:
    case Op::AddAtMax: ++a.sliding.axis; break;
    case Op::Concat:
    case Op::ArgMax:
    case Op::Cumsum:
    case Op::ArgSort: ++a.axis; break;
    case Op::Dot:
    case Op::Gather:
    case Op::Scatter: ++a.batch; break;
    case Op::Identity:
    case Op::Reduce: break;
    default:
      if (!is_elementwise(node.op) && !is_on_matrices(node.op)) return std::nullopt;
  }
  return a;
}

class Vectorizer {
 public:
  // The first `mapped` arguments have the batch axis.
  Vectorizer(const Graph& graph, const Tensors& arguments, std::size_t mapped)
      : length_(arguments[0].shape()[0]), copies_(graph.parameters, arguments) {
    for (std::size_t i = 0; i < mapped; ++i) varied_.insert(key(graph.parameters[i]));
    for (const Tensor& node : sorted_nodes(graph.results)) {
      if (node->op != Op::Parameter) add(node);
    }
  }

  // The node's value for each element.
  Tensor batched(const Tensor& node) const {
    if (is_varied(node)) return copies_(node);
    return prim::broadcast(copies_(node), joined(Shape{length_}, node.shape()));
  }

 private:
  bool is_varied(const Tensor& node) const { return varied_.contains(key(node)); }

  void add(const Tensor& node) {
    const Tensors& inputs = node->inputs;
    if (std::none_of(inputs.begin(), inputs.end(), [&](const Tensor& x) { return is_varied(x); })) {
      copies_.rebuild(node);
      return;
    }
    varied_.insert(key(node));
    const LabelScope label(node->label);
    if (has_several_results(node->op)) {
      results_[key(node)] = one_at_a_time(node);
    } else if (node->op == Op::Result) {
      copies_.bind(node, results_.at(key(inputs[0]))[node->attributes.index]);
    } else {
      copies_.bind(node, all_at_once(node));
    }
  }

  Tensor all_at_once(const Tensor& node) const {
    const Tensor& a = node->inputs.front();
    const Tensor& b = node->inputs.back();
    // A shared operand is not repeated: the batch joins the other one's own axes.
    const int batch = node->attributes.batch;
    if (node->op == Op::Dot && !is_varied(b)) {
      return with_axis_moved(record_like(node, {with_axis_moved(copies_(a), 0, batch), copies_(b)}),
                             batch, 0);
    }
    if ((node->op == Op::Dot || node->op == Op::Gather) && !is_varied(a)) {
      const int after = node->op == Op::Dot ? node->attributes.contracted : 0;
      const int own_axes = node->op == Op::Dot ? a.rank() - batch - after : 0;
      return with_axis_moved(
          record_like(node, {copies_(a), with_axis_moved(copies_(b), 0, batch + after)}),
          batch + own_axes, 0);
    }
    if (!takes_leading_axis(node)) return one_at_a_time(node)[0];
    Tensors inputs;
    for (const Tensor& input : node->inputs) inputs.push_back(batched(input));
    return record_batched(node, std::move(inputs));
  }

  // Loops, branches and custom gradients run in a scan of their own.
  Tensors one_at_a_time(const Tensor& node) const {
    Tensors xs;
    for (const Tensor& input : node->inputs) {
      if (is_varied(input)) xs.push_back(copies_(input));
    }
    const auto step = [&](const Tensors&, const Tensors& x) {
      Tensors inputs;
      std::size_t next = 0;
      for (const Tensor& input : node->inputs) {
        inputs.push_back(is_varied(input) ? x[next++] : copies_(input));
      }
      return ScanResult{{},
                        has_several_results(node->op)
                            ? record_results(node->op, inputs, node->attributes)
                            : Tensors{record_like(node, inputs)}};
    };
    return scan(step, {}, xs).ys;
  }

  std::int64_t length_;
  Substitution copies_;
  NodeSet varied_;
  NodeMap<Tensors> results_;
};

}  // namespace

bool takes_leading_axis(const Tensor& node) { return with_leading_axis(*key(node), 1).has_value(); }

Tensor record_batched(const Tensor& node, Tensors inputs) {
  const std::int64_t length = inputs[0].shape()[0];
  if (node->op == Op::Broadcast) {
    const Tensor& one = node->inputs[0];
    inputs[0] = prim::reshape(
        inputs[0], joined(Shape{length}, Shape(node.rank() - one.rank(), 1), one.shape()));
  }
  return record_like(node, std::move(inputs), with_leading_axis(*key(node), length).value());
}

Tensors vectorize(const Graph& graph, const Tensors& arguments, std::size_t mapped) {
  const Vectorizer vectorizer(graph, arguments, mapped);
  Tensors results;
  for (const Tensor& result : graph.results) results.push_back(vectorizer.batched(result));
  return results;
}

}  // namespace graph

Tensors vectorized_map(const TensorFunction& fn, const Tensors& xs) {
  if (xs.empty()) throw ValueError("vectorized_map: needs at least one tensor to map over");
  std::vector<TensorSpec> elements;
  for (const Tensor& x : xs) {
    if (x.rank() == 0 || x.shape()[0] != xs[0].shape()[0]) {
      throw ShapeError(graph::message("vectorized_map: shapes ", xs[0].shape(), " and ", x.shape(),
                                      " do not share a first axis"));
    }
    elements.push_back({x.dtype(), graph::part_of(x.shape(), 1)});
  }
  const graph::TracedBody traced = graph::trace_body(fn, elements, graph::Numbers::Inline);
  const auto arguments = [&](Tensors mapped) {
    for (const Variable& variable : traced.variables) mapped.push_back(variable.value());
    return graph::joined(mapped, traced.captures);
  };
  if (traced.written.empty()) {
    // One may be an operand, which a tape must tell from it.
    Tensors results = graph::vectorize(traced.graph, arguments(xs), xs.size());
    for (Tensor& result : results) result = prim::copy(result);
    return results;
  }
  const auto step = [&](const Tensors&, const Tensors& x) {
    const Tensors results = graph::inline_graph(traced.graph, arguments(x));
    for (std::size_t i = 0; i < traced.written.size(); ++i) {
      traced.variables[traced.written[i]].assign(results[traced.result_count + i]);
    }
    return ScanResult{{}, graph::part_of(results, 0, traced.result_count)};
  };
  return scan(step, {}, xs).ys;
}

}  // namespace steppe
