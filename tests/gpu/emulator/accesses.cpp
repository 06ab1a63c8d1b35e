#include "accesses.h"

#include <cstring>
#include <unordered_map>

#include "grid.h"
#include "mutation.h"
#include "traffic.h"

namespace emulator {
namespace {

// A write that races with an earlier one, unless it turns out to change nothing.
struct RepeatedWrite {
  const char* at;
  std::array<char, 4> before;
  std::size_t bytes;
  Access earlier, later;
};
std::vector<RepeatedWrite>& repeated_writes = *new std::vector<RepeatedWrite>;

// The vector clock that has been released at each address.
using Releases = std::unordered_map<const volatile void*, Clock>;
Releases& releases = *new Releases;

std::uint32_t low_bits(const void* code) { return reinterpret_cast<std::uintptr_t>(code); }

std::string describe(const Access& access, const char* verb) {
  return "\n  " + name_of(access.thread) + " " + verb + " at " + describe_code(access.code);
}

std::string describe(const void* at) {
  const Buffer* const buffer = buffer_near(at);
  if (buffer == nullptr) return "an address in no buffer";
  return "byte " + std::to_string(static_cast<const char*>(at) - buffer->first) + " of " +
         std::to_string(buffer->bytes) +
         (buffer->space == Space::Shared ? " in shared memory" : " in a buffer");
}

[[noreturn]] [[gnu::cold]] void report(const char* what, const void* at, const Access& access,
                                       const char* verb, const Access* earlier = nullptr,
                                       const char* earlier_verb = nullptr) {
  fault(what + describe(at) + (earlier != nullptr ? describe(*earlier, earlier_verb) : "") +
        describe(access, verb));
}

// Says whether an earlier access happens before all that the running thread does from now on.
class Order {
 public:
  explicit Order(const Buffer& buffer)
      : me_(*running.thread),
        since_(buffer.space == Space::Shared ? me_.block->began : running.began) {}

  [[gnu::always_inline]] bool has(const Access& other) const {
    const std::uint32_t distance = other.thread ^ me_.id;
    if (other.time < since_ || distance == 0) return true;
    if (distance < 1024 && other.time < me_.block->met) return true;
    if (distance < 32 && other.time < me_.warp->met) return true;
    return (!me_.block->known.is_empty() && me_.block->known.covers(other.thread, other.time)) ||
           (!me_.known.is_empty() && me_.known.covers(other.thread, other.time));
  }

