// The Variable class, and `atomically`.

#include <nanobind/stl/string.h>

#include <unordered_map>

#include "interpreter.h"
#include "module.h"
#include "ndarray.h"
#include "steppe/manipulation.h"
#include "trace_watch.h"

namespace steppe::python {
namespace {

// Each variable's Python object. The GIL guards the table, which is never destroyed, as variables
// may outlive the module's statics.
auto& wrappers() {
  static auto* const table = new std::unordered_map<const void*, PyVariable*>;
  return *table;
}

// A tensor must have the variable's dtype already. Python's and NumPy's values are converted, but
// not from floats to integers.
Tensor assignable(const Variable& variable, nb::handle object) {
  const Operand value = to_operand(object);
  const bool host_value = value.is_weak() || !nb::hasattr(object, "__steppe_tensor__");
  const bool truncates = is_float(value.dtype()) && !is_float(variable.dtype());
  if (!host_value || truncates) return value.tensor();
  // Converting the array itself checks that its integers fit.
  const bool narrows = is_integer(variable.dtype()) && value.dtype() != variable.dtype();
  return narrows && !value.is_weak() ? to_tensor(object, variable.dtype())
                                     : value.as(variable.dtype());
}

Tensor initial_value(nb::handle object, std::optional<DType> dtype) {
  const InitScope outside;
  return to_tensor(object, dtype);
}

PyVariable* assign(PyVariable& self, Pending value) {
  self.variable.assign(assignable(self.variable, value.object));
  return &self;
}

template <void (Variable::*Update)(const Tensor&) const>
PyVariable* update(PyVariable& self, Pending delta) {
  const Variable& variable = self.variable;
  const Tensor amount = assignable(variable, delta.object);
  (variable.*Update)(amount.rank() == 0 ? broadcast_to(amount, variable.shape()) : amount);
  return &self;
}

std::string variable_text(const PyVariable& self) {
  const Variable& variable = self.variable;
  // The stored value, even in the middle of a trace, and unseen by tapes.
  const InitScope outside;
  return "Variable(" + array_text(variable.value(), "Variable(") +
         ", dtype=" + std::string(name_of(variable.dtype())) +
         (self.name ? ", name='" + *self.name + "'" : "") +
         (variable.trainable() ? ")" : ", trainable=False)");
}

}  // namespace

PyVariable::PyVariable(Variable variable, std::optional<std::string> name)
    : variable(std::move(variable)), name(std::move(name)) {
  wrappers()[this->variable.state().get()] = this;
}

PyVariable::~PyVariable() { wrappers().erase(variable.state().get()); }

nb::object PyVariable::of(const Variable& variable) {
  const auto found = wrappers().find(variable.state().get());
  if (found != wrappers().end()) return nb::cast(found->second, nb::rv_policy::none);
  return nb::cast(new PyVariable(variable, std::nullopt), nb::rv_policy::take_ownership);
}

void bind_variable(nb::module_& m) {
  // These methods give back `self`, which has a Python object already.
  constexpr auto kSelf = nb::rv_policy::none;
  const auto value = [](const PyVariable& self) {
    note_variable_use();
    return self.variable.value();
  };
  nb::class_<PyVariable> type(m, "Variable", nb::dynamic_attr(), nb::is_weak_referenceable(),
                              "State of a fixed shape and dtype. Tapes watch trainable ones.");
  type.def(
          "__init__",
          [](PyVariable* self, Pending initial, std::optional<DType> dtype, bool trainable,
             std::optional<std::string> name) {
            const Variable variable(initial_value(initial.object, dtype), trainable);
            new (self) PyVariable(variable, std::move(name));
          },
          "value"_a, "dtype"_a = nb::none(), "trainable"_a = true, "name"_a = nb::none())
      .def_prop_ro(
          "name", [](const PyVariable& self) { return self.name; },
          nb::sig("def name(self) -> str | None"))
      .def_prop_rw(
          "trainable", [](const PyVariable& self) { return self.variable.trainable(); },
          [](const PyVariable& self, bool on) { self.variable.set_trainable(on); })
      .def("value", value, "The value now. Later assignments leave the result as it is.")
      .def("assign", &assign, "value"_a, kSelf)
      .def("assign_add", &update<&Variable::assign_add>, "delta"_a, kSelf)
      .def("assign_sub", &update<&Variable::assign_sub>, "delta"_a, kSelf)
      .def("__steppe_tensor__", value)
      .def(
          "__steppe_variable__", [](PyVariable& self) { return &self; }, kSelf)
      .def("__repr__", &variable_text)
      .def("__reduce__", [](nb::handle object) {
        const auto& self = nb::cast<const PyVariable&>(object);
        const nb::tuple arguments = nb::make_tuple(view_as_numpy(self.variable.value()), nb::none(),
                                                   self.variable.trainable(), self.name);
        return Reduced(nb::make_tuple(object.type(), arguments, object.attr("__dict__")));
      });
  // Python would otherwise rebind the name to a tensor, and leave the variable as it was.
  for (const char* name : {"__iadd__", "__isub__", "__imul__", "__itruediv__"}) {
    type.def(
        name,
        [](const PyVariable&, Pending) -> Tensor {
          throw DTypeError(
              "a Variable has no in-place operators: use assign, assign_add or assign_sub");
        },
        nb::arg().none());
  }
  bind_array_methods(type);
  bind_operators(type);
  m.def(
      "atomically",
      [](const nb::callable& fn) {
        nb::object result;
        atomically([&] { result = surviving_exit([&] { return fn(); }); });
        return result;
      },
      "fn"_a, nb::sig("def atomically(fn: collections.abc.Callable[[], typing.Any]) -> typing.Any"),
      "Gives `fn()`. If that raises, none of the assignments made in it takes effect.");
}

}  // namespace steppe::python
