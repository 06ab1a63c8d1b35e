// Whether a region gains from running in blocks, and how large those should be. The constants
// are orders of magnitude for a current core; only large differences decide anything.
#include <algorithm>
#include <cmath>

#include "compile/rows/regions.h"
#include "graph/primitives/dot.h"
#include "graph/primitives/windows.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

constexpr double kFlopsPerCycle = 48;
constexpr double kElementsPerCycle = 6;
constexpr double kCyclesToStartKernel = 60;
constexpr double kCyclesToSynchronise = 1500;
constexpr double kCacheBytesPerCycle = 48;
constexpr double kMemoryBytesPerCycle = 12;
// The rows that a product needs to hide the reading of its weights from cache, or from beyond it.
constexpr double kRowsForCachedWeights = 32;
constexpr double kRowsForLargeWeights = 128;
// Estimates that differ by less than this share of the work cannot be told apart.
constexpr double kTie = 0.04;

double bytes_of(const TensorSpec& spec) { return static_cast<double>(spec.bytes()); }

struct Bytes {
  double cut = 0;
  double shared = 0;

  void add(const TensorSpec& spec, int place) { (place >= 0 ? cut : shared) += bytes_of(spec); }
};

Bytes bytes_touched(const Tensor& node, const graph::Split& split) {
  Bytes bytes;
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    if (!graph::known_fill(node->inputs[i])) bytes.add(node->inputs[i].spec(), split.operands[i]);
  }
  bytes.add(node.spec(), split.results[0]);
  return bytes;
}

// A product copies the windows that it takes. Blocks need room for that, but save nothing on it,
// as band_windows keeps the copy small without them.
double bytes_copied(const Tensor& node, const graph::Split& split) {
  double bytes = 0;
  for (int i = 0; i < 2; ++i) {
    const Tensor& operand = node->inputs[i];
    if (split.operands[i] >= 0 && graph::shows_windows(operand)) bytes += bytes_of(operand.spec());
  }
  return bytes;
}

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

// Such a region would run a piece at a time on all threads anyway.
bool is_one_kernel(const Region& region) {
  const Tensor& first = region.members[0];
  if (region.members.size() == 1) return first->op != Op::Scan && region.exports[0].place >= 0;
  return std::all_of(region.members.begin(), region.members.end(), [&](const Tensor& node) {
    return graph::is_elementwise(node->op) && node.shape() == first.shape();
  });
}

// Sums over a region's members and, step by step, over the bodies of its loops.
class Survey {
 public:
  Survey(const Machine& machine, std::int64_t rows)
      : machine_(machine), rows_(static_cast<double>(rows)) {}

  void add(const Tensor& node, const Member& member, double repeats) {
    if (node->op == Op::Parameter) return;
    if (node->op == Op::Scan) return add_scan(node, member, repeats);
    const double cycles = cycles_of(node);
    const Bytes bytes = bytes_touched(node, member.split);
    const double written = member.split.results[0] >= 0 ? bytes_of(node.spec()) : 0;
    // Chains of element-wise ops are fused anyway, and store only some of their values.
    const double weight = graph::is_elementwise(node->op) ? 0.25 : 1;
    work += repeats * cycles;
    kernels += repeats * weight;
    unfused += repeats * (std::min(cycles, cycles / threads() + weight * kCyclesToSynchronise) +
                          weight * transfer(written));
    inner_traffic += repeats * weight * written / threads() / kCacheBytesPerCycle;
    if (repeats == 1) bytes_per_row += weight * written / rows_;
    if (node->op != Op::Dot) return;
    if (repeats == 1) bytes_per_row += bytes_copied(node, member.split) / rows_;

    const graph::DotAxes axes(*key(node));
    unfused += repeats * bytes.shared / threads() / reading_rate(bytes.shared / threads());
    reading_per_block += repeats * bytes.shared / reading_rate(bytes.shared);
    largest_shared = std::max(largest_shared, bytes.shared);
    if (repeats * cycles > heaviest_ && bytes.shared > 0) {
      heaviest_ = repeats * cycles;
      const graph::Split& split = member.split;
      const std::int64_t length = split.results[0] == graph::kPartial ? axes.k
                                  : split.operands[0] >= 0            ? axes.m
                                                                      : axes.n;
      product_rows_per_row = static_cast<double>(length) / rows_;
    }
  }

