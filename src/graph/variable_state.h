// What a Variable holds, and the assignments that wait to be carried out. All of it is guarded by
// the StateLock.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "graph/storage.h"
#include "steppe/tensor.h"
#include "steppe/variable.h"

namespace steppe::graph {

// An assignment that waits to be carried out.
struct Write {
  std::weak_ptr<VariableState> variable;
  // An Identity of the assigned value, through which all reads go until the next assignment. If
  // the assignment fails, it is settled to the variable's earlier value.
  Tensor value;
  // Writes of one statement are applied whole or not at all.
  std::uint64_t statement;
};
using Writes = std::vector<Write>;

// What one thread has assigned since its last cut. Each thread has its own list, so that its cuts
// neither split another thread's step in two nor drop that step when they fail.
struct Assignments {
  Writes writes;
  // Counts the times that variables were really changed.
  std::uint64_t generation = 0;
};
std::shared_ptr<Assignments>& own_assignments();

// Takes this thread's writes out of their variables, in the order made.
Writes take_writes();
// Makes them pending again, ahead of any that were made since.
void restore_writes(Writes writes);
// Adds a write to this thread's assignments. The variable must have been claimed.
void add_write(const std::shared_ptr<VariableState>& variable, const Tensor& value,
               std::uint64_t statement);

struct VariableState {
  VariableState(TensorSpec spec, bool trainable) : spec(std::move(spec)), trainable(trainable) {
    all_variables.add(this->spec.bytes(), 1);
  }
  ~VariableState() { all_variables.add(-spec.bytes(), -1); }
  VariableState(const VariableState&) = delete;
  VariableState& operator=(const VariableState&) = delete;

  const TensorSpec spec;
  std::atomic<bool> trainable;
  // Always Data.
  Tensor stored;
  // The value of the last pending Write, and the assignments that hold that Write. Both are empty
  // if none is pending.
  Tensor pending;
  std::shared_ptr<Assignments> pending_in;
  // The number of running steps that will change it, and their one thread. There can be two,
  // because a signal handler may start a step during another.
  int updates = 0;
  std::thread::id updater;
  // Whether such a step may be about to write over `stored`.
  bool is_exposed = false;
};

// Makes the variable fit to read or assign on this thread: waits for another thread's step that is
// changing it, and carries out another thread's assignments that include it.
void claim(VariableState& variable);
// Claims all the variables at once for a traced step. It carries out this thread's pending
// assignments to them too.
void claim_for_step(const std::vector<Variable>& variables, bool changes_any);

struct NewValue {
  VariableState* variable;
  // Data, whose storage the step fills.
  Tensor value;
};

// A running step's hold on the claimed variables that it changes, so that the StateLock can be
// released. All get their new values at `commit`, which cannot fail, or none does.
class Update {
 public:
  explicit Update(std::span<NewValue> values);
  ~Update() { finish(); }
  Update(const Update&) = delete;
  Update& operator=(const Update&) = delete;

  void commit();

 private:
  void finish();

  std::span<NewValue> values_;
};

}  // namespace steppe::graph
