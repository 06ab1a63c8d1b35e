// The arguments of the kernel for sorting and top-k.
#pragma once

#include <cstdint>

#include "steppe/dtype.h"

namespace steppe::cpu {

// As prim::top_k, for rows of under 2^31 adjacent elements.
struct RowOrder {
  DType dtype;
  std::int64_t length;
  std::int64_t kept;
  bool largest_first;
  bool last_of_equals;
  std::int64_t rows;
  std::int64_t row_stride;
  const void* in;
  // (rows, kept)
  std::int64_t* out;
  // Four arrays of `room` keys each. A key has 8 bytes if an element has, and else 4.
  void* scratch;
  std::int64_t room;
};

// `room` must exceed a row's length by this much.
inline constexpr std::int64_t kOrderSlack = 64;

}  // namespace steppe::cpu
