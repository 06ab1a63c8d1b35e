// How many threads the process may keep busy.
#pragma once

#include <filesystem>
#include <optional>

namespace steppe::runtime {

// The tightest CPU quota, in whole CPUs, of the cgroups that `membership` lists and of their
// ancestors under `root`. Both versions of cgroups are read.
std::optional<int> cgroup_cpu_limit(const std::filesystem::path& membership,
                                    const std::filesystem::path& root);

}  // namespace steppe::runtime
