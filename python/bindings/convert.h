// Conversions between Python objects and the engine's types, so that ops are bound as they are.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/typing.h>

#include <concepts>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "steppe/operand.h"

namespace steppe::python {

namespace nb = nanobind;
using namespace nb::literals;
using nb::detail::const_name;
using nb::detail::io_name;

// Python's steppe.Tensor. It is weak if it stands for a Python number in a trace.
struct PyTensor {
  Tensor tensor;
  bool weak = false;
};

// Python's steppe.Variable. Each variable has at most one at a time.
class PyVariable {
 public:
  PyVariable(Variable variable, std::optional<std::string> name);
  ~PyVariable();
  PyVariable(const PyVariable&) = delete;
  PyVariable& operator=(const PyVariable&) = delete;

  // The variable's Python object, which is made if it has none.
  static nb::object of(const Variable& variable);

  const Variable variable;
  std::optional<std::string> name;
};

// The C++ side of a Python object, or null if it is of another type.
PyTensor* as_py_tensor(nb::handle object);
PyVariable* as_py_variable(nb::handle object);
nb::object wrap(Tensor tensor, bool weak = false);

// A number is weak, and anything else is converted to a tensor.
Operand to_operand(nb::handle object);
// Converts arrays and lists straight to `dtype`, with no copy in between.
Tensor to_tensor(nb::handle object, std::optional<DType> dtype = {});
// Whether to_tensor knows this kind of object.
bool is_tensor_like(nb::handle object);
bool is_list_or_tuple(nb::handle object);
std::string class_of(nb::handle object);
nb::tuple to_tuple(const Shape& shape);

// An argument that the function converts to a tensor itself, once it knows the dtype.
struct Pending {
  nb::handle object;
};

// Any Python function, and any iterable, as the stubs show them.
using Callback = nb::typed<nb::callable, nb::any(...)>;
using Objects = nb::typed<nb::iterable, nb::any>;

// What __reduce__ gives.
using Reduced = nb::typed<nb::tuple, nb::any, nb::ellipsis>;

// How a type crosses the boundary: its name in signatures, `load` from Python and `store` to it.
template <class T>
struct Convert {
  static constexpr auto kName = nb::detail::make_caster<T>::Name;
  static T load(nb::handle object) {
    T value{};
    if (nb::try_cast(object, value)) return value;
    throw DTypeError("expected " + std::string(kName.text) + ", not " + class_of(object));
  }
  static nb::object store(const T& value) { return nb::cast(value); }
};

std::int64_t to_integer(nb::handle object, std::int64_t lowest, std::int64_t highest);

template <std::signed_integral T>
struct Convert<T> {
  static constexpr auto kName = io_name("typing.SupportsIndex", "int");
  static T load(nb::handle object) {
    using Limits = std::numeric_limits<T>;
    return static_cast<T>(to_integer(object, Limits::min(), Limits::max()));
  }
  static nb::object store(T value) { return nb::int_(value); }
};

template <>
struct Convert<Tensor> {
  static constexpr auto kName = io_name("steppe.typing.TensorLike", "steppe._engine.Tensor");
  static Tensor load(nb::handle object) { return to_tensor(object); }
  static nb::object store(const Tensor& tensor) { return wrap(tensor); }
};

template <>
struct Convert<Operand> {
  static constexpr auto kName = Convert<Tensor>::kName;
  static Operand load(nb::handle object) { return to_operand(object); }
  static nb::object store(const Operand& x) { return wrap(x.tensor(), x.is_weak()); }
};

template <>
struct Convert<Pending> {
  static constexpr auto kName = Convert<Tensor>::kName;
  static Pending load(nb::handle object) { return {object}; }
};

template <>
struct Convert<DType> {
  static constexpr auto kName = io_name("steppe.typing.DTypeLike", "numpy.dtype[typing.Any]");
  static DType load(nb::handle object);
  static nb::object store(DType dtype);
};

template <>
struct Convert<TensorSpec> {
  static constexpr auto kName = io_name("tuple[steppe.typing.Integers, steppe.typing.DTypeLike]",
                                        "tuple[tuple[int, ...], numpy.dtype[typing.Any]]");
  static TensorSpec load(nb::handle object);
  static nb::object store(const TensorSpec& spec);
};

template <>
struct Convert<Axes> {
  static constexpr auto kName = const_name("steppe.typing.Integers");
  static Axes load(nb::handle object);
};

template <class T>
struct Convert<std::optional<T>> {
  static constexpr auto kName = nb::detail::optional_name(Convert<T>::kName);
  static std::optional<T> load(nb::handle object) {
    return object.is_none() ? std::optional<T>() : Convert<T>::load(object);
  }
  static nb::object store(const std::optional<T>& value) {
    return value ? Convert<T>::store(*value) : nb::none();
  }
};

template <class T>
struct Convert<std::pair<T, T>> {
  static constexpr auto kName = const_name("tuple[") + Convert<T>::kName + const_name(", ") +
                                Convert<T>::kName + const_name("]");
  static nb::object store(const std::pair<T, T>& pair) {
    return nb::make_tuple(Convert<T>::store(pair.first), Convert<T>::store(pair.second));
  }
};

// Whether an object stands for one integer rather than for several.
bool is_one_integer(nb::handle object);

// Any iterable. Where integers are wanted, one alone will do.
template <class T>
struct Convert<std::vector<T>> {
  static constexpr auto kName =
      const_name<std::integral<T>>(const_name("steppe.typing.Integers"),
                                   io_name("collections.abc.Iterable", "list") + const_name("[") +
                                       Convert<T>::kName + const_name("]"));
  static std::vector<T> load(nb::handle object) {
    if (std::integral<T> && is_one_integer(object)) return {Convert<T>::load(object)};
    std::vector<T> values;
    for (const nb::handle item : object) values.push_back(Convert<T>::load(item));
    return values;
  }
  static nb::object store(const std::vector<T>& values) {
    nb::list items;
    for (const T& value : values) items.append(Convert<T>::store(value));
    return items;
  }
};

template <class T>
T load(nb::handle object) {
  return Convert<T>::load(object);
}

template <class T>
nb::object store(const T& value) {
  return Convert<T>::store(value);
}

// Accepts any object and converts it as the call is made. nanobind's own casters cannot throw, so
// a bad argument would give "incompatible function arguments" instead of the reason.
template <class T>
struct Caster {
  using Value = T;
  static constexpr auto Name = Convert<T>::kName;
  template <class>
  using Cast = T;
  template <class>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(nb::handle object, std::uint32_t /*flags*/,
                   nb::detail::cleanup_list* /*cleanup*/) noexcept {
    source = object;
    return true;
  }
  explicit operator T() const { return Convert<T>::load(source); }

