// Rematerialisation. A value that waits long for its next use, as a forward value does for the
// backward pass, takes memory all that time. Where it comes cheaply from values that wait anyway,
// it is dropped and computed again: an activation from its input, a dropout mask from its key,
// attention's scores from the queries and keys.
//
// Waits are measured in cycles. That alone would keep the scores of a model that is mostly
// attention, since everything else is short beside them. So a first round measures in layers the
// waits of values that are too large to keep.
#include <algorithm>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "compile/rows/cost_model.h"
#include "graph/primitives/dot.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

// A wait is long if it takes this many times what making the value again would.
constexpr double kLongWait = 2;
// A value that comes from no cheap product must also wait for this share of the program's time. Few
// values can be in shorter waits at once, so those take little memory.
constexpr double kLongShare = 0.02;
constexpr double kCyclesPerElement = 2.5;
// An operand that is this many times smaller than the dropped value, such as a row's sum, is kept
// for it.
constexpr std::int64_t kMuchSmaller = 8;
// The most ops that are run again for one value.
constexpr int kMaxOps = 32;
// The deepest product that is cheap, unless memory is short.
constexpr std::int64_t kMaxDepth = 256;
// A product with shared weights is cheap only if it widens its rows this much, as logits do.
constexpr std::int64_t kLeastWidening = 16;
// Recomputing from more large values than this costs more than keeping the result. Without the
// limit, a long series of residual sums would be added up again.
constexpr std::size_t kMaxLargeReads = 2;

// The largest result of a cheap product that is kept, in caches: for each matrix of its batch, or
// in all where row blocks only bound memory.
constexpr std::int64_t kMostCachesAMatrix = 2;
constexpr std::int64_t kMostCachesToKeep = 64;

// The unit in which waits are measured. Layers counts the loops and products on the longest path to
// a node, except cheap products and the products that use their results. A value that waits for
// more than one layer has waited through a further layer and its gradient.
enum class Clock : std::uint8_t { Cycles, Layers };

// When a value is computed and used, by the clock.
struct Life {
  // When the node starts, by the clock.
  double start = 0;
  double last_use = 0;
  // When the value's last long wait ends, or 0 if it has none.
  double last_return = 0;
  double long_wait = 0;
  double cycles_per_element = kCyclesPerElement;
  // Whether an Equal or the caller takes the value. It is then kept, since a recomputed value may
  // differ in its last bits.
  bool is_compared = false;
  bool is_dropped = false;
  // While rewriting: the newest copy, and when that was last used.
  Tensor copy;
  double copy_used = 0;
};

bool is_pressed(const Target& target) { return target.cost_model->is_short_of_memory(target); }

bool is_cheap(const Tensor& node, const Target& target) {
  if (node->op != Op::Dot) return graph::is_elementwise(node->op);
  const graph::DotAxes axes(*key(node));
  if (target.memory_pressure > 1) return 2 * axes.k <= axes.n;
  const bool widens = axes.batch_axes > 0 || axes.n >= kLeastWidening * axes.k;
  return axes.k <= kMaxDepth && axes.expands() && (widens || is_pressed(target));
}

// The limit is for each matrix, since row blocks keep a batch of smaller matrices in the cache from
// the forward pass to the backward one.
bool is_too_large_product(const Tensor& node, const Target& target) {
  if (node->op != Op::Dot || !is_cheap(node, target)) return false;
  const std::int64_t caches = target.only_bounds_memory
                                  ? kMostCachesToKeep
                                  : kMostCachesAMatrix * graph::DotAxes(*key(node)).batch;
  return node.spec().bytes() > caches * (target.cache_bytes >> target.memory_pressure);
}

// The pass changes nothing unless it saves this many bytes. Less would have stayed in the caches.
std::int64_t least_saving(const Target& target) {
  return 8 * (target.cache_bytes >> target.memory_pressure);
}

// Making small values again saves nothing.
bool is_worth_dropping(const Tensor& node, const Target& target) {
  return is_cheap(node, target) && node.spec().bytes() >= target.cache_bytes / 16;
}

graph::Graph only_in_bodies(Rewriter& rewriter, const Target& target) {
  const auto in_body = [&](const graph::Graph& body) { return recompute(body, target); };
  return rewriter.run([&](const Tensor& node) { return rewriter.copy(node, in_body); });
}

