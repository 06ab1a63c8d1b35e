// The steps that run other steps: loops over time, loops over row blocks, and branches.
#include <algorithm>
#include <cstring>

#include "cpu/loops.h"
#include "cpu/lower.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/kernel.h"
#include "graph/message.h"
#include "graph/traverse.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {
namespace {

using graph::message;
using graph::Op;
using Places = std::vector<Place>;
using Sinks = std::vector<const Sink*>;
using Mode = Sink::Mode;

// A loop asks whether to go on about this often, since asking reads the clock.
constexpr double kCyclesBetweenChecks = 200'000;

// Slots that a loop moves along its operands and results.
class Cursors {
 public:
  // A place of `layout` that starts where `whole` does and moves on by `stride` elements a
  // position.
  Place add(Builder& builder, const Place& whole, std::int64_t stride, graph::Layout layout) {
    cursors_.push_back({builder.new_slot(), builder.use(whole), stride * size_of(whole.dtype)});
    return builder.at_slot(cursors_.back().slot, whole.dtype, std::move(layout));
  }

  void move_to(const Frame& frame, std::int64_t position) const {
    for (const Cursor& cursor : cursors_) {
      frame.slot(cursor.slot).address = frame[cursor.start] + position * cursor.byte_stride;
    }
  }

 private:
  struct Cursor {
    int slot;
    Operand start;
    std::int64_t byte_stride;
  };
  std::vector<Cursor> cursors_;
};

Place writable(Builder& builder, const TensorSpec& spec, const Sink* sink) {
  const bool fits =
      sink != nullptr && sink->mode == Mode::Write &&
      (spec.shape.empty() || spec.shape.back() == 1 || sink->place.layout.strides.back() == 1);
  return fits ? sink->place : builder.allocate(spec);
}

// Lowers a body, and returns its steps with the work of one run of them.
std::pair<Block, runtime::Work> lower_body(Builder& builder, const graph::Graph& body,
                                           const Places& parameters,
                                           const std::vector<Sink>& sinks) {
  const runtime::Work before = std::exchange(builder.work(), {});
  lower(builder, body, parameters, sinks);
  return {builder.take_block(), std::exchange(builder.work(), before)};
}

void add_work(Builder& builder, const runtime::Work& work, std::int64_t times) {
  builder.work().product_flops += work.product_flops * times;
  builder.work().elements += work.elements * times;
}

Places emit_scan(Builder& builder, const graph::Node& node, const Places& inputs,
                 const Sinks& sinks) {
  const graph::ScanLayout scan = node.attributes.scan;
  Places results;
  for (int i = 0; i < node.results.size(); ++i) {
    const bool is_sum = i >= scan.first_sum();
    if (is_sum && sinks[i] != nullptr && sinks[i]->accumulates()) {
      results.push_back(sinks[i]->place);
      continue;
    }
    results.push_back(writable(builder, node.results[i], i < scan.carries ? nullptr : sinks[i]));
    if (i < scan.carries) emit_copy(builder, inputs[i], results[i]);
    if (is_sum) emit_zeros(builder, results[i]);
  }

  const int counter = builder.new_slot();
  builder.enter({ScopeKind::Scan, scan.length, counter});
  Cursors cursors;
  const auto one_step_of = [&](const Place& stack) {
    return cursors.add(builder, stack, stack.layout.strides[0],
                       {graph::part_of(stack.shape(), 1), graph::part_of(stack.layout.strides, 1)});
  };
  Places parameters = inputs;
  std::vector<Sink> body_sinks;
  for (int i = 0; i < results.size(); ++i) {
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
  auto [body, work] = lower_body(builder, *node.attributes.bodies[0], parameters, body_sinks);
  builder.leave();
  add_work(builder, work, scan.length);

  const double cycles =
      static_cast<double>(work.product_flops) / 32 + static_cast<double>(work.elements) + 100;
  const auto period = static_cast<std::int64_t>(kCyclesBetweenChecks / cycles) + 1;
  builder.set_label(node.label);
  builder.emit(make_step([=, cursors = std::move(cursors),
                          steps = std::move(body.steps)](const Frame& frame) {
                 for (std::int64_t count = 0, next_check = period; count < scan.length; ++count) {
                   if (count == next_check) {
                     if (!frame.keep_going()) return;
                     next_check += period;
                   }
                   frame.slot(counter).count = count;
                   cursors.move_to(frame, scan.reverse ? scan.length - 1 - count : count);
                   run_all(steps, frame);
                 }
               }),
               message("scan over ", scan.length, " steps", scan.reverse ? " in reverse" : ""));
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
  const Operand predicate = builder.use(inputs[0]);
  auto [if_true, true_work] =
      lower_body(builder, *node.attributes.bodies[0], graph::part_of(inputs, 1), body_sinks);
  auto [if_false, false_work] =
      lower_body(builder, *node.attributes.bodies[1], graph::part_of(inputs, 1), body_sinks);
  builder.leave();
  add_work(builder,
           {std::max(true_work.product_flops, false_work.product_flops),
            std::max(true_work.elements, false_work.elements)},
           1);

  builder.set_label(node.label);
  builder.emit(make_step([predicate, first = std::move(if_true.steps),
                          second = std::move(if_false.steps)](const Frame& frame) {
                 run_all(*frame[predicate] != std::byte{0} ? first : second, frame);
               }),
               "cond " + to_string(inputs[0]));
  builder.list_body("if true:", if_true);
  builder.list_body("if false:", if_false);
  return results;
}

// Each thread takes a run of blocks and keeps its own share of every sum. The shares are then
// added in the threads' order, so that the result does not depend on timing.
class RowBlocksStep final : public Step {
 public:
  RowBlocksStep(Builder& builder, const graph::Node& node, const Places& inputs,
                const Places& results, const Sinks& given)
      : layout_(node.attributes.blocks),
        parts_(static_cast<int>(std::min<std::int64_t>(builder.parts_for(1e30), layout_.blocks))) {
    Places shares(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (layout_.split.results[i] >= 0) continue;
      const std::int64_t elements = (element_count(results[i].shape()) + 63) / 64 * 64;
      shares[i] = builder.allocate({results[i].dtype, {parts_ - 1, elements}});
    }
    builder.enter({ScopeKind::RowBlocks});
    Places parameters = inputs;
    std::vector<Sink> sinks;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (layout_.split.operands[i] >= 0)
        parameters[i] = rows_of(builder, inputs[i], layout_.split.operands[i]);
    }
    std::int64_t sum_bytes = 0;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Place& result = results[i];
      if (layout_.split.results[i] >= 0) {
        sinks.push_back({rows_of(builder, result, layout_.split.results[i])});
        continue;
      }
      const int slot = builder.new_slot();
      sinks.push_back({builder.at_slot(slot, result.dtype, result.layout), Mode::Accumulate});
      const bool continues =
          given[i] != nullptr && given[i]->accumulates() && given[i]->place.is_at(result);
      sums_.push_back({slot, builder.use(result), builder.use(shares[i]), shares[i].shape()[1],
                       element_count(result.shape()), size_of(result.dtype), continues,
                       elementwise_loop(Op::Add, result.dtype)});
      sum_bytes += result.spec().bytes();
    }

    const std::int64_t larger_blocks = layout_.rows % layout_.blocks;
    for (const auto& body : node.attributes.bodies) {
      for (std::size_t i = 0; i < parameters.size(); ++i)
        parameters[i].layout.shape = body->parameters[i].shape();
      for (std::size_t i = 0; i < sinks.size(); ++i)
        sinks[i].place.layout.shape = body->results[i].shape();
      auto [block, work] = lower_body(builder, *body, parameters, sinks);
      add_work(builder, work, bodies_.empty() ? layout_.blocks - larger_blocks : larger_blocks);
      bodies_.push_back(std::move(block));
    }

    builder.leave();
    sum_parts_ = builder.parts_for(static_cast<double>(sum_bytes * parts_) / 16);
  }

