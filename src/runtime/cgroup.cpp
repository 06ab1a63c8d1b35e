#include "runtime/cgroup.h"

#include <algorithm>
#include <fstream>

namespace steppe::runtime {
namespace {

using Limit = std::optional<std::int64_t>;

// An unlimited group reads "max" in version 2, and -1 or a huge number in version 1.
Limit cpus_of(const std::string& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::max<std::int64_t>((quota + period / 2) / period, 1);
}

// Beyond memory.high a process is not ended, but it is slowed almost to a stop.
Limit bytes_of(const std::string& group) {
  Limit limit;
  for (const char* file : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
    std::int64_t bytes = 0;
    std::ifstream(group + file) >> bytes;
    if (bytes > 0) limit = std::min(bytes, limit.value_or(bytes));
  }
  return limit;
}

Limit tightest(const CgroupFiles& files, const std::string& controller,
               Limit (*read)(const std::string&)) {
  Limit limit;
  std::ifstream lines(files.membership);
  // Each line is "id:controllers:path", with no controllers in version 2.
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    if (!controllers.empty() &&
        ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    const std::string mount = files.root + "/" + controllers;
    for (std::size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      if (const Limit found = read(mount + path)) limit = std::min(*found, limit.value_or(*found));
    }
  }
  return limit;
}

}  // namespace

Limit cgroup_cpu_limit(const CgroupFiles& files) { return tightest(files, "cpu", cpus_of); }
Limit cgroup_memory_limit(const CgroupFiles& files) { return tightest(files, "memory", bytes_of); }

}  // namespace steppe::runtime
