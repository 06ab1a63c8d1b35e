// Row-sparse gradients for state that accumulates an embedding table's gradients over several
// steps, and so stays zero in most rows. The compiler tracks the rows only within one program, so a
// log of row numbers carries them from one program to the next.
#pragma once

#include <cstdint>
#include <utility>

#include "steppe/tensor.h"

namespace steppe::autodiff {

// The int64 rows outside which a gradient is zero, with repeats. Empty unless the gradient is still
// pending, and is a scaled sum of the gradients of lookups.
Tensor looked_up_rows(const Tensor& gradient);

// The table with zeros in all but `rows`, which must come from looked_up_rows.
Tensor keep_rows(const Tensor& table, const Tensor& rows);
// The table with zeros in `rows`, which must come from looked_up_rows.
Tensor clear_rows(const Tensor& table, const Tensor& rows);

// Returns the rows without repeats, padded with row 0 to the size of `rows`, and the count of those
// that are not padding. The table has `length` rows.
std::pair<Tensor, Tensor> distinct_rows(const Tensor& rows, std::int64_t length);

// Writes `rows` into `log` from position `count` on, or at the log's end if they do not fit there.
Tensor log_rows(const Tensor& log, const Tensor& count, const Tensor& rows);

}  // namespace steppe::autodiff
