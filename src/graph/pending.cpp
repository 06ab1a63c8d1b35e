#include "graph/pending.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/calls.h"
#include "graph/context.h"
#include "graph/node.h"
#include "graph/primitives/collectives.h"
#include "graph/state_lock.h"
#include "graph/variable_state.h"
#include "system/world.h"

namespace steppe::graph {
namespace {

// The limits of the backstop. A loop that never reads anything must not grow its graph, or keep its
// batches, without bound. They are estimates, set far above what one training step records, so that
// no step is cut in two.
constexpr std::int64_t kMaxPendingNodes = 50'000;
constexpr std::int64_t kMaxArrayBytes = std::int64_t{64} << 20;
constexpr std::int64_t kArraysInOneStep = 8;

using Values = std::vector<std::weak_ptr<Node>>;

struct Pending {
  Values values;
  // The id of each variable's stored value when it was last read.
  std::unordered_map<const VariableState*, std::uint64_t> versions;
  std::int64_t nodes = 0;
  std::int64_t array_bytes = 0;
  std::int64_t largest_array = 0;
  double computed_bytes = 0;

  void add(const Tensor& node) {
    // Expired entries are removed before the list grows, and it then gets room for twice those that
    // are left.
    if (values.size() == values.capacity()) {
      std::erase_if(values, [](const auto& value) { return value.expired(); });
      values.reserve(2 * values.size());
    }
    values.emplace_back(node.node());
  }

  void add_array(std::int64_t bytes) {
    array_bytes += bytes;
    largest_array = std::max(largest_array, bytes);
  }

  bool is_excessive() const {
    return nodes > kMaxPendingNodes ||
           array_bytes > std::max(kMaxArrayBytes, kArraysInOneStep * largest_array);
  }
};

// What threads left pending as they ended, for the next cut of any thread. Guarded by the
// BriefLock.
Values& orphans() {
  static auto* const values = new Values;
  return *values;
}
std::atomic<bool> has_orphans = false;

struct OwnPending : Pending {
  ~OwnPending() {
    const auto is_dead = [](const auto& value) { return value.expired(); };
    const BriefLock lock;
    orphans().insert(orphans().end(), values.begin(), values.end());
    std::erase_if(orphans(), is_dead);
    has_orphans = !orphans().empty();
  }
};

thread_local OwnPending pending;
thread_local std::weak_ptr<void> expected_gradient;

}  // namespace

void announce(const Tensor& node) {
  const Context& current = context();
  for (const auto& tape : current.tapes) tape->on_node(node);
  if (current.internal || current.frame != nullptr || node->symbolic) return;

  // A collective runs at once. If it waited for a read, a value that only one rank prints would
  // have that rank communicate alone.
  const bool is_collective =
      node->op == Op::AllReduce ||
      (node->op == Op::Result && system::has_joined() && communicates(*node->inputs[0].node()));
  if (is_collective) return evaluate({node});
  ++pending.nodes;
  if (node->op == Op::Data) pending.add_array(node->spec.bytes());
  if (node->op == Op::Call) {
    pending.nodes += callee_of(node->attributes).nodes;
    pending.computed_bytes += callee_of(node->attributes).bytes;
  }
  if (node->inputs.empty() || has_several_results(node->op)) return;
  pending.add(node);
  if (!is_view(node->op)) pending.computed_bytes += static_cast<double>(node->spec.bytes());
  // Of the views, only a slice may need less than it keeps alive.
  if (is_view(node->op) && node->op != Op::Slice) return;
  // A loop's other results have no nodes yet, so a cut here would run it twice.
  if (node->op != Op::Result && pending.is_excessive() && current.is_top_level()) flush();
}

void note_read(const VariableState& variable) {
  const auto [found, is_new] = pending.versions.try_emplace(&variable, variable.stored->id);
  if (std::exchange(found->second, variable.stored->id) != variable.stored->id)
    pending.add_array(variable.spec.bytes());
}

bool has_pending() {
  return !pending.values.empty() || has_orphans || !own_assignments()->writes.empty();
}

double pending_bytes() { return pending.computed_bytes; }

bool has_room_for(std::int64_t nodes) {
  return pending.nodes + nodes <= kMaxPendingNodes && !pending.is_excessive();
}

Tensors take_held() {
  Values values = std::exchange<Pending>(pending, {}).values;
  if (has_orphans) {
    const BriefLock lock;
    values.insert(values.begin(), orphans().begin(), orphans().end());
    orphans().clear();
    has_orphans = false;
  }
  Tensors held;
  for (const std::weak_ptr<Node>& value : values) {
    std::shared_ptr<Node> node = value.lock();
    if (node && node->op != Op::Data && node.use_count() > node->uses + 1)
      held.emplace_back(std::move(node));
  }
  return held;
}

void keep_pending(const Tensor& node) { pending.add(node); }

std::shared_ptr<void> expect_gradient() {
  std::shared_ptr<void> token = expected_gradient.lock();
  if (!token) expected_gradient = token = std::make_shared<char>();
  return token;
}

bool is_gradient_expected() { return !expected_gradient.expired(); }

}  // namespace steppe::graph
