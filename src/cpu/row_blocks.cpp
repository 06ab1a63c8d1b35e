// The step that runs a region block by block, on all threads.
#include <algorithm>
#include <mutex>

#include "compile/rows/regions.h"
#include "compile/tiling.h"
#include "cpu/control.h"
#include "cpu/cursors.h"
#include "cpu/long_sum.h"
#include "cpu/shares.h"
#include "graph/message.h"
#include "graph/traverse.h"
#include "runtime/pool/strands.h"
#include "runtime/pool/waiting.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {
namespace {

using graph::message;
using runtime::Range;
using runtime::Strands;

int strands_for(const graph::Node& node, Teams teams) {
  // An estimate. With fewer blocks, a team would seldom have time to take over a strand.
  constexpr std::int64_t kLeastBlocksATeam = 3;
  const graph::BlockLayout& layout = node.attributes.blocks;
  if (teams.count == 1 || layout.blocks < kLeastBlocksATeam * teams.count) return teams.count;
  const int spare = compile::spare_strands(teams.count);
  double cycles = 0, bytes = 0;
  for (const Tensor& inner : graph::sorted_nodes(node.attributes.bodies[0]->results))
    cycles += compile::cycles_of(inner) * static_cast<double>(layout.blocks);
  for (std::size_t i = 0; i < node.results.size(); ++i) {
    if (layout.split.results[i] < 0) bytes += static_cast<double>(spare * node.results[i].bytes());
  }
  return teams.count + (compile::spare_strands_pay(cycles, teams.threads(), bytes) ? spare : 0);
}

constexpr int kAfterAllStrands = std::numeric_limits<int>::max();

// Keeps the error of the earliest strand, which is the error that a single thread would have met.
class EarliestFailure {
 public:
  bool precedes(int strand) const { return strand_ < strand; }
  // Call it inside a catch block.
  void note(int strand) {
    const std::lock_guard lock(mutex_);
    if (precedes(strand)) return;
    strand_ = strand;
    error_ = std::current_exception();
  }
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::mutex mutex_;
  std::atomic<int> strand_ = kAfterAllStrands;
  std::exception_ptr error_;
};

// Teams of threads work through strands of blocks (see runtime/pool/strands.h). Each strand has its
// own partial sum of every sum.
class RowBlocksStep final : public Step {
 public:
  // Appends the Block of each body to `blocks`.
  RowBlocksStep(Builder& builder, lowering::Control& control, std::vector<Block>& blocks)
      : layout_(control.node.attributes.blocks),
        teams_(builder.teams_for(control.node)),
        strands_(strands_for(control.node, teams_)),
        outer_slots_(builder.slot_count()),
        cursors_(layout_.rows, layout_.rows / layout_.blocks) {
    const std::int64_t rounds = (layout_.blocks - 1) / strands_ + 1;
    builder.enter_blocks(teams_, strands_, rounds);
    Sinks& sinks = control.sinks;
    for (Place& parameter : control.parameters) cursors_.follow(builder, parameter);
    for (std::size_t i = 0; i < sinks.size(); ++i) {
      Place& place = sinks[i].place;
      cursors_.follow(builder, place);
      if (!sinks[i].accumulates()) continue;
      place = add_sum(builder, control.results[i]);
      if (LongSum::is_needed(control.node, i, rounds))
        long_sums_.emplace_back(builder, control.node, i, place);
    }
    clearing_threads_ = Shares::threads_for(builder, builder.depth(), sum_bytes_);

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
    if (strands_ == 1) return;
    progress_ = builder.use(builder.allocate({DType::UInt8, {Strands::bytes_for(strands_)}}), 0);
    adding_threads_ = Shares::threads_for(builder, builder.depth(), sum_bytes_ * strands_);
  }

  std::string note() const {
    if (strands_ == 1 || sums_.empty()) return teams_note(teams_);
    return message(", adding ", strands_, " copies of ", sum_bytes_, " bytes", teams_note(teams_));
  }

  void run(const Frame& frame) const override {
    if (strands_ == 1) return run_alone(frame);
    const Strands strands(layout_.blocks, strands_, frame[progress_]);
    run_in_teams(frame, strands);
    if (sums_.empty()) return;
    runtime::parallel(adding_threads_, [&](int part) {
      for (const Sum& sum : sums_) sum.shares.add_up(frame, part, adding_threads_);
    });
  }

 private:
  struct Sum {
    // The slot that holds the address of the current strand's partial sum.
    int slot;
    Shares shares;
    // Whether the total already holds terms from elsewhere.
    bool continues;
  };

  // Returns the place of a strand's partial sum.
  Place add_sum(Builder& builder, const Sink& result) {
    const Place& total = result.place;
    sums_.push_back({builder.new_slot(),
                     {builder, total, strands_, builder.depth() - 1},
                     result.accumulates()});
    sum_bytes_ += total.spec().bytes();
    return builder.at_slot(sums_.back().slot, total.dtype, total.layout);
  }

  void run_alone(const Frame& frame) const {
    const Range all{0, layout_.blocks};
    Cursors::Walk walk(cursors_, frame);
    enter_strand(frame, 0, all, 0);
    for (std::int64_t block = 0; block < all.end; ++block) run_block(frame, walk, all, block);
  }

