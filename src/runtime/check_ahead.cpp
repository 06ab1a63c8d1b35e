// Finds out whether pending values can fail, by computing only their indices. An assignment can
// then raise its own errors at once, without a cut in the middle of its step.
#include <algorithm>

#include "graph/context.h"
#include "graph/pending.h"
#include "graph/primitive.h"
#include "graph/primitives/indexing.h"
#include "graph/transaction.h"
#include "graph/traverse.h"
#include "runtime/evaluation.h"
#include "runtime/memory_limit.h"
#include "steppe/config.h"

namespace steppe::graph {
namespace {

// Whether the indices are positions that the engine found along an axis of at most `length`.
bool are_positions(Tensor indices, std::int64_t length) {
  const auto keeps_values = [](const Tensor& node) {
    const bool is_wide = node.dtype() == DType::Int32 || node.dtype() == DType::Int64;
    return is_view(node->op) || (node->op == Op::Cast && is_wide);
  };
  while (keeps_values(indices)) indices = indices->inputs[0];
  return primitive(indices->op).gives_positions &&
         indices->inputs[0].shape()[indices->attributes.axis] <= length;
}

// Whether computing the values now would repeat only element-wise work and sums.
bool are_cheap(const Tensors& values) {
  return std::ranges::none_of(sorted_nodes(values), [](const Tensor& node) {
    return node->op == Op::Dot || is_on_matrices(node->op) || !node->attributes.bodies.empty();
  });
}

// The value behind any broadcasts, reshapes and transposes. It has the same set of elements, and
// may be far smaller.
Tensor without_repeats(Tensor x) {
  while (is_view(x->op) && x->op != Op::Slice && x->op != Op::Windows) x = x->inputs[0];
  return x;
}

bool may_not_fit(double bytes) {
  // Asking a card what is free takes longer than recording a small assignment.
  constexpr double kFitsAnyCard = 1 << 20;
  return bytes > static_cast<double>(bytes > kFitsAnyCard
                                         ? runtime::memory_limit_on(runtime::current_device())
                                         : config::memory_limit());
}

}  // namespace

bool check_ahead(const Tensors& values) {
  // Under a tape, a cut would have the forward pass run twice.
  if ((context().is_top_level() && may_not_fit(pending_bytes())) || config::check_numerics())
    return false;
  const Tensors nodes = sorted_nodes(values, [](const Tensor& node) { return !node->may_fail; });
  std::vector<CheckedIndices> users;
  Tensors indices;
  for (const Tensor& node : nodes) {
    if (node->failure) std::rethrow_exception(node->failure);
    if (!node->may_fail || !can_fail(*key(node))) continue;
    if (primitive(node->op).index_range == nullptr) return false;
    const IndexRange range = primitive(node->op).index_range(*key(node));
    const Tensor& given = node->inputs[range.operand];
    if (given.size() == 0 || are_positions(given, range.length - range.extent + 1)) continue;
    users.emplace_back(*key(node));
    indices.push_back(without_repeats(given));
  }
  if (!are_cheap(indices)) return false;
  StateLock lock;
  runtime::compute(indices, {}, lock);
  for (std::size_t i = 0; i < users.size(); ++i) {
    const auto storage = runtime::storage_of(indices[i]);
    const std::byte* const data = storage->data();
    for (std::int64_t j = 0, count = indices[i].size(); j < count; ++j) users[i].at(data, j);
  }
  for (const Tensor& node : nodes) node->may_fail = false;
  return true;
}

}  // namespace steppe::graph
