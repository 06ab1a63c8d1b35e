// Finds the ops that a program has recorded twice, so that one backward pass serves both.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "autodiff/backprop.h"

namespace steppe::autodiff {

// Maps the id of each op that computes the same function of the sources as an earlier op to the id
// of that earlier op. `active` holds the nodes that depend on a source.
std::unordered_map<std::uint64_t, std::uint64_t> find_common_subexpressions(
    const std::vector<Recorded>& ops, const std::vector<Source>& sources,
    const std::unordered_set<std::uint64_t>& active);

}  // namespace steppe::autodiff