 private:
  const Thread& me_;
  std::uint32_t since_;
};

// Only two readers are remembered: the last, and an earlier one whose thread is as distant as
// possible.
[[gnu::always_inline]] inline void note_read(History& history, const Order& order,
                                             const Access& now, const char* at) {
  if (!order.has(history.write)) report("race on ", at, now, "reads", &history.write, "wrote");
  auto& [last, other] = history.reads;
  const bool is_further = (last.thread ^ now.thread) > (other.thread ^ now.thread);
  if (!order.has(last) && (is_further || order.has(other))) other = last;
  last = now;
}

[[gnu::always_inline]] inline void note_write(History& history, const Order& order,
                                              const Access& now, const char* at,
                                              std::size_t bytes) {
  for (const Access& read : history.reads) {
    if (!order.has(read)) report("race on ", at, now, "writes", &read, "read");
  }
  if (!order.has(history.write)) {
    repeated_writes.push_back({at, {}, bytes, history.write, now});
    std::memcpy(repeated_writes.back().before.data(), at, bytes);
  }
  history.write = now;
}

// Finds the buffer of an access, and checks its bounds and alignment. Returns null for the thread's
// own variables and the module's constants.
[[gnu::always_inline]] inline const Buffer* locate(const void* at, std::size_t bytes,
                                                   std::size_t alignment, const Access& now,
                                                   const char* verb) {
  if (running.thread->fiber->holds(at)) return nullptr;
  const Buffer* const buffer = buffer_near(at);
  if (buffer == nullptr && running.launch->module->holds(at)) return nullptr;
  if (buffer == nullptr || !buffer->holds(at, bytes)) report("out of bounds: ", at, now, verb);
  if (reinterpret_cast<std::uintptr_t>(at) % alignment != 0) report("misaligned: ", at, now, verb);
  return buffer;
}

template <bool kIsWrite>
[[gnu::noinline]] void check_fully(const void* at, std::size_t bytes, std::size_t alignment,
                                   std::uint32_t code) {
  const Access now{running.time, running.thread->id, code};
  const Buffer* const buffer = locate(at, bytes, alignment, now, kIsWrite ? "writes" : "reads");
  if (buffer == nullptr) return;
  const Order order(*buffer);
  const std::size_t first = static_cast<const char*>(at) - buffer->first, end = first + bytes;
  for (std::size_t offset = first; offset < end;) {
    History& word = buffer->history_at(offset / 4 * 4);
    if (word.split < running.began && (offset % 4 != 0 || end - offset < 4)) {
      word.split = running.time;
      for (std::size_t i = 1; i < 4; ++i) buffer->history_at(offset / 4 * 4 + i) = word;
    }
    const std::size_t step = word.split < running.began ? 4 : 1;
    History& history = step == 4 ? word : buffer->history_at(offset);
    if (kIsWrite) {
      note_write(history, order, now, buffer->first + offset, step);
    } else {
      note_read(history, order, now, buffer->first + offset);
    }
    offset += step;
  }
  if (!kIsWrite) return;
  running.pauses = 0;
  if (buffer->space != Space::Shared) keep_for_undoing(at, bytes);
}

template <bool kIsWrite>
[[gnu::noinline]] void count_and_check(const Buffer& buffer, const void* at, std::size_t bytes,
                                       std::size_t alignment, std::uint32_t code) {
  note_traffic(at, bytes, buffer.space == Space::Shared, code);
  check_fully<kIsWrite>(at, bytes, alignment, code);
}

// The fast path. Nearly all accesses are to a thread's own arrays, or read a whole word that was
// written before the block's last barrier. Those need no call and save no register.
template <bool kIsWrite>
[[gnu::always_inline]] inline void check(const void* at, std::size_t bytes, std::size_t alignment,
                                         std::uint32_t code) {
  const Buffer* const buffer = buffer_near(at);
  const Thread& me = *running.thread;
  if (buffer == nullptr) {
    if (me.fiber->holds(at)) return;
  } else if (running.counts_traffic) {
    return count_and_check<kIsWrite>(*buffer, at, bytes, alignment, code);
  } else if (const std::size_t offset = static_cast<const char*>(at) - buffer->first;
             !kIsWrite && bytes == 4 && offset % 4 == 0 && buffer->holds(at, 4)) {
    History& word = buffer->histories[offset / 4];
    const auto is_old = [&](const Access& other) {
      return other.time < ((other.thread ^ me.id) < 1024 ? me.block->met : running.began);
    };
    if (word.split < running.began && is_old(word.write)) {
      auto& [last, other] = word.reads;
      if (is_old(other) || (!is_old(last) && (last.thread ^ me.id) > (other.thread ^ me.id)))
        other = last;
      last = {running.time, me.id, code};
      return;
    }
  }
  check_fully<kIsWrite>(at, bytes, alignment, code);
}

// The vector clock of all that happens before the running thread's present, including its own
// accesses.
Clock knowledge() {
  const Thread& me = *running.thread;
  Clock all = me.block->known;
  all.join(me.known);
  all.advance(Team::Block, me.id, me.block->met);
  all.advance(Team::Warp, me.id, me.warp->met);
  all.advance(Team::Thread, me.id, ++running.time);
  return all;
}

// Handles an atomic or volatile access. A relaxed write releases what came before the last fence,
// and a relaxed read acquires at the next fence.
void synchronise(const volatile void* address, std::size_t bytes, unsigned how, const void* code) {
  Thread& me = *running.thread;
  const void* const at = const_cast<const void*>(address);
  if (me.fiber->holds(at)) return;
  // A thread that reads the same address again is probably spinning.
  if ((how & kReads) != 0 && (me.polled == address || ++me.polls % 64 == 0)) pause();
  me.polled = address;
  const Access now{running.time, me.id, low_bits(code)};
  const Buffer* const buffer = locate(at, bytes, bytes, now, "makes an atomic access");
  if (buffer == nullptr) return;
  const Access& write = buffer->history_at(static_cast<const char*>(at) - buffer->first).write;
  if (!Order(*buffer).has(write))
    report("race on ", at, now, "makes an atomic access", &write, "wrote");
  if (const auto found = releases.find(address); (how & kReads) != 0 && found != releases.end())
    ((how & kAcquires) != 0 ? me.known : me.glimpsed).join(found->second);
  if ((how & kWrites) == 0) return;
  keep_for_undoing(at, bytes);
  if ((how & kReleases) != 0) releases[address].join(knowledge());
  for (const Clock* fenced : {&me.fenced, &me.block->fenced}) {
    if (!fenced->is_empty()) releases[address].join(*fenced);
  }
}

}  // namespace

void check_read(const void* at, std::size_t bytes, std::size_t alignment, const void* code) {
  check<false>(at, bytes, alignment, low_bits(code));
}

void check_repeated_writes() {
  for (const RepeatedWrite& write : repeated_writes) {
    if (std::memcmp(write.at, write.before.data(), write.bytes) != 0)
      report("race on ", write.at, write.later, "writes", &write.earlier, "wrote");
  }
  repeated_writes.clear();
}

void forget_releases() {
  releases.clear();
  repeated_writes.clear();
}

void touch_atomically(const volatile void* at, unsigned bytes, unsigned how) {
  synchronise(at, bytes, how, __builtin_return_address(0));
}

void fence() {
  Thread& me = *running.thread;
  me.known.join(me.glimpsed);
  me.fenced = knowledge();
  me.block->has_fence = true;
}

void copy_later(void* to, const void* from, unsigned bytes, unsigned valid) {
  Thread& me = *running.thread;
  PendingCopy copy{to, {}, bytes, me.copy_groups, low_bits(__builtin_return_address(0))};
  if ((bytes != 4 && bytes != 8 && bytes != 16) || valid > bytes)
    fault("cp.async of " + std::to_string(valid) + " of " + std::to_string(bytes) + " bytes");
  if (valid > 0) check<false>(from, valid, bytes, copy.code);
  std::memcpy(copy.data.data(), from, valid);
  check<true>(to, bytes, bytes, copy.code);
  std::memset(to, kPoison, bytes);
  me.copies.push_back(copy);
}

void note_copies_in_flight() {
  for (const PendingCopy& copy : running.thread->copies)
    check_fully<true>(copy.to, copy.bytes, copy.bytes, copy.code);
}

void commit_copies() { ++running.thread->copy_groups; }

void await_copies(unsigned groups_left) {
  Thread& me = *running.thread;
  std::erase_if(me.copies, [&](const PendingCopy& copy) {
    if (me.copy_groups - copy.group <= groups_left) return false;
    check_fully<true>(copy.to, copy.bytes, copy.bytes, copy.code);
    std::memcpy(copy.to, copy.data.data(), copy.bytes);
    return true;
  });
}

// The hooks that GCC's -fsanitize=thread calls. It calls the `range` hooks if it knows no
// alignment.
// NOLINTBEGIN(bugprone-reserved-identifier)
#define CALLER __builtin_return_address(0)
#define HOOKS(n)                                                                 \
  void __tsan_read##n(void* at) { check<false>(at, n, n, low_bits(CALLER)); }    \
  void __tsan_write##n(void* at) { check<true>(at, n, n, low_bits(CALLER)); }    \
  void __tsan_volatile_read##n(void* at) { synchronise(at, n, kReads, CALLER); } \
  void __tsan_volatile_write##n(void* at) { synchronise(at, n, kWrites, CALLER); }

extern "C" {
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
void __tsan_read_range(void* at, std::size_t bytes) { check_read(at, bytes, 1, CALLER); }
void __tsan_write_range(void* at, std::size_t bytes) {
  check<true>(at, bytes, 1, low_bits(CALLER));
}
void __tsan_init() {}
}
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace emulator
