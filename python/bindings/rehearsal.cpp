// For the project's own tests and benchmarks.
#include "runtime/rehearsal.h"

#include "convert.h"
#include "module.h"

namespace steppe::python {

void bind_rehearsal(nb::module_& m) {
  m.def(
      "begin",
      [](std::int64_t cache_bytes, bool skips_runs) {
        if (cache_bytes < 1) throw ValueError("rehearsal: cache_bytes must be positive");
        runtime::set_rehearsal(runtime::Rehearsal{cache_bytes, skips_runs});
      },
      "cache_bytes"_a, "skips_runs"_a);
  m.def("end", [] { runtime::set_rehearsal(std::nullopt); });
  m.def("take_planned_peak", &runtime::take_planned_peak);
}

}  // namespace steppe::python
