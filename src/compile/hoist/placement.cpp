#include "compile/hoist/placement.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "graph/primitives/dot.h"
#include "graph/primitives/quantised_dot.h"
#include "graph/vectorize.h"
#include "system/machine.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::NodeSet;
using graph::Op;
using graph::part_of;
using graph::Source;

bool can_be_stacked(const Tensor& x) { return x.size() > 0 && x.rank() < kMaxRank; }

// Whether `x` is rows scattered into zeros, as a table's gradient is. Its sum over the steps is
// then one Scatter, and needs no stack of tables.
bool is_sum_of_rows(Tensor x) {
  while (x->op == Op::Scatter && x->attributes.fold == Op::Add) x = x->inputs[0];
  return graph::is_zeros(x);
}

double total_bytes(const Tensors& values) {
  double total = 0;
  for (const Tensor& value : values) total += static_cast<double>(value.spec().bytes());
  return total;
}

// For a product with few rows, its invariant operand. Otherwise empty.
Tensor weights_of(const Tensor& node, const graph::LoopDependence& dependence,
                  const HoistingCosts& costs) {
  if (node->op != Op::Dot || node->inputs.size() != 2) return {};
  const graph::DotAxes axes(*key(node));
  for (const int side : {1, 0}) {
    if (dependence.source_of(node->inputs[side]) == Source::Invariants &&
        static_cast<double>(side == 1 ? axes.m : axes.n) < costs.enough_rows)
      return node->inputs[side];
  }
  return {};
}

class Placer {
 public:
  Placer(const graph::ScanParts& scan, const HoistingCosts& costs)
      : scan_(scan),
        costs_(costs),
        dependence_(scan, must_stay_in_loop),
        uses_(graph::count_uses(dependence_.nodes(), scan.body.results)) {
    for (const Tensor& sum : part_of(scan.body.results, scan.layout.first_sum()))
      note_small_products(sum, 0);
    for (const Tensor& node : dependence_.nodes()) {
      const Source source = dependence_.source_of(node);
      gains_[key(node)] = source == Source::Carries ? gain_afterwards(node) : gain_beforehand(node);
    }
  }

  std::optional<Placement> run() {
    const Tensors& results = scan_.body.results;
    for (const Tensor& carry : part_of(results, 0, scan_.layout.carries))
      in_loop_.insert(key(carry));
    const Tensors outputs = part_of(results, scan_.layout.carries);
    for (const Tensor& output : outputs) note_output(output);
    // From the results back, so that a node's users are placed before it is.
    std::for_each(dependence_.nodes().rbegin(), dependence_.nodes().rend(),
                  [&](const Tensor& node) { place(node); });
    for (const Tensor& output : outputs) {
      if (late_.contains(key(output))) placement_.leaving.insert(key(output));
    }
    return pays() ? std::optional(std::move(placement_)) : std::nullopt;
  }

 private:
  double gain_of(const Tensor& node) const { return gains_.at(key(node)); }
  bool is_early(const Tensor& node) const {
    return dependence_.source_of(node) != Source::Carries && gain_of(node) >= 0;
  }
  static double own_elements(const Tensor& node) {
    return graph::is_view(node->op) ? 0 : static_cast<double>(node.size());
  }

  // Whether the term of a sum holds a product of a few short rows, as the gradient of a tiny cell's
  // weights does. After the loop that is one deep product, and only its operands are stacked.
  bool note_small_products(const Tensor& term, int depth) {
    constexpr std::int64_t kMostInAnOperand = 256, kDeepest = 4;
    if (uses_.at(key(term)) > 1 || depth > kDeepest || is_half(term.dtype())) return false;
    bool has_one = false;
    if (term->op == Op::Dot) {
      has_one = term->inputs.size() == 2 &&
                static_cast<double>(graph::DotAxes(*key(term)).k) < costs_.enough_rows &&
                std::max(term->inputs[0].size(), term->inputs[1].size()) <= kMostInAnOperand;
    } else if (term->op == Op::Add || term->op == Op::Concat || term->op == Op::Pad ||
               term->op == Op::Reshape || term->op == Op::Transpose) {
      for (const Tensor& input : term->inputs) has_one |= note_small_products(input, depth + 1);
    }
    if (has_one) summed_at_once_.insert(key(term));
    return has_one;
  }

  // The gain of running the node before the loop. Its inputs must move with it, so their losses
  // count too.
  double gain_beforehand(const Tensor& node) const {
    if (dependence_.source_of(node) == Source::Invariants || node->op == Op::Parameter) return 0;
    double gain =
        graph::is_view(node->op) ? 0 : saving_of(node, dependence_, costs_) - own_elements(node);
    for (const Tensor& input : node->inputs) gain += std::min(gain_of(input), 0.0);
    return gain;
  }

  // The gain of running the node after the loop. An input can move only with all its users, so it
  // adds its gain to the node's if the node is its only user.
  double gain_afterwards(const Tensor& node) const {
    if (node->op == Op::Parameter || must_stay_in_loop(node, dependence_) ||
        dependence_.leads_to_carry(node))
      return -1;
    double gain = saving_of(node, dependence_, costs_), stacked = own_elements(node);
    if (summed_at_once_.contains(key(node))) gain += std::exchange(stacked, 0);
    for (const Tensor& input : node->inputs) {
      if (gain_of(input) < 0) {
        stacked = std::max(stacked, static_cast<double>(input.size()));
      } else if (!is_early(input) && uses_.at(key(input)) == 1) {
        gain += gain_of(input);
      }
    }
    return gain - stacked;
  }

