#include "gpu/control.h"

#include <algorithm>
#include <array>

#include "gpu/kernels/kernels.h"
#include "gpu/regions.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::message;
using graph::Op;

// Whether every step of the graph is a generated kernel, which a guard can switch off.
bool can_be_guarded(const graph::Graph& graph, const Traits& traits) {
  return std::ranges::all_of(graph::sorted_nodes(graph.results), [&](const Tensor& node) {
    if (node->op == Op::Cond) {
      return std::ranges::all_of(node->attributes.bodies,
                                 [&](const auto& body) { return can_be_guarded(*body, traits); });
    }
    return !graph::has_several_results(node->op) && !runs_on_host(node, traits) &&
           !(node->op == Op::Dot && is_for_library(*key(node), traits));
  });
}

// Returns two guards: whether to skip the true branch, and whether to skip the false branch.
Places emit_guards(Builder& builder, const Place& predicate) {
  Places guards{builder.allocate({DType::Int32, {}}), builder.allocate({DType::Int32, {}})};
  const std::optional<Place> outer = builder.guard();
  builder.set_guard({});
  builder.launch({"cond " + to_string(predicate)}, [&](Source& s) {
    s.for_each(1, [&](const Code&) {
      const Place* const reason = outer ? &*outer : builder.status_if_checked();
      const Code skips = s.let("int", reason != nullptr ? s.load(*reason, "0") : "0");
      s.store(guards[0], "0", message(skips, " || !", s.load(predicate, "0")));
      s.store(guards[1], "0", message(skips, " || ", s.load(predicate, "0")));
    });
  });
  builder.set_guard(outer);
  return guards;
}

}  // namespace

void emit_loop(Builder& builder, const lowering::Control& control) {
  const graph::Node& node = control.node;
  const graph::ScanLayout& layout = node.attributes.scan;
  const bool is_while = node.op == Op::While;
  builder.enter({ScopeKind::Scan, layout.length});
  control.lower_body(builder, 0);
  const Block body = builder.leave();
  Loop loop{builder.depth() + 1,
            graph::LoopSteps(node),
            layout.xs + layout.ys > 0,
            {},
            builder.take_steps(body)};
  if (is_while) loop.first = builder.use(control.results[0].place);
  builder.emit({std::move(loop)}, {control.title()});
  builder.add_body("", body, is_while ? 1 : layout.length);
}

// If possible, both branches are launched under guards, so that the host need not wait for the
// predicate.
void emit_cond(Builder& builder, const lowering::Control& control) {
  const auto& bodies = control.node.attributes.bodies;
  if (can_be_guarded(*bodies[0], builder.traits()) &&
      can_be_guarded(*bodies[1], builder.traits())) {
    const std::optional<Place> outer = builder.guard();
    const Places guards = emit_guards(builder, control.inputs[0]);
    for (const int i : {0, 1}) {
      builder.set_guard(guards[i]);
      control.lower_body(builder, i);
    }
    return builder.set_guard(outer);
  }

  const Place predicate = in_c_order(builder, control.inputs[0]);
  const Operand read = builder.use(predicate);
  const std::array<Block, 2> branches = control.lower_branches(builder);
  builder.emit({Branch{read, builder.take_steps(branches[0]), builder.take_steps(branches[1])}},
               {"branch " + to_string(predicate)});
  builder.add_branches(branches);
}

}  // namespace steppe::gpu
