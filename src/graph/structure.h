// Comparing nodes and graphs by their structure.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/node.h"

namespace steppe::graph {

// Two things are the same exactly if their encodings are equal.
using Encoding = std::vector<std::int64_t>;

struct EncodingHash {
  std::size_t operator()(const Encoding& encoding) const;
};

// Appends the op and its attributes, bodies included, but neither its inputs nor its label.
void encode_op(Op op, const Attributes& attributes, Encoding& out);
void encode_spec(const TensorSpec& spec, Encoding& out);
void encode_graph(const Graph& graph, Encoding& out);

}  // namespace steppe::graph
