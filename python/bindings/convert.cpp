#include "convert.h"

#include <algorithm>
#include <span>

#include "ndarray.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "trace_sizes.h"
#include "trace_watch.h"

namespace steppe::python {
namespace {

template <class T>
T* instance_of(nb::handle object) {
  static const auto type = reinterpret_cast<PyTypeObject*>(nb::type<T>().ptr());
  const bool usable = PyObject_TypeCheck(object.ptr(), type) != 0 && nb::inst_ready(object);
  return usable ? nb::inst_ptr<T>(object) : nullptr;
}

// NumPy's scalars are typed, even those that derive from Python's numbers.
std::optional<Operand> as_number(nb::handle object) {
  PyObject* raw = object.ptr();
  if (PyFloat_CheckExact(raw)) return PyFloat_AS_DOUBLE(raw);
  if (PyBool_Check(raw)) return raw == Py_True;
  if (is_length_stand_in(object)) return as_number(bare_length(object));
  if (!PyLong_CheckExact(raw)) return std::nullopt;
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(raw, &overflow);
  if (overflow == 0) return value;
  if (std::uint64_t large = 0; nb::try_cast(object, large)) return large;
  const double rounded = PyLong_AsDouble(raw);
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return rounded;
}

bool has_tensor_method(nb::handle object) {
  // NumPy's own types are static, unlike their subclasses in Python.
  const bool is_static = PyType_HasFeature(Py_TYPE(object.ptr()), Py_TPFLAGS_HEAPTYPE) == 0;
  return !PyFloat_CheckExact(object.ptr()) && !PyLong_CheckExact(object.ptr()) &&
         !(is_static && is_numpy_value(object)) && nb::hasattr(object, "__steppe_tensor__");
}

// A list that holds tensors is stacked by an op, so that gradients flow and no value is read.
bool holds_tensors(nb::handle list, int depth = 0) {
  if (depth == kMaxRank) return false;
  for (const nb::handle item : list) {
    if (is_list_or_tuple(item) ? holds_tensors(item, depth + 1) : has_tensor_method(item)) {
      return true;
    }
  }
  return false;
}

// Unwraps the stand-ins in a shape, so that NumPy does not read their values to convert it.
nb::object with_bare_lengths(nb::handle object) {
  const auto items = is_list_or_tuple(object) ? std::span(PySequence_Fast_ITEMS(object.ptr()),
                                                          PySequence_Fast_GET_SIZE(object.ptr()))
                                              : std::span<PyObject*>();
  if (std::ranges::none_of(items, [](PyObject* item) { return is_length_stand_in(item); }))
    return nb::borrow(object);
  nb::list bare;
  for (const nb::handle item : object) bare.append(bare_length(item));
  return bare;
}

Tensor stack_list(nb::handle list, std::optional<DType> dtype, int depth) {
  if (depth > kMaxRank) {
    throw ShapeError("a list is nested over " + std::to_string(kMaxRank) +
                     " deep, or holds itself");
  }
  Tensors rows;
  for (const nb::handle item : list) {
    const bool nests = is_list_or_tuple(item) && holds_tensors(item);
    rows.push_back(nests ? stack_list(item, dtype, depth + 1) : to_tensor(item, dtype));
  }
  return stack(rows);
}

}  // namespace

PyTensor* as_py_tensor(nb::handle object) {
  auto* tensor = instance_of<PyTensor>(object);
  if (tensor != nullptr) note_tensor_use(object);
  return tensor;
}

PyVariable* as_py_variable(nb::handle object) {
  auto* variable = instance_of<PyVariable>(object);
  if (variable != nullptr) note_variable_use();
  return variable;
}

nb::object wrap(Tensor tensor, bool weak) {
  if (!tensor) return nb::none();
  return nb::cast(PyTensor{std::move(tensor), weak});
}

Operand to_operand(nb::handle object) {
  if (const PyTensor* wrapped = as_py_tensor(object)) {
    return wrapped->weak ? Operand::weak(wrapped->tensor) : Operand(wrapped->tensor);
  }
  if (std::optional<Operand> number = as_number(object)) return *std::move(number);
  return to_tensor(object);
}

Tensor to_tensor(nb::handle object, std::optional<DType> dtype) {
  const auto converted = [&](const Tensor& x) { return dtype ? astype(x, *dtype) : x; };
  if (const PyTensor* wrapped = as_py_tensor(object)) return converted(wrapped->tensor);
  if (const PyVariable* wrapped = as_py_variable(object)) return converted(wrapped->variable);
  if (const std::optional<Operand> number = as_number(object)) {
    return number->as(dtype.value_or(number->dtype()));
  }
  if (is_list_or_tuple(object) && holds_tensors(object)) {
    return stack_list(object, dtype, 1);
  }
  if (has_tensor_method(object)) {
    const nb::object given = object.attr("__steppe_tensor__")();
    if (as_py_tensor(given) == nullptr && as_py_variable(given) == nullptr) {
      throw DTypeError(class_of(object) + ".__steppe_tensor__ must give a Tensor, not " +
                       class_of(given));
    }
    return to_tensor(given, dtype);
  }
  return copy_array(with_bare_lengths(object), dtype);
}

bool is_tensor_like(nb::handle object) {
  PyObject* raw = object.ptr();
  return as_py_tensor(object) != nullptr || PyFloat_Check(raw) || PyLong_Check(raw) ||
         is_length_stand_in(object) || is_list_or_tuple(object) || is_numpy_value(object) ||
         has_tensor_method(object) || nb::hasattr(object, "__array__") ||
         nb::hasattr(object, "__dlpack__");
}

bool is_list_or_tuple(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

std::string class_of(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

nb::tuple to_tuple(const Shape& shape) { return nb::tuple(store(shape)); }

std::int64_t to_integer(nb::handle object, std::int64_t lowest, std::int64_t highest) {
  const std::int64_t value = PyNumber_AsSsize_t(bare_length(object).ptr(), PyExc_OverflowError);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  if (value < lowest || value > highest) {
    throw ValueError("the integer " + std::to_string(value) + " is too large for this argument");
  }
  return value;
}

bool is_one_integer(nb::handle object) {
  if (is_list_or_tuple(object) || PyIndex_Check(object.ptr()) == 0) return false;
  return PyLong_Check(object.ptr()) || nb::getattr(object, "ndim", nb::int_(0)).equal(nb::int_(0));
}

Axes Convert<Axes>::load(nb::handle object) {
  return object.is_none() ? Axes() : Axes(python::load<std::vector<int>>(object));
}

TensorSpec Convert<TensorSpec>::load(nb::handle object) {
  return {.dtype = python::load<DType>(object[1]), .shape = python::load<Shape>(object[0])};
}

nb::object Convert<TensorSpec>::store(const TensorSpec& spec) {
  return nb::make_tuple(to_tuple(spec.shape), spec.dtype);
}

}  // namespace steppe::python
