// The compiler's passes. Each has a file of its own, and also rewrites the bodies of the loops and
// branches in its graph unless it says otherwise.
//
// Words used throughout this folder: a *product* is a Dot, with rows, a depth that is summed over,
// and columns. A *fold* is a reduction. A *chain* is a group of element-wise ops that run as one
// kernel. A *run* is a stretch of elements that are adjacent in memory. A *fill* is one number
// repeated.
//
// A threshold whose comment names no measurement is an estimate, right only in its order of size.
// `make replay-plans` shows which plans depend on one.
#pragma once

#include <functional>

#include "compile/listing.h"
#include "compile/program.h"
#include "compile/target.h"

namespace steppe::compile {

// Makes each AllReduce wait for the one before it.
graph::Graph order_collectives(const graph::Graph& graph);

// Merges loops that carry the same state over the same operands, and Conds on the same operands.
graph::Graph merge_loops(const graph::Graph& graph);
// Folds constants, applies identities, shares equal nodes and hoists what a loop never changes.
graph::Graph simplify(const graph::Graph& graph);
// Drops the results of loops and branches that nothing uses, and the operands that only those
// results need.
graph::Graph prune(const graph::Graph& graph);
// Carries a table's gradient as the rows that were looked up, also across branches and loops.
graph::Graph keep_rows_sparse(const graph::Graph& graph);
// Where only slices of a value are used, computes only the part that they cover. Bodies are left as
// they are: a GPU recomputes a loop's residuals from the whole product, which would round
// differently from the narrowed one, and the gradient of a maximum would then not find it.
graph::Graph narrow(const graph::Graph& graph);
// Replaces a mask that picks one position of an axis by a slice, or by the update of a slice.
graph::Graph find_slices(const graph::Graph& graph);
// Multiplies by a buffer that is being filled, such as a key-value cache, only as far as a mask or
// the other operand's nonzero weights reach. The rest counts as absent, even if it is NaN.
graph::Graph skip_unfilled(const graph::Graph& graph);
// Replaces a sort of which only one end is used by a TopK.
graph::Graph sort_partially(const graph::Graph& graph);
// Merges narrow products that share an operand, and shallow products that are added together.
graph::Graph merge_products(const graph::Graph& graph);
// Writes outer and inner products as element-wise ops and sums. Outer products that a loop adds up
// stay, since lowering multiplies those of many steps at once.
graph::Graph expand_thin_products(const graph::Graph& graph);
// Makes one product of a batch of products that share an operand. Also turns the sums in the
// gradient of a broadcast multiplication into products, whose `fold` is the guarded multiplication.
// It begins with `reorder_products`.
graph::Graph regroup_products(const graph::Graph& graph);

// Takes the real Fourier transform where the imaginary part is zeros.
graph::Graph halve_transforms(const graph::Graph& graph);
// Rematerialisation: drops values that wait long for their next use, where they are cheap to
// compute again.
graph::Graph recompute(const graph::Graph& graph, const Target& target);
// Wraps regions that treat rows independently in RowBlocks, where that pays. rows/sharding.h
// explains the terms.
graph::Graph fuse_rows(const Program& program, const Target& target);
// Epilogue fusion: moves a bias or other term that is added to a product into the product's kernel,
// as the third operand of the Dot.
graph::Graph fuse_addends(const graph::Graph& graph);
// Whether the node adds a bias, or another term, to a product. Earlier passes count on
// fuse_addends to move such an Add into the product's kernel.
bool is_product_epilogue(const Tensor& node);
// Lets a Gather or a Scatter skip the rows that a Select blanks. It must be the last pass, since no
// other knows the mask operand that it adds.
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
