// The moves from which programs are made.
#pragma once

#include "generator/generator.h"

namespace steppe::testing::moves {

// In elementwise.cpp and shapes.cpp: a few primitives, on any shape and dtype.
Tensor source(Generator& g, const Tensor& x);
Tensor map(Generator& g, const Tensor& x);
Tensor convert(Generator& g, const Tensor& x);
Tensor calculate(Generator& g, const Tensor& x);
Tensor map_exactly(Generator& g, const Tensor& x);
Tensor take_in_turn(Generator& g, const Tensor& x);
Tensor widen(Generator& g, const Tensor& x);
Tensor view(Generator& g, const Tensor& x);
Tensor join(Generator& g, const Tensor& x);
Tensor fold(Generator& g, const Tensor& x);
Tensor contract(Generator& g, const Tensor& x);
Tensor follow_indices(Generator& g, const Tensor& x);
Tensor slide(Generator& g, const Tensor& x);
Tensor decompose(Generator& g, const Tensor& x);

// In updates.cpp: parts of a value, and of a sort.
Tensor update(Generator& g, const Tensor& x);
Tensor update_by_mask(Generator& g, const Tensor& x);
Tensor rank(Generator& g, const Tensor& x);

// In layers.cpp: what models do to a matrix with the theme's rows.
Tensor activate(Generator& g, const Tensor& x);
Tensor dense(Generator& g, const Tensor& x);
Tensor rearrange(Generator& g, const Tensor& x);
Tensor convolve(Generator& g, const Tensor& x);
Tensor normalise(Generator& g, const Tensor& x);
Tensor embed(Generator& g, const Tensor& x);
Tensor attend(Generator& g, const Tensor& x);
Tensor mix_rows(Generator& g, const Tensor& x);
Tensor recur(Generator& g, const Tensor& x);

// In spellings.cpp: what has a canonical form, and like ops on many small values.
Tensor respell(Generator& g, const Tensor& x);
Tensor split_into_many(Generator& g, const Tensor& x);

// In layouts.cpp.
Tensor lay_out(Generator& g, const Tensor& x);

// In quantised.cpp: products and lookups with weights that are cast, unpacked or dequantised.
Tensor dequantise(Generator& g, const Tensor& x);

// In control.cpp: those that hold further moves, and assignments.
Tensor loop(Generator& g, const Tensor& x);
Tensor repeat_while(Generator& g, const Tensor& x);
Tensor branch(Generator& g, const Tensor& x);
Tensor transform(Generator& g, const Tensor& x);
Tensor differentiate(Generator& g, const Tensor& x);
Tensor assign(Generator& g, const Tensor& x);

// In lookups.cpp.
Tensor count_along(Generator& g, const Tensor& x);
Tensor train_table(Generator& g, const Tensor& x);

// A float scalar that depends on the newest values in the pool.
Tensor loss(Generator& g);

}  // namespace steppe::testing::moves
