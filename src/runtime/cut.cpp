// A *cut* computes pending nodes as one program: the wanted values, this thread's assignments and
// some of the values that users hold. This file chooses those, and keeps an error from reaching
// what does not depend on it.
#include <algorithm>
#include <exception>
#include <span>

#include "graph/context.h"
#include "graph/effects.h"
#include "graph/pending.h"
#include "graph/primitives/collectives.h"
#include "graph/traverse.h"
#include "runtime/evaluation.h"
#include "system/world.h"

namespace steppe {
namespace runtime {
namespace {

using graph::key;
using graph::NodeSet;
using graph::StateLock;
using graph::Writes;

// A held value may be left pending, so that an unrelated read does not run a tape's forward pass,
// which the gradient would then run again. But it keeps all its inputs alive, so only this many
// cuts in a row may pass over it. The number is an estimate of the reads in one step.
constexpr int kMaxCutsPassed = 3;
thread_local int cuts_passed = 0;

// Runs `work`, and returns its error if that comes from what it computes. An interrupt or the loss
// of a rank is thrown instead.
template <class Work>
std::exception_ptr error_of(const Work& work) {
  try {
    work();
    return nullptr;
  } catch (const RankError&) {
    throw;
  } catch (const Error&) {
    return std::current_exception();
  } catch (const std::bad_alloc&) {
    return std::current_exception();
  }
}

// The nodes behind `held` that share work with `wanted`: computing them later would repeat an op
// that this cut computes and does not store.
NodeSet sharing_work(const Tensors& held, const Tensors& wanted) {
  NodeSet unstored;
  for (const Tensor& node : graph::sorted_nodes(wanted)) unstored.insert(key(node));
  NodeSet stored;
  for (const Tensor& node : graph::joined(held, wanted)) {
    if (unstored.erase(key(node)) != 0) stored.insert(key(node));
  }
  NodeSet sharing;
  const auto is_stored = [&](const Tensor& node) { return stored.contains(key(node)); };
  const auto is_sharing = [&](const Tensor& node) { return sharing.contains(key(node)); };
  for (const Tensor& node : graph::sorted_nodes(held, is_stored)) {
    if (is_stored(node)) continue;
    const bool is_work = !node->inputs.empty() && !graph::is_view(node->op);
    if ((is_work && unstored.contains(key(node))) || std::ranges::any_of(node->inputs, is_sharing))
      sharing.insert(key(node));
  }
  return sharing;
}

class Cut {
 public:
  Cut(const Tensors& wanted, bool takes_all) : wanted_(wanted), writes_(graph::take_writes()) {
    // A held value that stayed pending would keep the variables' old values alive.
    const bool ends_step = !writes_.empty() && graph::context().is_top_level();
    choose_among(graph::take_held(), takes_all || ends_step || cuts_passed >= kMaxCutsPassed);
  }

  void run() {
    if (!writes_.empty()) ++graph::own_assignments()->generation;
    try {
      const auto error = error_of([&] { compute(graph::joined(wanted_, held_), writes_, lock_); });
      if (error) recover(error);
    } catch (...) {
      lock_.acquire();
      graph::restore_writes(std::move(writes_));
      throw;
    }
    cuts_passed = std::ranges::all_of(passed_, graph::is_known) ? 0 : cuts_passed + 1;
  }

 private:
  void choose_among(const Tensors& held, bool takes_all) {
    Tensors values;
    for (const Tensor& node : held) values.push_back(worth_storing(node));
    const bool looks = !takes_all && graph::context().is_top_level() && held.size() > 1;
    const NodeSet related = looks ? sharing_work(values, wanted_) : NodeSet();
    for (std::size_t i = 0; i < held.size(); ++i) {
      if (graph::is_known(values[i])) continue;
      if (takes_all || related.contains(key(values[i]))) {
        held_.push_back(values[i]);
      } else {
        passed_.push_back(values[i]);
        graph::keep_pending(held[i]);
      }
    }
  }

  // After a failed program, computes whatever does not depend on the error. It throws only if an
  // assignment or a wanted value does.
  void recover(const std::exception_ptr& error) {
    lock_.acquire();
    // The other ranks would not take part in a second attempt.
    const auto communicates = [](const Tensor& node) { return graph::communicates(*key(node)); };
    if (system::has_joined() && std::ranges::any_of(graph::sorted_nodes(wanted_), communicates))
      std::rethrow_exception(error);
    const std::exception_ptr dropped = apply_statements();
    compute_each(held_);
    if (dropped) std::rethrow_exception(dropped);
    compute(wanted_, {}, lock_);
  }

  // Applies the assignments one statement at a time, and returns the first error. The statements
  // after a failed one see the variables' values from before it.
  std::exception_ptr apply_statements() {
    if (!error_of([&] { compute({}, writes_, lock_); })) writes_.clear();
    std::exception_ptr first_error;
    while (!writes_.empty()) {
      const auto end = std::ranges::find_if(writes_, [&](const graph::Write& write) {
        return write.statement != writes_[0].statement;
      });
      const Writes statement(writes_.begin(), end);
      const std::exception_ptr error = error_of([&] { compute({}, statement, lock_); });
      lock_.acquire();
      for (const graph::Write& write : statement) {
        if (const auto variable = write.variable.lock(); variable && error)
          write.value->settle(variable->stored->storage);
      }
      writes_.erase(writes_.begin(), end);
      if (!first_error) first_error = error;
    }
    return first_error;
  }

  // Bisects `values` to compute all that can be. A value with a bad index stores its error. One
  // that lacked memory stays pending, and may be tried again.
  void compute_each(std::span<const Tensor> values) {
    const auto error = error_of([&] { compute({values.begin(), values.end()}, {}, lock_); });
    if (!error) return;
    if (values.size() > 1) {
      compute_each(values.first(values.size() / 2));
      return compute_each(values.subspan(values.size() / 2));
    }
    try {
      std::rethrow_exception(error);
    } catch (const IndexError&) {
      lock_.acquire();
      if (!graph::is_known(values[0])) values[0]->settle_failed(error);
    } catch (const std::exception&) {
      return;
    }
  }

  StateLock lock_;
  const Tensors& wanted_;
  Writes writes_;
  // Of the values that users hold, those to compute now and the others.
  Tensors held_;
  Tensors passed_;
};

void cut(const Tensors& wanted, bool takes_all) {
  for (const Tensor& tensor : wanted) {
    if (!tensor) throw ValueError("evaluate: got an empty Tensor");
    if (tensor.is_symbolic()) {
      throw TraceError(
          "the value of a " + to_string(tensor.spec()) +
          " tensor is not known: it is a placeholder, or depends on an argument or a variable of "
          "a traced function, scan or cond");
    }
  }
  try {
    Cut(wanted, takes_all).run();
  } catch (const IndexError&) {
    graph::show_prints_before_failure();
    throw;
  }
  graph::show_prints();
}

}  // namespace
}  // namespace runtime

void evaluate(const Tensors& tensors) { runtime::cut(tensors, tensors.empty()); }
void graph::flush(const Tensors& wanted) { runtime::cut(wanted, !is_gradient_expected()); }
void graph::begin_step() { runtime::cut({}, false); }

}  // namespace steppe
