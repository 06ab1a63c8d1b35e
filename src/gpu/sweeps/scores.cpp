#include "gpu/sweeps/scores.h"

#include <algorithm>
#include <map>
#include <set>

#include "gpu/regions.h"
#include "gpu/sweeps/factors.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"

namespace steppe::gpu {
namespace {

using graph::joined;
using graph::key;
using graph::Op;

// A deeper product's tiles and sums would not fit in shared memory and registers.
constexpr std::int64_t kMostDepth = 256;
// These bound a kernel's text, and the search's recursion.
constexpr std::size_t kMostValues = 300;
constexpr std::size_t kMostFactors = kMaxRank - 4;
// A stored value of the scores' shape may have this size. A larger one is better computed in row
// blocks, together with the scores.
constexpr std::int64_t kMostStoredBytes = std::int64_t{256} << 20;

bool is_plain_product(const Tensor& node) {
  return node->op == Op::Dot && node->inputs.size() == 2 && is_float(node.dtype()) &&
         node.dtype() != DType::Float64;
}

// Replaces a Cumsum of ones, with which Keras writes its causal mask, by an iota. Returns an empty
// Tensor for any other value.
Tensor count_in_place_of(const Tensor& value) {
  if (value->op != Op::Cumsum || !is_integer(value.dtype()) ||
      graph::known_fill(value->inputs[0]) != 1.0) {
    return {};
  }
  Shape line(value.rank(), 1);
  const std::int64_t length = line[value->attributes.axis] = value.shape()[value->attributes.axis];
  const Tensor counts = prim::slice_axis(prim::iota(value.dtype(), length + 1), 0, 1, length);
  return prim::broadcast(prim::reshape(counts, line), value.shape());
}

class Search {
 public:
  Search(const Users& users, const Traits& traits, bool may_store)
      : users_(users), traits_(traits), may_store_(may_store) {}

  // With `narrowly`, each side is only the longest of its axes, and the others join the batch.
  std::optional<Scores> run(const Tensor& product, bool narrowly) {
    const graph::DotAxes axes(*key(product));
    const Shape& shape = product.shape();
    const std::array<int, 3> ends{axes.batch_axes, axes.batch_axes + axes.m_axes, product.rank()};
    Factors all = batch_ = f_.add(graph::part_of(shape, 0, ends[0]));
    for (const int side : {0, 1}) {
      const Shape lengths = graph::part_of(shape, ends[side], ends[side + 1]);
      const auto longest = std::ranges::max_element(lengths) - lengths.begin();
      for (int axis = 0; axis < std::ssize(lengths); ++axis) {
        const Factors own = f_.add({lengths[axis]});
        Factors& group = narrowly && axis != longest ? batch_ : sides_[side];
        group = joined(group, own);
        all = joined(all, own);
      }
    }
    if (!trace_back({product, all}) || frame(0).size() > kMostFactors) return {};
    // All factors have now been split, so the sweeps' shapes are known.
    for (const int side : {0, 1}) {
      const int first_own = static_cast<int>(f_.finest(batch_).size());
      scores_.axes[side] = {f_.lengths(frame(side)), first_own,
                            first_own + static_cast<int>(f_.finest(sides_[side]).size())};
    }
    for (const Use& use : uses_) scores_.totals.push_back(total_for(use));
    return std::move(scores_);
  }

 private:
  // One of the graph's values, and the factors along which it runs.
  struct Value {
    Tensor node;
    Factors factors;
  };
  // A stored operand of a product, with its views stripped.
  struct Operand {
    Value value;
    Factors depth;
  };
  // A fold or a product of scores, or the scores themselves if they must be stored.
  struct Use {
    Value result, term;
    int side = 0;
    std::optional<Operand> operand;
    bool folds_batch = false;
  };
  using Key = std::pair<std::uint64_t, Factors>;

  Key key_of(const Value& value) const { return {value.node->id, f_.finest(value.factors)}; }
  Factors frame(int side) const {
    return f_.finest(joined(batch_, sides_[side], sides_[1 - side]));
  }
  bool has_side(const Factors& factors, int side) const {
    return f_.has_any(factors, sides_[side]);
  }

