#include "graph/transaction.h"

#include <utility>

#include "graph/context.h"
#include "graph/node.h"
#include "graph/state_lock.h"

namespace steppe {
namespace graph {

Transaction::Transaction(Transaction* outer)
    : outer_(outer),
      start_(next_node_id()),
      statement_(outer != nullptr ? outer->statement_ : start_),
      generation_(own_assignments()->generation),
      must_run_(outer != nullptr && outer->must_run_) {}

void Transaction::run(const std::function<void()>& body) {
  StateLock lock;
  Transaction transaction(context().transaction);
  lock.release();
  context().transaction = &transaction;
  try {
    body();
    context().transaction = transaction.outer_;
    lock.acquire();
    transaction.commit();
  } catch (...) {
    context().transaction = transaction.outer_;
    lock.acquire();
    transaction.roll_back();
    throw;
  }
}

void Transaction::remember(const std::shared_ptr<VariableState>& variable) {
  earlier_.try_emplace(variable, variable->pending ? variable->pending : variable->stored);
}

void Transaction::assign(const std::shared_ptr<VariableState>& variable, const Tensor& value) {
  remember(variable);
  add_write(variable, value, statement_);
}

void Transaction::before_step(const std::shared_ptr<VariableState>& variable) {
  remember(variable);
  ++own_assignments()->generation;
}

bool Transaction::owns(const Write& write) const {
  return write.statement == statement_ && write.value->id >= start_;
}

// An error belongs to the statement that caused it, so it must be found before the next one.
void Transaction::commit() {
  // Assignments of known values add no node that the backstop would count, so they have a limit of
  // their own.
  constexpr std::size_t kMaxWrites = 50'000;
  const Writes& writes = own_assignments()->writes;
  if (!must_run_) {
    Tensors values;
    for (auto write = writes.rbegin(); write != writes.rend() && write->value->id >= start_;
         ++write) {
      if (write->value->may_fail) values.push_back(write->value);
    }
    const bool has_writes = !writes.empty() && writes.back().value->id >= start_;
    must_run_ = has_writes && (writes.size() > kMaxWrites || !check_ahead(values));
  }
  if (outer_ != nullptr) {
    outer_->earlier_.merge(earlier_);
    outer_->must_run_ = must_run_;
  } else if (must_run_) {
    // If no variable has changed yet, a failure needs no earlier values. Dropping them lets the
    // variables be updated in place.
    if (!has_taken_effect()) earlier_.clear();
    evaluate();
  }
}

void Transaction::roll_back() {
  Writes writes = take_writes();
  std::erase_if(writes, [&](const Write& write) { return owns(write); });
  restore_writes(std::move(writes));
  if (!has_taken_effect()) return;
  for (const auto& [variable, value] : earlier_) {
    claim(*variable);
    add_write(variable, value, statement_);
  }
  if (outer_ != nullptr) outer_->earlier_.merge(earlier_);
}

}  // namespace graph

void atomically(const std::function<void()>& body) {
  if (graph::context().frame != nullptr) return body();
  graph::Transaction::run(body);
}

}  // namespace steppe
