#include "runtime/profiler/process.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "graph/message.h"
#include "runtime/cgroup.h"
#include "runtime/device.h"
#include "runtime/profiler/wording.h"
#include "runtime/thread_count.h"
#include "steppe/config.h"
#include "steppe/profile.h"

namespace steppe {
namespace runtime::profiler {
namespace {

// What follows the colon in the first line that starts with `key`.
std::string field_of(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::size_t value = line.find_first_not_of(": \t", line.find(':'));
    if (line.starts_with(key) && value != std::string::npos) return line.substr(value);
  }
  return "";
}

double seconds_of(const timeval& time) {
  return static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
}

double busy_seconds() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 0;
  std::ifstream file("/proc/stat");
  double ticks = 0;
  for (std::string line; std::getline(file, line) && line.starts_with("cpu");) {
    if (line[3] == ' ') continue;
    int cpu = 0;
    double user = 0, nice = 0, system = 0, idle = 0, disk = 0, hard = 0, soft = 0, stolen = 0;
    std::istringstream(line.substr(3)) >> cpu >> user >> nice >> system >> idle >> disk >> hard >>
        soft >> stolen;
    if (cpu < CPU_SETSIZE && CPU_ISSET(cpu, &allowed)) ticks += user + nice + system + stolen;
  }
  return ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
}

std::string huge_pages() {
  std::string modes;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), modes);
  const std::size_t open = modes.find('[');
  return open == std::string::npos ? "unknown" : modes.substr(open + 1, modes.find(']') - open - 1);
}

}  // namespace

std::int64_t resident_bytes() {
  std::int64_t size = 0, pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

std::int64_t highest_resident_bytes() {
  std::int64_t kibibytes = 0;
  std::istringstream(field_of("/proc/self/status", "VmHWM")) >> kibibytes;
  return kibibytes * 1024;
}

CpuSeconds cpu_seconds(pid_t thread) {
  rusage self{}, children{};
  getrusage(RUSAGE_SELF, &self);
  getrusage(RUSAGE_CHILDREN, &children);
  double ran = 0, waited = 0;
  std::ifstream(graph::message("/proc/self/task/", thread, "/schedstat")) >> ran >> waited;
  return {busy_seconds(),
          seconds_of(self.ru_utime) + seconds_of(self.ru_stime) + seconds_of(children.ru_utime) +
              seconds_of(children.ru_stime),
          seconds_of(self.ru_stime), waited * 1e-9};
}

}  // namespace runtime::profiler

std::map<std::string, std::string> describe_setting() {
  using namespace runtime::profiler;
  using graph::message;
  utsname system{};
  uname(&system);
  const std::string model = field_of("/proc/cpuinfo", "model name");
  const std::optional<std::int64_t> quota = runtime::cgroup_cpu_limit({});
  const auto on_or_off = [](bool on) { return on ? "on" : "off"; };
  const runtime::Device& device = runtime::current_device();
  const std::string unused = runtime::why_gpu_is_unused();
  const std::string remark = unused.empty() ? device.model() : "the GPU is unused: " + unused;
  return {{"steppe", STEPPE_VERSION},
          {"device", remark.empty() ? device.name() : message(device.name(), " (", remark, ")")},
          {"compiler", __VERSION__},
          {"system", message(system.sysname, " ", system.release, " ", system.machine)},
          {"cpu", model.empty() ? system.machine : model},
          {"cpus", message(sysconf(_SC_NPROCESSORS_ONLN))},
          {"usable_cpus", message(runtime::usable_cpus())},
          {"usable_cores", message(runtime::usable_cores())},
          {"cpu_quota", quota ? message(*quota) : "none"},
          {"threads", message(config::threads())},
          {"isa", config::isa()},
          {"best_isa", config::available_isas().front()},
          {"memory_limit", size_text(static_cast<double>(config::memory_limit()))},
          {"huge_pages", huge_pages()},
          {"reference_mode", on_or_off(config::reference_mode())},
          {"allow_tf32", on_or_off(config::allow_tf32())},
          {"check_numerics", on_or_off(config::check_numerics())}};
}

}  // namespace steppe