  // Decides where a y or a sum is completed. Stacking a small value is no slower than adding it up,
  // and one stack serves all its uses.
  void note_output(const Tensor& output) {
    const bool is_free_to_leave =
        can_be_stacked(output) && dependence_.source_of(output) != Source::Invariants;
    if (is_free_to_leave &&
        (is_early(output) || static_cast<double>(output.size()) <= costs_.start)) {
      placement_.leaving.insert(key(output));
      wanted_late_.insert(key(output));
    } else if (!is_free_to_leave || gain_of(output) < 0) {
      in_loop_.insert(key(output));
    }
  }

  void place(const Tensor& node) {
    const bool loop_needs_it = in_loop_.contains(key(node));
    const bool is_wanted_late = wanted_late_.contains(key(node));
    const Source source = dependence_.source_of(node);
    if (source != Source::Carries && !loop_needs_it && !is_wanted_late) {
      if (source == Source::Xs) note_move(node);
      return;
    }
    const bool shares_start = costs_.shares_starts && graph::is_elementwise(node->op);
    if (shares_start && loop_needs_it && !is_early(node)) kernel_shapes_.insert(node.shape());
    const bool is_free =
        graph::is_view(node->op) || (shares_start && kernel_shapes_.contains(node.shape()));
    if (is_early(node) && source == Source::Xs) note_move(node);
    if (is_early(node) && !(is_free && loop_needs_it)) {
      if (loop_needs_it && source == Source::Xs && node->op != Op::Parameter)
        placement_.new_xs.push_back(node);
      return;
    }
    const bool is_late = !loop_needs_it && gain_of(node) >= 0;
    if (is_late) {
      late_.insert(key(node));
      note_move(node);
      placement_.has_late_sums |= node->op == Op::Dot || node->op == Op::Scatter;
    } else if (is_wanted_late && !is_early(node)) {
      placement_.new_ys.push_back(node);
    }
    for (const Tensor& input : node->inputs) (is_late ? wanted_late_ : in_loop_).insert(key(input));
  }

  void note_move(const Tensor& node) {
    moves_work_ |= !node->inputs.empty() && !graph::is_view(node->op);
    if (const Tensor weights = weights_of(node, dependence_, costs_))
      unread_bytes_ += total_bytes({weights});
  }

  bool pays() const {
    constexpr double kFreeBytes = 1 << 20;
    const graph::ScanLayout& layout = scan_.layout;
    // With nothing stacked, there is no axis of steps to work along.
    if (!moves_work_ || (layout.xs == 0 && placement_.new_ys.empty())) return false;
    const double own =
        total_bytes(part_of(scan_.body.parameters, layout.carries, layout.first_invariant())) +
        total_bytes(part_of(scan_.body.results, layout.carries, layout.first_sum()));
    const double more = total_bytes(placement_.new_xs) + total_bytes(placement_.new_ys);
    return (more - unread_bytes_) / costs_.most_growth <= own ||
           more * static_cast<double>(layout.length) <= kFreeBytes;
  }

  const graph::ScanParts& scan_;
  const HoistingCosts& costs_;
  const graph::LoopDependence dependence_;
  const graph::NodeMap<int> uses_;
  // What a step gains if the node leaves the loop. Negative where the node had better stay, or
  // must.
  graph::NodeMap<double> gains_;
  NodeSet in_loop_, wanted_late_, late_, summed_at_once_;
  std::set<Shape> kernel_shapes_;
  bool moves_work_ = false;
  // The bytes of the weights that a step no longer reads.
  double unread_bytes_ = 0;
  Placement placement_;
};

}  // namespace

HoistingCosts HoistingCosts::of_cpu(const system::Rates& rates) {
  // An op outside the loop has two operands and a result in float32, each of which is written to
  // memory and read back.
  constexpr double kBytesOfAnElement = 3 * 2 * 4;
  // A product runs near its peak once its arithmetic takes this many times as long as reading its
  // weights from the second-level cache. With AVX-512, where it was timed, that is from 12 rows on.
  constexpr double kArithmeticOverReading = 4.5;
  return {.start = rates.kernel_start * rates.memory_bytes / kBytesOfAnElement,
          .shares_starts = false,
          .fewest_steps = 8,
          .enough_rows = kArithmeticOverReading * (4 / rates.second_bytes) / (2 / rates.flops),
          .most_growth = 4};
}

// A launch takes longer than all the arithmetic of a recurrent step.
HoistingCosts HoistingCosts::of_gpu() {
  return {.start = INFINITY,
          .shares_starts = true,
          .fewest_steps = 0,
          .enough_rows = 0,
          .most_growth = INFINITY};
}

bool can_leave_loop(const Tensor& node) {
  return node->op == Op::Constant || node->op == Op::Iota ||
         ((node->op != Op::Scatter || is_sum_of_rows(node)) && graph::takes_leading_axis(node) &&
          can_be_stacked(node) && std::ranges::all_of(node->inputs, can_be_stacked));
}

// A quantised product takes one matrix of weights for all its rows, so they must be invariants.
bool must_stay_in_loop(const Tensor& node, const graph::LoopDependence& dependence) {
  const auto varies = [&](const Tensor& x) {
    return dependence.source_of(x) != Source::Invariants;
  };
  return !can_leave_loop(node) || (graph::is_quantised_dot(*key(node)) &&
                                   std::ranges::any_of(part_of(node->inputs, 1), varies));
}

double saving_of(const Tensor& node, const graph::LoopDependence& dependence,
                 const HoistingCosts& costs) {
  const Tensor weights = weights_of(node, dependence, costs);
  return costs.start + (weights ? static_cast<double>(weights.size()) : 0);
}

std::optional<Placement> place_nodes(const graph::ScanParts& scan, const HoistingCosts& costs) {
  return Placer(scan, costs).run();
}

}  // namespace steppe::compile
