#include "system/machine.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "graph/message.h"
#include "runtime/cgroup.h"
#include "runtime/plan_overrides.h"
#include "runtime/thread_count.h"
#include "steppe/steppe.h"

namespace steppe::testing {
namespace {

// A made-up tree of the system's files, and an environment without settings for threads.
class MachineFiles : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : {"STEPPE_THREADS", "OMP_NUM_THREADS"}) {
      const char* value = std::getenv(name);
      settings_.emplace_back(name, value != nullptr ? value : "");
      unsetenv(name);
    }
  }
  void TearDown() override {
    std::filesystem::remove_all(root_);
    for (const auto& [name, value] : settings_)
      value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1);
  }

  void write(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text << "\n";
  }
  void write(int cpu, const std::string& file, const std::string& text) const {
    write(graph::message("system/cpu/cpu", cpu, "/", file), text);
  }
  void add_cache(int cpu, int index, int level, const char* size, const std::string& sharers,
                 const char* type = "Unified") const {
    const std::string folder = graph::message("cache/index", index, "/");
    write(cpu, folder + "level", std::to_string(level));
    write(cpu, folder + "size", size);
    write(cpu, folder + "shared_cpu_list", sharers);
    write(cpu, folder + "type", type);
  }

  // Two nodes of four cores, whose second threads are CPUs 8 to 15.
  void add_server() const {
    for (int cpu = 0; cpu < 16; ++cpu) {
      const std::string siblings = graph::message(cpu % 8, ",", cpu % 8 + 8);
      write(cpu, "topology/thread_siblings_list", siblings);
      write(cpu, "cpufreq/cpuinfo_max_freq", cpu % 2 == 0 ? "4700000" : "4900000");
      add_cache(cpu, 0, 1, "48K", siblings, "Data");
      add_cache(cpu, 1, 1, "32K", siblings, "Instruction");
      add_cache(cpu, 2, 2, "1280K", siblings);
      add_cache(cpu, 3, 3, "24M", cpu % 8 < 4 ? "0-3,8-11" : "4-7,12-15");
    }
    write("system/node/online", "0-1");
    write("system/node/node0/cpulist", "0-3,8-11");
    write("system/node/node1/cpulist", "4-7,12-15");
  }

  system::Topology read(const std::vector<int>& cpus) const {
    return system::read_topology(cpus, root_);
  }
  system::Topology read_first(int count) const {
    std::vector<int> cpus(count);
    std::iota(cpus.begin(), cpus.end(), 0);
    return read(cpus);
  }

  const std::filesystem::path root_ =
      std::filesystem::path(::testing::TempDir()) / graph::message("machine", getpid());

 private:
  std::vector<std::pair<const char*, std::string>> settings_;
};

TEST_F(MachineFiles, HardwareThreadsAreNotCores) {
  add_server();
  const system::Machine machine(read_first(16), system::rates_of("avx2"));
  const system::Topology& topology = machine.topology;
  ASSERT_EQ(topology.cores.size(), 8);
  EXPECT_EQ(topology.cores[5].cpus, std::vector({5, 13}));
  EXPECT_EQ(topology.cores[5].node, 1);
  EXPECT_EQ(topology.cores[7].speed, 1);
  EXPECT_EQ(topology.first.bytes, 48 << 10);
  EXPECT_EQ(machine.cache_bytes, 1280 << 10);
  EXPECT_EQ(machine.shared_cache_bytes(2), 12 << 20);
  EXPECT_EQ(machine.memory_bytes_a_cycle(64), 2 * machine.rates.node_bytes);
  EXPECT_EQ(runtime::default_threads(topology),
            std::min<std::int64_t>(8, runtime::cgroup_cpu_limit({}).value_or(8)));
}

TEST_F(MachineFiles, OnlyAllowedCpusCountButAllShareTheCache) {
  add_server();
  EXPECT_EQ(runtime::default_threads(read({1, 9})), 1);
  const system::Topology topology = read({1, 2, 9});
  ASSERT_EQ(topology.cores.size(), 2);
  EXPECT_EQ(topology.cores[1].cpus, std::vector({2}));
  EXPECT_EQ(topology.shared.cores, 4);
}

