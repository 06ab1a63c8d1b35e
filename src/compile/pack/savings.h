// The estimate of what packing saves.
#pragma once

#include <vector>

#include "compile/pack/families.h"

namespace steppe::compile {

// For each family, whether to pack it. Those that feed each other are judged together.
std::vector<bool> worth_packing(const Families& families, const Tensors& nodes,
                                const Tensors& results, const Stacking& stacking);

// The terms from `first` to `last` of each of the long sums, in the order in which they are
// stacked. The inner axis is that of the terms or that of the sums, whichever is longer.
Tensors terms_in_a_row(const Families& families, const Tensors& sums, std::size_t first,
                       std::size_t last);

}  // namespace steppe::compile
