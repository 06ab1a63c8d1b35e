// The estimate of what packing saves.
#pragma once

#include <vector>

#include "compile/pack/families.h"

namespace steppe::compile {

// For each family, whether to pack it. Those that feed each other are judged together.
std::vector<bool> worth_packing(const Families& families, const Tensors& nodes,
                                const Tensors& results, const Stacking& stacking);

// The operands of long sums from `first` to `last`, in the order in which they are stacked: along
// the members or along the terms, whichever are more.
Tensors terms_in_a_row(const Families& families, const Tensors& sums, std::size_t first,
                       std::size_t last);

}  // namespace steppe::compile
