// What the description of an exported function holds.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "export/container.h"
#include "graph/node.h"

namespace steppe::exporting {

inline constexpr std::int64_t kMaxBatchSizes = 64;

// The function for one batch size, which is 1 where no input has a batch axis. The graph takes the
// inputs and then all the file's arrays, and gives the outputs and then the next state.
struct Variant {
  std::int64_t batch_size = 1;
  // Whether it treats rows independently, and so may serve a part of a batch of another size.
  bool by_rows = false;
  graph::Graph graph;
};

struct Output {
  std::string name;
  // Whether its first axis is the batch.
  bool has_rows = false;
};

struct Contents {
  std::map<std::string, std::string> metadata;
  std::vector<Port> inputs;
  std::vector<Output> outputs;
  // The positions of the arrays that a call assigns, ascending.
  std::vector<std::size_t> state;
  // Why no variant is `by_rows`, as a clause for error messages. Empty if some variant is.
  std::string obstacle;
  // By ascending batch size.
  std::vector<Variant> variants;
  // The work of all variants, as GraphReader::work counts it.
  double work = 0;
};

inline bool has_rows(const Port& port) {
  return !port.shape.empty() && port.shape[0] == kBatchAxis;
}
std::vector<TensorSpec> specs_for(const std::vector<Port>& inputs, std::int64_t batch_size);

std::string describe(const Contents& contents);
// Throws FormatError or MemoryError unless all of it is safe to compile and to run.
Contents read_contents(const Container& container);

}  // namespace steppe::exporting
