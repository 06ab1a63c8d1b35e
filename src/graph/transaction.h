// Assignments that are applied whole or not at all: see `atomically`.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <unordered_map>

#include "graph/variable_state.h"

namespace steppe::graph {

// An outermost transaction is called a *statement*. All members but `run` need the StateLock. A
// variable is *claimed* by graph::claim.
class Transaction {
 public:
  static void run(const std::function<void()>& body);

  // Adds an assignment to a claimed variable.
  void assign(const std::shared_ptr<VariableState>& variable, const Tensor& value);
  // To be called before a traced step changes a claimed variable.
  void before_step(const std::shared_ptr<VariableState>& variable);

 private:
  explicit Transaction(Transaction* outer);

  void remember(const std::shared_ptr<VariableState>& variable);
  bool owns(const Write& write) const;
  bool has_taken_effect() const { return own_assignments()->generation != generation_; }
  void commit();
  void roll_back();

  Transaction* const outer_;
  // The id of this transaction's first node, and the id of the outermost transaction's first node.
  const std::uint64_t start_;
  const std::uint64_t statement_;
  // Assignments::generation at the start. It differs once a cut or a step has changed variables.
  const std::uint64_t generation_;
  // Set if only running the assignments can tell whether they fail.
  bool must_run_;
  // The variables' values from before the transaction, to restore if a cut in its middle has
  // changed them.
  std::unordered_map<std::shared_ptr<VariableState>, Tensor> earlier_;
};

// Whether these values are sure to be computed without an error, as far as a look at their indices
// and sizes tells. Throws IndexError for a bad index. The runtime defines it.
bool check_ahead(const Tensors& values);

}  // namespace steppe::graph
