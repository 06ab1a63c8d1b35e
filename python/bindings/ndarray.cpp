#include "ndarray.h"

#include <nanobind/ndarray.h>

#include <array>
#include <cstring>

#include "graph/node.h"
#include "graph/pending.h"
#include "runtime/thread_pool.h"
#include "steppe/config.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"

namespace steppe::python {
namespace {

constexpr int kDTypeCount = static_cast<int>(DType::Float64) + 1;

// These are filled on first use and never released. A function-local static could deadlock, as its
// initialisation guard is held while an import releases the GIL.
nb::handle numpy_module;
nb::handle array_type;
nb::handle scalar_type;
nb::handle import_hook;
std::array<nb::handle, kDTypeCount> numpy_dtypes;

bool has_type(nb::handle object, nb::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

std::optional<DType> cached_dtype(nb::handle object) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (object.is(numpy_dtypes[i])) return static_cast<DType>(i);
  }
  return std::nullopt;
}

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = is_float(dtype) ? Code::Float : is_unsigned(dtype) ? Code::UInt : Code::Int;
  if (dtype == DType::Bool) code = Code::Bool;
  if (dtype == DType::BFloat16) code = Code::Bfloat;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

// An array over `memory`, which it keeps alive.
template <class... Traits>
nb::object exported(std::shared_ptr<const void> memory, const Shape& shape, DType dtype) {
  // An empty tensor may have no memory, but an array needs an address.
  static std::max_align_t nothing;
  void* data = memory ? const_cast<void*>(memory.get()) : &nothing;
  using Holder = std::shared_ptr<const void>;
  const nb::capsule owner(new Holder(std::move(memory)),
                          [](void* holder) noexcept { delete static_cast<Holder*>(holder); });
  const std::vector<std::size_t> lengths(shape.begin(), shape.end());
  return nb::cast(nb::ndarray<Traits...>(data, lengths.size(), lengths.data(), owner, nullptr,
                                         dlpack_dtype(dtype)));
}

template <class... Traits>
nb::object as_numpy(const Tensor& tensor) {
  const bool foreign = tensor.dtype() == DType::BFloat16;
  nb::object array = exported<nb::numpy, Traits...>(tensor.read(), tensor.shape(),
                                                    foreign ? DType::UInt16 : tensor.dtype());
  return foreign ? array.attr("view")(tensor.dtype()) : array;
}

void refuse_hidden_elements(nb::handle object, int depth = 0) {
  if (is_list_or_tuple(object)) {
    if (depth == kMaxRank) return;
    for (const nb::handle item : object) refuse_hidden_elements(item, depth + 1);
  } else if (!object.type().is(array_type) && has_type(object, array_type) &&
             nb::cast<bool>(numpy().attr("ma").attr("is_masked")(object))) {
    throw ValueError(
        "a tensor has no mask, so the hidden elements of this masked array would count: drop them "
        "with .compressed(), or replace them with .filled(value) and weigh them by ~array.mask");
  }
}

// Throws if an integer does not fit `dtype`, where NumPy's cast would wrap it.
void refuse_integers_beyond(DType dtype, const ArrayView& view, nb::handle object) {
  if (!is_integer(view.dtype) || !is_integer(dtype) || promote_types(view.dtype, dtype) == dtype ||
      element_count(view.shape) == 0) {
    return;
  }
  const nb::object array = as_numpy_array(object);
  for (const char* end : {"min", "max"}) to_operand(nb::int_(array.attr(end)())).as(dtype);
}

}  // namespace

nb::handle numpy() {
  if (!numpy_module.is_valid()) {
    nb::module_ imported = nb::module_::import_("numpy");
    array_type = nb::getattr(imported, "ndarray").release();
    scalar_type = nb::getattr(imported, "generic").release();
    numpy_module = imported.release();
  }
  return numpy_module;
}

bool is_numpy_value(nb::handle object) {
  numpy();
  return has_type(object, array_type) || has_type(object, scalar_type);
}

nb::object as_numpy_array(nb::handle object) {
  const nb::handle np = numpy();
  if (object.type().is(array_type)) return nb::borrow(object);
  refuse_hidden_elements(object);
  if (import_hook.is_valid() && !is_numpy_value(object) && !is_list_or_tuple(object)) {
    import_hook(object);
  }
  return np.attr("asarray")(object);
}

void set_import_hook(nb::handle hook) { import_hook = hook.inc_ref(); }

DType Convert<DType>::load(nb::handle object) {
  if (const std::optional<DType> known = cached_dtype(object)) return *known;
  if (PyUnicode_Check(object.ptr())) {
    const std::string_view text = nb::borrow<nb::str>(object).c_str();
    for (int i = 0; i < kDTypeCount; ++i) {
      if (text == name_of(static_cast<DType>(i))) return static_cast<DType>(i);
    }
  }
  const nb::object described = numpy().attr("dtype")(object);
  if (const std::optional<DType> known = cached_dtype(described)) return *known;
  const DType dtype = dtype_named(nb::str(described.attr("name")).c_str());
  store(dtype);  // Fills the cache, as NumPy is slow to give a name.
  return dtype;
}

nb::object Convert<DType>::store(DType dtype) {
  nb::handle& cached = numpy_dtypes[static_cast<int>(dtype)];
  if (!cached.is_valid()) {
    if (dtype == DType::BFloat16) nb::module_::import_("ml_dtypes");
    const std::string_view name = name_of(dtype);
    cached = numpy().attr("dtype")(nb::str(name.data(), name.size())).release();
  }
  return nb::borrow(cached);
}

