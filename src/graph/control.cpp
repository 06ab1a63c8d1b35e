#include "steppe/control.h"

#include <algorithm>

#include "graph/effects_of_loops.h"
#include "graph/loop_forms.h"
#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/scan_parts.h"
#include "graph/trace_frame.h"
#include "graph/traverse.h"

namespace steppe {
namespace {

using graph::joined;
using graph::message;
using graph::part_of;

std::int64_t scan_length(const Tensors& xs, const ScanOptions& options) {
  std::optional<std::int64_t> length = options.length;
  for (const Tensor& x : xs) {
    if (x.rank() == 0) throw ShapeError("scan: xs of shape () have no axis to run over");
    if (length.value_or(x.shape()[0]) != x.shape()[0]) {
      throw ShapeError(message("scan: xs of shape ", x.shape(), " do not have length ", *length));
    }
    length = x.shape()[0];
  }
  if (!length) throw ValueError("scan: needs xs or a length");
  if (*length < 0) throw ValueError(message("scan: the length is ", *length));
  return *length;
}

// The position of `item` among `items`, at whose end it is put if it is new.
template <class T>
std::size_t position_of(std::vector<T>& items, const T& item) {
  const auto found =
      std::find_if(items.begin(), items.end(), [&](const T& other) { return other.is(item); });
  if (found != items.end()) return found - items.begin();
  items.push_back(item);
  return items.size() - 1;
}

// What either branch of a cond uses or assigns.
struct BranchInterface {
  std::vector<Variable> variables;
  std::vector<Variable> written;
  Tensors captures;

  void include(const graph::TracedBody& branch) {
    for (const Variable& variable : branch.variables) position_of(variables, variable);
    for (const std::size_t i : branch.written) position_of(written, branch.variables[i]);
    for (const Tensor& capture : branch.captures) position_of(captures, capture);
  }

