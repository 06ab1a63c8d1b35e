// Row blocks as loops of launches. On a GPU they are only there to save memory.
#include "gpu/control.h"
#include "graph/prim.h"
#include "graph/traverse.h"

namespace steppe::gpu {
namespace {

// Consecutive blocks of equal size.
struct Stretch {
  std::int64_t first_row, blocks, rows_each;
};

void emit_stretch(Builder& builder, lowering::Control control, graph::Graph body,
                  const Stretch& stretch) {
  const int depth = builder.depth() + 1;
  const auto move_by_blocks = [&](Place& place) {
    if (place.moves.empty() || place.moves.back().depth != depth) return;
    place.layout.offset += stretch.first_row * place.moves.back().stride;
    place.moves.back().stride *= stretch.rows_each;
  };
  Places& parameters = control.parameters;
  Sinks& sinks = control.sinks;
  control.fit_to(body);
  for (Place& parameter : parameters) move_by_blocks(parameter);
  for (std::size_t i = 0; i < sinks.size(); ++i) {
    move_by_blocks(sinks[i].place);
    if (!sinks[i].accumulates()) continue;
    // A sum over the blocks becomes an extra parameter, to which the body adds its block's term.
    sinks[i] = {sinks[i].place, Sink::Mode::Overwrite, static_cast<int>(parameters.size())};
    parameters.push_back(sinks[i].place);
    body.parameters.push_back(graph::parameter(body.results[i].spec()));
    body.results[i] = prim::add(body.parameters.back(), body.results[i]);
  }

  builder.enter({ScopeKind::RowBlocks, stretch.blocks});
  builder.lower(body, parameters, sinks);
  const Block block = builder.leave();
  builder.emit(
      {Loop{depth, graph::LoopSteps(stretch.blocks), true, {}, builder.take_steps(block)}},
      {graph::message("row blocks: ", stretch.blocks, " of ", stretch.rows_each, " rows")});
  builder.add_body("", block, stretch.blocks);
}

}  // namespace

void emit_row_blocks(Builder& builder, const lowering::Control& control) {
  for (const Sink& sink : control.sinks) {
    if (sink.accumulates()) emit_zeros(builder, sink.place);
  }
  const graph::BlockLayout& layout = control.node.attributes.blocks;
  const auto& bodies = control.node.attributes.bodies;
  const std::int64_t rows = layout.rows / layout.blocks;
  const std::int64_t larger = layout.rows % layout.blocks, smaller = layout.blocks - larger;
  emit_stretch(builder, control, *bodies[0], {0, smaller, rows});
  if (larger > 0) emit_stretch(builder, control, *bodies[1], {smaller * rows, larger, rows + 1});
}

}  // namespace steppe::gpu
