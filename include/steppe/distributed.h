// Working together with the other ranks of an MPI job. A process that mpirun or srun has not
// started is the only rank, and needs no MPI.
//
// All ranks must make the same calls in the same order. Where they do not, each gets a RankError.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "steppe/function.h"
#include "steppe/tensor.h"
#include "steppe/variable.h"

namespace steppe::distributed {

// The first call of anything here joins the job, and divides each host's cores among its ranks.
// From then on, a rank that exits with a status other than 0 ends the job.
int rank();
int size();

enum class Reduction : std::uint8_t { Sum, Mean, Max, Min };

// These are differentiable ops. In a trace they are part of its program; elsewhere they run at
// once. A list travels in a few large buckets, and an empty Tensor in it stays empty.
Tensor all_reduce(const Tensor& x, Reduction reduction = Reduction::Sum);
Tensors all_reduce(const Tensors& xs, Reduction reduction = Reduction::Sum);
Tensor broadcast(const Tensor& x, int root = 0);
Tensors broadcast(const Tensors& xs, int root = 0);

// Gives each variable the value that it has on `root`. Not in a trace.
void broadcast_variables(const std::vector<Variable>& variables, int root = 0);
// Gives every rank the lists of all ranks, which may differ in the number and shapes of their
// tensors. It cannot be traced.
std::vector<Tensors> all_gather(const Tensors& own);
// Waits for all ranks, which must give the same text.
void barrier(const std::string& purpose = "a barrier");

// The rows [first, first + count) of `total`.
struct Share {
  std::int64_t total = 0;
  std::int64_t first = 0;
  std::int64_t count = 0;
};

// This rank's share of `total` rows, when all ranks take about equally many. The share may be
// empty.
Share share_of(std::int64_t total);

// Shards a step whose arguments all have the batch as their first axis. The new step takes only
// this rank's rows. Run on all ranks, it gives each rank the results and the variables that `step`
// would. The variables must be equal beforehand: see broadcast_variables and Trace::variables.
Trace data_parallel(const Trace& step, const Share& share);

}  // namespace steppe::distributed
