// Tensors: immutable arrays whose values are computed when they are read.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "steppe/dtype.h"
#include "steppe/error.h"

namespace steppe {

namespace graph {
struct Node;
}

using Shape = std::vector<std::int64_t>;

// The most axes that a tensor may have.
inline constexpr int kMaxRank = 16;

std::int64_t element_count(const Shape& shape);
// In Python's notation, such as "(2, 3)" or "(4,)".
std::string to_string(const Shape& shape);

struct TensorSpec {
  DType dtype = DType::Float32;
  Shape shape;

  std::int64_t bytes() const { return element_count(shape) * size_of(dtype); }
  bool operator==(const TensorSpec&) const = default;
};

// Such as "float32(2, 3)".
std::string to_string(const TensorSpec& spec);

// Borrowed memory in native byte order. It need not be aligned.
struct ArrayView {
  const void* data = nullptr;
  DType dtype = DType::Float32;
  Shape shape;
  // One for each axis, of either sign. Empty means C order.
  std::vector<std::int64_t> byte_strides;
};

// A cheap, copyable handle. A default-constructed Tensor is empty and stands for "none".
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(std::shared_ptr<graph::Node> node) : node_(std::move(node)) {}

  // Copies the array now, converting its elements to `dtype`.
  static Tensor copy_of(const ArrayView& array, DType dtype);
  static Tensor copy_of(const ArrayView& array) { return copy_of(array, array.dtype); }
  template <class T>
  static Tensor from_vector(const std::vector<T>& values, Shape shape) {
    check_count(static_cast<std::int64_t>(values.size()), shape);
    return copy_of({values.data(), dtype_of<T>(), std::move(shape), {}});
  }
  // A number of shape (), converted to `dtype`.
  template <class T>
  static Tensor scalar(T value, DType dtype = dtype_of<T>()) {
    return scalar_from(&value, dtype_of<T>(), dtype);
  }
  // Has a shape and a dtype but no value: for finding the shapes that ops would give.
  static Tensor placeholder(const TensorSpec& spec);

  explicit operator bool() const { return node_ != nullptr; }
  const TensorSpec& spec() const;
  DType dtype() const { return spec().dtype; }
  const Shape& shape() const { return spec().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  std::int64_t size() const { return element_count(shape()); }
  // True if it depends on a placeholder, or on an argument or a variable of a trace.
  bool is_symbolic() const;
  // True if both are handles to the same recorded value.
  bool is(const Tensor& other) const { return node_ == other.node_; }

  // Computes the value, together with all pending assignments, and returns its elements in
  // C order. They never change while the pointer is held. Throws TraceError if symbolic.
  std::shared_ptr<const void> read() const;
  // The elements in C order, converted to T.
  template <class T>
  std::vector<T> to_vector() const {
    const auto count = static_cast<std::size_t>(size());
    const auto values = std::make_unique<T[]>(count);
    read_as(dtype_of<T>(), values.get());
    return {values.get(), values.get() + count};
  }
  // The only element, converted to T.
  template <class T>
  T item() const {
    check_count(1, shape());
    T value{};
    read_as(dtype_of<T>(), &value);
    return value;
  }

  // For the engine's own use.
  graph::Node* operator->() const { return node_.get(); }
  const std::shared_ptr<graph::Node>& node() const { return node_; }

 private:
  static Tensor scalar_from(const void* value, DType from, DType to);
  static void check_count(std::int64_t count, const Shape& shape);
  void read_as(DType dtype, void* out) const;

  std::shared_ptr<graph::Node> node_;
};

using Tensors = std::vector<Tensor>;
using TensorFunction = std::function<Tensors(const Tensors&)>;

// Computes these tensors and all pending assignments as one program. An error affects only what
// depends on it, and an interrupt leaves the assignments pending.
void evaluate(const Tensors& tensors = {});

// Labels the ops that this thread records while it lives. Labels show in dumps and errors.
class NameScope {
 public:
  explicit NameScope(const std::string& label);
  ~NameScope();
  NameScope(const NameScope&) = delete;
  NameScope& operator=(const NameScope&) = delete;

 private:
  const std::string* outer_;
};

}  // namespace steppe