  Value under_views(Value value) {
    for (;;) {
      if (value.node->op == Op::Cumsum) {
        Tensor& count = counts_[key(value.node)];
        if (!count) count = count_in_place_of(value.node);
        if (count) value.node = count;
      }
      const Op op = value.node->op;
      if (op != Op::Reshape && op != Op::Transpose && op != Op::Broadcast) return value;
      const std::optional<Factors> inner = f_.of_operand(value.node, value.factors);
      if (!inner) return value;
      value = {value.node->inputs[0], *inner};
    }
  }

  // Whether the sweep computes the value. Otherwise it reads the value from memory.
  bool is_made_in_tiles(const Value& value) const {
    const Tensor& node = value.node;
    if (!graph::is_elementwise(node->op) || runs_on_host(node, traits_)) return false;
    // The scores are not rounded, so their maximum must not be either.
    if (node->op == Op::Cast && node->attributes.provisional && node->inputs[0]->op == Op::Reduce)
      return true;
    return has_side(value.factors, 0) && has_side(value.factors, 1);
  }

  // Returns the operand of each side, if the value is a product that makes scores.
  std::optional<std::array<Operand, 2>> operands_of(const Value& value) {
    if (!is_plain_product(value.node) || !f_.has_all(value.factors, frame(0))) return {};
    const graph::DotAxes axes(*key(value.node));
    const int after_m = axes.batch_axes + axes.m_axes;
    const Shape& shape = value.node.shape();
    const auto batch = f_.of_axes(value.factors, shape, 0, axes.batch_axes);
    const auto m = f_.of_axes(value.factors, shape, axes.batch_axes, after_m);
    const auto n = f_.of_axes(value.factors, shape, after_m, value.node.rank());
    if (!batch || !m || !n || axes.k > kMostDepth) return {};
    for (const int side : {0, 1}) {
      if (has_side(joined(*batch, *m), 1 - side) || has_side(joined(*batch, *n), side)) continue;
      const Factors depth = f_.add({axes.k});
      std::array<Operand, 2> found;
      found[side] = {under_views({value.node->inputs[0], joined(*batch, *m, depth)}), depth};
      found[1 - side] = {under_views({value.node->inputs[1], joined(*batch, depth, *n)}), depth};
      return found;
    }
    return {};
  }

  // Walks back through the values that this one is computed from, and at each source calls `follow`
  // to walk forward through its users. Returns false if the scores cannot be swept.
  bool trace_back(const Value& given) {
    const Value value = under_views(given);
    if (!traced_.insert(key_of(value)).second) return true;
    if (traced_.size() > kMostValues) return false;
    if (operands_of(value)) {
      scores_.sources.push_back(value.node);
      return follow(value);
    }
    if (!is_made_in_tiles(value)) {
      return !f_.has_all(value.factors, frame(0)) || gpu::under_views(value.node)->inputs.empty() ||
             value.node.spec().bytes() <= kMostStoredBytes;
    }
    return std::ranges::all_of(value.node->inputs, [&](const Tensor& input) {
      return trace_back({input, value.factors});
    });
  }

  bool follow(const Value& value) {
    const auto [known, is_new] = members_.emplace(key(value.node), value.factors);
    if (!is_new) return f_.finest(known->second) == f_.finest(value.factors);
    if (members_.size() > kMostValues) return false;
    return std::ranges::all_of(users_.at(key(value.node)), [&](const Tensor& user) {
      if (!user) return store(value);
      if (user->op == Op::Reshape || user->op == Op::Transpose) {
        const std::optional<Factors> factors = f_.of_view(user, value.factors);
        return factors ? follow({user, *factors}) : store(value);
      }
      if (graph::is_elementwise(user->op))
        return !runs_on_host(user, traits_) && follow({user, value.factors});
      const std::optional<Use> use =
          user->op == Op::Reduce ? fold_of(user, value) : product_of(user, value);
      return use ? !is_used(user) && add(*use) : store(value);
    });
  }

  bool is_used(const Tensor& result) const {
    return std::ranges::any_of(uses_, [&](const Use& use) { return use.result.node.is(result); });
  }

  bool add(const Use& use) {
    uses_.push_back(use);
    return uses_.size() <= Scores::kMostTotals && trace_back(use.term);
  }

