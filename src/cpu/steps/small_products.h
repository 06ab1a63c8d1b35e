// Products that the tiles of floats do not serve. Operands are matrices with the same batch axes.
#pragma once

#include "cpu/builder.h"

namespace steppe::cpu {

// Whether the products are so small, and so many, that they are faster with vectors along the
// batch.
bool multiplies_side_by_side(const Place& a, const Place& b);
// Of float32, float64, or integers of 4 or 8 bytes. `out` is in C order.
void emit_products_side_by_side(Builder& builder, const Place& a, const Place& b, const Place& out);
// Of integers of 4 or 8 bytes, all in C order.
void emit_integer_products(Builder& builder, const Place& a, const Place& b, const Place& out);

}  // namespace steppe::cpu
