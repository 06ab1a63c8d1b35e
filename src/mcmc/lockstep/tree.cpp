// The No-U-Turn sampler with multinomial choice, as two loops in the graph: one over the doublings,
// and one over the leaves of each. Both run until the last chain has stopped, and a mask excludes
// the chains that stopped earlier.
//
// Each end of the trajectory keeps its momentum pointing outwards, so time only runs forwards.
#include <array>

#include "mcmc/lockstep/flat_space.h"
#include "ops/common.h"
#include "steppe/control.h"
#include "steppe/creation.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/random.h"
#include "steppe/reduction.h"

namespace steppe::mcmc::lockstep {

using namespace ops;

namespace {

// Like `where`, with one condition for each chain that applies to all its coordinates.
Tensor rows_where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  return where(a.rank() == 2 ? expand_dims(condition, {1}) : condition, a, b);
}

struct End {
  Tensor position, gradient, momentum;

  auto fields() { return std::array{&position, &gradient, &momentum}; }
};

// One point of a subtree, chosen in proportion to its weight.
struct Choice {
  Tensor position, gradient, log_density, log_joint;

  auto fields() { return std::array{&position, &gradient, &log_density, &log_joint}; }
};

// The state that both loops carry.
struct Tally {
  Tensor is_growing, diverged, acceptance_sum, leaves;
  // Stacks with an entry for the first leaf of each open subtree: its momentum, and the sum of the
  // momenta before it.
  Tensor first_momenta, earlier_sums;

  auto fields() {
    return std::array{&is_growing, &diverged,      &acceptance_sum,
                      &leaves,     &first_momenta, &earlier_sums};
  }
};

// The carry of either loop. `count` is the leaves or doublings so far.
struct Growth {
  End front;
  Choice choice;
  Tally tally;
  Tensor log_weight, momentum_sum, count;
  // Only in the loop over leaves.
  Tensor open_subtrees;
  // Only in the loop over doublings.
  End back;
  Tensor moved;

  std::vector<Tensor*> fields() {
    std::vector<Tensor*> all{&log_weight, &momentum_sum, &count, &open_subtrees, &moved};
    const auto add = [&](const auto& more) { all.insert(all.end(), more.begin(), more.end()); };
    add(front.fields());
    add(back.fields());
    add(choice.fields());
    add(tally.fields());
    std::erase_if(all, [](const Tensor* field) { return !*field; });
    return all;
  }
};

template <class Record>
Record chosen(const Tensor& condition, Record a, Record b) {
  const auto from = a.fields(), into = b.fields();
  for (std::size_t i = 0; i < from.size(); ++i)
    *into[i] = rows_where(condition, *from[i], *into[i]);
  return b;
}

// Calls `step` until `limit` is reached or no chain grows.
Growth grow(Growth start, const Operand& limit, const std::function<void(Growth&)>& step) {
  const auto packed = [](Growth growth) {
    Tensors carry;
    for (const Tensor* field : growth.fields()) carry.push_back(*field);
    return carry;
  };
  const auto unpacked = [&](const Tensors& carry) {
    Growth growth = start;
    auto value = carry.begin();
    for (Tensor* field : growth.fields()) *field = *value++;
    return growth;
  };
  const auto goes_on = [&](const Tensors& carry) {
    const Growth now = unpacked(carry);
    return less(now.count, limit) & any(now.tally.is_growing);
  };
  const auto body = [&](const Tensors& carry) {
    Growth now = unpacked(carry);
    step(now);
    now.count = now.count + 1;
    return packed(now);
  };
  return unpacked(while_loop(goes_on, body, packed(start)));
}

// Whether there is no U-turn: both momenta point along `total`, the sum of the momenta from one to
// the other.
Tensor runs_straight(const Tensor& first, const Tensor& last, const Tensor& total) {
  return greater_equal(sum(first * total, 1), 0) & greater_equal(sum(last * total, 1), 0);
}

Tensor log_of_sum(const Tensor& a, const Tensor& b) {
  return maximum(a, b) + log(1 + exp(-abs(a - b)));
}

class TreeBuilder {
 public:
  TreeBuilder(const FlatSpace& space, const NutsOptions& options, Tensor step, Tensor key)
      : space_(space), options_(options), step_(std::move(step)), key_(std::move(key)) {}

