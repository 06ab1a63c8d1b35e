#include "runtime/thread_count.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>

#include "graph/message.h"
#include "runtime/cgroup.h"
#include "runtime/launch.h"
#include "steppe/config.h"
#include "system/world.h"

namespace steppe {
namespace runtime {
namespace {

constexpr int kMaxThreads = 1024;
constexpr const char* kOpenMpVariable = "OMP_NUM_THREADS";
std::atomic<int> chosen_threads = 0;
std::atomic<bool> is_users_choice = false;
std::atomic<int> cores_of_this_rank = kMaxThreads;
std::atomic<int> most_running = kMaxThreads;
std::optional<std::string> planned_openmp_setting;

// The CPUs that a rank may use. The boot id identifies the host, because containers on one host
// share it.
struct CpuClaim {
  std::uint64_t boot;
  std::uint64_t cgroup;
  cpu_set_t cpus;
};

std::uint64_t hash_of_file(const char* path) {
  std::ifstream file(path);
  return system::stable_hash(std::string(std::istreambuf_iterator<char>(file), {}));
}

std::vector<CpuClaim> claims_on_this_host(const CpuClaim& own) {
  const auto* const bytes = reinterpret_cast<const std::byte*>(&own);
  std::vector<CpuClaim> claims;
  for (const auto& part : system::all_gather({"its start"}, {bytes, bytes + sizeof own})) {
    CpuClaim claim{};
    std::memcpy(&claim, part.data(), sizeof claim);
    if (claim.boot == own.boot) claims.push_back(claim);
  }
  return claims;
}

std::string_view setting_of(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? text : "";
}

// 0 unless the text is a positive number.
int count_in(std::string_view text) {
  int count = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  return end == text.data() + text.size() ? std::max(count, 0) : 0;
}

// OpenMP takes a list, with a count for each level of nesting.
int outermost_count_in(std::string_view list) {
  std::string first;
  std::istringstream(std::string(list.substr(0, list.find(',')))) >> first;
  return std::min(count_in(first), kMaxThreads);
}

int within_quota(std::size_t count) {
  return static_cast<int>(std::clamp<std::int64_t>(std::min<std::int64_t>(count, kMaxThreads), 1,
                                                   cgroup_cpu_limit({}).value_or(kMaxThreads)));
}

}  // namespace

int default_threads(const system::Topology& topology) {
  if (const std::string_view text = setting_of("STEPPE_THREADS"); !text.empty()) {
    const int count = count_in(text);
    if (count == 0 || count > kMaxThreads) {
      throw ValueError(graph::message("STEPPE_THREADS is \"", text,
                                      "\", but must be a number from 1 to ", kMaxThreads));
    }
    return count;
  }
  const std::string text =
      planned_openmp_setting.value_or(std::string(setting_of(kOpenMpVariable)));
  if (const int count = outermost_count_in(text)) return count;
  // The variable may have been set for another library, so a bad value is no error here.
  if (!text.empty()) {
    std::cerr << graph::message("steppe: ", kOpenMpVariable, " is ignored, since \"", text,
                                "\" does not start with a positive number.\n");
  }
  return usable_cores(topology);
}

void plan_for_openmp_setting(const std::string& setting) {
  if (!setting_of("STEPPE_THREADS").empty()) return;
  planned_openmp_setting = setting;
  if (const int count = outermost_count_in(setting_of(kOpenMpVariable))) most_running = count;
}

int most_running_threads() { return is_users_choice ? kMaxThreads : most_running.load(); }

int usable_cores(const system::Topology& topology) {
  return within_quota(std::min<std::size_t>(topology.cores.size(), cores_of_this_rank));
}

int usable_cpus(const system::Topology& topology) {
  std::size_t count = 0;
  for (int i = usable_cores(topology); i-- > 0;) count += topology.cores.at(i).cpus.size();
  return within_quota(count);
}

void share_cpus_with_other_ranks() {
  CpuClaim own{hash_of_file("/proc/sys/kernel/random/boot_id"), hash_of_file("/proc/self/cgroup")};
  sched_getaffinity(0, sizeof own.cpus, &own.cpus);
  const std::vector<CpuClaim> claims = claims_on_this_host(own);
  double share = 0;
  for (const system::Core& core : system::own_topology().cores) {
    const auto has_core = [&](const CpuClaim& claim) {
      return CPU_ISSET(core.cpus[0], &claim.cpus);
    };
    share += 1 / std::max(static_cast<double>(std::ranges::count_if(claims, has_core)), 1.0);
  }
  auto count = static_cast<std::int64_t>(share + 1e-6);
  if (const auto quota = cgroup_cpu_limit({}))
    count = std::min(count, *quota / std::ranges::count(claims, own.cgroup, &CpuClaim::cgroup));
  cores_of_this_rank = static_cast<int>(std::clamp<std::int64_t>(count, 1, kMaxThreads));
  const graph::StateLock lock;
  if (!is_users_choice && chosen_threads.exchange(0) != 0) invalidate_programs();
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
  runtime::is_users_choice = true;
  if (runtime::chosen_threads.exchange(count) != count) runtime::invalidate_programs();
}

}  // namespace steppe
