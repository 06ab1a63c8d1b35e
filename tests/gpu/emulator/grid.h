// Runs one launch: a fiber for each thread, and blocks, warps and lanes in a seeded, uneven order.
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

// Gives the first fault, with the lines of the kernel that made it, or else nothing.
std::string run(const Launch& launch);

// The rest is for the calls that a running kernel makes.

struct Block;
struct Warp;
// Does an operation of a whole warp, given each lane's part in it: null for those that have none.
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
  // Its place in the block, plus 1,024 for each block before.
  std::uint32_t id = 0;
  // Only from its start to its end.
  std::unique_ptr<Fiber> fiber;

  // What it knows beyond its block; what it will know after a fence; and what it knew at the last.
  Clock known, glimpsed, fenced;
  const volatile void* polled = nullptr;
  unsigned polls = 0;
  std::vector<PendingCopy> copies;
  unsigned copy_groups = 0;

  // The operation of its warp that it waits in.
  Collective collective = nullptr;
  unsigned mask = 0;
  void* part = nullptr;

  unsigned lane() const { return id % 32; }
};

struct Warp {
  Thread* lanes = nullptr;
  // A bit for each lane.
  unsigned live = 0, ready = 0, waiting = 0;
  // When all its lanes last met.
  std::uint32_t met = 0;
};

struct Block {
  std::uint32_t number = 0;
  Buffer* memory = nullptr;
  std::vector<Thread> threads;
  std::array<Warp, 32> warps;
  // A bit for each warp that has a lane ready.
  unsigned ready = 0;
  // How many turns its warps get before another block has any.
  unsigned pace = 1;

  // Of the barrier that is being filled: threads, and their line and votes.
  unsigned live = 0, waiting = 0;
  int line = 0, votes = 0, outcome = 0;
  bool has_fence = false;

  // When it began and last met, what all its threads know, and what they had fenced by then.
  std::uint32_t began = 0, met = 0;
  Clock known, fenced;
};

struct Running {
  const Launch* launch = nullptr;
  Thread* thread = nullptr;
  // Goes up whenever threads synchronise, and never back.
  std::uint32_t time = 1;
  std::uint32_t began = 0;
  // Since a thread last wrote to memory or ended.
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