  Growth whole(const FlatPoint& from) {
    const Tensor momentum = space_.fresh_momentum(key_);
    start_log_joint_ = from.log_density - kinetic_energy(momentum);
    const Tensor none = zeros_like(start_log_joint_), no = zeros_like(none, DType::Bool);
    const Tensor stack = zeros(joined({options_.max_tree_depth}, momentum.shape()), none.dtype());
    const Growth start{.front = {from.position, from.gradient, momentum},
                       .choice = {from.position, from.gradient, from.log_density, start_log_joint_},
                       .tally = {~no, no, none, none, stack, stack},
                       .log_weight = none,
                       .momentum_sum = momentum,
                       .count = zeros({}, DType::Int64),
                       .back = {from.position, from.gradient, -momentum},
                       .moved = no};
    return grow(start, options_.max_tree_depth, [&](Growth& tree) { double_length(tree); });
  }

 private:
  // Random bits for each chain. Each `use` has its own sequence, and `index` is the position in it.
  Tensor bits(std::uint32_t use, const Tensor& index) const {
    const Shape& chains = start_log_joint_.shape();
    const Tensors words = unstack(key_);
    return prim::apply(Op::RandomBits,
                       {prim::broadcast(words[0] ^ use, chains),
                        prim::broadcast(words[1] ^ astype(index, DType::UInt32), chains),
                        prim::iota(DType::UInt32, chains[0])});
  }

  // True with the chance exp(log_chance).
  static Tensor happens(const Tensor& random_bits, const Tensor& log_chance) {
    const Tensor unit =
        astype(prim::bitcast(right_shift(random_bits, 8), DType::Int32), log_chance.dtype());
    return less(unit, 0x1p24 * exp(log_chance));
  }

  void double_length(Growth& tree) const {
    const Tensor turns = equal(bits(1, tree.count) & 1, 1);
    const End front = chosen(turns, tree.back, tree.front);
    tree.back = chosen(turns, tree.front, tree.back);
    const Tensor earlier_sum = rows_where(turns, -tree.momentum_sum, tree.momentum_sum);

    const Tensor length = left_shift(1, tree.count);
    const Growth empty{.front = front,
                       .choice = tree.choice,
                       .tally = tree.tally,
                       .log_weight = full_like(tree.log_weight, -kInfinity),
                       .momentum_sum = zeros_like(earlier_sum),
                       .count = zeros_like(length),
                       .open_subtrees = zeros_like(length)};
    const Growth added = grow(empty, length, [&](Growth& subtree) { add_leaf(subtree, length); });

    // Favouring the later half moves the chain further.
    const Tensor moves =
        added.tally.is_growing & happens(bits(2, tree.count), added.log_weight - tree.log_weight);
    tree.choice = chosen(moves, added.choice, tree.choice);
    tree.moved = tree.moved | moves;
    tree.log_weight = log_of_sum(tree.log_weight, added.log_weight);
    tree.momentum_sum = earlier_sum + added.momentum_sum;
    tree.front = added.front;
    tree.tally = added.tally;
    tree.tally.is_growing =
        added.tally.is_growing &
        runs_straight(-tree.back.momentum, tree.front.momentum, tree.momentum_sum);
  }

