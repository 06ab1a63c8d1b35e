// How the pool hands out tiles and strands. These are meant for ThreadSanitizer too.
#include <gtest/gtest.h>
#include <sched.h>

#include <atomic>
#include <bit>
#include <latch>
#include <mutex>
#include <numeric>
#include <set>
#include <thread>

#include "runtime/pool/placement.h"
#include "runtime/pool/strands.h"
#include "runtime/thread_pool.h"

namespace steppe::testing {
namespace {

using runtime::for_tiles;
using runtime::PretendCores;
using runtime::Strands;

// Whether each tile ran once, and no seat was shared. The counts are plain, so that a sanitizer
// sees any missing order.
bool runs_each_tile_once(int threads, int tiles) {
  std::vector<int> runs(tiles), by_seat(threads);
  for_tiles(threads, tiles, [&](int tile, int seat) {
    const int before = by_seat.at(seat);
    if (tile % 7 == 3) std::this_thread::yield();
    by_seat[seat] = before + 1;
    ++runs[tile];
  });
  return runs == std::vector(tiles, 1) && std::reduce(by_seat.begin(), by_seat.end()) == tiles;
}

TEST(Tiles, EachRunsOnceOnAnyNumberOfThreads) {
  const PretendCores cores(70);
  for (const int threads : {2, 3, 8, 9, 17, 64, 70, 200}) {
    for (const int tiles : {0, 1, 2, 7, 64, 65, 333, runtime::kMostTiles + 9})
      EXPECT_TRUE(runs_each_tile_once(threads, std::min(tiles, threads * 500))) << threads;
  }
}

TEST(Tiles, AThreadThatIsHeldUpKeepsOnlyTheTileThatItBegan) {
  const PretendCores cores(2);
  for (const int slow_tile : {0, 8}) {
    // It ends only after all others, of which seven have the same home.
    std::latch others(15);
    for_tiles(2, 16,
              [&](int tile, int) { tile == slow_tile ? others.wait() : others.count_down(); });
  }
}

TEST(Tiles, ASeatStartsOnItsOwnRunInOrder) {
  const PretendCores cores(4);
  std::latch all_began(4);
  std::vector<int> first_tile(4, -1);
  for_tiles(4, 12, [&](int tile, int seat) {
    if (first_tile[seat] >= 0) return;
    first_tile[seat] = tile;
    all_began.arrive_and_wait();
  });
  EXPECT_EQ(first_tile, (std::vector{0, 3, 6, 9}));
}

TEST(Tiles, NoMoreThreadsRunThanThereAreCores) {
  const PretendCores cores(2);
  std::mutex mutex;
  std::set<std::thread::id> seen;
  for_tiles(16, 2000, [&](int, int) {
    std::this_thread::yield();
    const std::lock_guard lock(mutex);
    seen.insert(std::this_thread::get_id());
  });
  EXPECT_LE(seen.size(), 2);
}

TEST(Tiles, TeamsNest) {
  const PretendCores cores(8);
  // No tile ends before all eight have begun, which takes eight threads.
  std::latch all_began(8);
  runtime::parallel_in_teams(2, 4, [&](int) {
    runtime::parallel_in_teams(2, 2, [&](int) {
      runtime::parallel(2, [&](int) { all_began.arrive_and_wait(); });
      for (int job = 0; job < 50; ++job) EXPECT_TRUE(runs_each_tile_once(2, 5));
    });
    EXPECT_TRUE(runs_each_tile_once(4, 9));
  });
}

TEST(Tiles, ACallerPollsWhileOthersWork) {
  for (const int size : {1, 2}) {
    for (const bool shares_steps : {false, true}) {
      // With two threads for teams of two, the caller takes the empty seat in the other team.
      const PretendCores cores(2);
      std::atomic<int> polls = 0;
      const runtime::pool::PollWhileWaiting polling([&] {
        EXPECT_TRUE(runs_each_tile_once(2, 4));
        ++polls;
      });
      std::latch both_began(2);
      runtime::parallel_in_teams(2, size, [&](int team) {
        both_began.arrive_and_wait();
        while (team == 1 && polls < 5) {
          if (shares_steps) runtime::parallel(size, [](int) {});
          std::this_thread::yield();
        }
      });
      EXPECT_GE(polls, 5);
    }
  }
}

TEST(Tiles, TeamsWorkWithFewerCoresThanSeats) {
  for (const int count : {1, 2, 3, 5, 16}) {
    const PretendCores cores(count);
    for (int round = 0; round < 20; ++round) {
      std::vector<int> runs(4);
      runtime::parallel_in_teams(4, 4, [&](int team) {
        for (int job = 0; job <= team; ++job) runs[team] += runs_each_tile_once(4, 6);
      });
      EXPECT_EQ(runs, (std::vector{1, 2, 3, 4}));
    }
  }
}

TEST(Tiles, CallersGetEqualShares) {
  const PretendCores cores(6);
  EXPECT_TRUE(runs_each_tile_once(6, 6));
  // Each caller's three tiles wait for those of both, which takes three threads for each.
  std::latch both_entered(2), all_began(6);
  const auto call = [&] {
    const runtime::PoolShare share;
    EXPECT_TRUE(runs_each_tile_once(2, 2));
    both_entered.arrive_and_wait();
    runtime::parallel(3, [&](int) { all_began.arrive_and_wait(); });
  };
  const std::jthread other(call);
  call();
}

TEST(Tiles, CallersComeAndGo) {
  const PretendCores cores(7);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 5; ++caller) {
    callers.emplace_back([caller] {
      for (int job = 0; job < 60; ++job) {
        EXPECT_TRUE(runs_each_tile_once(2 + (job + caller) % 6, 11));
        runtime::parallel_in_teams(2, 3, [](int) { EXPECT_TRUE(runs_each_tile_once(3, 4)); });
      }
    });
  }
}

TEST(Tiles, AThreadThatIsMovedKeepsItsAffinity) {
  cpu_set_t before, after;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  std::jthread([&] {
    static runtime::pool::Placement placement;
    placement.adopt(/*is_worker=*/false);
    EXPECT_FALSE(placement.move_to(sched_getcpu()));
    placement.allow_moves();
    for (int core = 0; core < CPU_SETSIZE; ++core)
      EXPECT_EQ(placement.move_to(core), CPU_ISSET(core, &before) != 0);
    placement.release();
    sched_getaffinity(0, sizeof after, &after);
  }).join();
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

TEST(Tiles, AThreadPrefersAWholeFastCoreOnItsNode) {
  const system::Topology topology{
      .cores = {{{0, 8}}, {{1, 9}}, {{2, 10}}, {{3, 11}, 1, 1}, {{4}, 0.6}}};
  cpu_set_t taken;
  CPU_ZERO(&taken);
  for (const int cpu : {0, 9}) CPU_SET(cpu, &taken);
  std::vector<std::vector<int>> tiers;
  for (const cpu_set_t& tier : runtime::pool::cpus_to_try(topology, taken, 0)) {
    tiers.emplace_back();
    for (const int cpu : {0, 1, 2, 3, 4, 8, 9, 10, 11}) {
      if (CPU_ISSET(cpu, &tier)) tiers.back().push_back(cpu);
    }
  }
  EXPECT_EQ(tiers,
            (std::vector<std::vector<int>>{{2, 10}, {2, 3, 4, 10, 11}, {1, 2, 3, 4, 8, 10, 11}}));
}

TEST(Tiles, AllRunInTheCallersFloatMode) {
  const PretendCores cores(3);
  const auto count_kept = [] {
    std::latch all_began(3);
    std::atomic<int> kept = 0;
    runtime::parallel(3, [&](int) {
      all_began.arrive_and_wait();
      const volatile double tiny = 1e-40;
      kept += std::bit_cast<std::uint32_t>(static_cast<float>(tiny)) != 0;
    });
    return kept.load();
  };
  EXPECT_EQ(count_kept(), 3);
  const runtime::FlushDenormals flush;
  EXPECT_EQ(count_kept(), 0);
}

// When the last block ends, if each runner takes so long for one. No threads are involved.
int time_for_strands(int blocks, int count, const std::vector<int>& paces) {
  std::vector<std::byte> room(Strands::bytes_for(count));
  const Strands strands(blocks, count, room.data());
  std::vector<Strands::Runner> runners;
  for (int i = 0; i < paces.size(); ++i) runners.emplace_back(strands, i);
  std::vector<int> free_at(paces.size()), strand_free_at(count), done(count);
  int end = 0;
  for (int now = 0; now <= end; ++now) {
    for (int i = 0; i < paces.size(); ++i) {
      if (free_at[i] != now || !runners[i].advance()) continue;
      const int strand = runners[i].strand();
      EXPECT_LE(strand_free_at[strand], now);
      EXPECT_EQ(runners[i].block(), strands.blocks_of(strand).begin + done[strand]++);
      end = std::max(end, strand_free_at[strand] = free_at[i] = now + paces[i]);
    }
  }
  EXPECT_EQ(std::reduce(done.begin(), done.end()), blocks);
  return end;
}

TEST(Strands, ASpareOneCostsEqualRunnersNothing) {
  for (const int runners : {2, 3, 4, 8, 16}) {
    for (const int each : {3, 4, 5, 10, 32, 101}) {
      const int count = runners + std::max(1, runners / 4);
      EXPECT_EQ(time_for_strands(runners * each, count, std::vector(runners, 1)), each) << runners;
    }
  }
}

TEST(Strands, ASpareOneEvensOutUnequalRunners) {
  // 120 blocks at these paces take 160 at best, and 240 in fixed halves.
  EXPECT_LE(time_for_strands(120, 3, {2, 4}), 176);
  EXPECT_LE(time_for_strands(120, 3, {4, 2}), 176);
  // Four fast cores and four slow ones: 360 at best, and 450 in fixed eighths.
  EXPECT_LE(time_for_strands(1200, 10, {2, 2, 2, 2, 3, 3, 3, 3}), 396);
  // One slow core of four: 200 at best, and 350 in fixed quarters.
  EXPECT_LE(time_for_strands(700, 5, {1, 1, 2, 1}), 220);
}

TEST(Strands, EachRunsInOrderAmongThreads) {
  const PretendCores cores(4);
  constexpr int kCount = 5;
  for (int round = 0; round < 30; ++round) {
    std::vector<std::byte> room(Strands::bytes_for(kCount));
    const Strands strands(203, kCount, room.data());
    std::vector<std::vector<int>> blocks(kCount);
    runtime::parallel(4, [&](int part) {
      for (Strands::Runner runner(strands, part); runner.advance();) {
        blocks[runner.strand()].push_back(static_cast<int>(runner.block()));
        if (runner.block() % (part + 2) == 0) std::this_thread::yield();
      }
    });
    int next = 0;
    for (const std::vector<int>& strand : blocks) {
      for (const int block : strand) EXPECT_EQ(block, next++);
    }
    EXPECT_EQ(next, 203);
  }
}

}  // namespace
}  // namespace steppe::testing
