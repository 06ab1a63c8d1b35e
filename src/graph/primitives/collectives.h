// The primitive that combines a value over the ranks of an MPI job.
#pragma once

#include <string>

#include "graph/node.h"

namespace steppe::prim {

// Folds with Add, Max or Min over the ranks. With Identity, every rank gets the value of `root`.
// 16-bit floats travel as float32. Ranks whose `tag` differs get an error.
Tensor all_reduce(graph::Op fold, const Tensor& x, int root = 0, std::uint64_t tag = 0);

// The same for each of `values`, which travel in a few large buckets. An empty Tensor stays empty.
Tensors all_reduce(graph::Op fold, const Tensors& values, int root = 0, std::uint64_t tag = 0);

}  // namespace steppe::prim

namespace steppe::graph {

// An AllReduce, ready to run on memory in C order.
class Collective {
 public:
  explicit Collective(const Node& node);

  void operator()(const std::byte* from, std::byte* to) const;
  const std::string& text() const { return text_; }

 private:
  TensorSpec spec_;
  Op fold_;
  int root_;
  std::uint64_t tag_;
  std::string text_;
};

// Whether it is an AllReduce, or has one in a body.
bool communicates(const Node& node);

}  // namespace steppe::graph
