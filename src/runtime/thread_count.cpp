#include "runtime/thread_count.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

#include "graph/message.h"
#include "runtime/launch.h"
#include "steppe/config.h"

namespace steppe {
namespace runtime {
namespace {

constexpr int kMaxThreads = 1024;
std::atomic<int> chosen_threads = 0;

std::optional<int> quota_of(const std::filesystem::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  // An unlimited group reads "max" in version 2 and -1 in version 1.
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::clamp<std::int64_t>((quota + period / 2) / period, 1, kMaxThreads));
}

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
  int count = static_cast<int>(std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
  return std::clamp(count, 1,
                    cgroup_cpu_limit("/proc/self/cgroup", "/sys/fs/cgroup").value_or(kMaxThreads));
}

}  // namespace

std::optional<int> cgroup_cpu_limit(const std::filesystem::path& membership,
                                    const std::filesystem::path& root) {
  std::optional<int> limit;
  std::ifstream lines(membership);
  // Each line is "id:controllers:path".
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    const bool limits_cpu = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!controllers.empty() && !limits_cpu) continue;
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (const auto quota = quota_of(root / controllers / group)) {
        limit = std::min(*quota, limit.value_or(*quota));
      }
      if (group.empty()) break;
    }
  }
  return limit;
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
  if (runtime::chosen_threads.exchange(count) != count) runtime::invalidate_programs();
}

}  // namespace steppe
