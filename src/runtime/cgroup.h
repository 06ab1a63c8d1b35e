// The limits that cgroups put on this process. Both versions of cgroups are read.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace steppe::runtime {

struct CgroupFiles {
  std::string membership = "/proc/self/cgroup";
  std::string root = "/sys/fs/cgroup";
};

// The tightest of the process's groups and their ancestors: in whole CPUs, and in bytes.
std::optional<std::int64_t> cgroup_cpu_limit(const CgroupFiles& files);
std::optional<std::int64_t> cgroup_memory_limit(const CgroupFiles& files);

}  // namespace steppe::runtime
