#include "trace_sizes.h"

#include "convert.h"
#include "graph/read_in_trace.h"
#include "graph/size_log.h"
#include "interpreter.h"
#include "runtime/sizes/sized_trace.h"

namespace steppe::python {
namespace {

// The class `Length` of steppe/_traces/lengths.py. It is never freed.
PyObject* stand_in_type = nullptr;

struct SizedTraceHandle {
  std::shared_ptr<runtime::SizedTrace> sized;
};

nb::object fit_sized_trace(const nb::list& given, const std::vector<Shape>& sizes) {
  std::vector<Trace> traces;
  for (const nb::handle trace : given) traces.push_back(nb::cast<Trace>(trace));
  const auto is_ragged = [&](const Shape& each) { return each.size() != sizes[0].size(); };
  if (traces.size() < 3 || traces.size() != sizes.size() || std::ranges::any_of(sizes, is_ragged))
    throw ValueError("SizedTrace: takes three or more traces, each with the same number of sizes");
  auto sized = runtime::SizedTrace::fit(traces, sizes);
  return sized ? nb::cast(SizedTraceHandle{std::move(sized)}) : nb::none();
}

nb::tuple call_with_size_log(const nb::callable& fn) {
  graph::SizeLog log;
  const graph::SizeLogScope scope(log);
  const nb::object result = surviving_exit([&] { return fn(); });
  nb::set ops;
  for (const std::string& name : log.ops) ops.add(name.c_str());
  return nb::make_tuple(result, store(log.values), store(log.signs), ops, log.has_error);
}

// Notes an op's error in the size log, and passes it on to the next translator. A DTypeError does
// not count, since it never depends on a length.
void log_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const DTypeError&) {
    throw;
  } catch (const Error&) {
    if (graph::size_log != nullptr) graph::size_log->has_error = true;
    throw;
  }
}

}  // namespace

bool is_length_stand_in(nb::handle object) { return object.type().ptr() == stand_in_type; }

nb::object bare_length(nb::handle object) {
  return is_length_stand_in(object) ? nb::getattr(object, "_value") : nb::borrow(object);
}

void bind_trace_sizes(nb::module_& m) {
  nb::register_exception_translator(log_error);
  m.def("call_with_size_log", &call_with_size_log, "fn"_a,
        nb::sig("def call_with_size_log(fn: typing.Callable[[], typing.Any]) "
                "-> tuple[typing.Any, list[int], list[int], set[str], bool]"),
        "Its result, the numbers on whose values and on whose signs its ops depend, the names of "
        "those ops, and whether one has failed.");
  m.def("set_length_type",
        [](const nb::type_object& type) { stand_in_type = type.inc_ref().ptr(); });
  m.def("next_node_id", &graph::next_node_id);
  m.def("newest_node_read", [] { return graph::newest_node_read; });
  nb::class_<SizedTraceHandle>(m, "SizedTrace", "A traced function for a range of sizes.")
      .def_static("fit", &fit_sized_trace, "traces"_a, "sizes"_a,
                  nb::sig("def fit(traces: list[steppe._engine.Trace], sizes: list[list[int]]) "
                          "-> SizedTrace | None"))
      .def("fit_number", [](SizedTraceHandle& self,
                            const Shape& series) { return self.sized->fit_number(series); })
      .def("values",
           [](SizedTraceHandle& self, const Shape& sizes) { return self.sized->values(sizes); })
      .def("at", [](SizedTraceHandle& self, const Shape& sizes) { return self.sized->at(sizes); })
      .def_prop_ro("is_differentiable",
                   [](SizedTraceHandle& self) { return self.sized->is_differentiable(); });
}

}  // namespace steppe::python
