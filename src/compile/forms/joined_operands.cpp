#include "compile/forms/arranging.h"
#include "compile/forms/forms.h"
#include "graph/prim.h"
#include "graph/primitives/dot.h"

namespace steppe::compile {

// multiply_unrepeated then multiplies each repeated part only once.
Tensor multiply_parts_apart(const Tensor& dot) {
  constexpr std::int64_t kLeastRepeats = 4;
  const Tensor& joined = dot->inputs[0];
  if (joined->op != graph::Op::Concat || dot->inputs.size() != 2 || dot->attributes.batch > 0 ||
      dot->attributes.contracted != 1 || joined->attributes.axis != joined.rank() - 1 ||
      !is_float(dot.dtype()) || is_half(dot.dtype()))
    return {};
  std::int64_t spared = 0;
  for (const Tensor& part : joined->inputs) {
    const Tensor distinct = unrepeated(part);
    if (distinct.shape().back() == part.shape().back() &&
        kLeastRepeats * distinct.size() <= part.size())
      spared += part.shape().back();
  }
  // Each further product takes a pass over the result, which costs about as much as this much
  // depth.
  constexpr std::int64_t kDepthOfAPass = 8;
  if (spared < kDepthOfAPass * (std::ssize(joined->inputs) - 1)) return {};

  Tensor total;
  std::int64_t start = 0;
  for (const Tensor& part : joined->inputs) {
    const std::int64_t depth = part.shape().back();
    const Tensor term =
        graph::record_like(dot, {part, prim::slice_axis(dot->inputs[1], 0, start, depth)});
    total = total ? prim::add(total, term) : term;
    start += depth;
  }
  return total;
}

}  // namespace steppe::compile
