// Exported functions, on flat lists. The package adds the nesting.
#include "steppe/export.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "convert.h"
#include "module.h"

namespace steppe::python {
namespace {

// Arrays and lists go straight to their ports' dtypes, unless that would drop a fraction.
Tensors call_exported(const ExportedFunction& function,
                      const nb::typed<nb::iterable, nb::any>& arguments) {
  const std::vector<Port>& ports = function.inputs();
  Tensors tensors;
  for (const nb::handle argument : arguments) {
    const std::size_t i = tensors.size();
    const bool converts = i < ports.size() && is_float(ports[i].dtype);
    tensors.push_back(converts ? to_tensor(argument, ports[i].dtype) : to_tensor(argument));
  }
  return function(tensors);
}

}  // namespace

void bind_export(nb::module_& m) {
  const nb::exception<FormatError> format_error(m, "FormatError", PyExc_ValueError);

  nb::class_<Port>(m, "Port")
      .def(nb::init<std::string, DType, Shape>(), "name"_a, "dtype"_a, "shape"_a)
      .def_ro("name", &Port::name)
      .def_prop_ro("dtype", [](const Port& port) { return port.dtype; })
      .def_prop_ro("shape", [](const Port& port) -> nb::typed<nb::tuple, int, nb::ellipsis> {
        return to_tuple(port.shape);
      });

  using Function = ExportedFunction;
  nb::class_<Function>(m, "ExportedFunction")
      .def(
          "__init__",
          [](Function* self, const nb::typed<nb::callable, nb::any(...)>& fn,
             const std::vector<Port>& inputs, const Shape& batch_sizes,
             const std::vector<std::string>& output_names,
             const std::map<std::string, std::string>& metadata) {
            new (self) Function([&](const Tensors& xs) { return load<Tensors>(fn(xs)); }, inputs,
                                {batch_sizes, output_names, metadata});
          },
          "fn"_a, "inputs"_a, "batch_sizes"_a, "output_names"_a, "metadata"_a)
      .def_static("load", &Function::load, "path"_a)
      .def_static("from_bytes",
                  [](const nb::bytes& bytes) {
                    return Function::from_bytes(
                        {static_cast<const std::byte*>(bytes.data()), bytes.size()});
                  })
      .def("save", &Function::save, "path"_a)
      .def("to_bytes",
           [](const Function& function) {
             const std::vector<std::byte> bytes = function.to_bytes();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_prop_ro("inputs", &Function::inputs)
      .def_prop_ro("outputs", &Function::outputs)
      .def_prop_ro("metadata", &Function::metadata)
      .def_prop_ro("batch_sizes",
                   [](const Function& function) -> nb::typed<nb::tuple, int, nb::ellipsis> {
                     return to_tuple(function.batch_sizes());
                   })
      .def_prop_ro("takes_any_batch_size", &Function::takes_any_batch_size)
      .def("compile", &Function::compile)
      .def("__call__", &call_exported, "arguments"_a);
  m.attr("DEFAULT_BATCH_SIZES") = to_tuple(ExportOptions().batch_sizes);
}

}  // namespace steppe::python