  // Adds a use that stores the scores, such as the gradient of a bias with a batch of one, or
  // attention weights that the program returns.
  bool store(const Value& value) {
    const Tensor& node = value.node;
    return may_store_ && is_float(node.dtype()) && node.dtype() != DType::Float64 &&
           node.spec().bytes() <= kMostStoredBytes &&
           (is_used(node) || add({value, value, 0, {}, /*folds_batch=*/true}));
  }

  std::optional<Use> fold_of(const Tensor& fold, const Value& term) {
    if (fold.dtype() != DType::Float32 || fold->attributes.fold == Op::Mul) return {};
    Factors kept;
    for (int axis = 0; axis < fold.rank(); ++axis) {
      if (fold.shape()[axis] == 1) continue;
      const auto factors = f_.of_axes(term.factors, term.node.shape(), axis, axis + 1);
      if (!factors) return {};
      kept = joined(kept, *factors);
    }
    for (const int side : {0, 1}) {
      if (!has_side(kept, 1 - side)) return Use{{fold, kept}, term, side};
    }
    if (!f_.has_all(kept, joined(sides_[0], sides_[1])) || f_.has_all(kept, batch_)) return {};
    return Use{{fold, kept}, term, 0, {}, /*folds_batch=*/true};
  }

  std::optional<Use> product_of(const Tensor& product, const Value& term) {
    if (!is_plain_product(product)) return {};
    const graph::DotAxes axes(*key(product));
    const bool is_left = product->inputs[0].is(term.node);
    const int middle = axes.batch_axes + (is_left ? axes.m_axes : axes.k_axes);
    const Shape& shape = term.node.shape();
    const auto batch = f_.of_axes(term.factors, shape, 0, axes.batch_axes);
    const auto first = f_.of_axes(term.factors, shape, axes.batch_axes, middle);
    const auto second = f_.of_axes(term.factors, shape, middle, term.node.rank());
    if (!batch || !first || !second || (is_left ? axes.n : axes.m) > kMostDepth) return {};
    const Factors& summed = is_left ? *second : *first;
    const Factors width = f_.add({is_left ? axes.n : axes.m});
    for (const int side : {0, 1}) {
      if (!f_.has_all(summed, sides_[1 - side]) || has_side(joined(*batch, summed), side)) continue;
      const Value operand{product->inputs[is_left ? 1 : 0],
                          is_left ? joined(*batch, summed, width) : joined(*batch, width, summed)};
      const Factors result =
          is_left ? joined(*batch, *first, width) : joined(*batch, width, *second);
      return Use{{product, result}, term, side, Operand{under_views(operand), width}};
    }
    return {};
  }

  Tensor parameter_for(const Tensor& stored) {
    Tensor parameter = graph::parameter(stored.spec());
    scores_.stored[key(parameter)] = stored;
    return parameter;
  }

  // Equal operands get one Parameter, and so one tile.
  Tensor parameter_for(const Operand& operand, int side) {
    Key name = key_of(operand.value);
    const Factors depth = f_.finest(operand.depth);
    for (int i = 0; i < std::ssize(depth); ++i) std::ranges::replace(name.second, depth[i], -1 - i);
    name.second.push_back(static_cast<int>(element_count(f_.lengths(depth))));
    Tensor& known = operands_[side][name];
    if (known) return known;
    const Factors rows = joined(batch_, sides_[side]), all = joined(rows, depth);
    const Tensor spread = prim::broadcast(
        f_.arranged(operand.value.node, operand.value.factors, all), f_.lengths(all));
    return known = parameter_for(prim::reshape(
               spread, joined(f_.lengths(rows), Shape{element_count(f_.lengths(depth))})));
  }

  Tensor source_for(const Tensor& product, const std::array<Operand, 2>& operands, int side) {
    const int batch = scores_.axes[side].first_own;
    const Tensor other = parameter_for(operands[1 - side], 1 - side);
    Tensor sum = graph::record(Op::Dot,
                               {parameter_for(operands[side], side),
                                graph::swap_groups(other, batch, other.rank() - 1 - batch)},
                               {.dtype = DType::Float32, .batch = batch, .contracted = 1});
    if (product.dtype() == DType::Float32) return sum;
    return graph::record(Op::Cast, {sum}, {.dtype = product.dtype(), .provisional = true});
  }

