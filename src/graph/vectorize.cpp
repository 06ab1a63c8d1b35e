#include "graph/vectorize.h"

#include <algorithm>

#include "graph/context.h"
#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/primitives/views.h"
#include "graph/scan_parts.h"
#include "graph/trace_frame.h"
#include "graph/traverse.h"
#include "steppe/control.h"

namespace steppe {
namespace graph {
namespace {

// `x` where the element's flag is set, and else `y`.
Tensor by_flags(const Tensor& flags, const Tensor& x, const Tensor& y) {
  const Tensor column = prim::reshape(flags, joined(flags.shape(), Shape(x.rank() - 1, 1)));
  return prim::select(prim::broadcast(column, x.shape()), x, y);
}

Tensor any_of_batch(const Tensor& flags) {
  return prim::reshape(prim::reduce(Op::Max, flags, {0}), {});
}

bool a_body_may_fail(const Tensor& node) {
  return std::ranges::any_of(node->attributes.bodies, [](const auto& body) {
    return std::ranges::any_of(sorted_nodes(body->results),
                               [](const Tensor& inner) { return can_fail(*key(inner)); });
  });
}

// Whether it is a While with more than carries and a flag, which only a gradient makes.
bool is_of_gradient(const Tensor& node) {
  return node->op == Op::While && (node->inputs[0].dtype() != DType::Bool ||
                                   node->results.size() > node->attributes.scan.carries);
}

Graph decomposition_of(const Tensor& node) {
  const InternalScope internal;
  const Tensors parameters = parameters_like(node->inputs);
  return {parameters, {primitive(node->op).decompose(*key(node), parameters)}};
}

class Vectorizer {
 public:
  // For each argument, whether it has the batch axis.
  using Mapped = std::vector<bool>;

  Vectorizer(const Graph& graph, const Tensors& arguments, const Mapped& mapped,
             std::int64_t length, bool in_lockstep)
      : length_(length), in_lockstep_(in_lockstep), copies_(graph.parameters, arguments) {
    for (std::size_t i = 0; i < mapped.size(); ++i) {
      if (mapped[i]) varied_.insert(key(graph.parameters[i]));
    }
    for (const Tensor& node : sorted_nodes(graph.results)) {
      if (node->op != Op::Parameter) add(node);
    }
  }

  Tensors batched(const Tensors& nodes) const {
    Tensors values;
    for (const Tensor& node : nodes) values.push_back(batched(node));
    return values;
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
      results_[key(node)] = with_bodies(node);
    } else if (node->op == Op::Result) {
      const Tensor& result = results_.at(key(inputs[0]))[node->attributes.index];
      if (result.rank() == node.rank()) varied_.erase(key(node));
      copies_.bind(node, result);
    } else {
      copies_.bind(node, all_at_once(node));
    }
  }

  Tensor all_at_once(const Tensor& node) const {
    const Primitive& rules = primitive(node->op);
    const Mapped mapped = mapped_among(node->inputs);
    const Tensors inputs = copies_(node->inputs);
    if (rules.vectorize_shared != nullptr && std::ranges::count(mapped, false) > 0) {
      if (Tensor value = rules.vectorize_shared({node, inputs, mapped, length_, in_lockstep_}))
        return value;
    }
    if (rules.vectorize != nullptr) return rules.vectorize(node, batched(node->inputs));
    if (rules.decompose == nullptr) return one_at_a_time(node)[0];
    const Graph parts = decomposition_of(node);
    return of_body(parts, inputs, mapped).batched(parts.results[0]);
  }

  // A result that is the same for all elements may come without the batch axis.
  Tensors with_bodies(const Tensor& node) const {
    if (!in_lockstep_) return one_at_a_time(node);
    if (node->op == Op::Scan || node->op == Op::While) return loop(node);
    return node->op == Op::Cond ? branch(node) : one_at_a_time(node);
  }

  Mapped mapped_among(const Tensors& nodes) const {
    Mapped mapped;
    for (const Tensor& node : nodes) mapped.push_back(is_varied(node));
    return mapped;
  }

  Tensors parameters_for(const Graph& body, const Mapped& mapped) const {
    Tensors parameters;
    for (TensorSpec& spec : specs_of(body.parameters)) {
      if (mapped[parameters.size()]) spec.shape.insert(spec.shape.begin(), length_);
      parameters.push_back(parameter(spec));
    }
    return parameters;
  }

  Vectorizer of_body(const Graph& body, const Tensors& arguments, const Mapped& mapped) const {
    return {body, arguments, mapped, length_, in_lockstep_};
  }

  Tensors branch(const Tensor& node) const {
    const Tensor& predicate = node->inputs[0];
    const Tensors operands = part_of(node->inputs, 1);
    const Mapped mapped = mapped_among(operands);
    const auto results_of = [&](const Graph& body, const Tensors& arguments) {
      return of_body(body, arguments, mapped).batched(body.results);
    };
    if (!is_varied(predicate)) {
      Attributes attributes = node->attributes;
      for (auto& body : attributes.bodies) {
        const Tensors parameters = parameters_for(*body, mapped);
        body = share({parameters, results_of(*body, parameters)});
      }
      return record_results(Op::Cond, copies_(node->inputs), attributes);
    }
    if (a_body_may_fail(node)) return one_at_a_time(node);
    Tensors results = results_of(*node->attributes.bodies[0], copies_(operands));
    const Tensors others = results_of(*node->attributes.bodies[1], copies_(operands));
    for (std::size_t i = 0; i < results.size(); ++i)
      results[i] = by_flags(copies_(predicate), results[i], others[i]);
    return results;
  }

