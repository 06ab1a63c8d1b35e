// The step that runs a region block by block, on all threads.
#include <algorithm>
#include <cstring>

#include "cpu/bodies.h"
#include "cpu/long_sum.h"
#include "cpu/loops.h"
#include "graph/message.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {
namespace {

using graph::message;
using graph::Op;
using Mode = Sink::Mode;

int parts_of(const Builder& builder, const graph::BlockLayout& layout) {
  return static_cast<int>(std::min<std::int64_t>(builder.parts_for(1e30), layout.blocks));
}

std::int64_t blocks_of_a_part(const Builder& builder, const graph::BlockLayout& layout) {
  return (layout.blocks - 1) / parts_of(builder, layout) + 1;
}

// Each thread takes a run of blocks and keeps its own share of every sum. The shares are then
// added in the threads' order, so that the result does not depend on timing.
class RowBlocksStep final : public Step {
 public:
  RowBlocksStep(Builder& builder, const graph::Node& node, const Places& inputs,
                const Places& results, const Sinks& given)
      : layout_(node.attributes.blocks), parts_(parts_of(builder, layout_)) {
    Places shares(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (layout_.split.results[i] >= 0) continue;
      const std::int64_t elements = (element_count(results[i].shape()) + 63) / 64 * 64;
      shares[i] = builder.allocate({results[i].dtype, {parts_ - 1, elements}});
    }
    const std::int64_t rounds = blocks_of_a_part(builder, layout_);
    builder.enter({ScopeKind::RowBlocks, rounds});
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
      if (LongSum::is_one(node, i, rounds))
        long_sums_.emplace_back(builder, node, i, sinks.back().place);
      const bool continues =
          given[i] != nullptr && given[i]->accumulates() && given[i]->place.is_at(result);
      sums_.push_back({slot, builder.use(result, 0), builder.use(shares[i], 0),
                       shares[i].shape()[1], element_count(result.shape()), size_of(result.dtype),
                       continues, elementwise_loop(Op::Add, result.dtype)});
      sum_bytes += result.spec().bytes();
    }

    for (const auto& body : node.attributes.bodies) {
      for (std::size_t i = 0; i < parameters.size(); ++i)
        parameters[i].layout.shape = body->parameters[i].shape();
      for (std::size_t i = 0; i < sinks.size(); ++i)
        sinks[i].place.layout.shape = body->results[i].shape();
      counters_.push_back(builder.scope(builder.depth()).counter = builder.new_counter());
      Block block = lower_body(builder, *body, parameters, sinks);
      has_long_steps_ =
          rough_cycles(block.work) > kCyclesBetweenChecks * static_cast<double>(block.steps.size());
      bodies_.push_back(std::move(block));
    }

    builder.leave();
    const std::int64_t larger_blocks = layout_.rows % layout_.blocks;
    builder.add_work(bodies_.front().work, layout_.blocks - larger_blocks);
    builder.add_work(bodies_.back().work, larger_blocks);
    sum_parts_ = builder.parts_for(static_cast<double>(sum_bytes * parts_) / 16);
  }

  std::string describe() const {
    return message("row blocks: ", layout_.rows, " rows in ", layout_.blocks, " blocks",
                   threads_note(parts_));
  }
  std::vector<Block>& bodies() { return bodies_; }

  void run(const Frame& frame) const override {
    if (parts_ > 1 && runtime::is_held_to_one_core()) {
      // One after another, the parts give the same bits in one thread's memory.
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
    for (int part = 1; part < parts_; ++part) frame.fork(part);
    runtime::parallel(parts_, [&](int part) {
      try {
        run_blocks(frame.of_part(part), part);
      } catch (...) {
        if (part == 0) frame.abandon();
        throw;
      }
    });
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

  Place rows_of(Builder& builder, const Place& whole, int axis) {
    const std::int64_t per_row = whole.shape()[axis] / layout_.rows;
    graph::Layout block = whole.layout;
    block.shape[axis] = layout_.rows / layout_.blocks * per_row;
    return cursors_.add(builder, whole, whole.layout.strides[axis] * per_row, std::move(block));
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
      for (const auto& step : bodies_[extra_rows].steps) {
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
  int parts_;
  int sum_parts_ = 1;
  bool has_long_steps_ = false;
  Cursors cursors_;
  std::vector<Sum> sums_;
  std::vector<LongSum> long_sums_;
  std::vector<Block> bodies_;
  std::vector<int> counters_;
};

}  // namespace

Places emit_row_blocks(Builder& builder, const graph::Node& node, const Places& inputs,
                       const Sinks& sinks) {
  const graph::BlockLayout& layout = node.attributes.blocks;
  Places results;
  for (std::size_t i = 0; i < node.results.size(); ++i) {
    if (layout.split.results[i] >= 0) {
      results.push_back(writable(builder, node.results[i], sinks[i]));
    } else {
      const bool fits =
          sinks[i] != nullptr && sinks[i]->place.layout.is_c_order() &&
          !(sinks[i]->accumulates() && LongSum::is_one(node, i, blocks_of_a_part(builder, layout)));
      results.push_back(fits ? sinks[i]->place : builder.allocate(node.results[i]));
    }
  }
  auto owned = std::make_unique<RowBlocksStep>(builder, node, inputs, results, sinks);
  RowBlocksStep& step = *owned;
  builder.set_label(nullptr);
  builder.emit(std::move(owned), step.describe());
  std::int64_t rows = layout.rows / layout.blocks;
  for (Block& body : step.bodies()) builder.list_body(message("for ", rows++, " rows:"), body);
  return results;
}

}  // namespace steppe::cpu
