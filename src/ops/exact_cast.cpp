#include "ops/exact_cast.h"

#include "ops/common.h"
#include "steppe/creation.h"
#include "steppe/math.h"

namespace steppe::ops {

Tensor exact_cast(const Tensor& x, DType dtype) {
  Tensor cast = astype(x, dtype);
  if (!is_integer(x.dtype()) || !is_integer(dtype) || promote_types(x.dtype(), dtype) == dtype) {
    return cast;
  }
  // A program's only run-time check is that of an index, so each misfit becomes a bad one.
  const OpName name("an integer does not fit the narrower dtype that it is converted to");
  Tensor fits = equal(astype(cast, x.dtype()), x);
  if (is_unsigned(dtype) != is_unsigned(x.dtype())) {
    fits = logical_and(fits, greater_equal(is_unsigned(dtype) ? x : cast, 0));
  }
  const Tensor misfits = as_indices(where(fits, 0, x));
  return add(cast, prim::gather(zeros({1}, dtype), misfits, indexing(0, false)));
}

}  // namespace steppe::ops