  // A carry takes the batch axis if any step makes it differ among the elements.
  Mapped mapped_in_loop(const Tensor& node) const {
    const Graph& body = *node->attributes.bodies[0];
    Mapped mapped = mapped_among(node->inputs);
    for (Mapped before; std::exchange(before, mapped) != mapped;) {
      const Vectorizer trial = of_body(body, parameters_for(body, mapped), mapped);
      for (int i = 0; i < node->attributes.scan.carries; ++i) {
        mapped[i] =
            mapped[i] || trial.is_varied(body.results[i]) || (node->op == Op::While && mapped[0]);
      }
    }
    return mapped;
  }

  Tensors loop(const Tensor& node) const {
    const Graph& body = *node->attributes.bodies[0];
    const Mapped mapped = mapped_in_loop(node);
    const bool ends_apart = node->op == Op::While && mapped[0];
    // A gradient's While becomes a masked Scan, which takes all its steps. That is affordable only
    // with a modest limit, and this one is an estimate.
    constexpr std::int64_t kMostMaskedSteps = 1024;
    const bool is_masked = ends_apart && is_of_gradient(node);
    if ((ends_apart && a_body_may_fail(node)) ||
        (is_masked && node->attributes.scan.length > kMostMaskedSteps))
      return one_at_a_time(node);

    const ScanLayout& layout = node->attributes.scan;
    ScanParts parts{copies_(node->inputs), layout, {parameters_for(body, mapped)}, node->op};
    const Vectorizer inner = of_body(body, parts.body.parameters, mapped);
    parts.body.results = inner.batched(body.results);
    for (int i = 0; i < layout.first_invariant(); ++i) {
      if (i >= layout.carries) {
        if (mapped[i]) parts.operands[i] = with_axis_moved(parts.operands[i], 0, 1);
      } else if (mapped[i]) {
        parts.operands[i] = batched(node->inputs[i]);
      } else {
        parts.body.results[i] = inner.copies_(body.results[i]);
      }
    }
    if (ends_apart && !is_masked) return until_all_have_ended(std::move(parts));
    Tensors results = record_scan(is_masked ? masked_scan(std::move(parts)) : parts);
    for (int i = layout.carries; i < layout.first_sum(); ++i)
      results[i] = with_axis_moved(results[i], 1, 0);
    return results;
  }

  // For a While whose first carry is a flag or a count for each element. At a position that an
  // element does not take, it keeps its carries and adds nothing to its sums.
  static ScanParts masked_scan(ScanParts loop) {
    Tensors &parameters = loop.body.parameters, &results = loop.body.results;
    ScanLayout& layout = loop.layout;
    Tensor takes = parameters[0];
    if (has_count(loop)) {
      const Tensor position = parameter({DType::Int64, {}});
      takes = prim::less(prim::broadcast(position, takes.shape()), takes);
      results[0] = parameters[0];
      parameters.insert(parameters.begin() + layout.carries, position);
      loop.operands.insert(loop.operands.begin() + layout.carries,
                           prim::iota(DType::Int64, layout.length));
      ++layout.xs;
    }
    for (int i = 0; i < results.size(); ++i) {
      if (i >= layout.carries && i < layout.first_sum()) continue;
      results[i] = by_flags(takes, results[i],
                            i < layout.carries ? parameters[i] : prim::full_like(results[i], 0));
    }
    loop.op = Op::Scan;
    return loop;
  }

  // For a While whose first carry is a flag for each element. With a short limit it takes all its
  // steps, so that nothing has to read the flags.
  static Tensors until_all_have_ended(ScanParts loop) {
    Tensors &parameters = loop.body.parameters, &results = loop.body.results;
    for (std::size_t i = 0; i < results.size(); ++i)
      results[i] = by_flags(parameters[0], results[i], parameters[i]);
    constexpr std::int64_t kShortLimit = 64;
    if (loop.layout.length <= kShortLimit) {
      loop.op = Op::Scan;
      return record_scan(loop);
    }
    loop.operands.insert(loop.operands.begin(), any_of_batch(loop.operands[0]));
    parameters.insert(parameters.begin(), parameter({DType::Bool, {}}));
    results.insert(results.begin(), any_of_batch(results[0]));
    ++loop.layout.carries;
    return part_of(record_scan(loop), 1);
  }

  // The fallback: a scan that runs the node on one element after another.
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
  bool in_lockstep_;
  Substitution copies_;
  NodeSet varied_;
  NodeMap<Tensors> results_;
};

}  // namespace

bool takes_leading_axis(const Tensor& node) { return primitive(node->op).vectorize != nullptr; }

Tensor record_batched(const Tensor& node, Tensors inputs) {
  return primitive(node->op).vectorize(node, std::move(inputs));
}

Tensors vectorize(const Graph& graph, const Tensors& arguments, std::size_t mapped) {
  return Vectorizer(graph, arguments, Vectorizer::Mapped(mapped, true), arguments[0].shape()[0],
                    /*in_lockstep=*/false)
      .batched(graph.results);
}

Tensors vectorize_in_lockstep(const Graph& graph, const Tensors& arguments, std::size_t mapped) {
  return Vectorizer(graph, arguments, Vectorizer::Mapped(mapped, true), arguments[0].shape()[0],
                    /*in_lockstep=*/true)
      .batched(graph.results);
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
  // A function that assigns variables runs as a scan. So does one with a gradient's While, whose
  // stacks have room for many steps, and would otherwise exist for all elements at once.
  if (traced.written.empty() &&
      std::ranges::none_of(graph::sorted_nodes(traced.graph.results), graph::is_of_gradient)) {
    // A result may be an operand itself. The copy lets a tape tell them apart.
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
