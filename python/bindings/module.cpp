// The extension module: its exceptions, its settings and the list of its parts.

#include "module.h"

#include <nanobind/stl/string.h>

#include <filesystem>

#include "convert.h"
#include "graph/invalid_argument.h"
#include "interpreter.h"
#include "runtime/thread_count.h"
#include "steppe/config.h"
#include "system/library.h"
#include "trace_sizes.h"
#include "trace_watch.h"

namespace steppe::python {
namespace {

// nanobind translates all other exceptions itself, to RuntimeError or MemoryError.
void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ShapeError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const ValueError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const DTypeError& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  } catch (const MemoryError& error) {
    PyErr_SetString(PyExc_MemoryError, error.what());
  } catch (const NumericsError& error) {
    PyErr_SetString(PyExc_FloatingPointError, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path1().c_str());
  } catch (const IndexError& error) {
    PyErr_SetString(PyExc_IndexError, error.what());
  } catch (const AxisError& error) {
    const nb::object type = nb::module_::import_("numpy.exceptions").attr("AxisError");
    PyErr_SetString(type.ptr(), error.what());
  }
}

// Tells the trace's watch of a TraceError, and passes it on to the next translator.
void count_refusal(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const TraceError&) {
    note_refusal();
    throw;
  }
}

}  // namespace

void bind_config(nb::module_& m) {
  using config::Counters;
  nb::class_<Counters>(m, "Counters", "Totals since the process began, independent of timing.")
      .def_ro("traces", &Counters::traces)
      .def_ro("programs_compiled", &Counters::programs_compiled)
      .def_ro("programs_run", &Counters::programs_run)
      .def_ro("product_flops", &Counters::product_flops)
      .def_ro("elements", &Counters::elements)
      .def_ro("bytes", &Counters::bytes)
      .def_ro("memory_bytes", &Counters::memory_bytes)
      .def_ro("launches", &Counters::launches)
      .def_ro("graph_launches", &Counters::graph_launches)
      .def_ro("kernels_compiled", &Counters::kernels_compiled)
      .def_ro("device_allocations", &Counters::device_allocations)
      .def_ro("device_peak_bytes", &Counters::device_peak_bytes)
      .def_ro("device_waits", &Counters::device_waits)
      .def_ro("host_ops", &Counters::host_ops)
      .def_ro("uploaded_bytes", &Counters::uploaded_bytes)
      .def_ro("downloaded_bytes", &Counters::downloaded_bytes);
  m.def("counters", &config::counters);
  m.def("device", &config::device, "Where this thread's programs run, such as 'cpu' or 'cuda:0'.");
  m.def("gpus", &config::gpus, "The cards that NVIDIA's driver finds, such as 'cuda:0'.");
  m.def("set_device", &config::set_device, "name"_a,
        "'cpu', 'cuda' or 'opencl', or such as 'cuda:1'.");
  m.def("wait_for_device", &config::wait_for_device, "Waits for all that is pending or queued.");
  m.def("threads", &config::threads, "The size of the thread pool.");
  m.def("set_threads", &config::set_threads, "count"_a, "Applies to programs compiled from now.");
  m.def("isa", &config::isa, "The instruction set in use.");
  m.def("available_isas", &config::available_isas, "Those of this build and CPU, best first.");
  m.def("set_isa", &config::set_isa, "name"_a, "Applies to programs compiled from now.");
  m.def("reference_mode", &config::reference_mode);
  m.def("set_reference_mode", &config::set_reference_mode, "on"_a,
        "Runs programs on the reference interpreter: slow, and the oracle for the compiler.");
  m.def("get_check_numerics", &config::check_numerics);
  m.def("set_check_numerics", &config::set_check_numerics, "on"_a);
  m.def("get_allow_tf32", &config::allow_tf32);
  m.def("set_allow_tf32", &config::set_allow_tf32, "on"_a);
  m.def("last_program", &config::last_program, "The program that ran last, as text.");
  m.def("last_workspace_bytes", &config::last_workspace_bytes);
  m.def("get_memory_limit", &config::memory_limit, "The bytes that one program may use.");
  m.def("set_memory_limit", &config::set_memory_limit, "bytes"_a);
  m.def(
      "measure_peak_flops",
      [](const std::string& dtype) { return config::measure_peak_flops(dtype_named(dtype)); },
      "dtype"_a = "float32",
      "The multiply-add rate of all the pool's threads in products, measured now, in FLOP/s.");
}

}  // namespace steppe::python

// Nothing here may import NumPy: the stub generator loads the module where NumPy is absent.
NB_MODULE(_engine, m) {
  namespace nb = nanobind;
  using namespace steppe::python;

  // A model in a global variable is still alive when the interpreter exits.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  const nb::exception<steppe::TraceError> trace_error(m, "TraceError", PyExc_RuntimeError);
  nb::register_exception_translator(count_refusal);
  const nb::exception<steppe::graph::InvalidArgumentError> invalid_argument(
      m, "InvalidArgumentError",
      nb::make_tuple(nb::handle(PyExc_IndexError), nb::handle(PyExc_ValueError)));

  bind_tensor(m);
  bind_variable(m);
  bind_promotion_rule(m);
  bind_transforms(m);
  bind_control_flow(m);
  bind_export(m);
  m.def("set_package_roots", &steppe::system::set_package_roots);
  m.def("plan_for_openmp_setting", &steppe::runtime::plan_for_openmp_setting);
  const auto add = [&](const char* name, std::initializer_list<void (*)(nb::module_&)> parts) {
    nb::module_ submodule = m.def_submodule(name);
    for (const auto bind : parts) bind(submodule);
  };
  add("config", {bind_config});
  add("xp", {bind_math, bind_arrays, bind_sequences, bind_statistics});
  add("linalg", {bind_linalg});
  add("nn", {bind_nn, bind_convolution, bind_patches, bind_ctc});
  add("constraints", {bind_constraints});
  add("logp", {bind_densities});
  add("logcdf", {bind_log_cdfs});
  add("logsf", {bind_log_survivals});
  add("draw", {bind_draws});
  add("lockstep", {bind_transitions});
  add("diagnostics", {bind_diagnostics});
  add("mcmc", {bind_mcmc});
  add("image", {bind_image});
  add("fft", {bind_fft});
  add("random", {bind_random});
  add("distributed", {bind_distributed});
  add("profiler", {bind_profiler});
  add("traces", {bind_trace_watch, bind_trace_guards, bind_trace_sizes, bind_trace_shortcuts});
  add("plan_overrides", {bind_plan_overrides});
  join_interpreter();
}
