// The one thread pool.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>

namespace steppe::runtime {

// Calls task(context, part) once for each part from 0 to parts - 1, part 0 on the calling thread,
// and returns when all have. Parts must not wait for each other: where the pool is busy, as in a
// nested call, they run one after another. The exception of the lowest failing part is rethrown.
void run_parts(int parts, void (*task)(const void* context, int part), const void* context);

template <class Fn>
void parallel(int parts, const Fn& fn) {
  if (parts == 1) return fn(0);
  run_parts(
      parts, [](const void* context, int part) { (*static_cast<const Fn*>(context))(part); }, &fn);
}

// Whether this thread and the pool may all use only one core, so that parts cannot overlap.
bool is_held_to_one_core();

// The same, but each part has `size` threads, its own included, for the calls nested in it.
void parallel_in_teams(int teams, int size, const std::function<void(int)>& fn);

struct Range {
  std::int64_t begin;
  std::int64_t end;

  std::int64_t size() const { return end - begin; }
};

// Part `part` of `parts` near-equal pieces of [0, count), cut at multiples of `grain`.
inline Range share_of(std::int64_t count, std::int64_t part, std::int64_t parts,
                      std::int64_t grain = 1) {
  if (parts == 1) return {0, count};
  const std::int64_t grains = (count + grain - 1) / grain;
  return {std::min(count, grains * part / parts * grain),
          std::min(count, grains * (part + 1) / parts * grain)};
}

// Flushes denormals to zero on this thread while it lives. The pool's threads always do.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  std::uint64_t saved_;
};

}  // namespace steppe::runtime
