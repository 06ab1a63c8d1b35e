#include "autodiff/early_residuals.h"

#include <bit>
#include <unordered_map>

#include "autodiff/backprop.h"
#include "graph/context.h"
#include "graph/prim.h"

namespace steppe::autodiff {
namespace {

// The Scans on this thread's tapes that await a gradient, by their ids.
std::unordered_map<std::uint64_t, std::weak_ptr<EarlyResiduals>>& waiting_scans() {
  thread_local std::unordered_map<std::uint64_t, std::weak_ptr<EarlyResiduals>> scans;
  return scans;
}

}  // namespace

std::shared_ptr<EarlyResiduals> await_gradient(const Tensor& scan, std::vector<bool> wanted) {
  auto& scans = waiting_scans();
  // Expired entries are removed only when the table has doubled, which keeps the total time linear.
  if (std::has_single_bit(scans.size()))
    std::erase_if(scans, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<EarlyResiduals> early = scans[scan->id].lock();
  if (!early) early = std::make_shared<EarlyResiduals>(EarlyResiduals{std::move(wanted)});
  scans[scan->id] = early;
  return early;
}

Tensors record_early_residuals(const Tensors& nodes) {
  const graph::InternalScope internal;
  Tensors stacks;
  graph::NodeSet scans;
  for (const Tensor& node : nodes) {
    if (node->op == graph::Op::Result && scans.contains(graph::key(node->inputs[0])))
      stacks.push_back(node);
    const auto found = waiting_scans().find(node->id);
    const auto early = found != waiting_scans().end() ? found->second.lock() : nullptr;
    if (!early || early->has_gradient || !early->stacks.empty()) continue;
    scans.insert(graph::key(node));
    const graph::LabelScope label(node->label);
    Tensors cotangents;
    for (const TensorSpec& spec : node->results)
      cotangents.push_back(is_float(spec.dtype) ? prim::full(spec, 1) : Tensor());
    early->stacks = scan_residuals({node->attributes, node->inputs, cotangents, early->wanted});
    // In the body's order, so that equal steps make equal programs.
    for (const Tensor& value : graph::sorted_nodes(node->attributes.bodies[0]->results)) {
      if (early->stacks.contains(graph::key(value)))
        stacks.push_back(early->stacks[graph::key(value)]);
    }
  }
  return stacks;
}

}  // namespace steppe::autodiff
