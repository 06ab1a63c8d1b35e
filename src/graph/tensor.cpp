#include "steppe/tensor.h"

#include "graph/context.h"
#include "graph/message.h"
#include "graph/node.h"
#include "graph/primitives/elementwise.h"
#include "graph/read_in_trace.h"
#include "graph/state_lock.h"
#include "graph/variable_state.h"

namespace steppe {

using graph::message;

std::int64_t element_count(const Shape& shape) { return graph::product_of(shape, 0, shape.size()); }

std::string to_string(const Shape& shape) {
  std::string text = "(";
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    text += message(axis == 0 ? "" : ", ", shape[axis]);
  }
  return text + (shape.size() == 1 ? ",)" : ")");
}

std::string to_string(const TensorSpec& spec) { return message(spec.dtype, spec.shape); }

Tensor Tensor::copy_of(const ArrayView& array, DType dtype) {
  if (array.shape.empty()) {
    std::uint64_t bits = 0;
    graph::import_array(array, dtype, reinterpret_cast<std::byte*>(&bits));
    return graph::record(graph::Op::Constant, {}, {.dtype = dtype, .bits = bits});
  }
  // The node comes first, since it checks the shape.
  Tensor tensor = graph::data({{dtype, array.shape}, nullptr});
  // A large array is most likely the next batch. Finishing the pending step first frees the
  // previous batch.
  constexpr std::int64_t kLargeBytes = std::int64_t{1} << 20;
  if (tensor.spec().bytes() >= kLargeBytes && graph::context().is_top_level()) {
    const graph::StateLock lock;
    if (!graph::own_assignments()->writes.empty()) evaluate();
  }
  tensor->storage = std::make_shared<graph::Storage>(tensor.spec().bytes());
  graph::import_array(array, dtype, tensor->storage->data());
  return tensor;
}

Tensor Tensor::scalar_from(const void* value, DType from, DType to) {
  graph::Attributes attributes{.dtype = to};
  graph::plain_cast(from, to)({.out = &attributes.bits, .in = {{value}}});
  return graph::record(graph::Op::Constant, {}, std::move(attributes));
}

Tensor Tensor::placeholder(const TensorSpec& spec) { return graph::parameter(spec); }

const TensorSpec& Tensor::spec() const {
  if (!node_) throw ValueError("an empty Tensor has no shape, dtype or value");
  return node_->spec;
}

bool Tensor::is_symbolic() const { return node_ && node_->symbolic; }

std::shared_ptr<const void> Tensor::read() const {
  spec();
  graph::newest_node_read = std::max(graph::newest_node_read, node_->id);
  graph::StateLock lock;
  if (node_->op == graph::Op::Constant) return {node_, &node_->attributes.bits};
  if (node_->op != graph::Op::Data) {
    lock.release();
    evaluate({*this});
    lock.acquire();
  }
  if (node_->failure) std::rethrow_exception(node_->failure);
  return {node_->storage, node_->storage->data()};
}

void Tensor::check_count(std::int64_t count, const Shape& shape) {
  if (count != element_count(shape)) {
    throw ShapeError(message("tensor: shape ", shape, " does not hold ", count, " element(s)"));
  }
}

void Tensor::read_as(DType dtype, void* out) const {
  if (is_symbolic()) graph::read_in_trace(*this);
  graph::plain_cast(this->dtype(), dtype)({.columns = size(), .out = out, .in = {{read().get()}}});
}

}  // namespace steppe
