// What a program is on the CPU: a list of steps that find their memory through a frame.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <vector>

#include "lowering/place.h"
#include "runtime/device.h"

namespace steppe::cpu {

// An address within one of the program's buffers.
struct Operand {
  int buffer = -1;
  std::int64_t offset = 0;
};

struct Lookahead;

// Each thread has a table of slots: addresses that are known only at run time, and loop counts.
union Slot {
  std::byte* address;
  std::int64_t count;
  // What to prefetch for the innermost loop that has streams, or null.
  Lookahead* lookahead;
};

// The first slots. The program's parameters and results follow, and then those of its loops.
enum : std::uint8_t { kSharedSlot, kConstantSlot, kLookaheadSlot, kFirstArgumentSlot };
static_assert(kSharedSlot == lowering::kWorkspaceSlot);

using lowering::Location;

// One run of a program. Each thread has an area that holds its slots and scratch.
struct Run {
  const Location* locations;
  int slot_count;
  std::byte* areas;
  std::int64_t area_bytes;
  std::int64_t scratch_offset;
  // Null unless the steps are timed.
  runtime::StepTime* times;
  std::size_t step_count;
  // Set when the host has interrupted one thread, so that the others stop early.
  std::atomic<bool> abandoned = false;
  std::exception_ptr interruption;
};

class Frame;

// Immutable once built. A step shares its own work among threads, as decided when it was built.
class Step {
 public:
  virtual ~Step() = default;
  virtual void run(const Frame& frame) const = 0;

  // Its index among the plan's StepInfos.
  int number = 0;
};

using Steps = std::vector<std::unique_ptr<const Step>>;

class Frame {
 public:
  Frame(Run& run, int thread)
      : run_(run), thread_(thread), slots_(reinterpret_cast<Slot*>(area(0))) {}

  // Makes the frame of a team whose first thread is `areas` further on. The new frame gets a copy
  // of the first `slots` slots, which no thread may change meanwhile.
  Frame fork(int areas, int slots) const;

  std::byte* operator[](const Operand& operand) const {
    const Location& location = run_.locations[operand.buffer];
    return slots_[location.slot].address + location.offset + operand.offset;
  }
  // The scratch memory of one seat (see Sharing::run). It is valid while the current step runs.
  std::byte* scratch(int seat) const { return area(seat) + run_.scratch_offset; }
  Slot& slot(int index) const { return slots_[index]; }

  void run(const Step& step) const { run_.times == nullptr ? step.run(*this) : run_timed(step); }
  void run(const Steps& steps) const {
    for (const auto& step : steps) run(*step);
  }

  // Long steps call this now and then. It throws if the host has interrupted this thread or
  // another.
  void check() const;

 private:
  void run_timed(const Step& step) const;
  std::byte* area(int seat) const { return run_.areas + (thread_ + seat) * run_.area_bytes; }

  Run& run_;
  int thread_;
  Slot* slots_;
};

}  // namespace steppe::cpu
