#include "runtime/thread_count.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <string>
#include <thread>

#include "graph/message.h"
#include "runtime/cgroup.h"
#include "runtime/launch.h"
#include "steppe/config.h"

namespace steppe {
namespace runtime {
namespace {

constexpr int kMaxThreads = 1024;
std::atomic<int> chosen_threads = 0;

int default_threads() {
  if (const char* setting = std::getenv("STEPPE_THREADS"); setting != nullptr && *setting != 0) {
    const std::string_view text = setting;
    int count = 0;
    const char* end = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
    if (end != text.data() + text.size() || count < 1 || count > kMaxThreads) {
      throw ValueError(graph::message("STEPPE_THREADS is \"", text,
                                      "\", but must be a number from 1 to ", kMaxThreads));
    }
    return count;
  }
  return usable_cpus();
}

}  // namespace

int usable_cpus() {
  int count = static_cast<int>(std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::clamp<std::int64_t>(std::min(count, kMaxThreads), 1,
                                                   cgroup_cpu_limit({}).value_or(kMaxThreads)));
}

}  // namespace runtime

int config::threads() {
  if (runtime::chosen_threads == 0) runtime::chosen_threads = runtime::default_threads();
  return runtime::chosen_threads;
}

void config::set_threads(int count) {
  if (count < 1 || count > runtime::kMaxThreads) {
    throw ValueError(graph::message("set_threads: got ", count,
                                    ", but the count must be from 1 to ", runtime::kMaxThreads));
  }
  const graph::StateLock lock;  // Not while a program is being compiled.
  if (runtime::chosen_threads.exchange(count) != count) runtime::invalidate_programs();
}

}  // namespace steppe
