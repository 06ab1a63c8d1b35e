// Tapes, traces, scopes and the batch loop, on flat lists. The package adds the nesting.
#include <nanobind/stl/string.h>

#include <deque>

#include "callback.h"
#include "graph/context.h"
#include "module.h"
#include "ndarray.h"
#include "steppe/batches.h"
#include "steppe/config.h"
#include "steppe/function.h"
#include "steppe/tape.h"

namespace steppe::python {
namespace {

GradientTape::Source to_source(nb::handle object) {
  if (const PyTensor* wrapped = as_py_tensor(object)) return wrapped->tensor;
  if (const PyVariable* wrapped = as_py_variable(object)) return wrapped->variable;
  if (nb::hasattr(object, "__steppe_variable__")) {
    const nb::object given = object.attr("__steppe_variable__")();
    if (const PyVariable* wrapped = as_py_variable(given)) return wrapped->variable;
    throw DTypeError(class_of(object) + ".__steppe_variable__ must give a Variable, not " +
                     class_of(given));
  }
  if (nb::hasattr(object, "__steppe_tensor__")) return to_tensor(object);
  throw DTypeError("a tape follows tensors and variables, not a " + class_of(object));
}

void bind_tape(nb::module_& m) {
  nb::class_<GradientTape>(m, "Tape")
      .def(nb::init<bool, bool>(), "persistent"_a, "watch_accessed_variables"_a)
      .def("start", &GradientTape::start)
      .def("stop", &GradientTape::stop)
      .def("reset", &GradientTape::reset)
      .def_prop_ro("recording", &GradientTape::recording)
      .def("watch", [](GradientTape& tape, nb::handle source) { tape.watch(to_source(source)); })
      .def("watched_variables",
           [](const GradientTape& tape) {
             nb::typed<nb::list, PyVariable> watched;
             for (const Variable& variable : tape.watched_variables()) {
               watched.append(PyVariable::of(variable));
             }
             return watched;
           })
      .def("gradient", [](GradientTape& tape, const Tensors& targets, const Objects& sources,
                          const Objects& weights) {
        std::vector<GradientTape::Source> converted;
        for (const nb::handle source : sources) converted.push_back(to_source(source));
        const Tensors found = tape.gradient(targets, converted, load_optional_tensors(weights));
        return std::vector<std::optional<Tensor>>(found.begin(), found.end());
      });
  m.def("stop_gradient", &stop_gradient, "x"_a, "The same value, through which no gradient flows.");
  m.def("value_and_grad", [](const Callback& fn, const Tensors& arguments) {
    const auto scalar = [&](const Tensors& own) { return to_tensor(fn(own)); };
    const auto [value, gradients] = value_and_grad(scalar)(arguments);
    return nb::typed<nb::tuple, Tensor, Tensors>(nb::make_tuple(value, gradients));
  });
  m.def("custom_gradient", [](const Tensors& inputs, const Tensors& outputs, Callback backward) {
    return custom_gradient(inputs, outputs, keep_function(std::move(backward)));
  });
}

// Arrays, lists and numbers take the dtypes that the trace wants; tensors must have them.
Tensors call_trace(const Trace& trace, const Objects& arguments) {
  const std::vector<TensorSpec>& specs = trace.arguments();
  Tensors tensors;
  for (const nb::handle argument : arguments) {
    const bool converts = as_py_tensor(argument) == nullptr && tensors.size() < specs.size();
    tensors.push_back(converts ? to_tensor(argument, specs[tensors.size()].dtype)
                               : to_tensor(argument));
  }
  return trace(tensors);
}

nb::typed<nb::tuple, int, Tensors> run_batches_on(const Trace& trace, const Objects& arrays,
                                                  nb::handle order, std::int64_t first_row,
                                                  std::int64_t batches, double seconds,
                                                  nb::handle sinks, std::int64_t stride) {
  std::deque<BorrowedArray> borrowed;
  std::vector<ArrayView> views;
  for (const nb::handle array : arrays) views.push_back(borrowed.emplace_back(array).view());

  BatchRange range{
      .first_row = first_row, .batches = batches, .seconds = seconds, .stride = stride};
  if (!order.is_none()) {
    const ArrayView rows =
        borrowed.emplace_back(numpy().attr("require")(order, nb::none(), nb::make_tuple("C", "A")))
            .view();
    if (rows.dtype != DType::Int64 || rows.shape.size() != 1) {
      throw DTypeError("run_batches: the order must be an int64 vector, not " +
                       to_string(TensorSpec{rows.dtype, rows.shape}));
    }
    range.order = {static_cast<const std::int64_t*>(rows.data),
                   static_cast<std::size_t>(rows.shape[0])};
  }

  std::vector<ResultSink> memory;
  if (!sinks.is_none()) {
    const std::vector<TensorSpec> results = trace.results();
    for (const nb::handle sink : sinks) {
      const auto& array = borrowed.emplace_back(sink, BorrowedArray::Access::WriteInOrder);
      const std::size_t i = memory.size();
      if (i < results.size() && array.view().dtype != results[i].dtype) {
        throw DTypeError("run_batches: an array of " + std::string(name_of(array.view().dtype)) +
                         " cannot receive results of " + to_string(results[i]));
      }
      memory.push_back({array.data(), array.bytes()});
    }
  }
  const BatchOutcome outcome = run_batches(trace, views, range, memory);
  return nb::make_tuple(outcome.batches_run, outcome.last_results);
}

void bind_trace(nb::module_& m) {
  nb::class_<Trace>(m, "Trace", nb::is_weak_referenceable(),
                    "A function of a list of tensors, recorded for fixed shapes and dtypes.")
      .def(
          "__init__",
          [](Trace* self, const Callback& fn, const std::vector<TensorSpec>& specs,
             const std::string& name) {
            new (self) Trace([&](const Tensors& xs) { return load<Tensors>(fn(xs)); }, specs, name);
          },
          "fn"_a, "specs"_a, "name"_a = "function")
      .def("__call__", &call_trace, "arguments"_a)
      .def_prop_ro("made_variables", &Trace::made_variables)
      .def_prop_ro("results", &Trace::results)
      .def("peak_bytes", &Trace::peak_bytes)
      .def("dump", &Trace::dump, "The compiled program as text.");
  m.def("is_tracing", &is_tracing);
  m.def(
      "is_top_level", [] { return graph::context().is_top_level(); },
      "Whether no trace and no tape is open.");
  m.def("copy_argument", &copy_argument, "value"_a, "dtype"_a = nb::none(),
        "As `asarray`, on all threads if it is large.");
  m.def("current_body", &current_body);
  m.def(
      "placeholder",
      [](const Shape& shape, DType dtype) {
        return Tensor::placeholder({dtype, shape});
      },
      "shape"_a, "dtype"_a);
  m.def(
      "as_number", [](const Tensor& x) { return Operand::weak(x); },
      "The same scalar, promoting as a Python number does.");
  m.def("evaluate", &evaluate, "tensors"_a);
  m.def("run_batches", &run_batches_on, "trace"_a, "arrays"_a, "order"_a.none(), "first_row"_a,
        "batches"_a, "seconds"_a, "sinks"_a.none(), "stride"_a = 0);
  m.def("run_step_while", [](const Trace& step, const Tensors& arguments, const Callback& work) {
    return run_step_while(step, arguments, [&] { work(); });
  });
}

// A context manager over one of the engine's scopes. It may be entered again while it is open.
template <class Scope>
struct ScopeManager {
  std::function<std::unique_ptr<Scope>()> open;
  std::vector<std::shared_ptr<Scope>> opened;
};

template <class Scope>
nb::class_<ScopeManager<Scope>> bind_scope(nb::module_& m, const char* name, const char* doc) {
  using Manager = ScopeManager<Scope>;
  return nb::class_<Manager>(m, name, doc)
      .def("__enter__", [](Manager& self) { self.opened.push_back(self.open()); })
      .def("__exit__", [](Manager& self, const nb::args&) {
        if (!self.opened.empty()) self.opened.pop_back();
      });
}

}  // namespace

void bind_transforms(nb::module_& m) {
  bind_tape(m);
  bind_trace(m);
  bind_scope<InitScope>(m, "init_scope", "Ops in this block are outside every open trace and tape.")
      .def("__init__", [](ScopeManager<InitScope>* self) {
        new (self) ScopeManager<InitScope>{[] { return std::make_unique<InitScope>(); }};
      });
  bind_scope<DeviceScope>(m, "device_scope",
                          "Programs that run in this block do so on that device.")
      .def(
          "__init__",
          [](ScopeManager<DeviceScope>* self, const std::string& name) {
            new (self)
                ScopeManager<DeviceScope>{[name] { return std::make_unique<DeviceScope>(name); }};
          },
          "name"_a);
  bind_scope<NameScope>(m, "name_scope", "Labels the ops in this block, for dumps and errors.")
      .def(
          "__init__",
          [](ScopeManager<NameScope>* self, const std::string& label) {
            new (self)
                ScopeManager<NameScope>{[label] { return std::make_unique<NameScope>(label); }};
          },
          "label"_a);
}

}  // namespace steppe::python
