// Fibers are stacks that take turns on one thread. A switch saves only the callee-saved registers.
// <ucontext.h> is not used, because its switch also makes a system call.
#pragma once

#include <cstddef>

namespace emulator {

// A GPU gives a thread only 1 KB of registers, but in unoptimised code each temporary has its own
// place on the stack.
inline constexpr std::size_t kStackBytes = std::size_t{256} << 10;

// Saves the running stack's position in `from`, and resumes at the position `to`.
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
