// Traces that stand in for code which would otherwise run untraced, and the values that they read.

#include "convert.h"
#include "runtime/readings.h"
#include "runtime/replay.h"
#include "trace_watch.h"

namespace steppe::python {
namespace {

nb::typed<nb::tuple, nb::any, nb::list> run_reading(const nb::callable& fn,
                                                    const Tensors& parameters,
                                                    const Tensors& arguments,
                                                    const nb::list& known) {
  std::vector<runtime::Reading> first;
  for (const nb::handle pair : known)
    first.push_back({nb::cast<Trace>(pair[0]), nb::cast<std::int64_t>(pair[1])});
  const runtime::Readings readings(parameters, arguments, std::move(first));
  const nb::object result = fn();
  nb::list made;
  for (const auto& [probe, value] : readings.made()) {
    const std::size_t i = made.size();
    made.append(i < known.size() ? nb::object(known[i]) : nb::make_tuple(probe, value));
  }
  return nb::make_tuple(result, made);
}

}  // namespace

void bind_trace_shortcuts(nb::module_& m) {
  m.def(
      "run_reading", &run_reading, "fn"_a, "parameters"_a, "arguments"_a, "known"_a,
      "Calls `fn` in the present trace, where it may read integers and booleans. Gives its result, "
      "and a probe and a value for each. `known` are such pairs that it is sure to begin with.");
  m.def("read_probe", &runtime::read_probe, "probe"_a, "arguments"_a);
  m.def("record", [](const Trace& trace, const Tensors& arguments) {
    return trace.replay().record(arguments);
  });
  m.def("run_or_record", [](const Trace& trace, const Tensors& arguments) {
    return trace.replay().run_or_record(arguments);
  });
  m.def("nodes_of", [](const Trace& trace) { return trace.replay().nodes(); });
  m.def(
      "work_of",
      [](const Trace& trace) {
        const runtime::Work work = trace.replay().executable()->work();
        return nb::typed<nb::tuple, int, int>(nb::make_tuple(work.bytes, work.product_flops));
      },
      "The bytes that a run moves, and the FLOPs of its products.");
}

}  // namespace steppe::python
