#include "graph/variable_state.h"

#include <cstring>
#include <utility>

#include "graph/context.h"
#include "graph/node.h"
#include "graph/state_lock.h"

namespace steppe::graph {
namespace {

void carry_out(std::shared_ptr<Assignments> assignments) {
  const std::shared_ptr<Assignments> own = std::exchange(own_assignments(), std::move(assignments));
  try {
    evaluate();
  } catch (...) {
    own_assignments() = own;
    throw;
  }
  own_assignments() = own;
}

// Gives the variable a copy of its value, which a running step is about to overwrite in place. That
// step is on this thread, so a signal handler has interrupted it, and it has written nothing yet.
void move_out_of_reach(VariableState& variable) {
  const InternalScope internal;
  variable.stored = data(Array::copy_of(variable.spec, variable.stored->storage->data()));
  variable.is_exposed = false;
}

// Removes one obstacle to claiming the variable. Returns whether there was any, in which case other
// variables may have changed meanwhile.
bool clear_the_way(VariableState& variable, const Assignments* may_stay_pending) {
  if (variable.updates > 0 && variable.updater != std::this_thread::get_id()) {
    updates::wait();
  } else if (variable.is_exposed) {
    move_out_of_reach(variable);
  } else if (variable.pending && variable.pending_in.get() != may_stay_pending) {
    carry_out(variable.pending_in);
  } else {
    return false;
  }
  return true;
}

}  // namespace

std::shared_ptr<Assignments>& own_assignments() {
  thread_local auto assignments = std::make_shared<Assignments>();
  return assignments;
}

Writes take_writes() {
  Writes writes = std::exchange(own_assignments()->writes, {});
  for (const Write& write : writes) {
    if (const auto variable = write.variable.lock()) {
      variable->pending = {};
      variable->pending_in = nullptr;
    }
  }
  return writes;
}

void restore_writes(Writes writes) {
  const std::shared_ptr<Assignments>& own = own_assignments();
  own->writes.insert(own->writes.begin(), writes.begin(), writes.end());
  for (const Write& write : own->writes) {
    if (const auto variable = write.variable.lock()) {
      variable->pending = write.value;
      variable->pending_in = own;
    }
  }
}

void add_write(const std::shared_ptr<VariableState>& variable, const Tensor& value,
               std::uint64_t statement) {
  const InternalScope internal;
  const Tensor link = record(Op::Identity, {value});
  own_assignments()->writes.push_back({variable, link, statement});
  variable->pending = link;
  variable->pending_in = own_assignments();
}

void claim(VariableState& variable) {
  while (clear_the_way(variable, own_assignments().get())) {
  }
}

void claim_for_step(const std::vector<Variable>& variables, bool changes_any) {
  while (changes_any && !updates::may_begin()) updates::wait();
  for (bool again = true; std::exchange(again, false);) {
    for (const Variable& variable : variables) {
      while (clear_the_way(*variable.state(), nullptr)) again = true;
    }
  }
}

Update::Update(std::span<NewValue> values) : values_(values) {
  if (values_.empty()) return;
  for (const auto& [variable, value] : values_) {
    ++variable->updates;
    variable->updater = std::this_thread::get_id();
    variable->is_exposed = value->storage == variable->stored->storage;
  }
  updates::begin();
}

void Update::commit() {
  if (values_.empty()) return;
  const StateLock lock;
  for (auto& [variable, value] : values_) variable->stored = std::move(value);
  finish();
}

void Update::finish() {
  if (values_.empty()) return;
  const StateLock lock;
  for (auto& [variable, value] : std::exchange(values_, {})) {
    --variable->updates;
    variable->is_exposed = false;
    value = {};
  }
  updates::end();
}

}  // namespace steppe::graph
