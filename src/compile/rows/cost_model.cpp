// Whether a region gains from running in blocks, and how large those should be. The constants
// are orders of magnitude for a current core; only large differences decide anything.
#include <algorithm>
#include <cmath>
#include <tuple>

#include "compile/rows/regions.h"
#include "compile/rows/survey.h"
#include "graph/primitive.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

constexpr double kFlopsPerCycle = 48;
constexpr double kElementsPerCycle = 6;
constexpr double kCyclesToStartKernel = 60;
// The rows that a product needs to hide the reading of its weights from cache, or from beyond it.
constexpr double kRowsForCachedWeights = 32;
constexpr double kRowsForLargeWeights = 128;
// Blocks within blocks are there to save memory, so rows as wide as a vocabulary come in fewer.
constexpr double kWideRowBytes = 128 << 10;
constexpr double kWideRowsForLargeWeights = 96;
// Estimates that differ by less than this share of the work cannot be told apart.
constexpr double kTie = 0.04;

double exported_bytes(const Cut& cut) { return bytes_of(spec_of(cut)); }

// Windows that leave a region to be added up are stored whole, which band_windows would avoid.
bool exports_windows(const Region& region, const Division& division) {
  for (const Cut& cut : region.exports) {
    if (cut.node->op != Op::Dot) continue;
    for (const Tensor& user : division.graph().users.at(key(cut.node))) {
      if (user->op == Op::AddWindows) return true;
    }
  }
  return false;
}

// Whether its kernels would do as well by themselves, a piece at a time on all threads: they are
// one chain, or none of them takes a value from another.
bool gains_nothing(const Region& region) {
  const Tensor& first = region.members[0];
  const auto is_in_chain = [&](const Tensor& node) {
    return graph::is_elementwise(node->op) && node.shape() == first.shape();
  };
  if (std::ranges::all_of(region.members, is_in_chain)) return true;
  graph::NodeSet members;
  for (const Tensor& node : region.members) {
    const auto is_member = [&](const Tensor& x) {
      return members.contains(key(origin_of(x).node));
    };
    if (has_row_bodies(node->op) || std::ranges::any_of(node->inputs, is_member)) return false;
    members.insert(key(node));
  }
  // Other sums are better shared out by their terms than their kernels would share them.
  return std::ranges::all_of(
      region.exports, [](const Cut& cut) { return cut.place >= 0 || cut.node->op == Op::Scatter; });
}

// Chains share their rows among the threads. Cut by columns, each thread would fetch half of what
// another has just written, and only a product or a loop has enough work to hide that. The cliff
// finder timed such plans at up to three times the unfused ones.
bool only_cuts_columns(const Region& region, const Division& division) {
  const Tensor* largest = nullptr;
  for (const Tensor& node : region.members) {
    if (node->op == Op::Dot || has_row_bodies(node->op)) return false;
    if (graph::is_elementwise(node->op) && (largest == nullptr || node.size() > largest->size()))
      largest = &node;
  }
  if (largest == nullptr) return false;
  const int axis = division.member(*largest)->split.results[0];
  // With fewer rows before it, an inner axis may be the only one that can be shared out.
  constexpr std::int64_t kEnoughRows = 8;
  return axis > 0 && graph::product_of(largest->shape(), 0, axis) >= kEnoughRows;
}

// Blocks fill part of the cache, unless products need more rows or runs would get too short.
// Threads get equal numbers.
std::int64_t choose_blocks(const Survey& survey, std::int64_t rows, const Machine& machine) {
  const auto cache = static_cast<double>(machine.cache_bytes);
  double block_rows = std::max(1.0, cache / 4 / std::max(survey.bytes_per_row, 1.0));
  if (survey.product_rows_per_row > 0) {
    const bool is_wide =
        machine.depth > 0 && survey.bytes_per_row > kWideRowBytes * survey.product_rows_per_row;
    const double wanted = survey.largest_shared <= cache ? kRowsForCachedWeights
                          : is_wide                      ? kWideRowsForLargeWeights
                                                         : kRowsForLargeWeights;
    block_rows = std::max(block_rows, wanted / survey.product_rows_per_row);
  }
  block_rows = std::max(1.0, std::ldexp(block_rows, -machine.frugality));
  auto each = static_cast<std::int64_t>(
      std::ceil(static_cast<double>(rows) / machine.threads / block_rows));
  // More blocks of the same greatest size would only be more uneven.
  const auto rounded_up = [&](std::int64_t divisor) { return (rows - 1) / divisor + 1; };
  each = rounded_up(machine.threads * rounded_up(each * machine.threads));
  const auto blocks = [&] { return std::min(rows, each * machine.threads); };
  const auto lost = [&] { return survey.narrowing.cycles(blocks()) + survey.overflow(blocks()); };
  std::int64_t best = blocks();
  double least = lost();
  while (each > 1 && machine.frugality == 0 && least > kTie * survey.work) {
    each /= 2;
    if (lost() < least) std::tie(best, least) = std::pair(blocks(), lost());
  }
  return best;
}

