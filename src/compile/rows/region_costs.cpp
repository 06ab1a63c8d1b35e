#include "compile/rows/region_costs.h"

#include <algorithm>
#include <cmath>

#include "compile/tiling.h"
#include "graph/primitives/dot.h"
#include "graph/primitives/windows.h"
#include "system/machine.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

double near_rate() { return system::rates().near_bytes(); }
double far_rate() { return system::rates().far_bytes(); }

bool is_inner(const Shape& shape, int axis) {
  return axis > 0 && graph::product_of(shape, 0, axis) > 1;
}

// The bytes of windows that a product may copy (im2col). Blocks need room for the copy. They save
// nothing on it, since band_windows keeps it small without them.
double bytes_copied(const Tensor& node, const graph::Split& split) {
  double bytes = 0;
  for (int i = 0; i < 2; ++i) {
    const Tensor& operand = node->inputs[i];
    if (split.operands[i] >= 0 && graph::shows_windows(operand)) bytes += bytes_of(operand.spec());
  }
  return bytes;
}

}  // namespace

Bytes bytes_touched(const Tensor& node, const graph::Split& split) {
  Bytes bytes;
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    if (!graph::known_fill(node->inputs[i])) bytes.add(node->inputs[i].spec(), split.operands[i]);
  }
  bytes.add(node.spec(), split.results[0]);
  return bytes;
}

RegionCosts::RegionCosts(const Region& region, const Sharding& sharding, const Target& target)
    : short_runs(sharding.rows()), target_(target), rows_(static_cast<double>(sharding.rows())) {
  for (const Tensor& node : region.members) {
    add(node, *sharding.member(node), 1);
    if (node->op != Op::Dot) continue;
    add_stored_operands(node, sharding);
    add_repacking(node, sharding);
  }
  for (const auto& [product, count] : product_counts) {
    if (product.is_in_loop) unfused += count * waits_of(product, 1, target_.threads).each;
  }
  add_rereads(region, sharding);
  add_waiting_values(region, sharding);
  add_borders(region, sharding);
}

double RegionCosts::cycles_unfused(double cycles, double weight) const {
  const int used =
      std::max(threads_for(cycles / weight, target_.threads), std::min(target_.threads, 2));
  return std::min(cycles, cycles / used + weight * system::machine().barrier_cycles(used));
}

void RegionCosts::add(const Tensor& node, const Member& member, double repeats) {
  if (node->op == Op::Parameter) return;
  if (has_row_bodies(node->op)) return add_bodies(node, member, repeats);
  const double cycles = cycles_of(node);
  const std::optional<std::size_t> part = part_of_update(node);
  const bool is_in_place = part && !graph::known_fill(node->inputs[0]);
  const Tensor& changed =
      is_in_place && node->inputs[*part].size() < node.size() ? node->inputs[*part] : node;
  const double written = member.split.results[0] >= 0 ? bytes_of(changed.spec()) : 0;
  short_runs.add_kernel(node, member.split, repeats);
  // Chains of element-wise ops are fused anyway, and store only some of their values.
  const double weight = graph::is_elementwise(node->op) ? 0.25 : 1;
  work += repeats * cycles;
  kernels += repeats * weight;
  if (target_.threads > 2) kernel_counts[cycles / weight] += repeats * weight;
  unfused += repeats * (cycles_unfused(cycles, weight) + weight * transfer(written));
  // Without blocks, some results move between cores, since successive kernels divide their rows
  // differently or run on one thread. With this share, 450 of the cliff finder's programs got their
  // best plans.
  constexpr double kPassedShare = 1.0 / 14;
  if (target_.threads > 1)
    unfused += repeats * weight * written * kPassedShare / threads() / system::rates().passed_bytes;
  inner_bytes += repeats * weight * written;
  if (repeats == 1 && written > 0) bytes_per_row += weight * bytes_of(node.spec()) / rows_;
  if (node->op == Op::Dot) add_product(node, member.split, repeats);
}

