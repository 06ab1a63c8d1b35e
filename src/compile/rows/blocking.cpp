#include "compile/rows/blocking.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "compile/tiling.h"
#include "system/machine.h"

namespace steppe::compile {
namespace {

// The rows that a product needs to hide the reading of its weights, from the core's cache and from
// beyond it.
constexpr double kRowsForCachedWeights = 32;
constexpr double kRowsForLargeWeights = 128;
// Blocks within blocks are there to save memory, so rows as wide as a vocabulary come in fewer.
constexpr double kWideRowBytes = 128 << 10;
constexpr double kWideRowsForLargeWeights = 96;
// What a further block costs each kernel, as a multiple of the time to start one. With values from
// 1 to 8, the cliff finder's programs whose plans this changed took 2% to 5% less time. With 3, the
// workspace of the convnet benchmark grew by half.
constexpr double kStartsAKernel = 1.5;
// A team may always take this many bytes, which is about what its caches hold.
constexpr double kFreeBytesATeam = 768 << 10;

std::int64_t rounded_up(std::int64_t count, std::int64_t divisor) {
  return (count - 1) / divisor + 1;
}

// The time for one team to run the region's kernels on `share` of the rows.
double cycles_of_block(const RegionCosts& costs, double share, int team_size) {
  if (team_size == 1) return share * costs.work;
  // About half of what a kernel stores is next used by another thread of the team.
  double cycles = share * costs.inner_bytes / team_size / 2 / system::rates().passed_bytes;
  for (const auto& [whole, count] : costs.kernel_counts)
    cycles += count * cycles_when_shared(share * whole, team_size);
  return cycles;
}

RegionCosts::Waits waits_of_block(const RegionCosts& costs, double share, int team_size) {
  RegionCosts::Waits all;
  for (const auto& [product, count] : costs.product_counts) {
    const RegionCosts::Waits waits = costs.waits_of(product, share, team_size);
    all.each += count * waits.each;
    all.first += count * waits.first;
  }
  return all;
}

// The share of the rows that the busiest team gets.
double largest_share(const RegionCosts& costs, const Blocking& blocking) {
  const auto rows = static_cast<double>(costs.rows());
  return std::ceil(rows * blocking.rounds() / static_cast<double>(blocking.blocks)) / rows;
}

// The time of all blocks, apart from the border's costs and the first reading of the weights.
double cycles_of_rounds(const RegionCosts& costs, const Blocking& blocking) {
  const system::Rates& rates = system::rates();
  const auto [count, size] = blocking.teams;
  const double rounds = blocking.rounds(), share = largest_share(costs, blocking);
  const double each_round = cycles_of_block(costs, share / rounds, size) +
                            costs.work_in_every_block +
                            waits_of_block(costs, share / rounds, size).each;
  double lost = costs.short_runs.cycles(blocking.blocks);
  if (costs.short_runs.cycles(costs.rows()) > kTie * costs.work &&
      costs.target().memory_pressure == 0)
    lost += costs.overflow(blocking.blocks * size);
  // Small tiles cost too little to count where blocks are there to save memory.
  if (costs.target().depth == 0 && costs.target().memory_pressure == 0 &&
      costs.fits(costs.most_waiting / 4))
    lost += costs.short_runs.cycles_of_small_tiles(blocking.blocks);
  // Each team clears its partial sums, and all threads then add them up. Whatever is still in a
  // team's own caches has to move to the core that adds it.
  const double passed = std::min(costs.sum_bytes, 4.0 * size * costs.target().cache_bytes);
  const double sums =
      (1.0 / size + (count > 1 ? 1.0 * count / costs.target().threads : 0)) *
      (costs.sum_bytes / rates.far_bytes() + passed * (1 - 1.0 / count) / 2 / rates.passed_bytes);
  return rounds * each_round + (rounds - 1) * costs.kernels * rates.kernel_start +
         share * lost / size + costs.inner_bytes / (count * size) / rates.near_bytes() + sums +
         (costs.sum_bytes > 0 ? 2 : 1) * system::machine().barrier_cycles(count * size);
}

// The rows of a block that fills tile_bytes of its team's caches, or more if products need them to
// hide the reading of their weights.
double natural_rows(const RegionCosts& costs, int team_size) {
  const Target& target = costs.target();
  const std::int64_t cache = target.cache_bytes * team_size;
  double rows = std::max(1.0, tile_bytes(cache) / std::max(costs.bytes_per_row, 1.0));
  if (costs.product_rows_per_row > 0) {
    const bool is_wide =
        target.depth > 0 && costs.bytes_per_row > kWideRowBytes * costs.product_rows_per_row;
    const double few = kRowsForCachedWeights / costs.product_rows_per_row;
    const double many =
        (is_wide ? kWideRowsForLargeWeights : kRowsForLargeWeights) / costs.product_rows_per_row;
    // Each block also reads and writes the partial sums, unless a loop collects their terms. To
    // hide that, a block may grow until it touches twice as many bytes of its own.
    const double revisited =
        costs.largest_replicated + (costs.collected_bytes > 0 ? 0 : costs.sum_bytes);
    const double for_sums =
        std::clamp(2 * revisited / std::max(costs.bytes_per_row, 1.0), few, many);
    const auto room = static_cast<double>(cache);
    rows = std::max(rows, costs.largest_replicated > room ? many
                          : revisited > room              ? for_sums
                                                          : few);
  }
  return std::max(1.0, std::ldexp(rows, -target.memory_pressure));
}

// The most rows that each team's block may have. Under 1 if the sums alone take too much.
double rows_within(const RegionCosts& costs, Teams teams, double most_bytes) {
  const double allowed = std::max(most_bytes, teams.count * kFreeBytesATeam);
  const double for_rows = allowed - bytes_in_blocks(costs, {0, teams});
  return std::floor(for_rows / teams.count / std::max(costs.held_bytes_per_row, 1.0));
}

// Gives the teams equal numbers of blocks. Blocks start from natural_rows, and grow where runs
// would be too short, or where a team would spend its time at barriers or in starting kernels.
Blocking blocks_for(const RegionCosts& costs, Teams teams, double most_rows) {
  const std::int64_t rows = costs.rows();
  const auto rounds_of = [&](double block_rows) {
    const auto rounds =
        static_cast<std::int64_t>(std::ceil(static_cast<double>(rows) / teams.count / block_rows));
    // The fewest rounds whose largest block is no larger. More would only be more uneven.
    return rounded_up(rows, teams.count * rounded_up(rows, rounds * teams.count));
  };
  const std::int64_t fewest = rounds_of(std::min(most_rows, static_cast<double>(rows)));
  std::int64_t rounds = std::max(fewest, rounds_of(natural_rows(costs, teams.size)));
  const auto blocks = [&] { return std::min(rows, rounds * teams.count); };
  // Short kernels are better started fewer times, but only while a block stays in the cache.
  const double starts = costs.kernels * kStartsAKernel * system::rates().kernel_start;
  while (rounds > fewest && costs.target().memory_pressure == 0 &&
         costs.overflow((rounds - 1) * teams.threads()) == 0 &&
         static_cast<double>(blocks()) * starts > kTie * costs.work)
    --rounds;
  const auto lost = [&] {
    const auto count = static_cast<double>(blocks());
    const double in_teams = count * teams.size * cycles_of_block(costs, 1 / count, teams.size);
    return costs.short_runs.cycles(blocks()) + costs.overflow(blocks() * teams.size) +
           (teams.size > 1 ? in_teams - costs.work : 0);
  };
  std::int64_t best = blocks();
  double least = lost();
  while (rounds > fewest && costs.target().memory_pressure == 0 && least > kTie * costs.work) {
    rounds = std::max(rounds / 2, fewest);
    // A smaller gain is not worth the memory of larger blocks.
    if (lost() < least - kTie / 4 * costs.work) std::tie(best, least) = std::pair(blocks(), lost());
  }
  return {best, teams};
}

}  // namespace

double Blocking::rounds() const { return static_cast<double>(rounded_up(blocks, teams.count)); }

Blocking choose_blocking(const RegionCosts& costs, double most_bytes) {
  const int threads = costs.target().threads;
  const auto most_teams = static_cast<int>(std::min<std::int64_t>(threads, costs.rows()));
  const Teams pair{std::min(most_teams, 2), 1};
  Blocking best = blocks_for(costs, pair, static_cast<double>(costs.rows()));
  if (threads <= 2) return best;

  // Each doubling of the threads must gain more than a tie, and so must teams of several threads,
  // which need barriers.
  const auto price = [&](const Blocking& blocking) {
    const Teams teams = blocking.teams;
    return cycles_of_rounds(costs, blocking) *
           (1 + kTie * (std::log2(teams.threads()) + (teams.size > 1 ? 1 : 0)));
  };
  double least = price(best);
  for (int step = 1, last = 0; threads / step >= 2; ++step) {
    const int count = std::min(most_teams, threads / step);
    if (count == std::exchange(last, count)) continue;
    for (int size = threads / count; size >= 1; size /= 2) {
      const double most_rows = rows_within(costs, {count, size}, most_bytes);
      if (most_rows < 1 && count > 2) continue;
      const Blocking tried = blocks_for(costs, {count, size}, std::max(most_rows, 1.0));
      if (const double cost = price(tried); cost < least)
        std::tie(best, least) = std::pair(tried, cost);
    }
  }
  return best;
}

double cycles_in_blocks(const RegionCosts& costs, const Blocking& blocking) {
  const double share = largest_share(costs, blocking) / blocking.rounds();
  return cycles_of_rounds(costs, blocking) + costs.border_cycles +
         waits_of_block(costs, share, blocking.teams.size).first;
}

double bytes_in_blocks(const RegionCosts& costs, const Blocking& blocking) {
  const int count = blocking.teams.count;
  const int shares = count + spare_strands(count);
  const auto rows =
      static_cast<double>(blocking.blocks > 0 ? rounded_up(costs.rows(), blocking.blocks) : 0);
  return count * (rows * costs.held_bytes_per_row + costs.collected_bytes) +
         shares * costs.sum_bytes;
}

}  // namespace steppe::compile
