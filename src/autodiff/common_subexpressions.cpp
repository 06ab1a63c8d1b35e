#include "autodiff/common_subexpressions.h"

#include <algorithm>

#include "graph/state_lock.h"
#include "graph/structure.h"

namespace steppe::autodiff {
namespace {

// These bound the search, which stays linear: how many users of a value an op is compared with,
// and how many nodes may be visited to show that two constant operands are equal.
constexpr std::size_t kUsersCompared = 16;
constexpr int kNodesCompared = 32;

bool have_equal_attributes(graph::Op op, const Tensor& a, const Tensor& b) {
  graph::Encoding first;
  graph::Encoding second;
  graph::encode_op(op, a->attributes, first);
  graph::encode_op(op, b->attributes, second);
  return first == second;
}

bool are_built_alike(const Tensor& a, const Tensor& b) {
  const graph::StateLock lock;  // Another thread may be evaluating them.
  std::vector<std::pair<Tensor, Tensor>> pairs{{a, b}};
  for (int visited = 0; !pairs.empty(); ++visited) {
    const auto [x, y] = pairs.back();
    pairs.pop_back();
    if (x.is(y)) continue;
    const bool is_opaque = x->op == graph::Op::Parameter || x->op == graph::Op::Data ||
                           graph::has_several_results(x->op);
    if (visited >= kNodesCompared || is_opaque || x->op != y->op ||
        x->inputs.size() != y->inputs.size() || !have_equal_attributes(x->op, x, y))
      return false;
    for (std::size_t i = 0; i < x->inputs.size(); ++i)
      pairs.emplace_back(x->inputs[i], y->inputs[i]);
  }
  return true;
}

}  // namespace

std::unordered_map<std::uint64_t, std::uint64_t> find_common_subexpressions(
    const std::vector<Recorded>& ops, const std::vector<Source>& sources,
    const std::unordered_set<std::uint64_t>& active) {
  std::unordered_map<std::uint64_t, std::uint64_t> repeats;
  const auto first_of = [&](const Tensor& node) {
    const auto found = repeats.find(node->id);
    return found == repeats.end() ? node->id : found->second;
  };
  const auto are_equal = [&](const Tensor& a, const Tensor& b) {
    return active.contains(a->id) || active.contains(b->id) ? first_of(a) == first_of(b)
                                                            : are_built_alike(a, b);
  };
  // A source is never merged with another op, because the caller wants its own cotangent.
  std::unordered_set<std::uint64_t> is_source;
  for (const Source& source : sources) is_source.insert(source.begin(), source.end());

  // Earlier ops, keyed by the id of their newest input that depends on a source.
  std::unordered_map<std::uint64_t, std::vector<const Recorded*>> users;
  for (const Recorded& op : ops) {
    const std::uint64_t id = op.node->id;
    if (graph::has_several_results(op.op) || !active.contains(id) || is_source.contains(id))
      continue;
    std::uint64_t latest = 0;
    for (const Tensor& input : op.inputs) {
      if (active.contains(input->id)) latest = std::max(latest, first_of(input));
    }
    std::vector<const Recorded*>& earlier = users[latest];
    const auto found = std::ranges::find_if(earlier, [&](const Recorded* other) {
      return other->op == op.op && std::ranges::equal(other->inputs, op.inputs, are_equal) &&
             have_equal_attributes(op.op, other->node, op.node);
    });
    if (found != earlier.end()) {
      repeats[id] = (*found)->node->id;
    } else if (earlier.size() < kUsersCompared) {
      earlier.push_back(&op);
    }
  }
  return repeats;
}

}  // namespace steppe::autodiff
