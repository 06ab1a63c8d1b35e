#include "graph/effects_of_loops.h"

#include <algorithm>

#include "graph/context.h"
#include "graph/effects.h"
#include "graph/traverse.h"

namespace steppe::graph {
namespace {

// The values that the effects need from the rest of the body, which the first loop stacks. Small
// element-wise ops, such as a mean's division, stay with the effects: they may follow a sum over
// the rows, of which each row block has only a part.
Tensors taken_by_effects(const ScanParts& loop, int token) {
  NodeSet effects{key(loop.body.parameters[token])};
  for (const Tensor& node : sorted_nodes({loop.body.results[token]})) {
    const auto is_effect = [&](const Tensor& input) { return effects.contains(key(input)); };
    if (std::ranges::any_of(node->inputs, is_effect)) effects.insert(key(node));
  }
  for (const Tensor& given : part_of(loop.body.parameters, loop.layout.carries))
    effects.insert(key(given));
  const auto is_taken = [&](const Tensor& node) {
    constexpr std::int64_t kFewElements = 16;
    const auto is_small = [](const Tensor& x) { return x.size() <= kFewElements; };
    const bool is_plain = is_elementwise(node->op) || is_view(node->op) || node->op == Op::Constant;
    return !effects.contains(key(node)) &&
           !(is_plain && is_small(node) && std::ranges::all_of(node->inputs, is_small));
  };
  Tensors taken = sorted_nodes({loop.body.results[token]}, is_taken);
  std::erase_if(taken, [&](const Tensor& node) { return !is_taken(node); });
  return taken;
}

}  // namespace

Tensors record_with_effects_after(const ScanParts& loop, const TracedBody& traced,
                                  const std::function<Tensors(const ScanParts&)>& record) {
  const auto found = std::ranges::find_if(
      traced.written, [&](std::size_t i) { return traced.variables[i].is(effect_token()); });
  if (loop.op != Op::Scan || found == traced.written.end()) return record(loop);
  const int token = loop.layout.carries - static_cast<int>(traced.written.end() - found);
  const Tensor& own = loop.body.parameters[token];
  const Tensors taken = taken_by_effects(loop, token);
  ScanParts first = loop;
  first.body.results[token] = own;
  first.body.results = joined(first.body.results, taken);
  first.layout.ys += static_cast<int>(taken.size());

  // One loop is kept if the stacks would be large (the limit is an estimate), or if the rest of the
  // body can fail, because the effects of the steps before a failure must have happened.
  constexpr double kMostStackedBytes = 64 << 20;
  double bytes = 0;
  for (const Tensor& value : taken) bytes += static_cast<double>(value.spec().bytes());
  const auto is_entangled = [&](const Tensor& node) {
    return node->may_fail ||
           std::ranges::any_of(node->inputs, [&](const Tensor& x) { return x.is(own); });
  };
  if (bytes * static_cast<double>(loop.layout.length) > kMostStackedBytes ||
      std::ranges::any_of(sorted_nodes(first.body.results), is_entangled))
    return record(loop);

  Tensors results = record(first);
  const std::size_t count = loop.body.results.size();
  const int carries = loop.layout.carries;
  ScanParts second{joined(Tensors{loop.operands[token]}, part_of(results, count),
                          part_of(loop.operands, carries)),
                   {loop.layout.length, loop.layout.reverse, 1,
                    static_cast<int>(taken.size()) + loop.layout.xs}};
  {
    const InternalScope internal;
    const Tensors inner = joined(Tensors{own}, taken, part_of(loop.body.parameters, carries));
    second.body.parameters = parameters_like(inner);
    second.body.results =
        Substitution(inner, second.body.parameters).rebuild_all({loop.body.results[token]});
  }
  results[token] = record(second)[0];
  results.resize(count);
  return results;
}

}  // namespace steppe::graph
