#include "barriers.h"

#include <bit>
#include <utility>

#include "accesses.h"

namespace emulator {
namespace {

template <class Visit>
void for_each_lane(Warp& warp, unsigned mask, const Visit& visit) {
  for (; mask != 0; mask &= mask - 1) visit(warp.lanes[std::countr_zero(mask)]);
}

void open_if_full(Block& block) {
  if (block.waiting == 0 || block.waiting < block.live) return;
  block.waiting = 0;
  block.outcome = std::exchange(block.votes, 0);
  block.met = ++running.time;
  for (Warp& warp : block.warps) {
    for_each_lane(warp, warp.live, [&](Thread& thread) {
      block.known.join(thread.known);
      thread.known.clear();
    });
    make_ready(warp, warp.live);
  }
  if (std::exchange(block.has_fence, false)) {
    block.fenced = block.known;
    block.fenced.advance(Team::Block, block.number * 1024, block.met);
  }
}

// Runs the collective that this lane waits in, if all other lanes of its mask wait in the same one.
void finish_if_full(const Thread& one) {
  Warp& warp = *one.warp;
  const unsigned lanes = one.mask & warp.live;
  if ((warp.waiting & lanes) != lanes) return;
  std::array<void*, 32> parts{};
  bool agree = true;
  for_each_lane(warp, lanes, [&](const Thread& thread) {
    agree = agree && thread.mask == one.mask && thread.collective == one.collective;
    parts[thread.lane()] = thread.part;
  });
  if (!agree) return;
  one.collective(parts);
  warp.waiting &= ~lanes;
  make_ready(warp, lanes);
}

// The collective of __syncwarp, which merges the lanes' clocks. Each part is a Thread.
void share_knowledge(const std::array<void*, 32>& parts) {
  Warp& warp = *running.thread->warp;
  unsigned lanes = 0;
  for (unsigned lane = 0; lane < 32; ++lane) lanes |= parts[lane] != nullptr ? 1U << lane : 0;
  const std::uint32_t now = ++running.time;
  if (lanes == warp.live) warp.met = now;
  Clock all;
  for_each_lane(warp, lanes, [&](const Thread& thread) {
    all.join(thread.known);
    if (lanes != warp.live) all.advance(Team::Thread, thread.id, now);
  });
  if (!all.is_empty()) for_each_lane(warp, lanes, [&](Thread& thread) { thread.known = all; });
}

}  // namespace

int meet_block(int line, int vote) {
  Block& block = *running.thread->block;
  if (block.waiting++ > 0 && block.line != line) {
    const Module& module = *running.launch->module;
    fault("divergent barrier: " + name_of(running.thread->id) + " is at\n  " +
          module.describe_line(line) + "\nwhile others are at\n  " +
          module.describe_line(block.line));
  }
  block.line = line;
  block.votes += vote != 0 ? 1 : 0;
  open_if_full(block);
  suspend();
  note_copies_in_flight();
  return block.outcome;
}

void meet_warp(unsigned mask) {
  take_part(mask, share_knowledge, running.thread);
  note_copies_in_flight();
}

void take_part(unsigned mask, Collective collective, void* part) {
  Thread& thread = *running.thread;
  if ((mask >> thread.lane() & 1) == 0) fault(name_of(thread.id) + " is not in the mask it gave");
  thread.mask = mask;
  thread.collective = collective;
  thread.part = part;
  thread.warp->waiting |= 1U << thread.lane();
  finish_if_full(thread);
  suspend();
}

void stop_waiting_for(Thread& thread) {
  Warp& warp = *thread.warp;
  for_each_lane(warp, warp.waiting, finish_if_full);
  open_if_full(*thread.block);
}

std::string describe_deadlock(const Block& block) {
  std::string text = "deadlock in block " + std::to_string(block.number) + ": " +
                     std::to_string(block.live - block.waiting) +
                     " threads wait for lanes of their warps that do something else";
  if (block.waiting == 0) return text;
  return text + ", and " + std::to_string(block.waiting) + " wait at\n  " +
         running.launch->module->describe_line(block.line);
}

}  // namespace emulator
