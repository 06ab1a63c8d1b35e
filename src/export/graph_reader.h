// Reads graphs from a file that may hold anything. A primitive's shape rule checks what a user's
// op could get wrong; this checks all that the rules and the compiler take for granted.
#pragma once

#include <cstdint>
#include <vector>

#include "export/coding.h"
#include "export/op_codes.h"
#include "graph/node.h"

namespace steppe::exporting {

class GraphReader {
 public:
  explicit GraphReader(Decoder& in) : in_(in) {}

  // Throws FormatError or MemoryError. The limits hold for all that one reader reads.
  graph::Graph read(const std::vector<TensorSpec>& parameters);
  // The elements and multiply-adds of the graphs so far. A while loop counts as one step.
  double work() const { return work_; }

 private:
  // `repeats` is how often the enclosing loops run the body.
  graph::Graph read_body(const std::vector<TensorSpec>& parameters, int depth, double repeats);
  Tensors read_op(const OpCode& code, const Tensors& values, int depth, double repeats);
  Tensors read_values(std::size_t count, const Tensors& values);
  Tensors read_list(const Tensors& values, double repeats);
  graph::Attributes read_fields(const OpCode& code);
  void spend_on(const Tensor& value, double repeats);

  Decoder& in_;
  std::int64_t value_count_ = 0;
  double work_ = 0;
};

}  // namespace steppe::exporting
