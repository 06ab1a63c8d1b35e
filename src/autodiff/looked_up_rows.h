// For state that gathers a table's gradients over several steps, and so stays zero in most rows.
// The compiler follows rows only within one program; a log of them carries that on to the next.
#pragma once

#include <cstdint>
#include <utility>

#include "steppe/tensor.h"

namespace steppe::autodiff {

// The int64 rows outside which a gradient is zero, with repeats. Empty unless it has yet to be
// computed, and is a scaled sum of the gradients of lookups.
Tensor looked_up_rows(const Tensor& gradient);

// These two take rows that the first gave. The table with zeros in all other rows,
Tensor keep_rows(const Tensor& table, const Tensor& rows);
// and with zeros in these.
Tensor clear_rows(const Tensor& table, const Tensor& rows);

// Each of the rows once, padded with row 0 to their number, and how many are not padding. The
// table has `length` rows.
std::pair<Tensor, Tensor> distinct_rows(const Tensor& rows, std::int64_t length);

// `log` with `rows` from position `count` on, or at its end if they do not fit there.
Tensor log_rows(const Tensor& log, const Tensor& count, const Tensor& rows);

}  // namespace steppe::autodiff