  std::string describe() const {
    return message("row blocks: ", layout_.rows, " rows in ", layout_.blocks, " blocks",
                   threads_note(parts_));
  }
  const std::vector<Block>& bodies() const { return bodies_; }

  void run(const Frame& frame) const override {
    // Forked here, since the calling thread's own slots change once it starts.
    for (int part = 1; part < parts_; ++part) frame.fork(part);
    runtime::parallel(parts_, [&](int part) {
      try {
        run_blocks(frame.of_part(part), part);
      } catch (...) {
        if (part == 0) frame.abandon();
        throw;
      }
    });
    if (!sums_.empty() && parts_ > 1)
      runtime::parallel(sum_parts_, [&](int part) { add_shares(frame, part); });
  }

 private:
  // The first part's share is the total itself.
  struct Sum {
    int slot;
    Operand total;
    Operand other_shares;
    std::int64_t share_stride;
    std::int64_t elements;
    std::int64_t size;
    // Whether the total already holds terms from elsewhere.
    bool continues;
    graph::TileLoop add;

    std::byte* share(const Frame& frame, int part) const {
      return part == 0 ? frame[total] : frame[other_shares] + (part - 1) * share_stride * size;
    }
  };

  Place rows_of(Builder& builder, const Place& whole, int axis) {
    const std::int64_t per_row = whole.shape()[axis] / layout_.rows;
    return cursors_.add(builder, whole, whole.layout.strides[axis] * per_row, whole.layout);
  }

