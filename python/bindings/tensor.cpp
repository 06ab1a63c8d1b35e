// The Tensor class, and the ways in which it and Variable behave as arrays.
#include <nanobind/stl/string.h>

#include "autodiff/invalidate_gradients.h"
#include "interpreter.h"
#include "module.h"
#include "ndarray.h"
#include "ops/exact_cast.h"
#include "steppe/indexing.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"
#include "steppe/reduction.h"
#include "trace_sizes.h"
#include "trace_watch.h"

namespace steppe::python {
namespace {

constexpr int kDLPackCpu = 1;

// An int, or in a trace what stands for one.
using Length = nb::typed<nb::object, int>;

// Unlike converting it, this does not count as reading a variable.
const TensorSpec& spec_of(nb::handle self) {
  if (const PyVariable* wrapped = as_py_variable(self)) return wrapped->variable.spec();
  note_tensor_use(self);
  return nb::cast<const PyTensor&>(self).tensor.spec();
}

template <class Getter>
void def_property(nb::handle type, const char* name, Getter getter) {
  const nb::handle property = reinterpret_cast<PyObject*>(&PyProperty_Type);
  type.attr(name) = property(nb::cpp_function(getter, nb::is_method(), nb::is_getter()));
}

// An owned reference.
PyObject* read_hook = nullptr;

// Called before a value leaves the graph. The hook may raise if a gradient would be lost.
const Tensor& leaving(const Tensor& x, bool by_dlpack = false) {
  if (read_hook != nullptr && is_float(x.dtype()) &&
      (x.is_symbolic() || autodiff::needs_gradient(x))) {
    nb::handle{read_hook}(x, by_dlpack);
  }
  return x;
}

nb::object item_of(const Tensor& x) {
  if (x.size() != 1) {
    throw ShapeError("only a tensor of one element converts to a Python number or truth value, " +
                     ("not one of shape " + to_string(x.shape())));
  }
  if (x.dtype() == DType::Bool) return nb::bool_(x.item<bool>());
  if (is_float(x.dtype())) return nb::float_(leaving(x).item<double>());
  return is_unsigned(x.dtype()) ? nb::int_(x.item<std::uint64_t>())
                                : nb::int_(x.item<std::int64_t>());
}

nb::object index_of(const Tensor& x) {
  if (is_integer(x.dtype()) && x.rank() == 0) return item_of(x);
  throw DTypeError("only an integer scalar converts to an index, not " + to_string(x.spec()));
}

nb::object to_array(const Tensor& x, nb::handle dtype, nb::handle copy) {
  // NumPy lets go of the GIL to copy.
  const nb::object view = view_as_numpy(leaving(x));
  return surviving_exit(
      [&] { return numpy().attr("asarray")(view, "dtype"_a = dtype, "copy"_a = copy); });
}

// The TraceError makes `steppe.function` trace again, with the plain number.
void refuse_traced_number(nb::handle self) {
  const PyTensor* wrapped = as_py_tensor(self);
  if (wrapped != nullptr && wrapped->weak) throw TraceError("a traced number has no value yet");
}

std::optional<std::int64_t> slice_bound(nb::handle bound) {
  if (bound.is_none()) return std::nullopt;
  // Without an exception type, this saturates.
  const std::int64_t value = PyNumber_AsSsize_t(bare_length(bound).ptr(), nullptr);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

Index to_index(nb::handle key) {
  if (key.is_none()) return NewAxis{};
  if (key.is(Py_Ellipsis)) return Ellipsis{};
  if (PySlice_Check(key.ptr())) {
    const auto* range = reinterpret_cast<PySliceObject*>(key.ptr());
    return Slice{slice_bound(range->start), slice_bound(range->stop),
                 slice_bound(range->step).value_or(1)};
  }
  const bool integer = PyLong_Check(key.ptr()) || is_length_stand_in(key) ||
                       nb::isinstance(key, numpy().attr("integer"));
  if (integer && !PyBool_Check(key.ptr())) return slice_bound(key).value_or(0);
  if (PyRange_Check(key.ptr())) return to_tensor(key, DType::Int64);
  if (!is_tensor_like(key)) throw IndexError("getitem: a " + class_of(key) + " is not an index");
  const Tensor indices = to_tensor(key);
  return is_list_or_tuple(key) && indices.size() == 0 ? astype(indices, DType::Int64) : indices;
}

Tensor subscript(const Tensor& x, nb::handle key) {
  if (!PyTuple_Check(key.ptr())) return getitem(x, {to_index(key)});
  std::vector<Index> indices;
  for (const nb::handle item : key) indices.push_back(to_index(item));
  return getitem(x, indices);
}

// x.reshape(2, 3) and x.reshape((2, 3)) are the same.
nb::object unpacked(const nb::args& arguments) {
  return arguments.size() == 1 ? nb::object(arguments[0]) : nb::object(arguments);
}

// NumPy's functions call these methods, and always pass `out`.
void refuse_out(nb::handle out) {
  if (!out.is_none()) throw DTypeError("tensors are immutable, so out= is not supported");
}

void bind_reducing_methods(nb::handle type) {
  const auto axis = "axis"_a = nb::none();
  const auto dtype = "dtype"_a = nb::none();
  const auto out = "out"_a = nb::none();
  const auto keepdims = "keepdims"_a = false;
  using Optional = std::optional<DType>;
  for (const auto& [name, op] : {std::pair{"sum", &sum}, {"prod", &prod}, {"mean", &mean}}) {
    const auto method = [op = op](const Tensor& x, const Axes& axes, Optional as, nb::handle into,
                                  bool keep) {
      refuse_out(into);
      return op(x, axes, keep, as);
    };
    def_method(type, name, method, axis, dtype, out, keepdims);
  }
  for (const auto& [name, op] : {std::pair{"var", &var}, {"std", &stddev}}) {
    const auto method = [op = op](const Tensor& x, const Axes& axes, Optional as, nb::handle into,
                                  double ddof, bool keep) {
      refuse_out(into);
      return op(astype(x, as.value_or(x.dtype())), axes, keep, ddof);
    };
    def_method(type, name, method, axis, dtype, out, "ddof"_a = 0, keepdims);
  }
  for (const auto& [name, op] :
       {std::pair{"max", &max}, {"min", &min}, {"all", &all}, {"any", &any}}) {
    const auto method = [op = op](const Tensor& x, const Axes& axes, nb::handle into, bool keep) {
      refuse_out(into);
      return op(x, axes, keep);
    };
    def_method(type, name, method, axis, out, keepdims);
  }
  def_method(type, "argmax", &argmax, axis, keepdims);
  def_method(type, "argmin", &argmin, axis, keepdims);
  def_method(type, "cumsum", &cumsum, axis, dtype);
}

void bind_reading_methods(nb::handle type) {
  def_method(
      type, "numpy", [](const Tensor& x) { return to_array(x, nb::none(), Py_True); },
      nb::sig("def numpy(self) -> steppe.typing.Array"), "The value, as a new NumPy array.");
  def_method(type, "__array__", &to_array, "dtype"_a = nb::none(), "copy"_a = nb::none(),
             nb::sig("def __array__(self, dtype: object = None, copy: bool | None = None) "
                     "-> steppe.typing.Array"));
  def_method(type, "__dlpack__", [](const Tensor& x, const nb::kwargs& options) {
    return export_dlpack(leaving(x, true), options);
  });
  def_method(type, "__dlpack_device__", [](nb::handle) {
    return std::pair<int, int>{kDLPackCpu, 0};
  });
  def_method(
      type, "tolist", [](const Tensor& x) { return view_as_numpy(leaving(x)).attr("tolist")(); },
      nb::sig("def tolist(self) -> typing.Any"));
  def_method(type, "item", &item_of, nb::sig("def item(self) -> typing.Any"));
  def_method(type, "__index__", [](const Tensor& x) { return nb::int_(index_of(x)); });
  def_method(type, "__int__", [](const Tensor& x) { return nb::int_(item_of(x)); });
  def_method(type, "__float__", [](const Tensor& x) { return nb::float_(item_of(x)); });
  def_method(type, "__bool__", [](const Tensor& x) { return nb::bool_(item_of(x)); });
  def_method(
      type, "__round__",
      [](const Tensor& x, nb::handle digits) {
        return item_of(x).attr("__round__")(
            *(digits.is_none() ? nb::tuple() : nb::make_tuple(digits)));
      },
      "ndigits"_a = nb::none(),
      nb::sig("def __round__(self, ndigits: int | None = None) -> typing.Any"));
  def_method(type, "__contains__", [](const Tensor& x, const Operand& value) {
    return any(equal(x, value)).item<bool>();
  });
  def_method(type, "__format__", [](nb::handle self, const nb::str& format) {
    refuse_traced_number(self);
    if (nb::len(format) == 0) return nb::str(self);
    return nb::str(item_of(to_tensor(self)).attr("__format__")(format));
  });
}

std::string tensor_text(const PyTensor& self) {
  const Tensor& x = self.tensor;
  const std::string dtype(name_of(x.dtype()));
  if (x.is_symbolic()) {
    note_refusal();
    return "Tensor(shape=" + to_string(x.shape()) + ", dtype=" + dtype + ")";
  }
  return "Tensor(" + array_text(x, "Tensor(") + ", dtype=" + dtype + ")";
}

// To isinstance, a traced number is the number too, so code takes the branch that it would
// untraced.
void pass_traced_numbers_as_numbers(nb::handle type) {
  const auto get = [](PyObject* self, void* /*closure*/) {
    const PyTensor* wrapped = as_py_tensor(self);
    PyTypeObject* shown = Py_TYPE(self);
    if (wrapped != nullptr && wrapped->weak) {
      const DType dtype = wrapped->tensor.dtype();
      shown = is_float(dtype) ? &PyFloat_Type : is_integer(dtype) ? &PyLong_Type : &PyBool_Type;
    }
    return Py_NewRef(shown);
  };
  static PyGetSetDef attribute{"__class__", get};
  // Assigning this attribute in the usual way would change the class's own class.
  auto* raw = reinterpret_cast<PyTypeObject*>(type.ptr());
  nb::borrow<nb::dict>(raw->tp_dict)["__class__"] = nb::steal(PyDescr_NewGetSet(raw, &attribute));
  PyType_Modified(raw);
}

PyTensor copy_of(const PyTensor& x) {
  return x.weak ? x : PyTensor{astype_or_copy(x.tensor, x.tensor.dtype())};
}

}  // namespace

void bind_array_methods(nb::handle type) {
  // NumPy's operators then leave the work to the reflected ones here.
  type.attr("__array_priority__") = 100;
  def_property(type, "shape", [](nb::handle self) {
    const Shape& shape = spec_of(self).shape;
    nb::tuple lengths = nb::steal<nb::tuple>(PyTuple_New(std::ssize(shape)));
    if (!lengths) throw nb::python_error();
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      PyTuple_SET_ITEM(lengths.ptr(), axis, shown_length(shape[axis]).release().ptr());
    return nb::typed<nb::tuple, int, nb::ellipsis>(std::move(lengths));
  });
  def_property(type, "dtype", [](nb::handle self) { return spec_of(self).dtype; });
  def_property(type, "ndim", [](nb::handle self) { return spec_of(self).shape.size(); });
  def_property(type, "size", [](nb::handle self) {
    return Length(shown_length(element_count(spec_of(self).shape)));
  });
  def_property(type, "T", [](const Tensor& x) { return transpose(x); });
  def_property(type, "mT", [](const Tensor& x) { return swapaxes(x, -1, -2); });
  def_method(type, "__len__", [](nb::handle self) {
    if (spec_of(self).shape.empty()) throw DTypeError("a scalar has no length");
    return Length(shown_length(spec_of(self).shape[0]));
  });
  def_method(type, "__iter__", [](const Tensor& x) {
    if (x.rank() == 0) throw DTypeError("cannot iterate over a scalar");
    return nb::typed<nb::iterator, Tensor>(nb::iter(store(unstack(x))));
  });
  def_method(type, "__getitem__", &subscript, "key"_a.none());
  def_method(type, "__hash__", [](nb::handle self) {
    refuse_traced_number(self);
    return PyBaseObject_Type.tp_hash(self.ptr());
  });

  def_method(type, "astype", &astype_or_copy, "dtype"_a);
  def_method(type, "reshape", [](const Tensor& x, const nb::args& shape) {
    return reshape(x, load<Shape>(unpacked(shape)));
  });
  def_method(type, "transpose", [](const Tensor& x, const nb::args& axes) {
    return transpose(x, axes.empty() ? Axes() : load<Axes>(unpacked(axes)));
  });
  def_method(type, "ravel", &ravel);
  def_method(type, "flatten", &ravel);
  def_method(type, "swapaxes", &swapaxes, "axis1"_a, "axis2"_a);
  def_method(type, "squeeze", &squeeze, "axis"_a = nb::none());
  def_method(type, "clip", &clip, "min"_a = nb::none(), "max"_a = nb::none());
  def_method(type, "round", static_cast<Tensor (*)(const Tensor&, int)>(&round), "decimals"_a = 0);
  bind_reducing_methods(type);
  bind_reading_methods(type);
}

void bind_tensor(nb::module_& m) {
  nb::class_<PyTensor> type(m, "Tensor", nb::dynamic_attr(), nb::is_weak_referenceable(),
                            "An immutable array whose value is computed when it is read.");
  type.def(
          "__init__",
          [](PyTensor* self, Pending value, std::optional<DType> dtype) {
            new (self) PyTensor{to_tensor(value.object, dtype)};
          },
          "value"_a, "dtype"_a = nb::none())
      .def_prop_ro(
          "is_symbolic", [](const PyTensor& self) { return self.tensor.is_symbolic(); },
          "Whether it stands for any value, in a trace or from a placeholder.")
      .def_ro("is_weak", &PyTensor::weak, "Whether it stands for a Python number in a trace.")
      .def(
          "__steppe_tensor__", [](PyTensor& self) { return &self; }, nb::rv_policy::none)
      .def("__repr__", &tensor_text)
      .def("__str__",
           [](nb::handle self) {
             refuse_traced_number(self);
             const Tensor x = to_tensor(self);
             return x.is_symbolic() ? nb::repr(self) : nb::str(nb::handle(view_as_numpy(x)));
           })
      .def("__copy__", &copy_of)
      .def("__deepcopy__", [](const PyTensor& self, nb::handle) { return copy_of(self); })
      .def("__reduce__", [](nb::handle self) {
        return Reduced(nb::make_tuple(self.type(), nb::make_tuple(view_as_numpy(to_tensor(self)))));
      });
  bind_array_methods(type);
  bind_operators(type);
  pass_traced_numbers_as_numbers(type);
  m.def(
      "set_read_hook", [](nb::handle hook) { Py_XSETREF(read_hook, hook.inc_ref().ptr()); },
      "`hook(x, by_dlpack)` runs before a float is read that is symbolic or needs a gradient.");
  m.def("set_import_hook", &set_import_hook, "`hook(x)` runs before a foreign array is copied.");
  m.def("needs_gradient", &autodiff::needs_gradient, "Whether a recording tape follows it.");
  m.def("invalidate_gradients", &autodiff::invalidate_gradients,
        "Makes the tapes that follow a tensor raise this message in place of any gradient.");
  m.def("exact_cast", &ops::exact_cast,
        "As `astype`, but an integer that does not fit raises IndexError when it is read.");
  m.def("as_numpy", &as_numpy_array, "value"_a.none(),
        nb::sig("def as_numpy(value: object) -> steppe.typing.Array"),
        "As `numpy.asarray`, but it refuses to uncover the hidden elements of a masked array.");
}

}  // namespace steppe::python