  // A value from outside that several products read comes from memory once, if a block of it stays
  // in cache between them: the data of a regression, for its value and its gradient.
  void add_rereads(const Region& region, const Division& division) {
    graph::NodeMap<int> reads;
    for (const Tensor& node : region.members) {
      for (std::size_t i = 0; node->op == Op::Dot && i < 2; ++i) {
        const Tensor source = origin_of(node->inputs[i]).node;
        if (division.member(node)->split.operands[i] < 0 || division.member(source) != nullptr ||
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

  // A chain does store what a product takes from it, and only blocks keep that in cache.
  void add_stored_operands(const Tensor& dot, const Division& division) {
    for (std::size_t i = 0; i < 2; ++i) {
      const Tensor source = origin_of(dot->inputs[i]).node;
      if (!graph::is_elementwise(source->op) || division.member(source) == nullptr) continue;
      const double bytes = bytes_of(source.spec());
      unfused += transfer(bytes) - bytes / threads() / kCacheBytesPerCycle;
    }
  }

  // A loop packs its weights once, but not a part of them that moves from block to block.
  void add_repacking(const Tensor& dot, const Division& division) {
    const Tensors& parameters = division.graph().graph.parameters;
    const Tensor source = origin_of(dot->inputs[1]).node;
    if (division.member(dot)->split.operands[1] < 0 ||
        std::none_of(parameters.end() - machine_.invariants, parameters.end(),
                     [&](const Tensor& parameter) { return parameter.is(source); }))
      return;
    repacking += 2 * transfer(bytes_of(dot->inputs[1].spec()));
  }

  // Values that each fit in the cache still leave it if many wait at once, as the residuals of a
  // loop that was written out step by step do.
  void add_waiting_values(const Region& region, const Division& division) {
    graph::NodeSet waiting;
    double small = 0;
    double large = 0;
    double most_small = 0;
    for (auto node = region.members.rbegin(); node != region.members.rend(); ++node) {
      if (waiting.erase(key(*node)) > 0)
        (fits(bytes_of(node->spec())) ? small : large) -= bytes_of(node->spec());
      for (const Tensor& input : (*node)->inputs) {
        const Tensor source = origin_of(input).node;
        const Member* member = division.member(source);
        if (member == nullptr || source->op == Op::Scan || member->split.results[0] < 0) continue;
        const double own = bytes_of(source.spec());
        if (waiting.insert(key(source)).second) (fits(own) ? small : large) += own;
      }
      most_small = std::max(most_small, small);
      most_waiting = std::max(most_waiting, small + large);
    }
    unfused += transfer(most_small) - most_small / threads() / kCacheBytesPerCycle;
  }

  bool fits(double bytes) const {
    return 2 * bytes <= threads() * static_cast<double>(machine_.cache_bytes);
  }

  // For bytes that all threads share out, as they go to or come from wherever they fit.
  double transfer(double bytes) const {
    if (fits(bytes)) return bytes / threads() / kCacheBytesPerCycle;
    return std::ldexp(bytes / threads() / kMemoryBytesPerCycle, 2 * machine_.frugality);
  }

  double reading_rate(double weight_bytes) const {
    return 2 * weight_bytes <= static_cast<double>(machine_.cache_bytes) ? kCacheBytesPerCycle
                                                                         : kMemoryBytesPerCycle;
  }

  double work = 0;
  // That of the nodes in loops' bodies that are not cut.
  double work_in_every_block = 0;
  double kernels = 0;
  double unfused = 0;
  double inner_traffic = 0;
  double bytes_per_row = 0;
  double reading_per_block = 0;
  double largest_shared = 0;
  double repacking = 0;
  double most_waiting = 0;
  double product_rows_per_row = 0;

 private:
  double threads() const { return machine_.threads; }

  void add_scan(const Tensor& node, const Member& member, double repeats) {
    for (std::size_t i = 0; i < node->results.size(); ++i) {
      if (member.split.results[i] < 0) continue;
      bytes_per_row += bytes_of(node->results[i]) / rows_;
      unfused += repeats * transfer(bytes_of(node->results[i]));
    }
    for (const Tensor& inner : member.body->graph().nodes) {
      const double steps = repeats * static_cast<double>(node->attributes.scan.length);
      if (const Member* divided = member.body->member(inner)) {
        add(inner, *divided, steps);
      } else {
        const double cycles = cycles_of(inner);
        work_in_every_block += steps * cycles;
        unfused += steps * std::min(cycles, cycles / threads() + kCyclesToSynchronise);
      }
    }
  }

  const Machine& machine_;
  double rows_;
  double heaviest_ = 0;
};

// Blocks fill part of the cache, unless products need more rows; threads get equal numbers.
std::int64_t choose_blocks(const Survey& survey, std::int64_t rows, const Machine& machine) {
  const auto cache = static_cast<double>(machine.cache_bytes);
  double block_rows = std::max(1.0, cache / 4 / std::max(survey.bytes_per_row, 1.0));
  if (survey.product_rows_per_row > 0) {
    const double wanted =
        survey.largest_shared <= cache ? kRowsForCachedWeights : kRowsForLargeWeights;
    block_rows = std::max(block_rows, wanted / survey.product_rows_per_row);
  }
  block_rows = std::max(1.0, std::ldexp(block_rows, -machine.frugality));
  const double each = std::ceil(static_cast<double>(rows) / machine.threads / block_rows);
  return std::min(rows, static_cast<std::int64_t>(each) * machine.threads);
}

}  // namespace

double cycles_of(const Tensor& node) {
  if (node->op == Op::Dot)
    return static_cast<double>(graph::DotAxes(*key(node)).flops()) / kFlopsPerCycle;
  if (node->op == Op::Scan) {
    double step = 0;
    for (const Tensor& inner : graph::sorted_nodes(node->attributes.bodies[0]->results)) {
      step += cycles_of(inner);
    }
    return step * static_cast<double>(node->attributes.scan.length);
  }
  if (node->inputs.empty() || graph::is_view(node->op) || node->op >= Op::Cond) return 0;
  if (const std::int64_t terms = graph::window_terms(*key(node)); terms > 0) {
    return static_cast<double>(terms) / kElementsPerCycle;
  }
  const bool reads_more = node->op == Op::Reduce || node->op == Op::ArgMax;
  const Tensor& largest = node->op == Op::Scatter ? node->inputs[2]
                          : reads_more            ? node->inputs[0]
                                                  : node;
  return static_cast<double>(largest.size()) / kElementsPerCycle;
}

bool is_mostly_shared(const Tensor& node, const Member& member, const Machine& machine) {
  if (node->op != Op::Dot && node->op != Op::Scatter) return false;
  const Bytes bytes = bytes_touched(node, member.split);
  return bytes.shared * machine.threads > bytes.cut &&
         bytes.shared > static_cast<double>(machine.cache_bytes) / 16;
}

void estimate(Region& region, const Division& division, const Machine& machine) {
  Survey survey(machine, division.rows());
  for (const Tensor& node : region.members) {
    survey.add(node, *division.member(node), 1);
    if (node->op != Op::Dot) continue;
    survey.add_stored_operands(node, division);
    survey.add_repacking(node, division);
  }
  survey.add_rereads(region, division);
  survey.add_waiting_values(region, division);
  region.blocks = choose_blocks(survey, division.rows(), machine);
  const double rounds = std::ceil(static_cast<double>(region.blocks) / machine.threads);

  double fused = (machine.threads > 1 ? kCyclesToSynchronise : 0) + survey.inner_traffic +
                 rounds * survey.work / static_cast<double>(region.blocks) +
                 rounds * survey.work_in_every_block + survey.repacking +
                 (rounds - 1) * survey.kernels * kCyclesToStartKernel;
  // Products read their weights while they compute, so only part of that time is lost.
  fused += survey.reading_per_block * (1 + (rounds - 1) / 4);
  double bytes_saved = survey.most_waiting * (1 - 1 / rounds);
  for (const Cut& cut : region.exports) {
    const Tensor& node = cut.node;
    const double bytes = bytes_of(node->results.empty() ? node->spec : node->results[cut.result]);
    // Each thread clears its share of a sum, and the shares are then added up.
    fused += cut.place >= 0 ? survey.transfer(bytes)
                            : std::min(machine.threads, 2) * bytes / kMemoryBytesPerCycle;
    // A weight's gradient brings a share for each further thread, and two packed copies.
    bytes_saved -= cut.place >= 0 ? bytes : (machine.threads + 1) * bytes;
  }
  // Memory settles a tie, so that similar programs get similar plans.
  if (!survey.fits(bytes_saved)) fused -= kTie * survey.work / machine.threads;
  const bool is_futile =
      region.blocks == 1 || is_one_kernel(region) || exports_windows(region, division);
  region.cycles_saved = is_futile ? 0 : survey.unfused - fused;
}

}  // namespace steppe::compile
