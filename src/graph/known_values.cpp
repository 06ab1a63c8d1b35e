#include "graph/known_values.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "graph/context.h"
#include "graph/primitive.h"
#include "graph/size_log.h"
#include "graph/state_lock.h"

namespace steppe::graph {
namespace {

bool is_evaluable(const Tensor& node, std::int64_t most_elements) {
  constexpr Op kOthers[] = {Op::Constant, Op::Iota, Op::Concat, Op::Gather, Op::CheckIndex};
  return (is_elementwise(node->op) || is_view(node->op) ||
          std::ranges::count(kOthers, node->op) > 0) &&
         node.size() <= most_elements;
}

void copy_elements(const std::byte* from, const Array& to) {
  std::memcpy(to.data(), from, to.spec.bytes());
}

Arrays values_of(const Tensors& nodes, const NodeMap<Array>& values) {
  Arrays found;
  for (const Tensor& node : nodes) found.push_back(values.at(key(node)));
  return found;
}

// A value that is computed here may be any function of the numbers in the node, so the SizeLog gets
// them all.
void depend_on_numbers_in(const Tensor& node) {
  if (size_log == nullptr) return;
  const Attributes& a = node->attributes;
  for (const std::int64_t number : joined(node.shape(), a.start, a.step)) depend_on_value(number);
  depend_on_value(a.count);
  depend_on_value(static_cast<std::int64_t>(a.bits));
  if (!node->storage) return;
  const std::string_view bytes(reinterpret_cast<const char*>(node->storage->data()),
                               node.spec().bytes());
  depend_on_value(static_cast<std::int64_t>(std::hash<std::string_view>()(bytes)));
}

// False at a bad index, which is for the program to report.
bool run_plain_kernel(const Tensor& node, const Arrays& inputs, const Array& out) {
  try {
    primitive(node->op).reference(*key(node), inputs, out);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::optional<Array> known_value(const Tensor& value, std::int64_t most_elements) {
  const StateLock lock;
  if (value.is_symbolic()) return std::nullopt;
  const auto is_leaf = [&](const Tensor& node) { return !is_evaluable(node, most_elements); };
  const auto is_unknown = [&](const Tensor& node) {
    return is_leaf(node) &&
           (!node->storage || context().frame == nullptr || node.size() > most_elements);
  };
  const Tensors nodes = sorted_nodes({value}, is_leaf);
  if (std::ranges::any_of(nodes, is_unknown)) return std::nullopt;
  NodeMap<Array> values;
  for (const Tensor& node : nodes) {
    depend_on_numbers_in(node);
    if (is_leaf(node)) {
      values[key(node)] = {node.spec(), node->storage};
      continue;
    }
    const Array& out = values[key(node)] = Array::uninitialised(node.spec());
    if (!run_plain_kernel(node, values_of(node->inputs, values), out)) return std::nullopt;
  }
  return values.at(key(value));
}

std::optional<StepEvaluator> StepEvaluator::of(const ScanParts& loop, const Tensor& value,
                                               std::int64_t most_elements) {
  const Graph& body = loop.body;
  NodeMap<int> positions;
  for (const Tensor& parameter : body.parameters)
    positions.emplace(key(parameter), positions.size());

  // A carry brings in all that its next value needs.
  Tensors roots{value};
  NodeMap<Array> values;
  const auto is_leaf = [&](const Tensor& node) {
    return values.contains(key(node)) || !is_evaluable(node, most_elements);
  };
  StepEvaluator evaluator;
  evaluator.layout_ = loop.layout;
  std::vector<int> carries;
  for (std::size_t root = 0; root < roots.size(); ++root) {
    for (const Tensor& node : sorted_nodes({roots[root]}, is_leaf)) {
      if (values.contains(key(node))) continue;
      const bool is_parameter = node->op == Op::Parameter;
      if (is_parameter ? node.size() > most_elements : is_leaf(node)) return std::nullopt;
      const Array& out = values[key(node)] = Array::uninitialised(node.spec());
      if (!is_parameter) {
        evaluator.instructions_.push_back({node, values_of(node->inputs, values), out});
        continue;
      }
      const int i = positions.at(key(node));
      const Tensor& operand = loop.operands[i];
      const std::optional<Array> given =
          known_value(operand, std::max(most_elements, operand.size()));
      if (!given) return std::nullopt;
      if (i >= loop.layout.carries && i < loop.layout.first_invariant()) {
        evaluator.xs_.push_back({*given, out});
        continue;
      }
      copy_elements(given->data(), out);
      if (i >= loop.layout.carries) continue;
      carries.push_back(i);
      roots.push_back(body.results[i]);
    }
  }
  for (const int i : carries) {
    const Array& now = values.at(key(body.parameters[i]));
    evaluator.carries_.push_back(
        {now, values.at(key(body.results[i])), Array::uninitialised(now.spec)});
  }
  depend_on_value(loop.layout.length);
  for (const Instruction& each : evaluator.instructions_) depend_on_numbers_in(each.node);
  evaluator.value_ = values.at(key(value));
  return evaluator;
}

const Array* StepEvaluator::next() {
  if (steps_ > 0) {
    for (const Carry& carry : carries_) copy_elements(carry.next.data(), carry.spare);
    for (const Carry& carry : carries_) copy_elements(carry.spare.data(), carry.now);
  }
  const std::int64_t position = layout_.reverse ? layout_.length - 1 - steps_ : steps_;
  ++steps_;
  for (const Sequence& x : xs_) copy_elements(x.all.data() + position * x.now.spec.bytes(), x.now);
  for (const Instruction& each : instructions_) {
    if (!run_plain_kernel(each.node, each.inputs, each.out)) return nullptr;
  }
  return &value_;
}

}  // namespace steppe::graph