void RegionCosts::add_product(const Tensor& dot, const graph::Split& split, double repeats) {
  if (repeats == 1) bytes_per_row += bytes_copied(dot, split) / rows_;
  const double cycles = cycles_of(dot);
  const auto [sharded, replicated] = bytes_touched(dot, split);
  if (replicated == 0) return;
  const graph::DotAxes axes(*key(dot));
  using Whole = Product::Whole;
  const bool is_sum = split.results[0] == graph::kPartial;
  const Whole whole = is_sum ? Whole::Sum : split.operands[0] >= 0 ? Whole::Right : Whole::Left;
  const auto length = static_cast<double>(is_sum                  ? axes.k
                                          : whole == Whole::Right ? axes.m
                                                                  : axes.n);
  const Product product{cycles, replicated, sharded, length, whole, repeats > 1};
  product_counts[product] += repeats;
  if (product.is_in_loop) weights_in_loops_ += replicated;
  const double each_thread = replicated / threads();
  if (!product.is_in_loop)
    unfused += each_thread / (is_near(each_thread) ? near_rate() : far_rate());
  // Without blocks, one thread would run so small a product, and its weights would stay in that
  // core's cache.
  if (!is_sum && target_.threads > 1 && threads_for(cycles, 2) == 1)
    border_cycles += replicated / 2 / system::rates().passed_bytes;
  largest_replicated = std::max(largest_replicated, replicated);
  if (is_sum && repeats > 1)
    collected_bytes +=
        static_cast<double>(kDepthToCollect * (axes.m + axes.n) * size_of(dot.dtype()));
  if (repeats * cycles > heaviest_) {
    heaviest_ = repeats * cycles;
    product_rows_per_row = length / rows_;
  }
}

void RegionCosts::add_rereads(const Region& region, const Sharding& sharding) {
  graph::NodeMap<int> reads;
  for (const Tensor& node : region.members) {
    for (std::size_t i = 0; node->op == Op::Dot && i < 2; ++i) {
      const Tensor source = origin_of(node->inputs[i]).node;
      if (sharding.member(node)->split.operands[i] < 0 || sharding.member(source) != nullptr ||
          graph::shows_windows(node->inputs[i]))
        continue;
      const double bytes = bytes_of(node->inputs[i].spec());
      // Only a product with little to compute waits for its operand.
      const double wait = transfer(bytes) - 2 * cycles_of(node) / threads();
      if (wait <= 0 || ++reads[key(source)] < 2) continue;
      unfused += wait;
      if (reads[key(source)] == 2) bytes_per_row += bytes / rows_;
    }
  }
}

void RegionCosts::add_stored_operands(const Tensor& dot, const Sharding& sharding) {
  for (std::size_t i = 0; i < 2; ++i) {
    const Tensor source = origin_of(dot->inputs[i]).node;
    if (!graph::is_elementwise(source->op) || sharding.member(source) == nullptr) continue;
    const double bytes = bytes_of(source.spec());
    unfused += transfer(bytes) - bytes / threads() / near_rate();
  }
}

void RegionCosts::add_repacking(const Tensor& dot, const Sharding& sharding) {
  const Tensor source = origin_of(dot->inputs[1]).node;
  if (sharding.member(dot)->split.operands[1] < 0 || source->op != Op::Parameter) return;
  const RowGraph& graph = sharding.graph();
  if (graph.positions.at(key(source)) < std::ssize(graph.graph.parameters) - target_.invariants)
    return;
  border_cycles += 2 * transfer(bytes_of(dot->inputs[1].spec()));
}

void RegionCosts::add_waiting_values(const Region& region, const Sharding& sharding) {
  graph::NodeSet waiting;
  double small = 0;
  double large = 0;
  double most_small = 0;
  for (auto node = region.members.rbegin(); node != region.members.rend(); ++node) {
    if (waiting.erase(key(*node)) > 0)
      (fits(bytes_of(node->spec())) ? small : large) -= bytes_of(node->spec());
    for (const Tensor& input : (*node)->inputs) {
      const Tensor source = origin_of(input).node;
      const Member* member = sharding.member(source);
      if (member == nullptr || has_row_bodies(source->op) || member->split.results[0] < 0) continue;
      const double own = bytes_of(source.spec());
      if (waiting.insert(key(source)).second) (fits(own) ? small : large) += own;
    }
    most_small = std::max(most_small, small);
    most_waiting = std::max(most_waiting, small + large);
  }
  held_bytes_per_row += most_waiting / rows_;
  unfused += transfer(most_small) - most_small / threads() / near_rate();
}

