#include "gpu/kernels/running_fold.h"

#include "gpu/kernels/formulas.h"

namespace steppe::gpu {

void add_keeping_error(Source& source, const Code& total, const Code& term) {
  const Code sum = source.let("float", total, " + ", term);
  // An infinite sum has no rounding error to carry, and must not turn into NaN.
  source.line(term, " = ", sum, " - ", sum, " == 0 ? ", term, " - (", sum, " - ", total, ") : 0;");
  source.line(total, " = ", sum, ";");
}

RunningFold::RunningFold(Source& source, graph::Op fold, DType dtype, std::int64_t terms)
    : source_(source),
      fold_(fold),
      dtype_(dtype),
      total_(source.let(type_of(dtype), neutral(fold, dtype))) {
  const bool is_float32 = dtype == DType::Float32 || is_half(dtype);
  if (fold == graph::Op::Add && is_float32 && terms > kMostAdditions)
    error_ = source.let("float", 0);
}

void RunningFold::take(const Code& term) const {
  if (error_.empty()) return source_.line(total_, " = ", folded(fold_, dtype_, total_, term), ";");
  source_.line(error_, " += ", term, ";");
  add_keeping_error(source_, total_, error_);
}

}  // namespace steppe::gpu