  void add_leaf(Growth& tree, const Tensor& earlier_points) const {
    FlatPoint point{tree.front.position, tree.front.gradient, tree.choice.log_density};
    Tensor& momentum = tree.front.momentum;
    space_.integrate(point, momentum, step_, options_.steps_per_leaf);
    tree.front = {point.position, point.gradient, momentum};

    const Tensor log_joint = point.log_density - kinetic_energy(momentum);
    const Tensor log_weight = log_joint - start_log_joint_;
    tree.log_weight = log_of_sum(tree.log_weight, log_weight);
    const Tensor is_chosen =
        happens(bits(3, earlier_points + tree.count), log_weight - tree.log_weight);
    const Choice leaf{point.position, point.gradient, point.log_density, log_joint};
    tree.choice = chosen(is_chosen, leaf, tree.choice);

    Tally& tally = tree.tally;
    const Tensor is_sound =
        greater(log_weight, -options_.max_energy_error) & less(log_joint, kInfinity);
    tally.leaves = where(tally.is_growing, tally.leaves + 1, tally.leaves);
    tally.diverged = tally.diverged | (tally.is_growing & ~is_sound);
    tally.is_growing = tally.is_growing & is_sound;
    tally.acceptance_sum =
        tally.acceptance_sum + where(tally.is_growing, exp(minimum(log_weight, 0)), 0);
    check_subtrees(tree);
  }

  // A leaf with an even number opens subtrees. An odd one closes one subtree for each trailing 1
  // bit of its number.
  static void check_subtrees(Growth& tree) {
    const Tensor& momentum = tree.front.momentum;
    const Shape row = joined({1}, momentum.shape());
    const auto level = [](const Tensor& index) { return prim::Corner{{0, 0, 0}, {0}, {index}}; };
    const auto push = [&](Tensor& stack, const Tensor& x) {
      stack =
          prim::update_slice(Op::Identity, stack, prim::reshape(x, row), level(tree.open_subtrees));
    };
    Tally& tally = tree.tally;
    push(tally.first_momenta, momentum);
    push(tally.earlier_sums, tree.momentum_sum);
    tree.momentum_sum = tree.momentum_sum + momentum;

    const auto closes = [](const Tensors& carry) { return equal(carry[0] & 1, 1); };
    const auto close = [&](const Tensors& carry) {
      const Tensor top = carry[1] - 1;
      const auto read = [&](const Tensor& stack) {
        return prim::reshape(prim::slice_at(stack, level(top), row), momentum.shape());
      };
      const Tensor total = tree.momentum_sum - read(tally.earlier_sums);
      return Tensors{right_shift(carry[0], 1), top,
                     carry[2] & runs_straight(read(tally.first_momenta), momentum, total)};
    };
    const Tensors closed =
        while_loop(closes, close, {tree.count, tree.open_subtrees, tally.is_growing});
    // The widest closed subtree stays on the stack, as the first half of a larger one.
    tree.open_subtrees = closed[1] + 1;
    tally.is_growing = closed[2];
  }

  const FlatSpace& space_;
  const NutsOptions& options_;
  Tensor step_, key_, start_log_joint_;
};

FlatSpace checked_space(const LogDensity& density, const State& from, const NutsOptions& options) {
  const OpName name("nuts");
  if (options.max_tree_depth < 1 || options.max_tree_depth > 30)
    fail<ValueError>("max_tree_depth must be from 1 to 30, but is ", options.max_tree_depth);
  if (options.steps_per_leaf < 1)
    fail<ValueError>("a leaf must take at least 1 step, not ", options.steps_per_leaf);
  return {density, from};
}

}  // namespace

NutsStep nuts(const LogDensity& density, const State& from, const Tensors& step_sizes,
              const NutsOptions& options, const Tensor& key) {
  const FlatSpace space = checked_space(density, from, options);
  const Growth tree =
      TreeBuilder(space, options, space.flat(step_sizes), key).whole(space.flat(from));
  const auto& [position, gradient, log_density, log_joint] = tree.choice;
  const Tally& tally = tree.tally;
  return {.state = space.state({position, gradient, log_density}),
          .log_acceptance = space.batched(log(tally.acceptance_sum / tally.leaves)),
          .steps = space.batched(astype(tally.leaves, DType::Int32) * options.steps_per_leaf),
          .moved = space.batched(tree.moved),
          .reached_max_depth = space.batched(tally.is_growing),
          .diverged = space.batched(tally.diverged),
          .log_joint = space.batched(log_joint)};
}

}  // namespace steppe::mcmc::lockstep
