// Stacks that take turns on one thread. A switch saves only what a call must preserve: that of
// <ucontext.h> makes a system call as well.
#pragma once

#include <cstddef>

namespace emulator {

// A card gives a thread 1 KB of registers. Unoptimised, each temporary has a place of its own.
inline constexpr std::size_t kStackBytes = std::size_t{256} << 10;

// Keeps the running stack's position in `from`, and goes on where `to` was kept.
extern "C" void emulator_switch(void** from, void* to);

class Fiber {
 public:
  // The first switch to it calls `body`, which must never return.
  explicit Fiber(void (*body)());
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  bool holds(const void* at) const { return at >= stack_ && at < stack_ + kStackBytes; }

  void* position;

 private:
  char* stack_;
};

}  // namespace emulator
