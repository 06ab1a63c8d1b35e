// Only large differences between estimates decide anything here.
#include "compile/rows/cost_model.h"

#include <algorithm>
#include <cmath>

#include "compile/rows/blocking.h"
#include "compile/tiling.h"
#include "graph/primitive.h"
#include "system/machine.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

double exported_bytes(const ShardedValue& sharded) { return bytes_of(spec_of(sharded)); }

// Whether a product's result leaves the region for an AddWindows (col2im). It would then be stored
// whole, which band_windows avoids for a product outside regions.
bool exports_windows(const Region& region, const Sharding& sharding) {
  for (const ShardedValue& sharded : region.exports) {
    if (sharded.node->op != Op::Dot) continue;
    for (const Tensor& user : sharding.graph().users.at(key(sharded.node))) {
      if (user->op == Op::AddWindows) return true;
    }
  }
  return false;
}

// Whether the region's kernels would do as well without blocks, each divided among all threads.
// That is so if they are one chain, or if none of them uses another's result. A Pad at the end and
// a product's bias do not count as kernels.
bool gains_nothing(const Region& region) {
  const Tensor& first = region.members[0];
  const auto is_in_chain = [&](const Tensor& node) {
    return (node->op == Op::Pad && &node == &region.members.back()) ||
           (graph::is_elementwise(node->op) && node.shape() == first.shape());
  };
  if (std::ranges::all_of(region.members, is_in_chain)) return true;
  graph::NodeSet members;
  for (const Tensor& node : region.members) {
    const auto is_member = [&](const Tensor& x) {
      return members.contains(key(origin_of(x).node));
    };
    const bool adds_bias = is_product_epilogue(node) && node->inputs[1]->op == Op::Broadcast &&
                           !is_member(node->inputs[1]);
    if (has_row_bodies(node->op) || (!adds_bias && std::ranges::any_of(node->inputs, is_member)))
      return false;
    members.insert(key(node));
  }
  // Except for a Scatter, a sum over the rows is still better divided by blocks than by its own
  // kernel.
  return std::ranges::all_of(region.exports, [](const ShardedValue& sharded) {
    return sharded.place >= 0 || sharded.node->op == Op::Scatter;
  });
}

double cycles_saved(const Region& region, const RegionCosts& costs, const Blocking& blocking) {
  if (blocking.blocks == 1) return 0;
  double bytes_saved = costs.most_waiting * (1 - 1 / blocking.rounds());
  // A weight's gradient needs a partial sum for each further team, and two packed copies.
  for (const ShardedValue& sharded : region.exports)
    bytes_saved -= (sharded.place >= 0 ? 1 : blocking.teams.count + 1) * exported_bytes(sharded);
  // If blocks and no blocks tie in time, the memory saved decides, so that similar programs get
  // similar plans. Against other shardings it counts only an eighth, since their blocks may be
  // sharded again.
  const double tie = bytes_saved < tile_bytes(costs.target().cache_bytes)
                         ? 0
                         : kTie * costs.work / costs.target().threads;
  const double gain = costs.unfused - cycles_in_blocks(costs, blocking);
  return gain + tie <= 0 ? gain + tie : std::max(gain, 0.0) + (tie + std::min(gain, 0.0)) / 8;
}

// Regions are chosen as for two threads, or one inside a block, so that plans for many threads keep
// the same regions and barriers. What further threads gain only settles ties. Up to eight times the
// threads may take twice the memory, and beyond that the memory grows with the square root of their
// number.
void estimate_for_time(Region& region, const Sharding& sharding, const Target& target) {
  Target few = target;
  few.threads = std::min(target.threads, target.depth == 0 ? 2 : 1);
  const RegionCosts on_few(region, sharding, few);
  Blocking blocking = choose_blocking(on_few);
  region.cycles_saved = cycles_saved(region, on_few, blocking);
  if (target.threads > few.threads) {
    const double ratio = static_cast<double>(target.threads) / few.threads;
    const double growth = 2 * std::sqrt(std::max(ratio / 8, 1.0));
    const RegionCosts on_all(region, sharding, target);
    blocking = choose_blocking(on_all, growth * bytes_in_blocks(on_few, blocking));
    const double tie = kTie * on_all.work / target.threads;
    const double gain = cycles_saved(region, on_all, blocking);
    const bool is_clear = gain > tie + system::machine().barrier_cycles(target.threads);
    if (region.cycles_saved > 0 || is_clear)
      region.cycles_saved = std::max(region.cycles_saved, 0.0) / ratio + std::clamp(gain, 0.0, tie);
  }
  region.blocks = blocking.blocks;
  region.teams = blocking.teams;
}