  // The branch as a function of (variables, captures) that also returns all written variables.
  graph::Graph adapt(const graph::TracedBody& branch, const Tensors& operands) {
    const graph::InternalScope internal;
    graph::Graph body{graph::parameters_like(operands)};
    Tensors arguments;
    for (const Variable& variable : branch.variables) {
      arguments.push_back(body.parameters[position_of(variables, variable)]);
    }
    for (const Tensor& capture : branch.captures) {
      arguments.push_back(body.parameters[variables.size() + position_of(captures, capture)]);
    }
    const Tensors outputs = graph::inline_graph(branch.graph, arguments);
    body.results = part_of(outputs, 0, branch.result_count);
    for (const Variable& variable : written) {
      body.results.push_back(body.parameters[position_of(variables, variable)]);
    }
    for (std::size_t i = 0; i < branch.written.size(); ++i) {
      body.results[branch.result_count +
                   position_of(written, branch.variables[branch.written[i]])] =
          outputs[branch.result_count + i];
    }
    return body;
  }
};

void check_count(graph::Op op, const Tensors& before, const Tensors& after) {
  if (after.size() == before.size()) return;
  throw ValueError(message(graph::primitive(op).name, ": the body turns a carry of ", before.size(),
                           " tensors into one of ", after.size()));
}

Tensor as_flag(const Tensor& predicate, std::string_view what) {
  if (predicate.size() != 1) {
    throw ShapeError(
        message(what, " has shape ", predicate.shape(), ", but must have one element"));
  }
  return prim::reshape(prim::cast(predicate, DType::Bool), {});
}

// Records a Scan, or with `first_flag` a While. `first_flag` is called only once the body has been
// traced, so a body that throws leaves none of the condition's assignments behind.
ScanResult trace_loop(const ScanBody& body, const Tensors& carry, const Tensors& xs,
                      std::int64_t length, bool reverse,
                      const std::function<Tensor()>& first_flag = nullptr) {
  const graph::Op op = first_flag ? graph::Op::While : graph::Op::Scan;
  std::vector<TensorSpec> arguments;
  for (const Tensor& x : carry) arguments.push_back(x.spec());
  for (const Tensor& x : xs) arguments.push_back({x.dtype(), part_of(x.shape(), 1)});
  const graph::TracedBody traced = graph::trace_body(
      [&](const Tensors& given) {
        const ScanResult step = body(part_of(given, 0, carry.size()), part_of(given, carry.size()));
        check_count(op, carry, step.carry);
        return joined(step.carry, step.ys);
      },
      arguments, graph::Numbers::Capture);

  // Assigned variables become further carries, and the others invariants.
  const Tensors& parameters = traced.graph.parameters;
  const Tensors& results = traced.graph.results;
  Tensors carries = carry;
  if (first_flag) carries[0] = first_flag();
  Tensors carry_parameters = part_of(parameters, 0, carry.size());
  Tensors invariants = traced.captures;
  Tensors invariant_parameters = part_of(parameters, arguments.size() + traced.variables.size());
  for (std::size_t i = 0; i < traced.variables.size(); ++i) {
    const bool written = std::binary_search(traced.written.begin(), traced.written.end(), i);
    (written ? carries : invariants).push_back(traced.variables[i].value());
    (written ? carry_parameters : invariant_parameters).push_back(parameters[arguments.size() + i]);
  }
  const Tensors ys = part_of(results, carry.size(), traced.result_count);
  const graph::ScanParts parts{
      joined(carries, xs, invariants),
      {length, reverse, static_cast<int>(carries.size()), static_cast<int>(xs.size()),
       static_cast<int>(ys.size())},
      {joined(carry_parameters, part_of(parameters, carry.size(), arguments.size()),
              invariant_parameters),
       joined(part_of(results, 0, carry.size()), part_of(results, traced.result_count), ys)},
      op};

  // Outside tapes and traces a While stays one, and the compiler counts its steps instead. It does
  // so only while the numbers in the loop stay the same, so a changing bound needs no new program
  // each time.
  const auto record = [](const graph::ScanParts& loop) {
    return graph::record_loop(loop, /*fixes_steps=*/!graph::context().is_top_level());
  };
  const Tensors outputs = graph::record_with_effects_after(parts, traced, record);
  atomically([&] {
    for (std::size_t i = 0; i < traced.written.size(); ++i) {
      traced.variables[traced.written[i]].assign(outputs[carry.size() + i]);
    }
  });
  return {part_of(outputs, 0, carry.size()), part_of(outputs, carries.size())};
}

}  // namespace

ScanResult scan(const ScanBody& body, const Tensors& carry, const Tensors& xs,
                const ScanOptions& options) {
  return trace_loop(body, carry, xs, scan_length(xs, options), options.reverse);
}

Tensors while_loop(const LoopCondition& condition, const TensorFunction& body, const Tensors& carry,
                   std::optional<std::int64_t> maximum_iterations) {
  const auto flag_of = [&](const Tensors& values) {
    return as_flag(condition(values), "while_loop: the condition");
  };
  const auto step = [&](const Tensors& flag_and_carry, const Tensors&) {
    const Tensors next = body(part_of(flag_and_carry, 1));
    check_count(graph::Op::While, carry, next);
    for (std::size_t i = 0; i < carry.size(); ++i) {
      if (next[i].spec() == carry[i].spec()) continue;
      const std::string text = message("while_loop: after a step, carry ", i, " is ",
                                       next[i].spec(), ", not ", carry[i].spec());
      if (next[i].shape() != carry[i].shape()) throw ShapeError(text);
      throw DTypeError(text);
    }
    return ScanResult{joined(Tensors{flag_of(next)}, next)};
  };
  const std::int64_t limit =
      std::max<std::int64_t>(maximum_iterations.value_or(graph::kUnbounded), 0);
  const Tensors flag_and_carry = joined(Tensors{Tensor::scalar(true)}, carry);
  return part_of(
      trace_loop(step, flag_and_carry, {}, limit, false, [&] { return flag_of(carry); }).carry, 1);
}

Tensors cond(const Tensor& predicate, const std::function<Tensors()>& if_true,
             const std::function<Tensors()>& if_false) {
  const Tensor flag = as_flag(predicate, "cond: the predicate");
  const auto trace = [](const std::function<Tensors()>& branch) {
    return graph::trace_body([&](const Tensors&) { return branch(); }, {}, graph::Numbers::Capture);
  };
  const graph::TracedBody first = trace(if_true);
  const graph::TracedBody second = trace(if_false);
  if (first.result_count != second.result_count) {
    throw ValueError(message("cond: the branches give ", first.result_count, " and ",
                             second.result_count, " results"));
  }
  BranchInterface shared;
  shared.include(first);
  shared.include(second);
  Tensors operands;
  for (const Variable& variable : shared.variables) operands.push_back(variable.value());
  operands = joined(operands, shared.captures);

  const Tensors outputs =
      graph::record_results(graph::Op::Cond, joined(Tensors{flag}, operands),
                            {.bodies = {graph::share(shared.adapt(first, operands)),
                                        graph::share(shared.adapt(second, operands))}});
  atomically([&] {
    for (std::size_t i = 0; i < shared.written.size(); ++i) {
      shared.written[i].assign(outputs[first.result_count + i]);
    }
  });
  return part_of(outputs, 0, first.result_count);
}

}  // namespace steppe