// The gain is the memory that the largest product's result no longer takes.
void estimate_for_memory(Region& region, std::int64_t rows, const Machine& machine) {
  double largest = 0, largest_export = 0, shares = 0;
  for (const Tensor& node : region.members) {
    if (node->op == Op::Dot) largest = std::max(largest, bytes_of(node->spec));
  }
  for (const Cut& cut : region.exports) {
    largest_export = std::max(largest_export, exported_bytes(cut));
    if (cut.place < 0) shares += exported_bytes(cut);
  }
  const double least = std::ceil(2 * largest / static_cast<double>(machine.cache_bytes));
  region.blocks = std::clamp<std::int64_t>(static_cast<std::int64_t>(least), 1, rows);
  // Blocks of one size need only one body.
  for (std::int64_t blocks = region.blocks; blocks < 2 * region.blocks; ++blocks) {
    if (rows % blocks != 0) continue;
    region.blocks = blocks;
    break;
  }
  const double saved = largest * (1 - 1 / static_cast<double>(region.blocks)) - shares;
  region.cycles_saved = largest_export < largest ? saved / kMemoryBytesPerCycle : 0;
}

}  // namespace

std::optional<std::size_t> part_of_update(const Tensor& node) {
  if (!graph::primitive(node->op).updates_in_place) return std::nullopt;
  return node->op == Op::Scatter ? 2 : 1;
}

double cycles_of(const Tensor& node) {
  if (!has_row_bodies(node->op)) {
    const graph::Cost cost = graph::cost_of(*key(node));
    return cost.flops / kFlopsPerCycle + cost.elements / kElementsPerCycle;
  }
  double step = 0;
  for (const auto& body : node->attributes.bodies) {
    for (const Tensor& inner : graph::sorted_nodes(body->results)) step += cycles_of(inner);
  }
  return step * expected_runs(node);
}

bool is_mostly_shared(const Tensor& node, const Member& member, const Machine& machine) {
  if (node->op != Op::Dot && node->op != Op::Scatter) return false;
  const Bytes bytes = bytes_touched(node, member.split);
  return bytes.shared * machine.threads > bytes.cut &&
         bytes.shared > static_cast<double>(machine.cache_bytes) / 16;
}

void estimate(Region& region, const Division& division, const Machine& machine) {
  if (machine.only_bounds_memory) return estimate_for_memory(region, division.rows(), machine);
  Survey survey(machine, division.rows());
  for (const Tensor& node : region.members) {
    survey.add(node, *division.member(node), 1);
    if (node->op != Op::Dot) continue;
    survey.add_stored_operands(node, division);
    survey.add_repacking(node, division);
  }
  survey.add_rereads(region, division);
  survey.add_waiting_values(region, division);
  survey.add_borders(region, division);
  region.blocks = choose_blocks(survey, division.rows(), machine);
  region.teams = {machine.threads, 1};
  const double rounds = std::ceil(static_cast<double>(region.blocks) / machine.threads);
  // Of the rows, for the thread that has most.
  const auto rows = static_cast<double>(division.rows());
  const double share = std::ceil(rows * rounds / static_cast<double>(region.blocks)) / rows;

  double fused = (machine.threads > 1 ? kCyclesToSynchronise : 0) + survey.inner_traffic +
                 share * (survey.work + survey.narrowing.cycles(region.blocks)) +
                 rounds * survey.work_in_every_block + survey.repacking + survey.copying +
                 (rounds - 1) * survey.kernels * kCyclesToStartKernel;
  if (survey.narrowing.cycles(division.rows()) > kTie * survey.work && machine.frugality == 0)
    fused += share * survey.overflow(region.blocks);
  // Products read their weights while they compute, so only part of that time is lost.
  fused += survey.reading_per_block * (1 + (rounds - 1) / 4);
  double bytes_saved = survey.most_waiting * (1 - 1 / rounds);
  for (const Cut& cut : region.exports) {
    const double bytes = exported_bytes(cut);
    // Each thread clears its share of a sum, and the shares are then added up.
    fused += cut.place >= 0 ? survey.transfer(bytes)
                            : std::min(machine.threads, 2) * bytes / kMemoryBytesPerCycle;
    // A weight's gradient brings a share for each further thread, and two packed copies.
    bytes_saved -= cut.place >= 0 ? bytes : (machine.threads + 1) * bytes;
  }
  // Memory settles a tie, so that similar programs get similar plans.
  if (!survey.fits(bytes_saved)) fused -= kTie * survey.work / machine.threads;
  const bool is_futile = region.blocks == 1 || gains_nothing(region) ||
                         exports_windows(region, division) ||
                         (machine.frugality == 0 && only_cuts_columns(region, division));
  region.cycles_saved = is_futile ? 0 : survey.unfused - fused;
}

}  // namespace steppe::compile
