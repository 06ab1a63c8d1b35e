// An op on a few numbers costs as much to start as one on a hundred. So a loop over tiny values
// keeps only what leads from one carry to the next. What needs no carry is done beforehand for all
// steps at once, and what no carry needs, afterwards. On a GPU, where each launch costs more than a
// recurrent step's arithmetic, that goes for loops of any size.
#include <algorithm>
#include <set>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "compile/sum_steps.h"
#include "graph/prim.h"
#include "graph/scan_parts.h"
#include "graph/vectorize.h"

namespace steppe::compile {
namespace {

using graph::Graph;
using graph::joined;
using graph::key;
using graph::NodeSet;
using graph::Op;
using graph::part_of;
using graph::ScanParts;

constexpr std::int64_t kTinyElements = 16;
constexpr std::int64_t kFewestSteps = 8;
// What more is stacked may take this much, or a few times what the loop stacks anyway.
constexpr double kFreeBytes = 1 << 20;
constexpr double kMostGrowth = 4;

bool is_tiny(const Tensor& x) {
  return x.size() > 0 && x.size() <= kTinyElements && x.rank() < kMaxRank && !is_half(x.dtype());
}

enum class Reach : std::uint8_t { TinyValues, Everything };

bool can_be_stacked(const Tensor& x, Reach reach) {
  return reach == Reach::TinyValues ? is_tiny(x) : x.size() > 0 && x.rank() < kMaxRank;
}

// As a table's gradient is. Its sum over the steps is one Scatter, and not a stack of tables.
bool is_sum_of_rows(Tensor x) {
  while (x->op == Op::Scatter && x->attributes.fold == Op::Add) x = x->inputs[0];
  return graph::is_zeros(x);
}

bool can_leave_loop(const Tensor& node, Reach reach) {
  if (reach == Reach::Everything) {
    const auto fits = [&](const Tensor& x) { return can_be_stacked(x, reach); };
    return node->op == Op::Constant || node->op == Op::Iota ||
           ((node->op != Op::Scatter || is_sum_of_rows(node)) && graph::takes_leading_axis(node) &&
            fits(node) && std::ranges::all_of(node->inputs, fits));
  }
  const bool is_plain =
      graph::is_elementwise(node->op) || graph::is_view(node->op) || node->op == Op::Reduce;
  return node->op == Op::Constant ||
         (is_plain && is_tiny(node) && std::ranges::all_of(node->inputs, is_tiny));
}

double bytes_of(const Tensors& values) {
  double total = 0;
  for (const Tensor& value : values) total += static_cast<double>(value.spec().bytes());
  return total;
}

// Sorts the body's nodes into those before the loop, in it and after it.
class Slimming {
 public:
  Slimming(const ScanParts& scan, Reach reach)
      : reach_(reach),
        scan_(scan),
        layout_(scan.layout),
        nodes_(graph::sorted_nodes(scan.body.results)),
        given_(part_of(scan.body.parameters, layout_.carries)),
        carries_(part_of(scan.body.results, 0, layout_.carries)) {
    find_early();
    find_late();
  }

  bool pays() const {
    // With nothing stacked, there is no axis of steps to work along.
    if (layout_.xs == 0 && new_ys_.empty()) return false;
    const auto is_work = [&](const Tensor& node) {
      return !node->inputs.empty() && !graph::is_view(node->op) &&
             (early_.contains(key(node)) || late_.contains(key(node)));
    };
    const double stacked =
        bytes_of(joined(part_of(given_, 0, layout_.xs),
                        part_of(scan_.body.results, layout_.carries, layout_.first_sum())));
    const double more = bytes_of(new_xs_) + bytes_of(new_ys_);
    return std::ranges::any_of(nodes_, is_work) &&
           (reach_ == Reach::Everything || more <= kMostGrowth * stacked ||
            more * static_cast<double>(layout_.length) <= kFreeBytes);
  }

  Tensors record() const {
    const Tensors& results = scan_.body.results;
    Tensors ys = new_ys_, sums, leaving;
    for (int i = layout_.carries; i < results.size(); ++i)
      (leaves(results[i]) ? leaving : i < layout_.first_sum() ? ys : sums).push_back(results[i]);

    const Tensors looped = graph::record_scan(
        {joined(part_of(scan_.operands, 0, layout_.carries), for_all_steps(new_xs_, {}, {}),
                part_of(scan_.operands, layout_.carries)),
         {layout_.length, layout_.reverse, layout_.carries,
          layout_.xs + static_cast<int>(new_xs_.size()), static_cast<int>(ys.size())},
         closed(joined(part_of(scan_.body.parameters, 0, layout_.carries), new_xs_, given_),
                joined(carries_, ys, sums))});
    const std::size_t end = layout_.carries + new_ys_.size();
    const std::uint64_t first_after = graph::next_node_id();
    const Tensors stacks = for_all_steps(leaving, new_ys_, part_of(looped, layout_.carries, end));

    Tensors found = part_of(looped, 0, layout_.carries);
    for (std::size_t i = found.size(), stack = 0, kept = end; i < results.size(); ++i) {
      found.push_back(leaves(results[i]) ? stacks[stack++] : looped[kept++]);
      if (!leaves(results[i]) || i < layout_.first_sum()) continue;
      found[i] =
          sum_steps(found[i], reach_ == Reach::Everything ? first_after : graph::next_node_id());
    }
    return found;
  }

