// Turns pending nodes into one program, runs it and stores the results.
#pragma once

#include <memory>

#include "graph/array.h"
#include "graph/state_lock.h"
#include "graph/variable_state.h"
#include "steppe/tensor.h"

namespace steppe::runtime {

// Compiling more nodes than this at once would take minutes and gigabytes, so they run in pieces.
// The limit is an estimate.
inline constexpr std::size_t kMaxProgramNodes = 200'000;

// Computes `wanted` and carries out `writes`, which were taken from their variables. If it throws,
// no variable has changed. It may release the lock meanwhile, and after a throw the lock may still
// be released.
void compute(const Tensors& wanted, const graph::Writes& writes, graph::StateLock& lock);

// What to store for a value that a user holds. A view shares the memory of what it views, unless
// that would keep far more alive than the view needs.
Tensor worth_storing(const Tensor& held);

// The memory of a Data or Constant node. Throws the error of one that has failed.
std::shared_ptr<graph::Storage> storage_of(const Tensor& known);

}  // namespace steppe::runtime
