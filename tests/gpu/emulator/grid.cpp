#include "grid.h"

#include <bit>
#include <cfenv>
#include <cstring>
#include <numeric>
#include <utility>

#include "accesses.h"
#include "barriers.h"
#include "settings.h"
#include "traffic.h"

namespace emulator {

Running running;

namespace {

// A third of a second of nothing but spinning.
constexpr std::uint32_t kMostPauses = 1 << 22;

// Fibers and blocks are kept for later launches. A thread that never waits hands its fiber straight
// to the next, so most kernels use only one.
struct Scheduler {
  void* position = nullptr;
  std::vector<void*> parameters;
  std::vector<std::unique_ptr<Fiber>> idle_fibers;
  std::vector<std::unique_ptr<Block>> blocks;
  bool thread_ended = false, thread_paused = false;
  std::string fault;
};
Scheduler& scheduler = *new Scheduler;

unsigned count_of(Index size) { return size.x * size.y * size.z; }
Index index_in(Index size, unsigned flat) {
  if (flat < size.x) return {flat, 0, 0};
  return {flat % size.x, flat / size.x % size.y, flat / size.x / size.y};
}

void leave_fiber() { emulator_switch(&running.thread->fiber->position, scheduler.position); }

void run_threads() {
  for (;;) {
    running.launch->entry->run(scheduler.parameters.data());
    check_repeated_writes();
    Thread& thread = *running.thread;
    thread.warp->live &= ~(1U << thread.lane());
    --thread.block->live;
    stop_waiting_for(thread);
    running.pauses = 0;
    scheduler.thread_ended = true;
    leave_fiber();
  }
}

void resume(Thread& thread) {
  if (thread.fiber == nullptr) {
    if (scheduler.idle_fibers.empty())
      scheduler.idle_fibers.push_back(std::make_unique<Fiber>(run_threads));
    thread.fiber = std::move(scheduler.idle_fibers.back());
    scheduler.idle_fibers.pop_back();
  }
  running.thread = &thread;
  emulator_switch(&scheduler.position, thread.fiber->position);
  if (std::exchange(scheduler.thread_ended, false))
    scheduler.idle_fibers.push_back(std::move(thread.fiber));
}

void begin(Block& block, std::uint32_t number) {
  const unsigned count = count_of(running.launch->threads);
  block.number = number;
  block.memory->bytes = running.launch->shared_bytes;
  std::memset(block.memory->first, kPoison, block.memory->bytes);
  block.pace = 1U << chance() % 10;
  block.live = count;
  block.ready = block.waiting = block.votes = 0;
  block.has_fence = false;
  block.began = block.met = ++running.time;
  block.known.clear();
  block.fenced.clear();
  if (block.threads.size() < count) block.threads.resize(count);
  for (unsigned i = 0; i < count; ++i) {
    Thread& thread = block.threads[i];
    thread.block = &block;
    thread.warp = &block.warps[i / 32];
    thread.id = number * 1024 + i;
    for (Clock* clock : {&thread.known, &thread.glimpsed, &thread.fenced}) clock->clear();
    thread.copies.clear();
    thread.polled = nullptr;
  }
  block.warps = {};
  for (unsigned first = 0; first < count; first += 32) {
    Warp& warp = block.warps[first / 32];
    warp = {.lanes = &block.threads[first], .live = ~0U >> (32 - std::min(32U, count - first))};
    make_ready(warp, warp.live);
  }
}

// The position of a random bit among those that are set.
int any_of(unsigned bits) {
  const int start = chance() % 32;
  return (start + std::countr_zero(std::rotr(bits, start))) % 32;
}

// Runs some turns of the block's warps. A turn runs each ready lane of a warp until it waits. Half
// the time the same warp has the next turn too.
void advance(Block& block) {
  scheduler.thread_paused = false;
  int number = any_of(block.ready);
  for (unsigned turns = 1 + chance() % block.pace; turns > 0; --turns) {
    Warp& warp = block.warps[number];
    const unsigned order = chance() % 32, lanes = std::exchange(warp.ready, 0);
    block.ready &= ~(1U << number);
    for (unsigned i = 0; i < 32 && scheduler.fault.empty(); ++i) {
      if ((lanes >> (i ^ order) & 1) != 0) resume(warp.lanes[i ^ order]);
    }
    if (running.counts_traffic) count_traffic();
    if (block.ready == 0 || scheduler.thread_paused || !scheduler.fault.empty()) break;
    if (warp.ready == 0 || chance() % 2 == 0) number = any_of(block.ready);
  }
  if (block.ready == 0 && block.live > 0 && scheduler.fault.empty())
    scheduler.fault = describe_deadlock(block);
}

// Only a cooperative launch is guaranteed that its blocks run together, so the blocks of other
// launches run one by one.
void run_blocks() {
  const std::uint64_t count = count_of(running.launch->blocks);
  std::uint64_t stride = 1 + chance() % count, next = chance() % count, begun = 0;
  while (std::gcd(stride, count) != 1) ++stride;
  const auto begin_next = [&](Block& block) {
    begin(block, next = (next + stride) % count);
    ++begun;
  };
  std::size_t resident = running.launch->is_cooperative ? count : 1;
  auto& blocks = scheduler.blocks;
  while (blocks.size() < resident) {
    blocks.push_back(std::make_unique<Block>());
    blocks.back()->memory = allocate(Space::Shared, settings().shared_bytes + 1);
  }
  for (std::size_t i = 0; i < resident; ++i) begin_next(*blocks[i]);
  while (resident > 0 && scheduler.fault.empty()) {
    std::unique_ptr<Block>& block = blocks[chance() % resident];
    advance(*block);
    if (block->live > 0) continue;
    if (begun < count) {
      begin_next(*block);
    } else {
      std::swap(block, blocks[--resident]);
    }
  }
}

}  // namespace

std::string run(const Launch& launch) {
  scheduler.parameters.clear();
  for (const std::vector<char>& value : launch.parameters)
    scheduler.parameters.push_back(const_cast<char*>(value.data()));
  running = {.launch = &launch, .time = running.time + 1, .began = running.time + 1};
  running.counts_traffic = is_traffic_wanted();
  forget_releases();
  // The caller may be flushing denormals, which a card does not.
  std::fenv_t callers;
  std::fegetenv(&callers);
  std::fesetenv(FE_DFL_ENV);
  run_blocks();
  std::fesetenv(&callers);
  if (scheduler.fault.empty()) return "";
  for (const auto& block : scheduler.blocks) {
    for (Thread& thread : block->threads) thread.fiber = nullptr;
  }
  return "kernel " + launch.name + ": " + std::exchange(scheduler.fault, "");
}

void suspend() {
  check_repeated_writes();
  leave_fiber();
}

void make_ready(Warp& warp, unsigned lanes) {
  warp.ready |= lanes;
  if (lanes != 0) warp.lanes->block->ready |= 1U << warp.lanes->id % 1024 / 32;
}

void pause() {
  if (++running.pauses > kMostPauses) {
    fault("deadlock: " + name_of(running.thread->id) + " spins, and nothing changes" +
          (running.launch->is_cooperative ? "" : ". The launch is not cooperative"));
  }
  make_ready(*running.thread->warp, 1U << running.thread->lane());
  scheduler.thread_paused = true;
  suspend();
}

void fault(const std::string& what) {
  scheduler.fault = what;
  leave_fiber();
  __builtin_unreachable();
}

void trap() { fault(name_of(running.thread->id) + " traps"); }

std::string name_of(std::uint32_t thread) {
  return "thread " + std::to_string(thread % 1024) + " of block " + std::to_string(thread / 1024);
}

std::string describe_code(std::uint32_t code) {
  return running.launch->describes_faults ? running.launch->module->describe_code(code) : "";
}

Index thread_index() { return index_in(running.launch->threads, running.thread->id % 1024); }
Index block_index() { return index_in(running.launch->blocks, running.thread->block->number); }
Index block_size() { return running.launch->threads; }
Index grid_size() { return running.launch->blocks; }
char* block_memory() { return running.thread->block->memory->first; }

}  // namespace emulator