void RegionCosts::add_borders(const Region& region, const Sharding& sharding) {
  Border border{sharding.graph()};
  for (const Tensor& node : region.members) border.inside.insert(key(node));
  for (const Tensor& node : region.members) {
    const graph::Split& split = sharding.member(node)->split;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      if (node->op == Op::Dot) add_window_copy(node->inputs[i], split.operands[i]);
      const std::optional<ShardedValue> source = sharding.trace(node->inputs[i], split.operands[i]);
      if (source && source->place >= 0 && !border.inside.contains(key(source->node)))
        add_import(node, i, *source, border);
    }
  }
  for (const ShardedValue& value : region.exports) add_export(value, border);
}

void RegionCosts::add_window_copy(const Tensor& operand, int place) {
  if (graph::shows_windows(operand) && is_inner(operand.shape(), place))
    border_cycles += bytes_of(operand.spec()) / threads() / system::rates().copied_bytes();
}

void RegionCosts::add_import(const Tensor& user, std::size_t operand, const ShardedValue& value,
                             Border& border) {
  add_passing(value, border);
  // A product packs its operands whatever their strides, but it streams weights from memory more
  // slowly if it takes only a part of each row.
  if (user->op == Op::Dot) {
    const TensorSpec& spec = spec_of(value);
    if (!fits(bytes_of(spec)) && value.place + 1 == std::ssize(spec.shape))
      border_cycles += transfer(bytes_of(spec)) / 8;
    return;
  }
  // A loop reads its operands step by step, with or without blocks.
  if (has_row_bodies(user->op)) return;
  if (border.strided.insert(key(value.node)).second) add_strided(value);
  // An update that could have been made in place must now read and write all of its base.
  if (operand == 0 && part_of_update(user)) border_cycles += 2 * transfer(bytes_of(user.spec()));
}

void RegionCosts::add_export(const ShardedValue& value, Border& border) {
  if (value.node->op != Op::Dot && !has_row_bodies(value.node->op)) add_strided(value);
  if (value.place < 0) {
    sum_bytes += bytes_of(spec_of(value));
    return;
  }
  add_passing(value, border);
  border_cycles += transfer(bytes_of(spec_of(value)));
}

void RegionCosts::add_strided(const ShardedValue& value) {
  const TensorSpec& spec = spec_of(value);
  short_runs.add_strided(spec, value.place, fits(bytes_of(spec)) ? near_rate() : far_rate());
}

void RegionCosts::add_passing(const ShardedValue& value, Border& border) {
  // With fewer rows before an inner axis, other kernels may well divide that axis too.
  constexpr std::int64_t kEnoughRows = 8;
  const Tensor& node = value.node;
  if (target_.threads == 1 || target_.memory_pressure > 0 || node->op == Op::Parameter ||
      border.passed.contains(key(node)))
    return;
  // The first axis of a loop's stack is its steps, which a loop never divides among threads.
  const auto is_loop_outside = [&](const Tensor& x) {
    return (x->op == Op::Scan || x->op == Op::While) && !border.inside.contains(key(x));
  };
  const Tensors& users = border.graph.users.at(key(node));
  const bool meets_loop = is_loop_outside(node) || (border.inside.contains(key(node)) &&
                                                    std::ranges::any_of(users, is_loop_outside));
  const TensorSpec& spec = spec_of(value);
  const bool is_across = graph::product_of(spec.shape, 0, value.place) >= kEnoughRows;
  if (users.empty() || !(is_across || (meets_loop && value.place == 0))) return;
  border.passed.insert(key(node));
  const double each_thread = std::min(bytes_of(spec) / threads(), target_.cache_bytes / 2.0);
  border_cycles += each_thread / 2 / system::rates().passed_bytes;
}

double RegionCosts::overflow(std::int64_t blocks) const {
  const double bytes = bytes_per_row * rows_;
  const double in_cache = static_cast<double>(blocks * target_.cache_bytes) / 2;
  return std::max(bytes - in_cache, 0.0) / far_rate();
}

