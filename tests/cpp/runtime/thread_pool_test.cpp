#include "runtime/thread_pool.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <latch>

#include "runtime/cgroup.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using runtime::parallel;

int count_nested_parts() {
  std::atomic<int> count = 0;
  parallel(4, [&](int) { parallel(3, [&](int) { ++count; }); });
  return count;
}

TEST(ThreadPool, EveryPartRunsExactlyOnce) {
  std::vector<int> runs(5);
  for (int job = 0; job < 20'000; ++job) parallel(2 + job % 4, [&](int part) { ++runs[part]; });
  EXPECT_EQ(runs, (std::vector{20'000, 20'000, 15'000, 10'000, 5'000}));
  EXPECT_EQ(count_nested_parts(), 12);
}

TEST(ThreadPool, TheLowestPartsExceptionIsRethrown) {
  const auto failing = [](int part) {
    if (part >= 2) throw ValueError(std::to_string(part));
  };
  EXPECT_EQ(message_of<ValueError>([&] { parallel(4, failing); }), "2");
  EXPECT_EQ(count_nested_parts(), 12);
}

TEST(ThreadPool, EachTeamHasThreadsOfItsOwn) {
  // No part ends before all six have begun, which takes six threads.
  const runtime::PretendCores cores(6);
  std::latch all_began(6);
  std::atomic<int> innermost = 0;
  runtime::parallel_in_teams(2, 3, [&](int) {
    parallel(3, [&](int) { all_began.arrive_and_wait(); });
    for (int job = 0; job < 100; ++job) innermost += count_nested_parts();
    parallel(2, [&](int) { parallel(2, [&](int) { ++innermost; }); });
  });
  EXPECT_EQ(innermost, 2 * (100 * 12 + 4));
  EXPECT_EQ(count_nested_parts(), 12);
}

TEST(ThreadPool, WorksInAForkedChild) {
  ASSERT_EQ(count_nested_parts(), 12);
  const pid_t child = fork();
  if (child == 0) _exit(count_nested_parts());
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 12);
}

TEST(ThreadCount, TheTightestCgroupQuotaCounts) {
  namespace fs = std::filesystem;
  const fs::path root = fs::path(::testing::TempDir()) / ("cgroups" + std::to_string(getpid()));
  const auto write = [&](const fs::path& file, const char* text) {
    fs::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  };
  const auto limit = [&](const char* membership) {
    write("membership", membership);
    return runtime::cgroup_cpu_limit({root / "membership", root});
  };
  write("pod/cpu.max", "300000 100000\n");
  write("pod/job/cpu.max", "max 100000\n");
  write("cpu,cpuacct/job/cpu.cfs_quota_us", "20000\n");
  write("cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(limit("0::/pod/job\n"), 3);
  EXPECT_EQ(limit("5:cpuset:/\n4:cpu,cpuacct:/job\n"), 1);
  EXPECT_EQ(limit("0::/elsewhere\n"), std::nullopt);
  write("pod/memory.max", "max\n");
  write("pod/job/memory.max", "5000000\n");
  write("membership", "0::/pod/job\n");
  EXPECT_EQ(runtime::cgroup_memory_limit({root / "membership", root}), 5'000'000);
  fs::remove_all(root);
}

TEST(Settings, BadOnesAreRefused) {
  EXPECT_THROW(config::set_threads(0), ValueError);
  EXPECT_EQ(
      count_of("\"mmx\" is not among", message_of<ValueError>([] { config::set_isa("mmx"); })), 1);
}

}  // namespace
}  // namespace steppe::testing
