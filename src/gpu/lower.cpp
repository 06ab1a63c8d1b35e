// A GPU's part of lowering: regions and other nodes become launches.
#include <algorithm>

#include "gpu/control.h"
#include "gpu/copies.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/matrices.h"
#include "gpu/loops/loop_kernel.h"
#include "gpu/regions.h"
#include "gpu/sweeps/kernel.h"
#include "graph/composite.h"
#include "graph/context.h"
#include "graph/primitive.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::NodeMap;
using graph::Op;

Place emit_on_host(Builder& builder, const graph::Node& node, const Places& inputs,
                   const Place* wanted) {
  Tensors operands;
  Places given;
  // An AllReduce's operands after the first only order the schedule, and a Scatter's fourth is only
  // for its GPU kernel.
  const std::size_t count = node.op == Op::AllReduce ? 1 : std::min<std::size_t>(inputs.size(), 3);
  for (std::size_t i = 0; i < count; ++i) {
    operands.push_back(graph::parameter(inputs[i].spec()));
    given.push_back(in_c_order(builder, inputs[i]));
  }
  Place out = dense_destination(builder, node.spec, wanted);
  const graph::LabelScope label(node.label);
  OnHost step{graph::record(node.op, operands, node.attributes)};
  for (const Place& place : given) step.inputs.push_back(builder.use(place));
  step.out = builder.use(out, true);
  builder.emit({std::move(step)}, {graph::message(graph::primitive(node.op).name,
                                                  " on the host -> ", to_string(out))});
  return out;
}

Emitter emitter_of(Op op) {
  switch (op) {
    case Op::Dot: return emit_product;
    case Op::Convolve: return emit_convolve;
    case Op::Gather: return emit_gather;
    case Op::Scatter: return emit_scatter;
    case Op::Cumsum: return emit_cumsum;
    case Op::ArgSort: return emit_sort;
    case Op::AddWindows: return emit_add_windows;
    case Op::Cholesky: return emit_cholesky;
    case Op::SolveLower:
    case Op::SolveUpper: return emit_substitution;
    case Op::Solve: return emit_solve;
    case Op::Lu: return emit_lu;
    case Op::Fft: return emit_fft;
    default: return emit_on_host;
  }
}

// Scatters count as checked, because `expand` has put a Gather before each. Products cannot be
// skipped, because a library call takes no guard.
lowering::Abilities abilities_for(Builder& builder, const std::vector<Tensors>& schedule) {
  lowering::Abilities abilities{.stores_anywhere = true, .can_skip_products = false};
  for (const Tensors& entry : schedule) {
    if (entry[0]->op == Op::Scatter) abilities.checked_scatters.push_back(entry[0]);
  }
  abilities.allocate_zeros = [&](const TensorSpec& spec) { return builder.allocate_zeros(spec); };
  return abilities;
}

class GpuWalk final : public lowering::Walk {
 public:
  GpuWalk(Builder& builder, const graph::Graph& graph, const std::vector<Tensors>& schedule,
          const Sinks& sinks)
      : Walk(builder, graph, schedule, sinks, abilities_for(builder, schedule)), builder_(builder) {
    for (const Tensors& entry : schedule) {
      graph::NodeSet own;
      for (const Tensor& node : entry) {
        own.insert(key(node));
        for (const Tensor& input : node->inputs) {
          if (!own.contains(key(under_views(input)))) is_read_.insert(key(under_views(input)));
        }
      }
    }
    for (const Tensor& result : graph.results) is_read_.insert(key(under_views(result)));
  }

 private:
  void emit_entry(const Tensors& entry) override {
    const Tensor& node = entry[0];
    if (runs_in_region(node, builder_.traits())) return emit_as_region(entry);
    Places inputs;
    for (const Tensor& input : node->inputs) inputs.push_back(place_of(input));
    const Emitter emit =
        runs_on_host(node, builder_.traits()) ? emit_on_host : emitter_of(node->op);
    const Sink* sink = sink_of(node);
    settle(node, emit(builder_, *key(node), inputs, sink != nullptr ? &sink->place : nullptr));
  }

  void emit_as_region(const Tensors& region) {
    graph::NodeSet members;
    NodeMap<Place> inputs;
    NodeMap<Places> stores;
    for (const Tensor& node : region) {
      for (const Tensor& input : node->inputs) {
        if (!members.contains(key(under_views(input)))) inputs[key(input)] = place_of(input);
      }
      members.insert(key(node));
      if (const Sink* sink = sink_of(node)) {
        stores[key(node)] = {sink->place};
      } else if (is_read_.contains(key(node))) {
        stores[key(node)] = {builder_.allocate(node.spec())};
      }
    }
    // The kernel also writes a node's other sinks, while it has pointer arguments to spare.
    std::size_t pointers = stores.size() + std::ranges::count_if(inputs, [](const auto& input) {
                             return input.second.kind == Place::Kind::Memory;
                           });
    for (const Tensor& node : region) {
      const Sinks& sinks = wishes_of(node).sinks;
      for (std::size_t i = 1; i < sinks.size() && ++pointers < kMostPointers; ++i)
        stores[key(node)].push_back(sinks[i].place);
    }
    emit_region(builder_, region, inputs, stores);
    for (const Tensor& node : region) {
      if (const auto found = stores.find(key(node)); found != stores.end())
        settle(node, found->second[0], found->second.size());
    }
  }

  bool emit_whole(lowering::Control& control) override {
    if (graph::is_composite(control.node, kSweep)) {
      emit_sweep(builder_, control);
      return true;
    }
    Places results;
    for (const Sink& result : control.results) results.push_back(result.place);
    return control.node.op == Op::Scan &&
           emit_loop_kernel(builder_, control.node, control.inputs, results);
  }

  void emit_control(lowering::Control& control) override {
    const Op op = control.node.op;
    (op == Op::RowBlocks ? emit_row_blocks
     : op == Op::Cond    ? emit_cond
                         : emit_loop)(builder_, control);
  }

  Builder& builder_;
  // The nodes that must be stored, because another entry of the schedule or the graph's results
  // read them.
  graph::NodeSet is_read_;
};

}  // namespace

void Builder::lower(const graph::Graph& graph, const Places& parameters, const Sinks& sinks) {
  const graph::InternalScope internal;
  const graph::Graph copied = with_copies(graph, sinks);
  const auto schedule = schedule_regions(copied, /*updates_last=*/!is_in_loop(), traits_);
  GpuWalk(*this, copied, schedule, sinks).run(parameters);
}

void Builder::emit_delivery(const Place& from, const Sink& to) { emit_copy(*this, from, to.place); }

}  // namespace steppe::gpu