class Recomputation {
 public:
  Recomputation(const graph::Graph& graph, const Target& target, Clock clock)
      : graph_(graph), target_(target), clock_(clock), rewriter_(graph) {}

  // Drops only values of at least `least_size` elements.
  graph::Graph run(std::int64_t least_size) {
    measure_lives();
    std::int64_t saved = 0;
    for (const Tensor& node : rewriter_.nodes()) {
      if (element_count(node->spec.shape) >= least_size) saved += try_to_drop(node);
    }
    if (saved < least_saving(target_))
      return clock_ == Clock::Cycles ? only_in_bodies(rewriter_, target_) : graph_;
    return rewriter_.run([&](const Tensor& node) {
      Life& life = lives_[key(node)];
      Tensors inputs = rewriter_(node->inputs);
      if (!graph::is_view(node->op)) {
        for (std::size_t i = 0; i < inputs.size(); ++i)
          inputs[i] = fetch(node->inputs[i], life.start);
      }
      const auto in_body = [&](const graph::Graph& body) { return recompute(body, target_); };
      life.copy_used = life.start + duration_of(node);
      const bool enters = clock_ == Clock::Cycles && !node->attributes.bodies.empty();
      return life.copy =
                 enters ? graph::record_like(node, std::move(inputs), with_bodies(node, in_body))
                        : graph::record_like(node, std::move(inputs));
    });
  }

 private:
  static Tensor under_views(Tensor value) {
    while (graph::is_view(value->op)) value = value->inputs[0];
    return value;
  }

  bool is_cheap(const Tensor& node) const { return compile::is_cheap(node, target_); }

  double duration_of(const Tensor& node) {
    if (clock_ == Clock::Cycles) return cycles_of(node);
    const auto comes_cheaply = [&](const Tensor& input) {
      return lives_[key(under_views(input))].cycles_per_element > kCyclesPerElement;
    };
    return node->op == Op::Scan || (node->op == Op::Dot && !is_cheap(node) &&
                                    std::ranges::none_of(node->inputs, comes_cheaply));
  }

  double layers_before(const Tensor& node) {
    double layers = 0;
    for (const Tensor& input : node->inputs) {
      const Tensor source = under_views(input);
      layers = std::max(layers, lives_[key(source)].start + duration_of(source));
    }
    return layers;
  }

  void measure_lives() {
    double total = 0;
    for (const Tensor& node : rewriter_.nodes()) total += cycles_of(node);
    double now = 0;
    const auto use = [&](const Tensor& value) -> Life& {
      Life& life = lives_[key(under_views(value))];
      if (now - life.last_use > life.long_wait) life.last_return = now;
      life.last_use = std::max(life.last_use, now);
      return life;
    };
    for (const Tensor& node : rewriter_.nodes()) {
      if (graph::is_view(node->op)) continue;
      if (clock_ == Clock::Layers) now = layers_before(node);
      Life own{.start = now};
      const auto elements =
          static_cast<double>(std::max<std::int64_t>(element_count(node->spec.shape), 1));
      for (const Tensor& input : node->inputs) {
        Life& life = use(input);
        if (node->op == Op::Equal) life.is_compared = true;
        if (graph::is_elementwise(node->op) && under_views(input).size() == node.size()) {
          own.cycles_per_element = std::max(own.cycles_per_element, life.cycles_per_element);
        }
      }
      if (node->op == Op::Dot && is_cheap(node))
        own.cycles_per_element += cycles_of(node) / elements;
      own.last_use = now += duration_of(node);
      own.long_wait = kLongWait * own.cycles_per_element * elements;
      if (own.cycles_per_element == kCyclesPerElement)
        own.long_wait = std::max(own.long_wait, kLongShare * total);
      if (clock_ == Clock::Layers) own.long_wait = 1;
      lives_[key(node)] = own;
    }
    for (const Tensor& result : graph_.results) use(result).is_compared = true;
  }

