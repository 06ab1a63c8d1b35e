#include "runtime/pool/placement.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

namespace steppe::runtime::pool {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
// The least time between two searches for a free core. A move takes some 20 us, so a worker that
// keeps meeting others loses 2% at most.
constexpr Micros kBetweenSearches{1000};

// The thread that was last seen on each core.
std::array<std::atomic<Placement*>, CPU_SETSIZE> last_on_core;

std::atomic<const system::Topology*> known_topology = nullptr;

struct Identity {
  pid_t thread = 0;
  clockid_t clock = 0;
};
thread_local Identity identity;
thread_local Placement* own_placement = nullptr;

}  // namespace

Placement& Placement::own() {
  static constinit Placement idle;
  return own_placement != nullptr ? *own_placement : idle;
}

void Placement::forget_all() {
  for (std::atomic<Placement*>& occupant : last_on_core) occupant.store(nullptr, kRelaxed);
  identity = {};
  own_placement = nullptr;
}

void Placement::describe_cores(system::Topology described) {
  known_topology = new system::Topology(std::move(described));
}

void Placement::adopt(bool is_worker) {
  if (identity.thread == 0) {
    identity.thread = gettid();
    pthread_getcpuclockid(pthread_self(), &identity.clock);
  }
  own_placement = this;
  thread_.store(identity.thread, kRelaxed);
  clock_.store(identity.clock, kRelaxed);
  is_worker_.store(is_worker, kRelaxed);
}

void Placement::release() {
  forbid_moves();
  own_placement = nullptr;
}

void Placement::allow_moves() {
  if (own_placement == this) state_.store(State::Movable, std::memory_order_release);
}

bool Placement::forbid_moves() {
  // Waits for a move in progress. In a forked child the moving thread is gone, and `own_placement`
  // is null.
  while (own_placement == this) {
    State seen = State::Movable;
    if (state_.compare_exchange_strong(seen, State::Fixed)) return true;
    if (seen == State::Fixed) break;
    std::this_thread::sleep_for(Micros(10));
  }
  return false;
}

void Placement::note_core() {
  if (thread_.load(kRelaxed) == 0) return;
  const int core = sched_getcpu();
  if (core < 0 || core >= CPU_SETSIZE) return;
  if (core_.load(kRelaxed) != core) core_.store(core, kRelaxed);
  const Placement* const occupant = last_on_core[core].load(std::memory_order_acquire);
  if (occupant == this) return;
  if (occupant == nullptr || occupant->core_.load(kRelaxed) != core || !is_worker_.load(kRelaxed))
    return last_on_core[core].store(this, std::memory_order_release);
  if (const Clock::time_point now = Clock::now(); now - last_search_ > kBetweenSearches) {
    last_search_ = now;
    move_to_free_core();
  }
}

std::optional<std::int64_t> Placement::time_run() const {
  timespec time{};
  if (state_.load(std::memory_order_acquire) != State::Movable ||
      clock_gettime(clock_.load(kRelaxed), &time) != 0) {
    return std::nullopt;
  }
  return time.tv_sec * std::int64_t{1'000'000'000} + time.tv_nsec;
}

int Placement::ready_on() const {
  std::array<char, 1024> text{};
  std::snprintf(text.data(), text.size(), "/proc/self/task/%d/stat", thread_.load(kRelaxed));
  const int file = open(text.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return kNoCore;
  const ssize_t length = read(file, text.data(), text.size() - 1);
  close(file);
  text[std::max<ssize_t>(length, 0)] = 0;
  // Field 2 is a name in brackets, field 3 the state, and field 39 the core.
  const char* field = std::strrchr(text.data(), ')');
  if (field == nullptr || std::strncmp(field, ") R", 3) != 0) return kNoCore;
  for (int number = 2; number < 39 && field != nullptr; ++number)
    field = std::strchr(field + 1, ' ');
  return field == nullptr ? kNoCore : static_cast<int>(std::strtol(field, nullptr, 10));
}

bool Placement::move_to(int core) {
  cpu_set_t wanted;
  CPU_ZERO(&wanted);
  CPU_SET(core, &wanted);
  return move_within(wanted);
}

void Placement::move_to_free_core() {
  const int here = sched_getcpu();
  if (here < 0 || known_topology == nullptr) return;
  cpu_set_t taken;
  CPU_ZERO(&taken);
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    const Placement* const occupant = last_on_core[core].load(std::memory_order_acquire);
    if (core == here || (occupant != nullptr && occupant->core_.load(kRelaxed) == core))
      CPU_SET(core, &taken);
  }
  for (const cpu_set_t& wanted : cpus_to_try(*known_topology, taken, here)) {
    if (CPU_COUNT(&wanted) > 0 && move_within(wanted)) return;
  }
}

// Narrowing a thread's affinity moves it at once, and widening the affinity again leaves the thread
// there.
bool Placement::move_within(const cpu_set_t& wanted) {
  if (State seen = State::Movable; !state_.compare_exchange_strong(seen, State::Moving))
    return false;
  const pid_t thread = thread_.load(kRelaxed);
  cpu_set_t allowed, narrow;
  bool has_moved = sched_getaffinity(thread, sizeof allowed, &allowed) == 0;
  if (has_moved) {
    CPU_AND(&narrow, &allowed, &wanted);
    has_moved = CPU_COUNT(&narrow) > 0 && sched_setaffinity(thread, sizeof narrow, &narrow) == 0;
  }
  if (has_moved) {
    sched_setaffinity(thread, sizeof allowed, &allowed);
    vacate();
  }
  state_ = State::Movable;
  return has_moved;
}

std::array<cpu_set_t, 3> cpus_to_try(const system::Topology& topology, const cpu_set_t& taken,
                                     int here) {
  std::array<cpu_set_t, 3> tiers{};
  auto& [near, whole, any] = tiers;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &taken)) CPU_SET(cpu, &any);
  }
  int node = 0;
  for (const system::Core& core : topology.cores) {
    if (std::ranges::count(core.cpus, here) > 0) node = core.node;
  }
  double best_speed = 0;
  for (const system::Core& core : topology.cores) {
    if (std::ranges::any_of(core.cpus, [&](int cpu) { return CPU_ISSET(cpu, &taken); })) continue;
    if (core.node == node) best_speed = std::max(best_speed, core.speed);
    for (const int cpu : core.cpus) {
      CPU_SET(cpu, &whole);
      if (core.node == node && core.speed == best_speed) CPU_SET(cpu, &near);
    }
  }
  return tiers;
}

}  // namespace steppe::runtime::pool
