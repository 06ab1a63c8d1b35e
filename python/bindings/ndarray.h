// Exchanging arrays with NumPy and DLPack.
#pragma once

#include "convert.h"

namespace steppe::python {

// The module, imported on first use.
nb::handle numpy();
// Whether it is a NumPy array or scalar.
bool is_numpy_value(nb::handle object);
// As numpy.asarray, but throws ValueError where that would uncover a masked array's hidden
// elements.
nb::object as_numpy_array(nb::handle object);
// Makes `as_numpy_array` call `hook(object)` for anything but NumPy's values, lists and tuples.
void set_import_hook(nb::handle hook);

// The memory of a NumPy array, which stays in place while this lives. Needs the GIL throughout.
class BorrowedArray {
 public:
  enum class Access : std::uint8_t { Read, WriteInOrder };

  // For reading, takes anything that NumPy makes an array of, and swaps foreign byte order.
  explicit BorrowedArray(nb::handle object, Access access = Access::Read);
  ~BorrowedArray() { PyBuffer_Release(&buffer_); }
  BorrowedArray(const BorrowedArray&) = delete;
  BorrowedArray& operator=(const BorrowedArray&) = delete;

  ArrayView view() const;
  void* data() const { return buffer_.buf; }
  std::int64_t bytes() const { return buffer_.len; }

 private:
  Py_buffer buffer_{};
  DType dtype_;
};

// These copy the elements at once. An integer that `dtype` cannot hold throws ValueError.
Tensor copy_array(nb::handle object, std::optional<DType> dtype);
Tensor copy_dlpack(nb::handle object);
// As to_tensor, for a program that is about to run. Its threads share the copying of a large array,
// which leaves each one's rows in its own cache. It does not check that integers fit `dtype`.
Tensor copy_argument(nb::handle object, std::optional<DType> dtype);

// A read-only array that shares the tensor's memory.
nb::object view_as_numpy(const Tensor& tensor);
// The same, but writable: for a tensor that nothing else will read.
nb::object hand_over_to_numpy(const Tensor& tensor);
// The elements as NumPy prints them, indented to follow `prefix`.
std::string array_text(const Tensor& tensor, const char* prefix);
// The protocol's __dlpack__. Not every consumer respects a read-only flag, so it exports a copy
// unless asked for none.
nb::object export_dlpack(const Tensor& tensor, const nb::kwargs& options);

}  // namespace steppe::python