  // Rewrites the value for a sweep whose own side is `side`.
  Tensor term_for(const Value& given, int side) {
    const Value value = under_views(given);
    Tensor& known = terms_[side][key_of(value)];
    if (known) return known;
    if (const auto operands = operands_of(value))
      return known = source_for(value.node, *operands, side);
    if (is_made_in_tiles(value)) {
      Tensors inputs;
      for (const Tensor& input : value.node->inputs)
        inputs.push_back(term_for({input, value.factors}, side));
      known = graph::record_like(value.node, std::move(inputs));
      scores_.origins[key(known)] = value.node;
      return known;
    }
    const Shape& shape = scores_.axes[side].shape;
    if (value.node->op == Op::Constant) return known = prim::broadcast(value.node, shape);
    const Tensor parameter = parameter_for(f_.arranged(value.node, value.factors, frame(side)));
    for (std::size_t i = 0; i < uses_.size(); ++i) {
      if (key_of(uses_[i].result) == key_of(value)) scores_.total_in[key(parameter)] = i;
    }
    return known = prim::broadcast(parameter, shape);
  }

  Scores::Total total_for(const Use& use) {
    const SweepAxes& axes = scores_.axes[use.side];
    const Tensor term = term_for(use.term, use.side);
    const Op fold = use.result.node->op == Op::Reduce ? use.result.node->attributes.fold : Op::Add;
    // Of the axes that the result lacks, the sweep reduces `swept`, and `restore` reduces the
    // `others`.
    const Factors all = frame(use.side);
    std::vector<int> swept, others;
    Factors kept;
    for (int axis = 0; axis < std::ssize(all); ++axis) {
      if (f_.has_any(use.result.factors, {all[axis]})) {
        kept.push_back(all[axis]);
      } else {
        (use.folds_batch || axis >= axes.first_other ? swept : others).push_back(axis);
      }
    }
    Tensor value;
    if (use.operand) {
      kept = joined(kept, use.operand->depth);
      value = graph::record(Op::Dot, {term, parameter_for(*use.operand, 1 - use.side)},
                            {.dtype = DType::Float32,
                             .batch = axes.first_own,
                             .contracted = static_cast<int>(swept.size())});
    } else {
      value = graph::record(Op::Reduce, {prim::cast(term, DType::Float32)},
                            {.axes = swept, .fold = fold});
    }
    const auto restore = [=, f = f_, result = use.result](const Tensor& x) {
      const Tensor total = others.empty() ? x : prim::reduce(fold, x, others);
      return prim::reshape(f.arranged(total, kept, result.factors), result.node.shape());
    };
    return {use.result.node, use.side, value, restore, !others.empty()};
  }

  const Users& users_;
  const Traits& traits_;
  bool may_store_;
  Factoring f_;
  Factors batch_;
  std::array<Factors, 2> sides_;
  std::set<Key> traced_;
  graph::NodeMap<Factors> members_;
  graph::NodeMap<Tensor> counts_;
  std::vector<Use> uses_;
  std::array<std::map<Key, Tensor>, 2> terms_, operands_;
  Scores scores_;
};

}  // namespace

bool may_make_scores(const Tensor& node) {
  if (!is_plain_product(node) || node.size() == 0) return false;
  const graph::DotAxes axes(*key(node));
  // A product without a batch is mostly a layer's, which the vendor's BLAS multiplies faster. It
  // qualifies only with sides long enough to give every multiprocessor a tile. The bounds are
  // estimates.
  const std::int64_t least = axes.batch_axes > 0 ? 16 : std::max<std::int64_t>(4096, 64 * axes.k);
  return axes.k <= kMostDepth && std::min(axes.m, axes.n) >= least &&
         4 * std::max(axes.m, axes.n) >= axes.k;
}

std::optional<Scores> scores_from(const Tensor& product, const Users& users, const Traits& traits) {
  for (const bool may_store : {false, true}) {
    for (const bool narrowly : {false, true}) {
      if (auto scores = Search(users, traits, may_store).run(product, narrowly)) return scores;
    }
  }
  return {};
}

}  // namespace steppe::gpu
