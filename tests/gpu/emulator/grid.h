// Runs one launch, with a fiber for each thread. Blocks, warps and lanes run in a seeded, uneven
// order.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "clock.h"
#include "fiber.h"
#include "memory.h"
#include "module.h"

namespace emulator {

struct Launch {
  const Module* module = nullptr;
  std::string name;
  const Entry* entry = nullptr;
  Index blocks{}, threads{};
  unsigned shared_bytes = 0;
  bool is_cooperative = false;
  // Finding the lines of a fault takes a second compilation.
  bool describes_faults = true;
  std::vector<std::vector<char>> parameters;
};

// Returns the first fault, with the kernel's lines that caused it, or an empty string.
std::string run(const Launch& launch);

// The rest is for the calls that a running kernel makes.

struct Block;
struct Warp;
// An operation of a whole warp. It gets each lane's arguments, or null for a lane that takes no
// part.
using Collective = void (*)(const std::array<void*, 32>& parts);

struct PendingCopy {
  void* to;
  std::array<char, 16> data;
  unsigned bytes, group;
  std::uint32_t code;
};

struct Thread {
  Block* block = nullptr;
  Warp* warp = nullptr;
  // 1,024 times the block's number, plus the thread's number in the block.
  std::uint32_t id = 0;
  // Null before the thread starts and after it ends.
  std::unique_ptr<Fiber> fiber;

  // Vector clocks: what the thread knows beyond its block's clock, what it will acquire at its next
  // fence, and what it knew at its last fence.
  Clock known, glimpsed, fenced;
  const volatile void* polled = nullptr;
  unsigned polls = 0;
  std::vector<PendingCopy> copies;
  unsigned copy_groups = 0;

  // The warp operation that the thread is waiting in.
  Collective collective = nullptr;
  unsigned mask = 0;
  void* part = nullptr;

  unsigned lane() const { return id % 32; }
};

struct Warp {
  Thread* lanes = nullptr;
  // A bit for each lane.
  unsigned live = 0, ready = 0, waiting = 0;
  // The time of the last barrier of all its lanes.
  std::uint32_t met = 0;
};

struct Block {
  std::uint32_t number = 0;
  Buffer* memory = nullptr;
  std::vector<Thread> threads;
  std::array<Warp, 32> warps;
  // A bit for each warp that has a lane ready.
  unsigned ready = 0;
  // The most turns that its warps get before another block may run.
  unsigned pace = 1;

  // The current barrier: the threads that must arrive and that have, and their source line and
  // votes.
  unsigned live = 0, waiting = 0;
  int line = 0, votes = 0, outcome = 0;
  bool has_fence = false;

  // The times of its start and of its last barrier, the clock that all its threads share, and what
  // they had fenced by that barrier.
  std::uint32_t began = 0, met = 0;
  Clock known, fenced;
};

struct Running {
  const Launch* launch = nullptr;
  Thread* thread = nullptr;
  // A logical time, which advances whenever threads synchronise.
  std::uint32_t time = 1;
  std::uint32_t began = 0;
  // The pauses since any thread last wrote to memory or ended.
  std::uint32_t pauses = 0;
  bool counts_traffic = false;
};
extern Running running __attribute__((visibility("hidden")));

// Stops the running thread until something makes it ready.
void suspend();
void make_ready(Warp& warp, unsigned lanes);
// Ends the launch.
[[noreturn]] void fault(const std::string& what);
std::string name_of(std::uint32_t thread);
std::string describe_code(std::uint32_t code);

}  // namespace emulator
