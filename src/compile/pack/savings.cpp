#include "compile/pack/savings.h"

#include <algorithm>

#include "compile/forms/arranging.h"
#include "compile/pack/lanes.h"
#include "compile/rows/regions.h"
#include "system/machine.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::Op;

// In cycles, roughly as the CPU's steps take on operands in the cache.
constexpr double kScalarOpStart = 5;
constexpr double kVectorOpStart = 25;
constexpr double kCopyStart = 15;
// Saving less than this share of the program's time is not worth the longer compilation.
constexpr double kLeastShareSaved = 0.001;
constexpr std::int64_t kLeastVectorElements = 8;

double start_of(const Tensor& node) {
  if (graph::is_view(node->op)) return 0;
  if (!graph::is_elementwise(node->op)) return system::rates().kernel_start;
  return node.size() == 1 ? kScalarOpStart : kVectorOpStart;
}

double cycles_to_copy(const Tensor& value, std::size_t count = 1) {
  return kCopyStart +
         static_cast<double>(count * value.spec().bytes()) / system::rates().copied_bytes();
}

class Estimate {
 public:
  Estimate(const Families& families, const Tensors& results, const Stacking& stacking)
      : families_(families), stacking_(stacking), savings_(families.all().size()) {
    for (std::size_t i = 0; i < savings_.size(); ++i) related_.add();
    for (std::size_t i = 0; i < savings_.size(); ++i) savings_[i] = saving_of(i);
    // A loop's results stay packed.
    for (std::size_t i = 0; i < results.size() && !is_in_loop(); ++i) {
      const int family = families.of(under_reshapes(results[i]));
      if (family != Families::kNone) savings_[family] -= cycles_to_copy(results[i]);
    }
  }

  std::vector<bool> verdicts(const Tensors& nodes) {
    std::vector<double> totals(savings_.size());
    for (std::size_t i = 0; i < savings_.size(); ++i) totals[related_.find(i)] += savings_[i];
    std::vector<bool> pays;
    double saved = 0;
    for (std::size_t i = 0; i < savings_.size(); ++i) {
      pays.push_back(totals[related_.find(i)] >
                     (is_in_loop() ? kVectorOpStart : 2 * system::rates().kernel_start));
      if (pays.back()) saved += savings_[i];
    }
    double all = 0;
    for (std::size_t i = 0; i < nodes.size() && saved > 0; ++i) all += cycles_of(nodes[i]);
    if (saved < kLeastShareSaved * all) pays.assign(pays.size(), false);
    return pays;
  }

 private:
  bool is_in_loop() const { return !stacking_.loop_operands.empty(); }

  double saving_of(std::size_t family) {
    const Tensors& members = families_.all()[family];
    const Tensor& like = members[0];
    const auto count = static_cast<double>(members.size());
    if (const LongSum* sum = families_.sum_at(like)) {
      const std::size_t terms = sum->terms.size();
      return count * static_cast<double>(terms) * start_of(like) - system::rates().kernel_start -
             cost_of_stacking(family, terms_in_a_row(families_, members, 0, terms));
    }
    double saving = count * start_of(like);
    if (saving > 0) saving -= std::max(start_of(like), kVectorOpStart);
    for (std::size_t slot = 0; slot < like->inputs.size(); ++slot)
      saving -= cost_of_stacking(family, families_.operands(members, slot));
    return saving;
  }

  // Like run_length, for parts that will be slices of a pack.
  std::size_t packed_run_length(const Tensors& parts, std::size_t first) const {
    const auto family_at = [&](std::size_t i) { return families_.of(under_reshapes(parts[i])); };
    const auto step_to = [&](std::size_t i) {
      return families_.position_in_family(under_reshapes(parts[i])) -
             families_.position_in_family(under_reshapes(parts[i - 1]));
    };
    std::size_t end = first + 1;
    while (end < parts.size() && family_at(end) == family_at(first) && step_to(end) != 0 &&
           step_to(end) == step_to(first + 1))
      ++end;
    return end - first;
  }

  // The time to stack the parts. Also notes that the family must be judged together with the parts'
  // families. The time is negative where the parts are narrow columns of one value, which are read
  // one element at a time unless they are taken together.
  double cost_of_stacking(std::size_t family, const Tensors& parts) {
    if (std::ranges::all_of(parts, [&](const Tensor& part) { return part.is(parts[0]); })) return 0;
    double cost = 0;
    for (std::size_t i = 0, count = 0; i < parts.size(); i += count) {
      const Tensor& source = under_reshapes(parts[i]);
      const int feeder = families_.of(source);
      if (feeder != Families::kNone) related_.merge(family, feeder);
      count = feeder != Families::kNone ? packed_run_length(parts, i) : run_length(parts, i);
      if (count == parts.size()) {
        const bool is_column =
            source->op == Op::Slice && source.rank() > 1 &&
            source.shape().back() < std::min(kLeastVectorElements, source.size()) &&
            source.shape().back() < source->inputs[0].shape().back();
        return is_column ? -static_cast<double>(count * source.size()) : 0;
      }
      if (is_in_loop() &&
          (source->op == Op::Constant || stacking_.loop_operands.contains(key(source))))
        continue;
      // A kernel writes its result straight into the stack, if it no longer fuses with its users.
      const bool is_computed =
          feeder == Families::kNone && !source->inputs.empty() && !graph::is_view(source->op);
      cost += cycles_to_copy(source, count) - (is_computed ? kCopyStart - kScalarOpStart : 0);
    }
    return cost > 0 ? cost + kVectorOpStart : 0;
  }

  const Families& families_;
  const Stacking& stacking_;
  std::vector<double> savings_;
  DisjointSets related_;
};

}  // namespace

std::vector<bool> worth_packing(const Families& families, const Tensors& nodes,
                                const Tensors& results, const Stacking& stacking) {
  if (!stacking.by_tables) return Estimate(families, results, stacking).verdicts(nodes);
  std::vector<bool> all(families.all().size(), true);
  return all;
}

Tensors terms_in_a_row(const Families& families, const Tensors& sums, std::size_t first,
                       std::size_t last) {
  const std::size_t count = last - first;
  Tensors terms(sums.size() * count);
  for (std::size_t member = 0; member < sums.size(); ++member) {
    const Tensors& own = families.inputs_of(sums[member]);
    for (std::size_t i = 0; i < count; ++i)
      terms[count >= sums.size() ? member * count + i : i * sums.size() + member] = own[first + i];
  }
  return terms;
}

}  // namespace steppe::compile
