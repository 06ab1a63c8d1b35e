#include "cpu/control.h"

#include "cpu/cursors.h"
#include "cpu/long_sum.h"
#include "cpu/steps/kernel.h"
#include "cpu/unrolled/unrolled_loop.h"
#include "graph/loop_steps.h"

namespace steppe::cpu {

// A While's number of steps is not known, so the work of its body is counted once.
void emit_scan(Builder& builder, lowering::Control& control) {
  if (emit_unrolled_loop(builder, control)) return;
  const graph::Node& node = control.node;
  const graph::ScanLayout scan = node.attributes.scan;
  const bool is_while = node.op == graph::Op::While;
  const int counter = builder.new_counter();
  const graph::LoopSteps loop(node);
  // Products may be deferred to a later step only if the last step is known, so a loop with a flag
  // gives no length.
  builder.enter({ScopeKind::Scan, loop.has_flag() ? 0 : scan.length, counter});
  Cursors cursors(scan.length, 1);
  std::vector<LongSum> long_sums;
  Sinks& sinks = control.sinks;
  for (int i = 0; i < sinks.size(); ++i) {
    cursors.follow(builder, sinks[i].place);
    if (sinks[i].accumulates() && LongSum::is_needed(node, i, scan.length))
      long_sums.emplace_back(builder, node, i, sinks[i].place);
  }
  for (Place& parameter : control.parameters) cursors.follow(builder, parameter);
  control.lower_body(builder, 0);
  const Block body = builder.leave();

  const auto period = static_cast<std::int64_t>(kCyclesBetweenChecks / rough_cycles(body.work)) + 1;
  const Operand first = is_while ? builder.use(sinks[0].place) : Operand{};
  builder.emit(make_step([=, cursors = std::move(cursors),
                          steps = builder.take_steps(body)](const Frame& frame) {
                 Cursors::Walk walk(cursors, frame);
                 const std::byte* const given = is_while ? frame[first] : nullptr;
                 const std::int64_t total = frame.slot(counter + 1).count = loop.total(given);
                 for (const LongSum& sum : long_sums) sum.start(frame);
                 for (std::int64_t count = 0, next_check = period;
                      count < total && !loop.stops(given); ++count) {
                   if (count == next_check) {
                     frame.check();
                     next_check += period;
                   }
                   frame.slot(counter).count = count;
                   walk.move_to(loop.position(count, total));
                   if (count + 1 < total) walk.look_ahead_to(loop.position(count + 1, total));
                   frame.run(steps);
                   for (const LongSum& sum : long_sums) sum.after(count + 1, frame);
                 }
                 for (const LongSum& sum : long_sums) sum.finish(frame);
               }),
               control.title());
  builder.add_body("", body, is_while ? 1 : scan.length);
}

void emit_cond(Builder& builder, lowering::Control& control) {
  const Operand predicate = builder.use(control.inputs[0], 0);
  const std::array<Block, 2> branches = control.lower_branches(builder);
  builder.emit(make_step([predicate, first = builder.take_steps(branches[0]),
                          second = builder.take_steps(branches[1])](const Frame& frame) {
                 frame.run(*frame[predicate] != std::byte{0} ? first : second);
               }),
               "cond " + to_string(control.inputs[0]));
  builder.add_branches(branches);
}

}  // namespace steppe::cpu
