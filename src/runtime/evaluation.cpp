#include "runtime/evaluation.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <unordered_map>

#include "autodiff/early_residuals.h"
#include "graph/context.h"
#include "graph/labels.h"
#include "graph/traverse.h"
#include "graph/where_recorded.h"
#include "runtime/launch.h"
#include "runtime/profiler/hooks.h"
#include "runtime/program_cache.h"
#include "steppe/config.h"

namespace steppe::runtime {
namespace {

using graph::is_known;
using graph::key;
using graph::NodeMap;
using graph::NodeSet;
using graph::Op;

struct Assignment {
  std::shared_ptr<graph::VariableState> variable;
  Tensor value;
};

// The last value of each variable that is still alive.
std::vector<Assignment> outcome_of(const graph::Writes& writes) {
  std::vector<Assignment> assignments;
  std::unordered_map<const graph::VariableState*, std::size_t> positions;
  for (const graph::Write& write : writes) {
    auto variable = write.variable.lock();
    if (!variable) continue;
    const auto [found, is_new] = positions.emplace(variable.get(), assignments.size());
    if (is_new) assignments.push_back({std::move(variable)});
    // `write.value` is the Identity that reads go through. If a read was computed early, it is
    // already Data.
    assignments[found->second].value = is_known(write.value) ? write.value : write.value->inputs[0];
  }
  return assignments;
}

// If the node is only an Identity or a Reshape of a computed value, it shares that value's memory
// and needs no program.
void settle_relabelled(const Tensor& node) {
  Tensor source = node;
  while (source->op == Op::Identity || source->op == Op::Reshape) source = source->inputs[0];
  if (!source.is(node) && is_known(source)) node->settle(storage_of(source));
}

// Reports name an untraced program after the line that read a value.
std::string name_for_reports() {
  if (is_profiling() && graph::InitialiserScope::is_open()) return graph::InitialiserScope::kName;
  const std::string line = is_profiling() || config::check_numerics() ? graph::source_line() : "";
  return line.empty() ? "untraced ops" : "the ops run at " + line;
}

// Puts the Data nodes first, in the order of their first use. Their ids follow the order in which
// variables got their values, which would otherwise be part of the program's cache key.
Tensors data_by_first_use(Tensors nodes) {
  Tensors ordered;
  ordered.reserve(nodes.size());
  NodeSet placed;
  const auto place = [&](const Tensor& node) {
    if (node->op == Op::Data && placed.insert(key(node)).second) ordered.push_back(node);
  };
  for (const Tensor& node : nodes) std::ranges::for_each(node->inputs, place);
  std::ranges::for_each(nodes, place);
  for (Tensor& node : nodes) {
    if (node->op != Op::Data) ordered.push_back(std::move(node));
  }
  return ordered;
}

class Evaluation {
 public:
  Evaluation(const Tensors& wanted, const graph::Writes& writes)
      : writes_(writes), assignments_(outcome_of(writes)) {
    for (const Tensor& tensor : wanted) add_result(tensor, {});
    for (const auto& [variable, value] : assignments_) add_result(value, variable->stored);
    // A value that is overwritten unread must still raise its error.
    for (const graph::Write& write : writes) {
      if (write.value->may_fail && !is_known(write.value)) add_result(write.value->inputs[0], {});
    }
    if (program_.results.empty()) return;
    // The writes' Identity nodes count as part of the program, so that they do not seem to keep old
    // values alive.
    Tensors roots = program_.results;
    for (const graph::Write& write : writes) roots.push_back(write.value);
    program_.nodes = graph::sorted_nodes(roots);
  }

  bool is_too_long() const { return program_.nodes.size() > kMaxProgramNodes; }
  const Tensors& nodes() const { return program_.nodes; }
  Tensors take_nodes() { return std::move(program_.nodes); }

  void run(graph::StateLock& lock) {
    for (const Tensor& node : program_.nodes) {
      if (node->failure) std::rethrow_exception(node->failure);
    }
    if (program_.results.empty()) {
      std::vector<graph::NewValue> values = new_values({});
      return graph::Update(values).commit();
    }
    const std::string name = name_for_reports();
    const profiler::SubjectScope scope({.name = name, .assigns = !assignments_.empty()});
    program_.nodes = data_by_first_use(std::move(program_.nodes));
    add_held_values();
    const CachedProgram cached = find_or_compile(program_);
    const Storages results = allocate_results();
    Storages parameters;
    for (const Tensor& parameter : cached.parameters) parameters.push_back(storage_of(parameter));
    std::vector<graph::NewValue> values = new_values(results);
    // Other threads may go on meanwhile, unless variables are about to change: through the nodes
    // that they hold, they could reach the old values.
    if (values.empty()) lock.release();
    graph::run_unlocked([&] {
      graph::Update update(values);
      launch(cached.executable, parameters, results);
      update.commit();
    });
    lock.acquire();
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Tensor& result = program_.results[i];
      if (is_known(result)) continue;
      if (is_profiling() && !program_.updates[i])
        profiler::charge_result(*results[i], result->label, result.spec());
      result->settle(results[i]);
    }
  }

 private:
  std::vector<graph::NewValue> new_values(const Storages& results) const {
    const graph::InternalScope internal;
    std::vector<graph::NewValue> values;
    for (const auto& [variable, value] : assignments_) {
      const auto storage = is_known(value) ? storage_of(value) : results[results_.at(key(value))];
      values.push_back({variable.get(), graph::data({variable->spec, storage})});
    }
    return values;
  }

  void add_result(const Tensor& node, const Tensor& updated) {
    if (node->failure) std::rethrow_exception(node->failure);
    settle_relabelled(node);
    if (is_known(node) || !results_.emplace(key(node), results_.size()).second) return;
    program_.results.push_back(node);
    program_.updates.push_back(updated);
  }

