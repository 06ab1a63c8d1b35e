#include "system/topology.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <set>
#include <thread>

namespace steppe::system {
namespace {

// Far more than any machine has, so that a broken list cannot take all memory.
constexpr int kMostCpus = 1 << 14;
// Cores of one kind differ by several percent in their highest clock rate.
constexpr double kAsFastAsTheFastest = 0.85;
// Intel's efficient cores have half the vector units of the others.
constexpr double kSpeedOfEfficientCore = 0.5;

// A list such as "0-3,8".
std::vector<int> list_in(const std::string& path) {
  std::vector<int> numbers;
  std::ifstream file(path);
  for (int first = 0; file >> first; file.ignore()) {
    int last = first;
    if (file.peek() == '-') file.ignore() >> last;
    for (int i = std::max(first, 0); i <= std::min(last, kMostCpus); ++i) numbers.push_back(i);
  }
  return numbers;
}

// 0 if there is none. Sizes end in K or M.
std::int64_t number_in(const std::string& path) {
  std::ifstream file(path);
  int number = 0;
  char unit = 0;
  file >> number >> unit;
  return std::int64_t{std::max(number, 0)} << (unit == 'K' ? 10 : unit == 'M' ? 20 : 0);
}

bool has_cpu(const std::vector<int>& cpus, int cpu) { return std::ranges::count(cpus, cpu) > 0; }

class CpuFiles {
 public:
  explicit CpuFiles(std::string devices) : devices_(std::move(devices)) {}

  std::vector<Core> cores_of(const std::vector<int>& cpus) const {
    std::vector<Core> cores;
    std::set<int> left(cpus.begin(), cpus.end());
    while (!left.empty()) {
      Core& core = cores.emplace_back(Core{{left.extract(left.begin()).value()}});
      for (const int sibling : siblings_of(core.cpus[0])) {
        if (left.erase(sibling) > 0) core.cpus.push_back(sibling);
      }
    }
    return cores;
  }

  void read_speeds(std::vector<Core>& cores) const {
    const std::vector<int> efficient = list_in(devices_ + "/cpu_atom/cpus");
    const char* measure = number_in(file(cores[0].cpus[0], "cpu_capacity")) > 0
                              ? "cpu_capacity"
                              : "cpufreq/cpuinfo_max_freq";
    for (Core& core : cores) {
      const int cpu = core.cpus[0];
      if (efficient.empty()) {
        core.speed = std::max(static_cast<double>(number_in(file(cpu, measure))), 1.0);
      } else if (has_cpu(efficient, cpu)) {
        core.speed = kSpeedOfEfficientCore;
      }
    }
    const double fastest = std::ranges::max(cores, {}, &Core::speed).speed;
    for (Core& core : cores)
      core.speed = core.speed < kAsFastAsTheFastest * fastest ? core.speed / fastest : 1;
  }

  void read_nodes(std::vector<Core>& cores) const {
    for (const int node : list_in(devices_ + "/system/node/online")) {
      const std::vector<int> cpus =
          list_in(devices_ + "/system/node/node" + std::to_string(node) + "/cpulist");
      for (Core& core : cores) {
        if (has_cpu(cpus, core.cpus[0])) core.node = node;
      }
    }
  }

  // Cores that this process may not use count too, as they take their share all the same.
  void read_caches(int cpu, Topology& topology) const {
    Cache* const levels[] = {&topology.first, &topology.second, &topology.shared};
    for (int index = 0;; ++index) {
      const std::string folder = file(cpu, "cache/index" + std::to_string(index) + "/");
      const std::int64_t level = number_in(folder + "level"), bytes = number_in(folder + "size");
      if (level == 0) return;
      std::string type;
      std::ifstream(folder + "type") >> type;
      if (type == "Instruction" || bytes == 0 || level > std::ssize(levels)) continue;
      const auto cores = static_cast<int>(cores_of(list_in(folder + "shared_cpu_list")).size());
      *levels[level - 1] = {bytes, std::max(cores, 1)};
    }
  }

 private:
  std::string file(int cpu, const std::string& name) const {
    return devices_ + "/system/cpu/cpu" + std::to_string(cpu) + "/" + name;
  }

  std::vector<int> siblings_of(int cpu) const {
    return list_in(file(cpu, "topology/thread_siblings_list"));
  }

  std::string devices_;
};

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
    }
  } else {
    cpus.resize(std::max(std::thread::hardware_concurrency(), 1U));
    std::iota(cpus.begin(), cpus.end(), 0);
  }
  return cpus;
}

}  // namespace

Topology read_topology(const std::vector<int>& cpus, const std::string& devices) {
  const CpuFiles files(devices);
  Topology topology{files.cores_of(cpus)};
  if (topology.cores.empty()) return topology;
  files.read_speeds(topology.cores);
  files.read_nodes(topology.cores);
  std::ranges::stable_sort(topology.cores, std::greater(), &Core::speed);
  files.read_caches(topology.cores[0].cpus[0], topology);
  return topology;
}

Topology own_topology() { return read_topology(allowed_cpus(), "/sys/devices"); }

}  // namespace steppe::system
