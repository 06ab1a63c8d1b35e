#include "graph/loop_forms.h"

#include <algorithm>
#include <cstring>

#include "graph/context.h"
#include "graph/known_values.h"
#include "graph/loop_sequences.h"
#include "graph/prim.h"

namespace steppe::graph {
namespace {

// Counting takes some 100 ns a step. A longer loop stays a While, whose steps are as fast.
constexpr std::int64_t kMostStepsToCount = 1 << 16;
// Counters are scalars, but may come from a short vector, such as a shape.
constexpr std::int64_t kCounterElements = 16;

// Turns the carries that never change into invariants, and returns their positions. They stay in
// the layout as unused carries.
std::vector<int> hoist_steady_carries(ScanParts& loop) {
  const InternalScope internal;
  Tensors arguments = loop.body.parameters;
  Graph body{arguments};
  std::vector<int> steady;
  for (int i = 0; i < loop.layout.carries; ++i) {
    if (!loop.body.results[i].is(arguments[i])) continue;
    steady.push_back(i);
    arguments[i] = body.parameters.emplace_back(parameter(arguments[i].spec()));
    loop.operands.push_back(Tensor(loop.operands[i]));
  }
  if (steady.empty()) return steady;
  body.results = inline_graph(loop.body, arguments);
  for (const int i : steady) body.results[i] = body.parameters[i];
  loop.body = std::move(body);
  return steady;
}

// The conditions that must all hold for a flag to be set.
Tensors conjuncts_of(const Tensor& flag) {
  const auto is_part = [](const Tensor& node) {
    const Op op = node->op;
    const bool joins =
        op == Op::And || op == Op::Mul || op == Op::Min || op == Op::Cast || is_view(op);
    return !joins || node->inputs[0].dtype() != DType::Bool || node->inputs[0].size() != 1;
  };
  Tensors parts = sorted_nodes({flag}, is_part);
  std::erase_if(parts, [&](const Tensor& node) { return !is_part(node); });
  return parts;
}

// Lowers a While's limit to what its counters allow. Returns whether it takes exactly that many
// steps, and so can be a Scan.
bool count_steps(ScanParts& loop) {
  std::int64_t& limit = loop.layout.length;
  const std::optional<Array> starts = known_value(loop.operands[0], kCounterElements);
  if (starts && !*starts->as<bool>()) limit = 0;
  bool is_exact = starts.has_value();
  for (const Tensor& condition : conjuncts_of(loop.body.results[0])) {
    std::optional<StepEvaluator> evaluator = StepEvaluator::of(loop, condition, kCounterElements);
    is_exact = is_exact && evaluator;
    for (std::int64_t steps = 1; evaluator && steps < std::min(limit, kMostStepsToCount); ++steps) {
      const Array* holds = evaluator->next();
      if (holds == nullptr) return false;
      if (!*holds->as<bool>()) limit = steps;
    }
  }
  // A Scan would check the indices that it hoists, even if it took no step.
  return is_exact && limit > 0 && limit <= kMostStepsToCount;
}

// The last value of an integer counter, as a Constant, so that a later loop that starts from it can
// be counted too. Empty if it is not known.
Tensor last_count(const ScanParts& scan, int carry) {
  const Tensor& result = scan.body.results[carry];
  if (!is_integer(result.dtype()) || result.rank() != 0) return {};
  std::optional<StepEvaluator> evaluator = StepEvaluator::of(scan, result, kCounterElements);
  const Array* value = nullptr;
  for (std::int64_t step = 0; evaluator && step < scan.layout.length; ++step) {
    if (value = evaluator->next(); value == nullptr) return {};
  }
  if (value == nullptr) return {};
  Attributes attributes{.dtype = result.dtype()};
  std::memcpy(&attributes.bits, value->data(), result.spec().bytes());
  return record(Op::Constant, {}, std::move(attributes));
}

}  // namespace

Tensors record_loop(ScanParts loop, bool fixes_steps) {
  const std::vector<int> steady = hoist_steady_carries(loop);
  const bool is_counted = fixes_steps && loop.op == Op::While && !has_count(loop) &&
                          loop.layout.xs + loop.layout.ys == 0 && count_steps(loop);
  if (is_counted) loop.op = Op::Scan;
  loop = hoist_invariants(loop);
  Tensors results = loop.op == Op::Scan ? record_with_sequences(loop) : record_scan(loop);
  for (int i = 0; is_counted && i < loop.layout.carries; ++i) {
    if (Tensor count = last_count(loop, i)) results[i] = std::move(count);
  }
  for (const int i : steady) results[i] = prim::copy(loop.operands[i]);
  return results;
}

}  // namespace steppe::graph
