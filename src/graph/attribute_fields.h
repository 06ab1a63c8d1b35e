// Every field of a node's attributes, for code that treats them all alike.
#pragma once

#include <tuple>

#include "graph/node.h"

namespace steppe::graph {

// A tuple of references. The structured bindings below stop compiling when a field is added, so
// none is forgotten.
template <class Fields>
auto fields_of(Fields& attributes) {
  auto& [dtype, shape, start, step, axes, axis, batch, contracted, index, count, fold, reverse,
         wrap_negative, in_range, unspecified, provisional, barrier, caller, bits, sliding, scan,
         blocks, bodies, backward] = attributes;
  auto& [first_axis, lengths, strides, dilations] = sliding;
  auto& [length, runs_backwards, carries, xs, ys] = scan;
  auto& [rows, block_count, split, teams, team_size] = blocks;
  return std::tie(dtype, shape, start, step, axes, axis, batch, contracted, index, count, fold,
                  reverse, wrap_negative, in_range, unspecified, provisional, barrier, caller, bits,
                  first_axis, lengths, strides, dilations, length, runs_backwards, carries, xs, ys,
                  rows, block_count, split.operands, split.results, teams, team_size, bodies,
                  backward);
}

}  // namespace steppe::graph
