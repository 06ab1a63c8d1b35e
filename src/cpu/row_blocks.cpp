// The step that runs a region block by block, on all threads.
#include <algorithm>
#include <cstring>

#include "cpu/control.h"
#include "cpu/cursors.h"
#include "cpu/long_sum.h"
#include "cpu/loops.h"
#include "graph/message.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {
namespace {

using graph::message;
using graph::Op;

// Each team takes a run of blocks and keeps its own share of every sum. The shares are then
// added in the teams' order, so that the result does not depend on timing.
class RowBlocksStep final : public Step {
 public:
  // It adds its bodies to `blocks`.
  RowBlocksStep(Builder& builder, lowering::Control& control, std::vector<Block>& blocks)
      : layout_(control.node.attributes.blocks),
        teams_(builder.teams_for(control.node)),
        parts_(teams_.count),
        cursors_(layout_.rows, layout_.rows / layout_.blocks) {
    const std::int64_t rounds = blocks_of_a_part(builder, control.node);
    builder.enter_blocks(teams_, rounds);
    Sinks& sinks = control.sinks;
    for (Place& parameter : control.parameters) cursors_.follow(builder, parameter);
    std::int64_t sum_bytes = 0;
    for (std::size_t i = 0; i < sinks.size(); ++i) {
      Place& place = sinks[i].place;
      cursors_.follow(builder, place);
      if (!sinks[i].accumulates()) continue;
      place = add_sum(builder, control.results[i]);
      if (LongSum::is_one(control.node, i, rounds))
        long_sums_.emplace_back(builder, control.node, i, place);
      sum_bytes += place.spec().bytes();
    }

    for (const auto& body : control.node.attributes.bodies) {
      control.fit_to(*body);
      counters_.push_back(builder.scope(builder.depth()).counter = builder.new_counter());
      builder.lower(*body, control.parameters, sinks);
      const Block& block = blocks.emplace_back(builder.take_block());
      has_long_steps_ =
          rough_cycles(block.work) > kCyclesBetweenChecks * static_cast<double>(block.steps.size());
      bodies_.push_back(builder.take_steps(block));
    }
    memory_ = builder.leave_blocks();
    sum_parts_ = builder.parts_for(static_cast<double>(sum_bytes * parts_) / 16);
  }

  void run(const Frame& frame) const override {
    if (parts_ > 1 && runtime::is_held_to_one_core()) {
      // One after another, the parts give the same bits in one thread's memory.
      memory_.enter(frame, 0);
      for (int part = 0; part < parts_; ++part) run_blocks(frame, part);
    } else {
      run_side_by_side(frame);
    }
    if (!sums_.empty() && parts_ > 1)
      runtime::parallel(sum_parts_, [&](int part) { add_shares(frame, part); });
  }

 private:
  void run_side_by_side(const Frame& frame) const {
    // Forked here, since the calling thread's own slots change once it starts.
    for (int part = 1; part < parts_; ++part) frame.fork(part * teams_.size);
    const auto lead = [&](int part) {
      try {
        const Frame own = frame.of_part(part * teams_.size);
        memory_.enter(own, part);
        run_blocks(own, part);
      } catch (...) {
        if (part == 0) frame.abandon();
        throw;
      }
    };
    runtime::parallel_in_teams(parts_, teams_.size, std::cref(lead));
  }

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

  // Gives the place of a thread's share.
  Place add_sum(Builder& builder, const Sink& result) {
    const Place& total = result.place;
    const std::int64_t elements = element_count(total.shape()), stride = (elements + 63) / 64 * 64;
    const Place shares =
        builder.allocate_at(builder.depth() - 1, {total.dtype, {parts_ - 1, stride}});
    sums_.push_back({builder.new_slot(), builder.use(total, 0), builder.use(shares, 0), stride,
                     elements, size_of(total.dtype), result.accumulates(),
                     elementwise_loop(Op::Add, total.dtype)});
    return builder.at_slot(sums_.back().slot, total.dtype, total.layout);
  }

  // A block has at most one row more than another, and each size has a body of its own.
  std::int64_t extra_rows_in(runtime::Range blocks) const {
    return layout_.first_row(blocks.end) - layout_.first_row(blocks.begin) -
           layout_.rows / layout_.blocks * blocks.size();
  }

  void start_counters(const Frame& frame, runtime::Range blocks) const {
    const std::int64_t larger = extra_rows_in(blocks);
    for (std::size_t body = 0; body < counters_.size(); ++body) {
      frame.slot(counters_[body]).count = -1;
      frame.slot(counters_[body] + 1).count = body == 0 ? blocks.size() - larger : larger;
    }
  }

  void run_blocks(const Frame& frame, int part) const {
    for (const Sum& sum : sums_) {
      std::byte* const share = frame.slot(sum.slot).address = sum.share(frame, part);
      if (part > 0 || !sum.continues) std::memset(share, 0, sum.elements * sum.size);
    }
    for (const LongSum& sum : long_sums_) sum.start(frame);
    const runtime::Range blocks = runtime::share_of(layout_.blocks, part, parts_);
    start_counters(frame, blocks);
    Cursors::Walk walk(cursors_, frame);
    for (std::int64_t block = blocks.begin; block < blocks.end && frame.keep_going(); ++block) {
      walk.move_to(layout_.first_row(block));
      if (block + 1 < blocks.end) walk.look_ahead_to(layout_.first_row(block + 1));
      const std::int64_t extra_rows = extra_rows_in({block, block + 1});
      ++frame.slot(counters_[extra_rows]).count;
      for (const auto& step : bodies_[extra_rows]) {
        if (has_long_steps_ && !frame.keep_going()) return;
        frame.run(*step);
      }
      for (const LongSum& sum : long_sums_) sum.after(block - blocks.begin + 1, frame);
    }
    for (const LongSum& sum : long_sums_) sum.finish(frame);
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
  Teams teams_;
  int parts_;
  TeamMemory memory_;
  int sum_parts_ = 1;
  bool has_long_steps_ = false;
  Cursors cursors_;
  std::vector<Sum> sums_;
  std::vector<LongSum> long_sums_;
  std::vector<Steps> bodies_;
  std::vector<int> counters_;
};

}  // namespace

std::int64_t blocks_of_a_part(const Builder& builder, const graph::Node& row_blocks) {
  return (row_blocks.attributes.blocks.blocks - 1) / builder.teams_for(row_blocks).count + 1;
}

void emit_row_blocks(Builder& builder, lowering::Control& control) {
  const graph::BlockLayout& layout = control.node.attributes.blocks;
  std::vector<Block> blocks;
  auto step = std::make_unique<RowBlocksStep>(builder, control, blocks);
  builder.emit(std::move(step), message("row blocks: ", layout.rows, " rows in ", layout.blocks,
                                        " blocks", teams_note(builder.teams_for(control.node))));
  const std::int64_t rows = layout.rows / layout.blocks, larger = layout.rows % layout.blocks;
  for (int i = 0; i < blocks.size(); ++i) {
    builder.add_body(message("for ", rows + i, " rows:"), blocks[i],
                     i == 0 ? layout.blocks - larger : larger);
  }
}

}  // namespace steppe::cpu