  void run_blocks(const Frame& frame, int part) const {
    for (const Sum& sum : sums_) {
      std::byte* const share = frame.slot(sum.slot).address = sum.share(frame, part);
      if (part > 0 || !sum.continues) std::memset(share, 0, sum.elements * sum.size);
    }
    const runtime::Range blocks = runtime::share_of(layout_.blocks, part, parts_);
    for (std::int64_t block = blocks.begin; block < blocks.end && frame.keep_going(); ++block) {
      const std::int64_t first = layout_.first_row(block);
      cursors_.move_to(frame, first);
      run_all(bodies_[layout_.first_row(block + 1) - first - layout_.rows / layout_.blocks].steps,
              frame);
    }
  }

  void add_shares(const Frame& frame, int part) const {
    for (const Sum& sum : sums_) {
      const runtime::Range range = runtime::share_of(sum.elements, part, sum_parts_, 64);
      const std::int64_t offset = range.begin * sum.size;
      std::byte* const total = frame[sum.total] + offset;
      for (int other = 1; other < parts_; ++other) {
        sum.add({.columns = range.size(),
                 .out = total,
                 .in = {{total}, {sum.share(frame, other) + offset}}});
      }
    }
  }

  graph::BlockLayout layout_;
  int parts_;
  int sum_parts_ = 1;
  Cursors cursors_;
  std::vector<Sum> sums_;
  std::vector<Block> bodies_;
};

Places emit_row_blocks(Builder& builder, const graph::Node& node, const Places& inputs,
                       const Sinks& sinks) {
  const graph::BlockLayout& layout = node.attributes.blocks;
  Places results;
  for (std::size_t i = 0; i < node.results.size(); ++i) {
    if (layout.split.results[i] >= 0) {
      results.push_back(writable(builder, node.results[i], sinks[i]));
    } else {
      const bool fits = sinks[i] != nullptr && sinks[i]->place.layout.is_c_order();
      results.push_back(fits ? sinks[i]->place : builder.allocate(node.results[i]));
    }
  }
  auto owned = std::make_unique<RowBlocksStep>(builder, node, inputs, results, sinks);
  const RowBlocksStep& step = *owned;
  builder.set_label(nullptr);
  builder.emit(std::move(owned), step.describe());
  std::int64_t rows = layout.rows / layout.blocks;
  for (const Block& body : step.bodies())
    builder.list_body(message("for ", rows++, " rows:"), body);
  return results;
}

}  // namespace

Places emit_control(Builder& builder, const graph::Node& node, const Places& inputs,
                    const Sinks& sinks) {
  const auto emit = node.op == Op::Scan   ? emit_scan
                    : node.op == Op::Cond ? emit_cond
                                          : emit_row_blocks;
  return emit(builder, node, inputs, sinks);
}

}  // namespace steppe::cpu