  // A value that the user holds and that this program computes anyway is stored too. Otherwise
  // reading it later would repeat the work, and a state passed from step to step would be
  // computed again from the first step each time.
  void add_held_values() {
    NodeMap<int> own_references;
    for (const Tensor& node : graph::joined(program_.results, program_.updates)) {
      ++own_references[key(node)];
    }
    for (const auto& [variable, value] : assignments_) {
      ++own_references[key(variable->stored)];
      ++own_references[key(value)];
    }
    for (const graph::Write& write : writes_) ++own_references[key(write.value)];
    for (const Tensor& node : program_.nodes) {
      // One more reference is the entry in `nodes`.
      const int references = node->uses + own_references[key(node)] + 1;
      if (node.node().use_count() > references) held_.insert(key(node));
    }
    for (const Tensor& node : program_.nodes) {
      if (held_.contains(key(node)) && !results_.contains(key(node)) &&
          !graph::has_several_results(node->op)) {
        add_result(worth_storing(node), {});
      }
    }
  }

  // The nodes that someone can still reach, and ask to have computed, once the results are stored.
  NodeSet survivors() const {
    NodeSet alive = held_;
    const NodeMap<int> inner_uses = graph::count_uses(program_.nodes, {});
    for (auto node = program_.nodes.rbegin(); node != program_.nodes.rend(); ++node) {
      if ((*node)->uses > inner_uses.at(key(*node))) alive.insert(key(*node));
      if (!alive.contains(key(*node)) || results_.contains(key(*node))) continue;
      for (const Tensor& input : (*node)->inputs) alive.insert(key(input));
    }
    return alive;
  }

  // A variable is updated in place unless something holds its old value.
  Storages allocate_results() const {
    NodeSet reusable;
    if (!assignments_.empty()) {
      const NodeSet alive = survivors();
      for (const Tensor& node : program_.nodes) {
        if (node->op == Op::Data && !alive.contains(key(node)) &&
            graph::is_unshared(node->storage)) {
          reusable.insert(key(node));
        }
      }
    }
    Storages results;
    for (std::size_t i = 0; i < program_.results.size(); ++i) {
      const Tensor& old = program_.updates[i];
      results.push_back(reusable.contains(key(old))
                            ? old->storage
                            : std::make_shared<graph::Storage>(program_.results[i].spec().bytes()));
    }
    return results;
  }

  const graph::Writes& writes_;
  const std::vector<Assignment> assignments_;
  PendingProgram program_;
  // Positions in `program_.results`.
  NodeMap<std::size_t> results_;
  NodeSet held_;
};

// The nodes of `piece` that later nodes or tapes need. Of a view that repeats elements, only the
// operand is stored.
Tensors needed_later(const Tensors& piece) {
  const NodeMap<int> inner_uses = graph::count_uses(piece, {});
  NodeSet viewed;
  Tensors needed;
  for (auto node = piece.rbegin(); node != piece.rend(); ++node) {
    if ((*node)->uses == inner_uses.at(key(*node)) && !viewed.contains(key(*node))) continue;
    if (graph::is_view((*node)->op) && node->size() > (*node)->inputs[0].size()) {
      viewed.insert(key((*node)->inputs[0]));
    } else if (!graph::has_several_results((*node)->op)) {
      needed.push_back(*node);
    }
  }
  return needed;
}

// Computes `nodes` a short program at a time, and leaves the last piece or two to the caller. It
// changes no variable.
void compute_in_pieces(Tensors nodes) {
  // A multiple of every number up to 10, so that the pieces of a repetitive graph are equal and
  // share a program.
  constexpr std::size_t kPieceNodes = 5040;
  const graph::Writes none;
  for (std::size_t next = 0; nodes.size() - next > 2 * kPieceNodes;) {
    Tensors piece;
    while (next < nodes.size() && (piece.size() < kPieceNodes || nodes[next]->op == Op::Result)) {
      piece.push_back(std::move(nodes[next++]));
    }
    const Tensors wanted = needed_later(std::exchange(piece, {}));
    // The caller still holds the lock too, so no other thread sees the variables without their
    // assignments.
    graph::StateLock lock;
    Evaluation(wanted, none).run(lock);
  }
}

}  // namespace

void compute(const Tensors& wanted, const graph::Writes& writes, graph::StateLock& lock) {
  lock.acquire();
  std::optional<Evaluation> whole(std::in_place, wanted, writes);
  Tensors residuals;
  if (!whole->nodes().empty() && current_device().stores_residuals())
    residuals = autodiff::record_early_residuals(whole->nodes());
  if (!residuals.empty()) whole.emplace(graph::joined(wanted, residuals), writes);
  if (whole->is_too_long()) {
    compute_in_pieces(whole->take_nodes());
    whole.emplace(wanted, writes);
  }
  whole->run(lock);
}

Tensor worth_storing(const Tensor& held) {
  // No op makes so many views in a row, but a loop such as `x = x.T` does.
  constexpr int kMaxViews = 16;
  const Tensor* base = &held;
  for (int views = 0; graph::is_view((*base)->op); ++views) {
    if (views == kMaxViews) return held;
    base = (*base)->inputs.data();
  }
  for (const Tensor* view = &held; view != base; view = (*view)->inputs.data()) {
    if (2 * view->size() < base->size()) return *view;
  }
  return *base;
}

std::shared_ptr<graph::Storage> storage_of(const Tensor& known) {
  if (known->failure) std::rethrow_exception(known->failure);
  if (known->op == Op::Data) return known->storage;
  auto storage = std::make_shared<graph::Storage>(known.spec().bytes());
  std::memcpy(storage->data(), &known->attributes.bits, storage->bytes());
  return storage;
}

}  // namespace steppe::runtime