// The gain is the memory that the largest product's result no longer takes.
void estimate_for_memory(Region& region, std::int64_t rows, const Target& target) {
  double largest = 0, largest_export = 0, shares = 0;
  for (const Tensor& node : region.members) {
    if (node->op == Op::Dot) largest = std::max(largest, bytes_of(node->spec));
  }
  for (const ShardedValue& sharded : region.exports) {
    largest_export = std::max(largest_export, exported_bytes(sharded));
    if (sharded.place < 0) shares += exported_bytes(sharded);
  }
  const double least = std::ceil(2 * largest / static_cast<double>(target.cache_bytes));
  region.blocks = std::clamp<std::int64_t>(static_cast<std::int64_t>(least), 1, rows);
  // Blocks of one size need only one body.
  for (std::int64_t blocks = region.blocks; blocks < 2 * region.blocks; ++blocks) {
    if (rows % blocks != 0) continue;
    region.blocks = blocks;
    break;
  }
  const double saved = largest * (1 - 1 / static_cast<double>(region.blocks)) - shares;
  region.cycles_saved = largest_export < largest ? saved / system::rates().far_bytes() : 0;
}

// The elements of the largest operand that a branch scatters into, its own branches included.
std::int64_t largest_table(const graph::Graph& branch) {
  std::int64_t table = 0;
  for (const Tensor& node : graph::sorted_nodes(branch.results)) {
    if (node->op == Op::Scatter && node->inputs[0]->op == Op::Parameter)
      table = std::max(table, node.size());
    if (node->op != Op::Cond) continue;
    for (const auto& inner : node->attributes.bodies)
      table = std::max(table, largest_table(*inner));
  }
  return table;
}

}  // namespace

std::optional<std::size_t> part_of_update(const Tensor& node) {
  if (!graph::primitive(node->op).updates_in_place) return std::nullopt;
  return node->op == Op::Scatter ? 2 : 1;
}

double cycles_of(const Tensor& node) {
  if (!has_row_bodies(node->op)) {
    const graph::Cost cost = graph::cost_of(*key(node));
    return cost.flops / system::rates().flops + cost.elements / system::rates().elements;
  }
  double step = 0;
  for (const auto& body : node->attributes.bodies) {
    for (const Tensor& inner : graph::sorted_nodes(body->results)) step += cycles_of(inner);
  }
  return step * expected_runs(node);
}

bool is_mostly_replicated(const Tensor& node, const Member& member, const Target& target) {
  if (node->op != Op::Dot && node->op != Op::Scatter) return false;
  const Bytes bytes = bytes_touched(node, member.split);
  // However many threads there are, two teams can hold them all.
  return bytes.replicated * std::min(target.threads, 2) > bytes.sharded &&
         bytes.replicated > static_cast<double>(target.cache_bytes) / 16;
}

const CostModel& default_cost_model() {
  static const auto* const model = new CostModel;
  return *model;
}

bool CostModel::is_worth_seeding(double cycles, const Target& target) const {
  // Less work than this takes about as long as starting a few kernels.
  constexpr double kMinSeedCycles = 500;
  // Inside a block, only the values that are still too large are worth sharding again.
  const bool is_for_memory = target.depth > 0 || target.only_bounds_memory;
  return !is_for_memory && cycles >= kMinSeedCycles;
}

void CostModel::estimate(Region& region, const Sharding& sharding, const Target& target) const {
  if (target.only_bounds_memory) return estimate_for_memory(region, sharding.rows(), target);
  estimate_for_time(region, sharding, target);
  if (gains_nothing(region) || exports_windows(region, sharding)) region.cycles_saved = 0;
}

std::int64_t CostModel::peak_bytes(const graph::Graph& graph) const {
  const Tensors nodes = graph::sorted_nodes(graph.results);
  graph::NodeSet alive;
  std::int64_t bytes = 0;
  std::int64_t peak = 0;
  const auto use = [&](Tensor value) {
    while (graph::is_view(value->op)) value = value->inputs[0];
    const bool takes_memory = !value->inputs.empty() && !graph::has_several_results(value->op);
    if (takes_memory && alive.insert(key(value)).second) bytes += value.spec().bytes();
  };
  for (const Tensor& result : graph.results) use(result);
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (graph::is_view((*node)->op)) continue;
    for (const Tensor& input : (*node)->inputs) use(input);
    peak = std::max(peak, bytes);
    if (alive.contains(key(*node))) bytes -= node->spec().bytes();
  }
  return peak;
}

bool CostModel::is_small_update(const Tensor& node) const {
  const std::optional<std::size_t> part = part_of_update(node);
  return part && 2 * node->inputs[*part].size() <= node.size();
}

bool CostModel::writes_little_of_a_table(const graph::Graph& branch) const {
  double work = 0;
  for (const Tensor& node : graph::sorted_nodes(branch.results)) {
    const graph::Cost cost = graph::cost_of(*key(node));
    work += node->attributes.bodies.empty() || node->op == Op::Cond ? cost.elements + cost.flops
                                                                    : INFINITY;
  }
  return work < static_cast<double>(largest_table(branch));
}

}  // namespace steppe::compile
