#include "compile/rows/blocking.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "compile/tiling.h"
#include "system/machine.h"

namespace steppe::compile {
namespace {

// The rows that a product needs to hide the reading of its weights from cache, or from beyond it.
constexpr double kRowsForCachedWeights = 32;
constexpr double kRowsForLargeWeights = 128;
// Blocks within blocks are there to save memory, so rows as wide as a vocabulary come in fewer.
constexpr double kWideRowBytes = 128 << 10;
constexpr double kWideRowsForLargeWeights = 96;
// What a further block costs each kernel, in starts. From 1 to 8, the cliff finder's programs whose
// plans it changed took 2% to 5% less time. With 3, convnet's workspace grew by half.
constexpr double kStartsAKernel = 1.5;
// A team may always have this much, which is about what its caches hold.
constexpr double kFreeBytesATeam = 768 << 10;

std::int64_t rounded_up(std::int64_t count, std::int64_t divisor) {
  return (count - 1) / divisor + 1;
}

// For a team to run the kernels on this share of the rows.
double cycles_of_block(const Survey& survey, double share, int team_size) {
  if (team_size == 1) return share * survey.work;
  // About half of what a kernel stores is next used by another thread of the team.
  double cycles = share * survey.inner_bytes / team_size / 2 / system::rates().passed_bytes;
  for (const auto& [whole, count] : survey.kernel_counts)
    cycles += count * cycles_when_shared(share * whole, team_size);
  return cycles;
}

Survey::Waits waits_of_block(const Survey& survey, double share, int team_size) {
  Survey::Waits all;
  for (const auto& [product, count] : survey.product_counts) {
    const Survey::Waits waits = survey.waits_of(product, share, team_size);
    all.each += count * waits.each;
    all.first += count * waits.first;
  }
  return all;
}

// Of the rows, for the team that has most.
double largest_share(const Survey& survey, const Blocking& blocking) {
  const auto rows = static_cast<double>(survey.rows());
  return std::ceil(rows * blocking.rounds() / static_cast<double>(blocking.blocks)) / rows;
}

// All but the first reading of the weights, which is the same without blocks.
double cycles_of_rounds(const Survey& survey, const Blocking& blocking) {
  const system::Rates& rates = system::rates();
  const auto [count, size] = blocking.teams;
  const double rounds = blocking.rounds(), share = largest_share(survey, blocking);
  const double each_round = cycles_of_block(survey, share / rounds, size) +
                            survey.work_in_every_block +
                            waits_of_block(survey, share / rounds, size).each;
  double lost = survey.narrowing.cycles(blocking.blocks);
  if (survey.narrowing.cycles(survey.rows()) > kTie * survey.work &&
      survey.machine().memory_pressure == 0)
    lost += survey.overflow(blocking.blocks * size);
  // This is too slight to count where blocks are there to save memory.
  if (survey.machine().depth == 0 && survey.machine().memory_pressure == 0 &&
      survey.fits(survey.most_waiting / 4))
    lost += survey.narrowing.cycles_of_small_tiles(blocking.blocks);
  // Each team clears its share of a sum, and all threads then add the shares up.
  // What is still in a team's own caches has to be passed to the thread that adds it.
  const double passed = std::min(survey.sum_bytes, 4.0 * size * survey.machine().cache_bytes);
  const double sums =
      (1.0 / size + (count > 1 ? 1.0 * count / survey.machine().threads : 0)) *
      (survey.sum_bytes / rates.far_bytes() + passed * (1 - 1.0 / count) / 2 / rates.passed_bytes);
  return rounds * each_round + (rounds - 1) * survey.kernels * rates.kernel_start +
         share * lost / size + survey.inner_bytes / (count * size) / rates.near_bytes() + sums +
         (survey.sum_bytes > 0 ? 2 : 1) * system::machine().barrier_cycles(count * size);
}

// Blocks fill part of their team's caches, unless products need more rows.
double natural_rows(const Survey& survey, int team_size) {
  const Machine& machine = survey.machine();
  const std::int64_t cache = machine.cache_bytes * team_size;
  double rows = std::max(1.0, tile_bytes(cache) / std::max(survey.bytes_per_row, 1.0));
  if (survey.product_rows_per_row > 0) {
    const bool is_wide =
        machine.depth > 0 && survey.bytes_per_row > kWideRowBytes * survey.product_rows_per_row;
    const double few = kRowsForCachedWeights / survey.product_rows_per_row;
    const double many =
        (is_wide ? kWideRowsForLargeWeights : kRowsForLargeWeights) / survey.product_rows_per_row;
    // Each block also reads and writes its sums, unless a loop collects their terms. It is not
    // made larger than that traffic for their sake.
    const double revisited =
        survey.largest_shared + (survey.collected_bytes > 0 ? 0 : survey.sum_bytes);
    const double for_sums =
        std::clamp(2 * revisited / std::max(survey.bytes_per_row, 1.0), few, many);
    const auto room = static_cast<double>(cache);
    rows = std::max(rows, survey.largest_shared > room ? many : revisited > room ? for_sums : few);
  }
  return std::max(1.0, std::ldexp(rows, -machine.memory_pressure));
}

// The most rows that each team's block may have. Under 1 if the sums alone take too much.
double rows_within(const Survey& survey, Teams teams, double most_bytes) {
  const double allowed = std::max(most_bytes, teams.count * kFreeBytesATeam);
  const double for_rows = allowed - bytes_in_blocks(survey, {0, teams});
  return std::floor(for_rows / teams.count / std::max(survey.held_bytes_per_row, 1.0));
}

// Teams get equal numbers of blocks, and larger ones than are natural where runs would get too
// short or a team would spend its time at barriers or in starting kernels.
Blocking blocks_for(const Survey& survey, Teams teams, double most_rows) {
  const std::int64_t rows = survey.rows();
  const auto rounds_of = [&](double block_rows) {
    const auto rounds =
        static_cast<std::int64_t>(std::ceil(static_cast<double>(rows) / teams.count / block_rows));
    // More blocks of the same greatest size would only be more uneven.
    return rounded_up(rows, teams.count * rounded_up(rows, rounds * teams.count));
  };
  const std::int64_t fewest = rounds_of(std::min(most_rows, static_cast<double>(rows)));
  std::int64_t rounds = std::max(fewest, rounds_of(natural_rows(survey, teams.size)));
  const auto blocks = [&] { return std::min(rows, rounds * teams.count); };
  // Short kernels are better started fewer times, but only while a block stays in the cache.
  const double starts = survey.kernels * kStartsAKernel * system::rates().kernel_start;
  while (rounds > fewest && survey.machine().memory_pressure == 0 &&
         survey.overflow((rounds - 1) * teams.threads()) == 0 &&
         static_cast<double>(blocks()) * starts > kTie * survey.work)
    --rounds;
  const auto lost = [&] {
    const auto count = static_cast<double>(blocks());
    const double in_teams = count * teams.size * cycles_of_block(survey, 1 / count, teams.size);
    return survey.narrowing.cycles(blocks()) + survey.overflow(blocks() * teams.size) +
           (teams.size > 1 ? in_teams - survey.work : 0);
  };
  std::int64_t best = blocks();
  double least = lost();
  while (rounds > fewest && survey.machine().memory_pressure == 0 && least > kTie * survey.work) {
    rounds = std::max(rounds / 2, fewest);
    // A smaller gain is not worth their memory, which for attention's scores is all that counts.
    if (lost() < least - kTie / 4 * survey.work)
      std::tie(best, least) = std::pair(blocks(), lost());
  }
  return {best, teams};
}

}  // namespace

double Blocking::rounds() const { return static_cast<double>(rounded_up(blocks, teams.count)); }

Blocking choose_blocking(const Survey& survey, double most_bytes) {
  const int threads = survey.machine().threads;
  const auto most_teams = static_cast<int>(std::min<std::int64_t>(threads, survey.rows()));
  const Teams pair{std::min(most_teams, 2), 1};
  Blocking best = blocks_for(survey, pair, static_cast<double>(survey.rows()));
  if (threads <= 2) return best;

  // Further threads must gain more than a tie, and so must barriers.
  const auto price = [&](const Blocking& blocking) {
    const Teams teams = blocking.teams;
    return cycles_of_rounds(survey, blocking) *
           (1 + kTie * (std::log2(teams.threads()) + (teams.size > 1 ? 1 : 0)));
  };
  double least = price(best);
  for (int step = 1, last = 0; threads / step >= 2; ++step) {
    const int count = std::min(most_teams, threads / step);
    if (count == std::exchange(last, count)) continue;
    for (int size = threads / count; size >= 1; size /= 2) {
      const double most_rows = rows_within(survey, {count, size}, most_bytes);
      if (most_rows < 1 && count > 2) continue;
      const Blocking tried = blocks_for(survey, {count, size}, std::max(most_rows, 1.0));
      if (const double cost = price(tried); cost < least)
        std::tie(best, least) = std::pair(tried, cost);
    }
  }
  return best;
}

double cycles_in_blocks(const Survey& survey, const Blocking& blocking) {
  const double share = largest_share(survey, blocking) / blocking.rounds();
  return cycles_of_rounds(survey, blocking) + survey.border_cycles +
         waits_of_block(survey, share, blocking.teams.size).first;
}

double bytes_in_blocks(const Survey& survey, const Blocking& blocking) {
  const int count = blocking.teams.count;
  const int shares = count + spare_strands(count);
  const auto rows =
      static_cast<double>(blocking.blocks > 0 ? rounded_up(survey.rows(), blocking.blocks) : 0);
  return count * (rows * survey.held_bytes_per_row + survey.collected_bytes) +
         shares * survey.sum_bytes;
}

}  // namespace steppe::compile