TEST_F(MachineFiles, FastCoresComeFirst) {
  for (int cpu = 0; cpu < 6; ++cpu) {
    write(cpu, "cpu_capacity", cpu < 4 ? "256" : "1024");
    add_cache(cpu, 0, 2, cpu < 4 ? "2048K" : "3072K", cpu < 4 ? "0-3" : "4-5");
  }
  const system::Machine machine(read_first(6), system::rates_of("neon"));
  EXPECT_EQ(machine.topology.cores[0].cpus[0], 4);
  EXPECT_EQ(machine.topology.cores[2].speed, 0.25);
  EXPECT_EQ(machine.cache_bytes, 1536 << 10);
  write("cpu_atom/cpus", "2-5");
  EXPECT_EQ(read_first(6).cores[1].speed, 1);
  EXPECT_EQ(read_first(6).cores[2].speed, 0.5);
}

TEST_F(MachineFiles, MissingAndBrokenFilesLeaveAUsualMachine) {
  write(0, "topology/thread_siblings_list", "3-");
  add_cache(0, 0, 2, "unknown", "x");
  const system::Machine machine(read_first(3), system::rates_of("avx2"));
  EXPECT_EQ(machine.topology.cores.size(), 3);
  EXPECT_EQ(machine.cache_bytes, 512 << 10);
}

TEST_F(MachineFiles, SettingsChooseTheThreads) {
  const auto threads_with = [&](const char* name, const char* value) {
    setenv(name, value, 1);
    return runtime::default_threads(read({0}));
  };
  EXPECT_EQ(threads_with("OMP_NUM_THREADS", "3"), 3);
  EXPECT_EQ(threads_with("OMP_NUM_THREADS", " 4 , 2"), 4);
  EXPECT_EQ(threads_with("OMP_NUM_THREADS", "5000"), 1024);
  for (const char* bad : {"0", "-2", "four", "2.5", ",2"}) {
    ::testing::internal::CaptureStderr();
    EXPECT_EQ(threads_with("OMP_NUM_THREADS", bad), 1);
    EXPECT_NE(::testing::internal::GetCapturedStderr().find(bad), std::string::npos);
  }
  setenv("OMP_NUM_THREADS", "3", 1);
  EXPECT_EQ(threads_with("STEPPE_THREADS", "5"), 5);
  EXPECT_EQ(threads_with("STEPPE_THREADS", ""), 3);
  EXPECT_THROW(threads_with("STEPPE_THREADS", "4,2"), ValueError);
}

TEST_F(MachineFiles, MemoryHighIsALimit) {
  write("membership", "0::/pod/job");
  write("pod/job/memory.max", "9000000");
  write("pod/job/memory.high", "max");
  const runtime::CgroupFiles files{root_ / "membership", root_};
  EXPECT_EQ(runtime::cgroup_memory_limit(files), 9'000'000);
  write("pod/memory.high", "7000000");
  EXPECT_EQ(runtime::cgroup_memory_limit(files), 7'000'000);
  write("pod/job/memory.high", "6000000");
  EXPECT_EQ(runtime::cgroup_memory_limit(files), 6'000'000);
}

TEST(MachineModel, FollowsTheInstructionSetUnlessAnotherStandsIn) {
  const std::string own = config::isa();
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the next line changes it.
  const std::optional<runtime::PlanOverrides> before = runtime::plan_overrides();
  runtime::set_plan_overrides(std::nullopt);
  for (const std::string& isa : config::available_isas()) {
    config::set_isa(isa);
    EXPECT_EQ(system::rates().flops, system::rates_of(isa).flops);
  }
  runtime::set_plan_overrides(runtime::PlanOverrides{
      .machine = system::Machine({.second = {1 << 20}}, system::rates_of("avx512"))});
  EXPECT_EQ(system::rates().lanes, 16);
  EXPECT_EQ(system::machine().cache_bytes, 1 << 20);
  runtime::set_plan_overrides(before);
  config::set_isa(own);
}

}  // namespace
}  // namespace steppe::testing
