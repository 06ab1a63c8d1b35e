// The simplifier's rules that bring different spellings of one value to one form, by topic.
// The table in rules.cpp says which ops each is for. Each gives an empty Tensor if it does not
// apply.
#pragma once

#include "graph/node.h"

namespace steppe::compile {

// repeats.cpp: `tile` and `repeat` are broadcasts, and a repeated element is worked on once.
Tensor broadcast_last(const Tensor& view);
Tensor fold_unrepeated(const Tensor& fold);
Tensor multiply_unrepeated(const Tensor& dot);

// contractions.cpp: a sum of products is a Dot, and a Dot computes only what is asked of it.
Tensor contract_broadcasts(const Tensor& sum);
Tensor multiply_only_diagonal(const Tensor& slice);
Tensor sum_instead_of_ones(const Tensor& dot);

// These four are for regroup_products, and are not in the table.
//
// Like contract_broadcasts, for the guarded multiplications that gradients are made of. The
// multiplication becomes the Dot's `fold`.
Tensor contract_guarded(const Tensor& sum);
// For a product with an operand that the whole batch shares, and for that operand's gradient.
Tensor multiply_without_batch(const Tensor& dot);
Tensor contract_batch(const Tensor& sum);
// For a product with a large operand that groups of the batch share, as heads share a cache of keys
// in grouped-query attention.
Tensor multiply_by_groups(const Tensor& dot);

// lookups.cpp: a product with a one-hot matrix is a lookup.
Tensor look_up_one_hot(const Tensor& dot);

// even_steps.cpp: a Gather at evenly spaced indices is a Slice, and such a Scatter is a Pad.
Tensor slice_at_even_steps(const Tensor& gather);
Tensor pick_known_number(const Tensor& slice);
Tensor pad_at_even_steps(const Tensor& scatter);
// Indices that repeat, as `repeat(arange(n), k)` does, make a Gather a Broadcast and a Scatter a
// fold.
Tensor unflatten_indices(const Tensor& lookup);
Tensor fold_at_repeated_indices(const Tensor& scatter);
Tensor compare_counts_with_zero(const Tensor& comparison);

// round_trips.cpp: values that are sliced and joined again, or joined and then sliced.
Tensor rejoin_slices(const Tensor& concat);
Tensor join_in_stored_order(const Tensor& concat);
Tensor undo_join(const Tensor& slice);
Tensor join_pads(const Tensor& pad);

// stacks.cpp: a stack that is only made to be folded is worked on part by part.
Tensor fold_without_stacking(const Tensor& fold);
Tensor fold_few_terms(const Tensor& fold);
Tensor weigh_without_stacking(const Tensor& dot);
Tensor multiply_only_column(const Tensor& slice);

// joined_operands.cpp: a product of a concatenation whose parts repeat is a sum of products.
Tensor multiply_parts_apart(const Tensor& dot);

// patches.cpp: a product of flattened patches is a convolution, in both passes.
Tensor multiply_windows(const Tensor& dot);
Tensor add_product_as_windows(const Tensor& add_windows);

// powers.cpp: a power with a known exponent or base needs no Pow.
Tensor multiply_out_power(const Tensor& power);

// rectifiers.cpp: a ReLU before a max-pooling, however it is spelt, works on the pooled values.
Tensor pool_before_rectifying(const Tensor& pooled);
Tensor mask_before_spreading(const Tensor& masked);
Tensor compare_without_extremum(const Tensor& equal);

}  // namespace steppe::compile
