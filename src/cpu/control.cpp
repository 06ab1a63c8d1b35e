// The steps of loops over time, and of branches.
#include <algorithm>

#include "cpu/bodies.h"
#include "cpu/long_sum.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/kernel.h"
#include "graph/message.h"
#include "graph/traverse.h"

namespace steppe::cpu {
namespace {

using graph::message;
using graph::Op;
using Mode = Sink::Mode;

// Also a While. How many steps that takes is not known, so its work counts once.
Places emit_scan(Builder& builder, const graph::Node& node, const Places& inputs,
                 const Sinks& sinks) {
  const graph::ScanLayout scan = node.attributes.scan;
  const bool is_while = node.op == Op::While;
  const auto is_long_sum = [&](int i) {
    return i >= scan.first_sum() && LongSum::is_one(node, i, scan.length);
  };
  Places results;
  for (int i = 0; i < node.results.size(); ++i) {
    const bool is_sum = i >= scan.first_sum();
    const Sink* sink = i < scan.carries || is_long_sum(i) ? nullptr : sinks[i];
    if (is_sum && sink != nullptr && sink->accumulates()) {
      results.push_back(sink->place);
      continue;
    }
    results.push_back(writable(builder, node.results[i], sink));
    if (i < scan.carries) emit_copy(builder, inputs[i], results[i]);
    if (is_sum) emit_zeros(builder, results[i]);
  }

  const int counter = builder.new_counter();
  builder.enter({ScopeKind::Scan, scan.length, counter});
  Cursors cursors;
  const auto one_step_of = [&](const Place& stack) {
    return cursors.add(builder, stack, stack.layout.strides[0],
                       {graph::part_of(stack.shape(), 1), graph::part_of(stack.layout.strides, 1)});
  };
  Places parameters = inputs;
  std::vector<Sink> body_sinks;
  std::vector<LongSum> long_sums;
  for (int i = 0; i < results.size(); ++i) {
    if (is_long_sum(i)) long_sums.emplace_back(builder, node, i, results[i]);
    if (i < scan.carries) {
      parameters[i] = results[i];
      parameters[i].varies_at = builder.depth();
      body_sinks.push_back({results[i], Mode::Overwrite, i});
    } else {
      body_sinks.push_back(i < scan.first_sum() ? Sink{one_step_of(results[i])}
                                                : Sink{results[i], Mode::Accumulate});
    }
  }
  for (int i = scan.carries; i < scan.first_invariant(); ++i)
    parameters[i] = one_step_of(inputs[i]);
  Block body = lower_body(builder, *node.attributes.bodies[0], parameters, body_sinks);
  builder.leave();
  builder.add_work(body.work, is_while ? 1 : scan.length);

  const auto period = static_cast<std::int64_t>(kCyclesBetweenChecks / rough_cycles(body.work)) + 1;
  const Operand flag = is_while ? builder.use(results[0]) : Operand{};
  builder.set_label(node.label);
  builder.emit(
      make_step(
          [=, cursors = std::move(cursors), steps = std::move(body.steps)](const Frame& frame) {
            Cursors::Walk walk(cursors, frame);
            const auto position = [&](std::int64_t count) {
              return scan.reverse ? scan.length - 1 - count : count;
            };
            frame.slot(counter + 1).count = scan.length;
            for (const LongSum& sum : long_sums) sum.start(frame);
            for (std::int64_t count = 0, next_check = period; count < scan.length; ++count) {
              if (is_while && *frame[flag] == std::byte{0}) return;
              if (count == next_check) {
                if (!frame.keep_going()) return;
                next_check += period;
              }
              frame.slot(counter).count = count;
              walk.move_to(position(count));
              if (count + 1 < scan.length) walk.look_ahead_to(position(count + 1));
              frame.run(steps);
              for (const LongSum& sum : long_sums) sum.after(count + 1, frame);
            }
            for (const LongSum& sum : long_sums) sum.finish(frame);
          }),
      is_while ? "while " + to_string(results[0])
               : message("scan over ", scan.length, " steps", scan.reverse ? " in reverse" : ""));
  builder.list_body("", body);
  return results;
}

Places emit_cond(Builder& builder, const graph::Node& node, const Places& inputs,
                 const Sinks& sinks) {
  Places results;
  std::vector<Sink> body_sinks;
  for (std::size_t i = 0; i < node.results.size(); ++i) {
    const bool overwrites = sinks[i] != nullptr && sinks[i]->mode == Mode::Overwrite;
    body_sinks.push_back(overwrites ? *sinks[i]
                                    : Sink{writable(builder, node.results[i], sinks[i])});
    results.push_back(body_sinks.back().place);
  }
  builder.enter({ScopeKind::Branch});
  const Operand predicate = builder.use(inputs[0], 0);
  Block if_true =
      lower_body(builder, *node.attributes.bodies[0], graph::part_of(inputs, 1), body_sinks);
  Block if_false =
      lower_body(builder, *node.attributes.bodies[1], graph::part_of(inputs, 1), body_sinks);
  builder.leave();
  const auto larger = [&](std::int64_t runtime::Work::*part) {
    return std::max(if_true.work.*part, if_false.work.*part);
  };
  builder.add_work({larger(&runtime::Work::product_flops), larger(&runtime::Work::elements),
                    larger(&runtime::Work::bytes), larger(&runtime::Work::memory_bytes)},
                   1);

  builder.set_label(node.label);
  builder.emit(make_step([predicate, first = std::move(if_true.steps),
                          second = std::move(if_false.steps)](const Frame& frame) {
                 frame.run(*frame[predicate] != std::byte{0} ? first : second);
               }),
               "cond " + to_string(inputs[0]));
  builder.list_body("if true:", if_true);
  builder.list_body("if false:", if_false);
  return results;
}

}  // namespace

Places emit_control(Builder& builder, const graph::Node& node, const Places& inputs,
                    const Sinks& sinks) {
  const auto emit = node.op == Op::RowBlocks ? emit_row_blocks
                    : node.op == Op::Cond    ? emit_cond
                                             : emit_scan;
  return emit(builder, node, inputs, sinks);
}

}  // namespace steppe::cpu