BorrowedArray::BorrowedArray(nb::handle object, Access access) {
  const bool reading = access == Access::Read;
  nb::object array = reading ? as_numpy_array(object) : nb::borrow(object);
  const nb::object described = array.attr("dtype");
  if (const std::optional<DType> known = cached_dtype(described)) {
    dtype_ = *known;
  } else {
    if (nb::cast<bool>(described.attr("hasobject"))) {
      throw DTypeError("cannot make a tensor of a " + class_of(object) + " that is not numbers");
    }
    dtype_ = load<DType>(described);
    if (!nb::cast<bool>(described.attr("isnative"))) {
      if (!reading) throw DTypeError("an array for results must be in native byte order");
      array = array.attr("astype")(dtype_);
    }
  }
  // No format is asked for, as bfloat16 has none.
  const int flags = reading ? PyBUF_STRIDES : PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE;
  if (PyObject_GetBuffer(array.ptr(), &buffer_, flags) != 0) throw nb::python_error();
}

ArrayView BorrowedArray::view() const {
  return {.data = buffer_.buf,
          .dtype = dtype_,
          .shape = {buffer_.shape, buffer_.shape + buffer_.ndim},
          .byte_strides = {buffer_.strides, buffer_.strides + buffer_.ndim}};
}

Tensor copy_array(nb::handle object, std::optional<DType> dtype) {
  if (!is_numpy_value(object) && nb::hasattr(object, "__dlpack__") &&
      !nb::hasattr(object, "__array__")) {
    const Tensor copy = copy_dlpack(object);
    return astype(copy, dtype.value_or(copy.dtype()));
  }
  nb::object source = nb::borrow(object);
  // NumPy checks that a list's integers fit the dtype.
  if (dtype && is_integer(*dtype) && is_list_or_tuple(object)) {
    refuse_hidden_elements(object);
    source = numpy().attr("asarray")(object, *dtype);
  }
  const BorrowedArray array(source);
  const ArrayView view = array.view();
  if (dtype) refuse_integers_beyond(*dtype, view, source);
  return Tensor::copy_of(view, dtype.value_or(view.dtype));
}

Tensor copy_argument(nb::handle object, std::optional<DType> dtype) {
  // Below about this much, waking another thread costs more than it saves.
  constexpr std::int64_t kBytesPerThread = 128 << 10;
  numpy();
  if (!object.type().is(array_type) ||
      nb::cast<std::int64_t>(object.attr("nbytes")) < 2 * kBytesPerThread ||
      !nb::cast<bool>(object.attr("flags").attr("c_contiguous")) || graph::has_pending())
    return to_tensor(object, dtype);
  const BorrowedArray array(object);
  const ArrayView view = array.view();
  const graph::Array copy = graph::Array::uninitialised({dtype.value_or(view.dtype), view.shape});
  std::byte* const out = copy.data();
  const auto parts =
      static_cast<int>(std::min<std::int64_t>(array.bytes() / kBytesPerThread, config::threads()));
  runtime::parallel(parts, [&](int part) {
    const runtime::Range own = runtime::share_of(element_count(view.shape), part, parts);
    const auto* const from =
        static_cast<const std::byte*>(view.data) + own.begin * size_of(view.dtype);
    graph::import_array({from, view.dtype, {own.size()}, {}}, copy.spec.dtype,
                        out + own.begin * size_of(copy.spec.dtype));
  });
  return graph::data(copy);
}

Tensor copy_dlpack(nb::handle object) {
  if (as_py_tensor(object) != nullptr || as_py_variable(object) != nullptr) {
    return copy(to_tensor(object));
  }
  nb::ndarray<nb::ro, nb::device::cpu> array;
  if (!nb::try_cast(object, array)) {
    throw DTypeError("from_dlpack: a " + class_of(object) + " exports no array on the CPU");
  }
  for (int i = 0; i < kDTypeCount; ++i) {
    ArrayView view{.data = array.data(), .dtype = static_cast<DType>(i)};
    if (dlpack_dtype(view.dtype) != array.dtype()) continue;
    for (std::size_t axis = 0; axis < array.ndim(); ++axis) {
      view.shape.push_back(static_cast<std::int64_t>(array.shape(axis)));
      view.byte_strides.push_back(array.stride(axis) * size_of(view.dtype));
    }
    return Tensor::copy_of(view);
  }
  throw DTypeError("from_dlpack: no dtype has the code " + std::to_string(array.dtype().code) +
                   " and " + std::to_string(array.dtype().bits) + " bits");
}

nb::object view_as_numpy(const Tensor& tensor) { return as_numpy<nb::ro>(tensor); }
nb::object hand_over_to_numpy(const Tensor& tensor) { return as_numpy<>(tensor); }

std::string array_text(const Tensor& tensor, const char* prefix) {
  const nb::object text = numpy().attr("array2string")(view_as_numpy(tensor), "separator"_a = ", ",
                                                       "prefix"_a = prefix);
  return nb::str(text).c_str();
}

nb::object export_dlpack(const Tensor& tensor, const nb::kwargs& options) {
  std::shared_ptr<const void> memory = tensor.read();
  const bool shared = options.attr("pop")("copy", nb::none()).is(Py_False);
  if (!shared) {
    const auto bytes = static_cast<std::size_t>(tensor.spec().bytes());
    const std::shared_ptr<void> copy(::operator new(bytes), [](void* p) { ::operator delete(p); });
    if (bytes > 0) std::memcpy(copy.get(), memory.get(), bytes);
    memory = copy;
  }
  const auto make = shared ? exported<nb::array_api, nb::ro> : exported<nb::array_api>;
  return make(std::move(memory), tensor.shape(), tensor.dtype()).attr("__dlpack__")(**options);
}

}  // namespace steppe::python