 private:
  bool is_early(const Tensor& node) const { return early_.contains(key(node)); }
  // Whether a y or a sum is made after the loop, if only from a stack of itself.
  bool leaves(const Tensor& result) const {
    return can_be_stacked(result, reach_) && (!is_early(result) || stepwise_.contains(key(result)));
  }

  void find_early() {
    for (const Tensor& parameter : given_) early_.insert(key(parameter));
    for (const Tensor& x : part_of(given_, 0, layout_.xs)) stepwise_.insert(key(x));
    for (const Tensor& node : nodes_) {
      if (!can_leave_loop(node, reach_) ||
          !std::ranges::all_of(node->inputs, [&](const Tensor& x) { return is_early(x); }))
        continue;
      early_.insert(key(node));
      for (const Tensor& input : node->inputs) {
        if (stepwise_.contains(key(input))) stepwise_.insert(key(node));
      }
    }
  }

  // From the results back, so that a node's users are placed before it is.
  void find_late() {
    NodeSet in_loop, wanted_late;
    std::set<Shape> kernel_shapes;
    for (const Tensor& carry : carries_) in_loop.insert(key(carry));
    for (const Tensor& result : part_of(scan_.body.results, layout_.carries))
      (leaves(result) ? wanted_late : in_loop).insert(key(result));
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      const bool loop_needs_it = in_loop.contains(key(*node));
      const bool is_elementwise = graph::is_elementwise((*node)->op);
      if (reach_ == Reach::Everything && loop_needs_it && is_elementwise && !is_early(*node))
        kernel_shapes.insert(node->shape());
      // An op that can join one of the loop's kernels is cheaper there than stacked.
      const bool is_free =
          graph::is_view((*node)->op) || (is_elementwise && kernel_shapes.contains(node->shape()));
      if (is_early(*node) && !(is_free && loop_needs_it)) {
        if (loop_needs_it && stepwise_.contains(key(*node)) && !(*node)->inputs.empty())
          new_xs_.push_back(*node);
        continue;
      }
      const bool is_late = !loop_needs_it && can_leave_loop(*node, reach_);
      if (is_late) late_.insert(key(*node));
      if (!is_late && !is_early(*node) && wanted_late.contains(key(*node)))
        new_ys_.push_back(*node);
      for (const Tensor& input : (*node)->inputs)
        (is_late ? wanted_late : in_loop).insert(key(input));
    }
  }

  static Graph closed(const Tensors& boundary, const Tensors& results) {
    const Tensors parameters = graph::parameters_like(boundary);
    return {parameters, graph::Substitution(boundary, parameters).rebuild_all(results)};
  }

  // Stacks of the body's `values`, given stacks of some others.
  Tensors for_all_steps(const Tensors& values, const Tensors& known, const Tensors& stacks) const {
    if (values.empty()) return {};
    return graph::vectorize(closed(joined(known, given_), values),
                            joined(stacks, part_of(scan_.operands, layout_.carries)),
                            known.size() + layout_.xs);
  }

  const Reach reach_;
  const ScanParts& scan_;
  const graph::ScanLayout layout_;
  const Tensors nodes_;
  // The body's xs and invariants, and its next carries.
  const Tensors given_, carries_;
  // Of the early nodes, the stepwise ones depend on an x.
  NodeSet early_, stepwise_, late_;
  Tensors new_xs_, new_ys_;
};

// Whether no value since `first_id` is far larger than a stack of the loop's own would be.
bool stays_small(const Tensors& results, const ScanParts& scan, std::uint64_t first_id) {
  constexpr double kAlwaysSmall = 64 << 20, kMostTimes = 16;
  double own = 0;
  for (const Tensor& value : joined(part_of(scan.body.parameters, 0, scan.layout.first_invariant()),
                                    part_of(scan.body.results, 0, scan.layout.first_sum()))) {
    own = std::max(own, bytes_of({value}));
  }
  const double most =
      std::max(kAlwaysSmall, kMostTimes * own * static_cast<double>(scan.layout.length));
  const auto is_older = [&](const Tensor& node) { return node->id < first_id; };
  return std::ranges::all_of(graph::sorted_nodes(results, is_older), [&](const Tensor& node) {
    return is_older(node) || graph::is_view(node->op) || graph::has_several_results(node->op) ||
           bytes_of({node}) <= most;
  });
}

Graph slimmed(const Graph& graph, Reach reach) {
  const auto in_body = [reach](const Graph& body) { return slimmed(body, reach); };
  Rewriter rewriter(graph);
  return rewriter.run([&](const Tensor& node) -> Tensor {
    const graph::ScanLayout& layout = node->attributes.scan;
    const bool is_long = layout.length >= kFewestSteps && layout.carries > 0;
    if (node->op != Op::Scan || (reach == Reach::TinyValues && !is_long))
      return rewriter.copy(node, in_body);
    const ScanParts scan = graph::parts_of_scan(with_bodies(node, in_body), rewriter(node->inputs));
    const Slimming slimming(scan, reach);
    const std::uint64_t first_id = graph::next_node_id();
    Tensors results = slimming.pays() ? slimming.record() : Tensors();
    if (results.empty() || (reach == Reach::Everything && !stays_small(results, scan, first_id)))
      return rewriter.copy(node, [&](const Graph&) { return scan.body; });
    rewriter.replace_results(node, std::move(results));
    return {};
  });
}

}  // namespace

Graph slim_loops(const Graph& graph) { return slimmed(graph, Reach::TinyValues); }
Graph keep_to_recurrence(const Graph& graph) { return slimmed(graph, Reach::Everything); }

}  // namespace steppe::compile
