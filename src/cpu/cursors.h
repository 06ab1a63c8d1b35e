// A cursor is a slot whose address a loop advances along one of its operands or results.
#pragma once

#include <array>
#include <vector>

#include "cpu/builder.h"
#include "cpu/simd/lookahead.h"

namespace steppe::cpu {

class Cursors {
 public:
  // The loop covers `positions` steps or rows, and one run of the body takes `each` of them.
  Cursors(std::int64_t positions, std::int64_t each) : positions_(positions), each_(each) {}

  // Call it inside the loop's scope. If the place moves with the loop, it is rewritten to use a new
  // cursor.
  void follow(Builder& builder, Place& part);

  // One thread's run of the loop.
  class Walk;

 private:
  static constexpr std::size_t kMostStreams = 24;

  struct Cursor {
    int slot;
    Operand start;
    std::int64_t byte_stride;
  };
  // A cursor that moves through more memory than the cache holds, and is therefore prefetched.
  struct Stream {
    int cursor;
    MemoryRows shape;
  };

  std::int64_t positions_, each_;
  std::vector<Cursor> cursors_;
  std::vector<Stream> streams_;
  std::int64_t streamed_bytes_ = 0;
};

class Cursors::Walk {
 public:
  Walk(const Cursors& cursors, const Frame& frame)
      : cursors_(cursors), frame_(frame), outer_(frame.slot(kLookaheadSlot).lookahead) {
    if (!cursors.streams_.empty()) frame.slot(kLookaheadSlot).lookahead = &lookahead_;
  }
  ~Walk() { frame_.slot(kLookaheadSlot).lookahead = outer_; }
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;

  void move_to(std::int64_t position) const {
    for (const Cursor& cursor : cursors_.cursors_) {
      frame_.slot(cursor.slot).address = frame_[cursor.start] + position * cursor.byte_stride;
    }
  }

  // Makes the products that run from now on prefetch the streams at this position.
  void look_ahead_to(std::int64_t position) {
    MemoryRows* end = rows_.data();
    for (const Stream& stream : cursors_.streams_) {
      const Cursor& cursor = cursors_.cursors_[stream.cursor];
      *end = stream.shape;
      end++->start = frame_[cursor.start] + position * cursor.byte_stride;
    }
    lookahead_ = {rows_.data(), end};
  }

 private:
  const Cursors& cursors_;
  const Frame& frame_;
  Lookahead* outer_;
  Lookahead lookahead_;
  std::array<MemoryRows, kMostStreams> rows_;
};

}  // namespace steppe::cpu