  // Returns the bytes that no longer wait.
  std::int64_t try_to_drop(const Tensor& value) {
    const Life& life = lives_[key(value)];
    if (life.last_return == 0 || life.is_compared || !is_worth_dropping(value, target_)) return 0;
    Tensors ops{value};
    std::int64_t newly_kept = 0;
    graph::NodeSet large_reads;
    for (std::size_t i = 0; i < ops.size(); ++i) {
      for (const Tensor& input : key(ops[i])->inputs) {
        const Tensor source = under_views(input);
        // A function of a weight, such as its 16-bit copy, is kept, since all rows and all uses
        // share it.
        if (source->op == Op::Parameter && source.spec().bytes() >= value.spec().bytes() &&
            ops[i]->op != Op::Dot)
          return 0;
        const Life& other = lives_[key(source)];
        const bool waits_anyway =
            !other.is_dropped && other.last_use + life.long_wait >= life.last_return;
        if (waits_anyway && source.size() >= value.size()) large_reads.insert(key(source));
        const auto is_source = [&](const Tensor& op) { return op.is(source); };
        if (source->inputs.empty() || waits_anyway ||
            std::any_of(ops.begin(), ops.end(), is_source))
          continue;
        const std::int64_t bytes = source.spec().bytes();
        if (!other.is_dropped && bytes * kMuchSmaller <= value.spec().bytes()) {
          newly_kept += bytes;
        } else if (is_cheap(source) && ops.size() < kMaxOps &&
                   !(other.is_compared && other.last_return > 0)) {
          ops.push_back(source);
        } else {
          return keep_narrow_form(value);
        }
      }
    }
    if (newly_kept >= value.spec().bytes()) return 0;
    if (large_reads.size() > kMaxLargeReads && !is_pressed(target_)) return keep_narrow_form(value);
    for (const Tensor& op : ops) lives_[key(op)].is_dropped = true;
    for (const Tensor& op : ops) {
      for (const Tensor& input : op->inputs) {
        Life& source = lives_[key(under_views(input))];
        source.last_use = std::max(source.last_use, life.last_return);
      }
    }
    return value.spec().bytes() - newly_kept;
  }

  // A float that was only widened waits in its narrow form.
  std::int64_t keep_narrow_form(const Tensor& value) {
    const Tensor source = under_views(value->inputs[0]);
    const std::int64_t saved = value.spec().bytes() - source.spec().bytes();
    if (value->op != Op::Cast || saved <= 0) return 0;
    Life& life = lives_[key(value)];
    life.is_dropped = true;
    lives_[key(source)].last_use = std::max(lives_[key(source)].last_use, life.last_return);
    return saved;
  }

  // The value for a use at this time: its newest copy if that is recent, and else a new one.
  Tensor fetch(const Tensor& value, double now) {
    if (!lives_[key(under_views(value))].is_dropped) return rewriter_(value);
    if (graph::is_view(value->op)) return graph::record_like(value, {fetch(value->inputs[0], now)});
    Life& life = lives_[key(value)];
    if (now - life.copy_used > life.long_wait) {
      Tensors inputs;
      for (const Tensor& input : value->inputs) inputs.push_back(fetch(input, now));
      life.copy = graph::record_like(value, std::move(inputs));
    }
    life.copy_used = std::max(life.copy_used, now);
    return life.copy;
  }

  const graph::Graph& graph_;
  const Target& target_;
  Clock clock_;
  Rewriter rewriter_;
  graph::NodeMap<Life> lives_;
};

}  // namespace

graph::Graph recompute(const graph::Graph& graph, const Target& target) {
  Shape sizes;
  Rewriter rewriter(graph);
  double bytes = 0;
  for (const Tensor& node : rewriter.nodes()) {
    if (is_too_large_product(node, target)) sizes.push_back(node.size());
    if (is_worth_dropping(node, target)) bytes += static_cast<double>(node.spec().bytes());
  }
  if (bytes < static_cast<double>(least_saving(target))) return only_in_bodies(rewriter, target);
  // The round by layers comes first. Coming second, it would not share the copies that the round by
  // cycles has made.
  const graph::Graph bounded =
      sizes.empty() ? graph
                    : Recomputation(graph, target, Clock::Layers).run(std::ranges::min(sizes));
  return Recomputation(bounded, target, Clock::Cycles).run(0);
}

}  // namespace steppe::compile
