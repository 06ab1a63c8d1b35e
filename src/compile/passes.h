// The passes, one a file. Each also rewrites the bodies inside its graph.
#pragma once

#include <cstdint>
#include <functional>

#include "compile/listing.h"
#include "compile/program.h"

namespace steppe::compile {

// Makes each AllReduce wait for the one before it.
graph::Graph order_collectives(const graph::Graph& graph);

// Makes one loop of those that carry the same state over the same operands, and one Cond likewise.
graph::Graph merge_loops(const graph::Graph& graph);
// Folds constants, applies identities, shares equal nodes and hoists what a loop never changes.
graph::Graph simplify(const graph::Graph& graph);
// Drops the results of loops and branches that nothing uses, and the operands that they need.
graph::Graph prune(const graph::Graph& graph);
// Carries a table's gradient as the rows that were looked up, also across branches and loops.
graph::Graph keep_rows_sparse(const graph::Graph& graph);
// Computes a value that is only sliced no further than its slices reach. It leaves bodies as they
// are: a GPU would make a loop's residual anew from a product that the loop now needs only part of,
// and with another rounding the gradient of a maximum would not find its place.
graph::Graph narrow(const graph::Graph& graph);
// Makes a slice, or the update of one, of what picks one position by a mask.
graph::Graph find_slices(const graph::Graph& graph);
// Multiplies by a buffer that is being filled, such as a key-value cache, only as far as a mask or
// the weights reach. What lies beyond counts as absent, even if it is NaN.
graph::Graph skip_unfilled(const graph::Graph& graph);
// Finds only the first or last few of a sort whose rest nothing uses.
graph::Graph sort_partially(const graph::Graph& graph);
// Makes one product of narrow ones that share an operand, and of shallow ones that are added up.
graph::Graph merge_products(const graph::Graph& graph);
// Writes outer and inner products as element-wise ops and sums, but not those that a loop adds up.
graph::Graph expand_thin_products(const graph::Graph& graph);
// Makes one product of a batch that shares an operand, and products of the sums in the gradient of
// a broadcast product. Each of the latter has a `fold`.
graph::Graph regroup_products(const graph::Graph& graph);

// Takes the real Fourier transform where the imaginary part is zeros.
graph::Graph halve_transforms(const graph::Graph& graph);

inline constexpr int kMaxMemoryPressure = 4;

// What the cost model knows of the device.
struct Machine {
  int threads = 1;
  // Of the cache that each thread has to itself.
  std::int64_t cache_bytes = 0;
  // From 0 to kMaxMemoryPressure: how much time to give up for memory.
  int memory_pressure = 0;
  // How many levels of row blocks lie around the graph.
  int depth = 0;
  // In a loop's body, how many of the last parameters are the same in every step.
  std::int64_t invariants = 0;
  // Row blocks gain no time, as on a GPU. They only keep products' results within half the cache.
  bool only_bounds_memory = false;
  // For tests: every region that is possible counts as a gain.
  bool fuse_everything = false;
};

// Drops values that wait long for their next use, where they can be made again cheaply.
graph::Graph recompute(const graph::Graph& graph, const Machine& machine);
// Wraps regions that treat rows independently in RowBlocks, where that pays.
graph::Graph fuse_rows(const Program& program, const Machine& machine);
// Lets a product add what is added to it.
graph::Graph fuse_addends(const graph::Graph& graph);
// Whether the node adds a bias, or another term, to a product. Earlier passes count on
// fuse_addends to move such an Add into the product's kernel.
bool is_product_epilogue(const Tensor& node);
// Lets a Gather or a Scatter skip the rows that a Select blanks. It must come last.
graph::Graph fuse_masks(const graph::Graph& graph);

// For tables of passes: `pass(graph, arguments...)` as a Pass runs it.
template <class Function, class... Arguments>
auto on_graph(Function pass, Arguments... arguments) {
  return [=](const Program& program) { return pass(program.graph, arguments...); };
}
// `pass`, followed by `simplify` and `prune` if it has changed anything.
template <class Function, class... Arguments>
auto tidied(Function pass, Arguments... arguments) {
  return [=](const Program& program) {
    const graph::Graph changed = pass(program.graph, arguments...);
    return is_same(changed, program.graph) ? changed : prune(simplify(changed));
  };
}

// The node's attributes with `pass` applied to each of its bodies.
graph::Attributes with_bodies(const Tensor& node,
                              const std::function<graph::Graph(const graph::Graph&)>& pass);

}  // namespace steppe::compile