bool RegionCosts::fits(double bytes) const {
  return 2 * bytes <= threads() * static_cast<double>(target_.cache_bytes);
}

double RegionCosts::transfer(double bytes) const {
  if (fits(bytes)) return bytes / threads() / near_rate();
  return std::ldexp(bytes / threads() / far_rate(), 2 * target_.memory_pressure);
}

bool RegionCosts::is_near(double weight_bytes) const {
  return 2 * weight_bytes <= static_cast<double>(target_.cache_bytes);
}

RegionCosts::Waits RegionCosts::waits_of(const Product& product, double share,
                                         int team_size) const {
  // With fewer rows a product takes as long as with this many, since it has too few independent
  // accumulators to hide the latency of a multiply-add.
  constexpr double kLeastRows = 4;
  // The last cache holds a weight, its transpose and its gradient, among other things.
  constexpr double kCopiesOfAWeight = 4;
  const system::Machine& machine = system::machine();
  const int threads = threads_for(share * product.cycles, team_size);
  const double bytes = product.weight_bytes / threads, cycles = product.cycles / threads;
  const bool stays_shared = std::max(kCopiesOfAWeight * product.weight_bytes,
                                     product.is_in_loop ? weights_in_loops_ : 0) <=
                            static_cast<double>(machine.shared_cache_bytes(target_.threads));
  const double reading = bytes / (is_near(bytes) ? near_rate()
                                  : stays_shared ? machine.rates.shared_bytes
                                                 : far_rate());
  const double first_reading = bytes / (is_near(bytes) ? near_rate() : far_rate());
  // A product reads while it multiplies, so only part of the reading time is lost. More is lost on
  // memory, which all teams wait for at once. A left operand beyond the core's cache is copied by
  // every block, and all of that time is lost.
  double lost = reading / (stays_shared ? 4 : 2);
  if (product.whole != Product::Whole::Sum) {
    const double least = std::max(reading, cycles * std::min(kLeastRows / product.length, 1.0));
    lost = std::max(lost, least - share * cycles);
    if (product.whole == Product::Whole::Left && !is_near(bytes))
      lost = std::max(lost, first_reading);
  } else if (product.is_in_loop) {
    lost *= std::min(share * product.length / kDepthToCollect, 1.0);
  }
  // If threads divide the product by its weights, its rows move between their cores, since other
  // kernels divide by rows.
  const double rows_bytes = share * product.sharded_bytes;
  const bool passes = threads > 1 && rows_bytes <= 2 * product.weight_bytes;
  return {lost + (passes ? rows_bytes / threads / machine.rates.passed_bytes : 0),
          product.is_in_loop ? 0 : first_reading - lost};
}

void RegionCosts::add_bodies(const Tensor& node, const Member& member, double repeats) {
  const graph::ScanLayout& scan = node->attributes.scan;
  const double runs = expected_runs(node);
  for (int i = 0; i < node->results.size(); ++i) {
    if (member.split.results[i] < 0) continue;
    // A While touches its stacks only as far as it gets.
    const bool is_stack = i >= scan.carries && i < scan.first_sum() && scan.length > 0;
    const double bytes =
        bytes_of(node->results[i]) * (is_stack ? runs / static_cast<double>(scan.length) : 1);
    bytes_per_row += bytes / rows_;
    held_bytes_per_row += bytes / rows_;
    unfused += repeats * transfer(bytes);
  }
  const double steps = repeats * runs;
  for (const auto& body : member.bodies) {
    for (const Tensor& inner : body->graph().nodes) {
      if (const Member* divided = body->member(inner)) {
        add(inner, *divided, steps);
      } else {
        // A product of few rows takes as long as reading its weights.
        const double weights = inner->op == Op::Dot ? bytes_of(inner->inputs[1].spec()) : 0;
        const double cycles = std::max(cycles_of(inner), weights / far_rate());
        work_in_every_block += steps * cycles;
        unfused += steps * cycles_unfused(cycles, 1);
      }
    }
  }
}

}  // namespace steppe::compile