  void run_in_teams(const Frame& frame, const Strands& strands) const {
    EarliestFailure failure;
    // Only the calling thread can see an interrupt. So it keeps checking while it waits for other
    // threads, whose blocks may be long.
    const runtime::pool::PollWhileWaiting listening([&] {
      try {
        frame.check();
      } catch (...) {
        failure.note(kAfterAllStrands);
      }
    });
    runtime::parallel_in_teams(teams_.count, teams_.size, [&](int team) {
      const Frame own = frame.fork(team * teams_.size, outer_slots_);
      memory_.teams.enter(own, team);
      run_team(own, strands, team, failure);
    });
    failure.rethrow();
  }

  void run_team(const Frame& frame, const Strands& strands, int first,
                EarliestFailure& failure) const {
    Cursors::Walk walk(cursors_, frame);
    for (Strands::Runner runner(strands, first); runner.advance();) {
      const int strand = runner.strand();
      if (failure.precedes(strand)) {
        runner.give_up();
        continue;
      }
      try {
        const Range blocks = strands.blocks_of(strand);
        if (runner.has_switched()) enter_strand(frame, strand, blocks, runner.block());
        run_block(frame, walk, blocks, runner.block());
      } catch (...) {
        failure.note(strand);
        runner.give_up();
      }
    }
  }

  // How many of `blocks` use this body. Blocks differ by at most one row, and each of the two sizes
  // has its own body.
  std::int64_t blocks_for_body(std::size_t body, Range blocks) const {
    const std::int64_t larger = layout_.first_row(blocks.end) - layout_.first_row(blocks.begin) -
                                layout_.rows / layout_.blocks * blocks.size();
    return body == 0 ? blocks.size() - larger : larger;
  }

  // Points a team's slots at a strand whose next block is `next`. At the strand's start, it also
  // clears the strand's sums.
  void enter_strand(const Frame& frame, int strand, Range blocks, std::int64_t next) const {
    memory_.strands.enter(frame, strand);
    for (const Sum& sum : sums_) frame.slot(sum.slot).address = sum.shares.of(frame, strand);
    for (std::size_t body = 0; body < counters_.size(); ++body) {
      frame.slot(counters_[body]).count = blocks_for_body(body, {blocks.begin, next}) - 1;
      frame.slot(counters_[body] + 1).count = blocks_for_body(body, blocks);
    }
    if (next > blocks.begin) return;
    runtime::parallel(clearing_threads_, [&](int part) {
      for (const Sum& sum : sums_) {
        if (strand > 0 || !sum.continues) sum.shares.clear(frame, strand, part, clearing_threads_);
      }
    });
    for (const LongSum& sum : long_sums_) sum.start(frame);
  }

  void run_block(const Frame& frame, Cursors::Walk& walk, Range blocks, std::int64_t block) const {
    frame.check();
    const bool is_last = block + 1 == blocks.end;
    walk.move_to(layout_.first_row(block));
    if (!is_last) walk.look_ahead_to(layout_.first_row(block + 1));
    const std::int64_t body = blocks_for_body(1, {block, block + 1});
    ++frame.slot(counters_[body]).count;
    for (const auto& step : bodies_[body]) {
      if (has_long_steps_) frame.check();
      frame.run(*step);
    }
    for (const LongSum& sum : long_sums_) {
      sum.after(block - blocks.begin + 1, frame);
      if (is_last) sum.finish(frame);
    }
  }

  graph::BlockLayout layout_;
  Teams teams_;
  int strands_;
  // The slots from this number on belong to this step.
  int outer_slots_;
  BlockMemory memory_;
  Operand progress_;
  std::int64_t sum_bytes_ = 0;
  int clearing_threads_ = 1, adding_threads_ = 1;
  bool has_long_steps_ = false;
  Cursors cursors_;
  std::vector<Sum> sums_;
  std::vector<LongSum> long_sums_;
  std::vector<Steps> bodies_;
  std::vector<int> counters_;
};

}  // namespace

std::int64_t blocks_of_a_strand(const Builder& builder, const graph::Node& row_blocks) {
  const int strands = strands_for(row_blocks, builder.teams_for(row_blocks));
  return (row_blocks.attributes.blocks.blocks - 1) / strands + 1;
}

void emit_row_blocks(Builder& builder, lowering::Control& control) {
  const graph::BlockLayout& layout = control.node.attributes.blocks;
  std::vector<Block> blocks;
  auto step = std::make_unique<RowBlocksStep>(builder, control, blocks);
  const std::string note = step->note();
  builder.emit(std::move(step),
               message("row blocks: ", layout.rows, " rows in ", layout.blocks, " blocks", note));
  for (std::size_t i = 0; i < control.results.size(); ++i) {
    if (layout.split.results[i] >= 0)
      builder.note_holders({control.results[i].place}, builder.teams_for(control.node).threads());
  }
  const std::int64_t rows = layout.rows / layout.blocks, larger = layout.rows % layout.blocks;
  for (int i = 0; i < blocks.size(); ++i) {
    builder.add_body(message("for ", rows + i, " rows:"), blocks[i],
                     i == 0 ? layout.blocks - larger : larger);
  }
}

}  // namespace steppe::cpu