  static nb::handle from_cpp(const T& value, nb::rv_policy /*policy*/,
                             nb::detail::cleanup_list* /*cleanup*/) noexcept {
    try {
      return Convert<T>::store(value).release();
    } catch (nb::python_error& error) {
      error.restore();
    } catch (const std::exception& error) {
      PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    return {};
  }

  nb::handle source;
};

}  // namespace steppe::python

namespace nanobind::detail {

template <>
struct type_caster<steppe::Tensor> : steppe::python::Caster<steppe::Tensor> {};
template <>
struct type_caster<steppe::Operand> : steppe::python::Caster<steppe::Operand> {};
template <>
struct type_caster<steppe::python::Pending> : steppe::python::Caster<steppe::python::Pending> {};
template <>
struct type_caster<steppe::DType> : steppe::python::Caster<steppe::DType> {};
template <>
struct type_caster<steppe::Axes> : steppe::python::Caster<steppe::Axes> {};
template <class T>
struct type_caster<std::optional<T>> : steppe::python::Caster<std::optional<T>> {
  // nanobind adds "| None" to an argument that may be None.
  static constexpr auto Name = steppe::python::Convert<T>::kName;
};
template <class T>
struct type_caster<std::pair<T, T>> : steppe::python::Caster<std::pair<T, T>> {};
template <class T>
struct type_caster<std::vector<T>> : steppe::python::Caster<std::vector<T>> {};

}  // namespace nanobind::detail
