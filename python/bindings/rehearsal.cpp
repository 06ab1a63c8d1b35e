// For the project's own tests and benchmarks.
#include "runtime/rehearsal.h"

#include "convert.h"
#include "module.h"

namespace steppe::python {

void bind_rehearsal(nb::module_& m) {
  m.def(
      "begin",
      [](std::int64_t cache_bytes, bool skips_runs, bool unplanned) {
        if (cache_bytes < 0) throw ValueError("rehearsal: cache_bytes must not be negative");
        runtime::set_rehearsal(runtime::Rehearsal{
            .cache_bytes = cache_bytes, .skips_runs = skips_runs, .unplanned = unplanned});
      },
      "cache_bytes"_a = 0, "skips_runs"_a = false, "unplanned"_a = false);
  m.def("end", [] { runtime::set_rehearsal(std::nullopt); });
  m.def("take_planned_peak", &runtime::take_planned_peak);
}

}  // namespace steppe::python
