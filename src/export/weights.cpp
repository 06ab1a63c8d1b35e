#include "export/weights.h"

#include <cstring>

#include "export/checksum.h"
#include "graph/prim.h"
#include "graph/state_lock.h"
#include "runtime/evaluation.h"

namespace steppe::exporting {
namespace {

graph::Array array_of(const Tensor& value) {
  evaluate({value});
  return {value.spec(), runtime::storage_of(value)};
}

// Whether all elements are equal. Such an array, as np.zeros((len(x), 8)), is stored as one number,
// so its shape does not tie the function to one batch size.
bool is_uniform(const graph::Array& array) {
  const std::int64_t step = size_of(array.spec.dtype);
  const std::int64_t bytes = array.spec.bytes();
  return bytes == 0 || std::memcmp(array.data(), array.data() + step, bytes - step) == 0;
}

// For a capture that is uniform, or else unused.
Tensor filled_with_first(const Tensor& known) {
  if (known.size() == 0) return prim::full_like(known, 0);
  const auto storage = runtime::storage_of(known);
  return prim::broadcast(Tensor::copy_of({storage->data(), known.dtype()}), known.shape());
}

}  // namespace

Weights::Weights(const Bodies& bodies) {
  // No other thread's step may come between two of the reads.
  const graph::StateLock lock;
  for (const auto& entry : bodies) evaluate(entry.second.captures);
  // The next value of a needed variable may need further ones.
  for (bool grew = true; grew;) {
    const std::size_t before = variables_.size() + state_.size();
    for (const auto& entry : bodies) add_needs_of(entry.second);
    grew = variables_.size() + state_.size() > before;
  }
}

void Weights::add_needs_of(const graph::TracedBody& body) {
  Tensors needed = graph::part_of(body.graph.results, 0, body.result_count);
  for (std::size_t i = 0; i < body.written.size(); ++i) {
    const auto found = variables_.find(body.variables[body.written[i]].state().get());
    if (found == variables_.end()) continue;
    state_.insert(found->second);
    needed.push_back(body.graph.results[body.result_count + i]);
  }
  graph::NodeSet reached;
  for (const Tensor& node : graph::sorted_nodes(needed)) reached.insert(graph::key(node));

  auto parameter = body.graph.parameters.begin() + static_cast<std::ptrdiff_t>(body.argument_count);
  for (const Variable& variable : body.variables) {
    if (reached.contains(graph::key(*parameter++)) &&
        variables_.try_emplace(variable.state().get(), arrays_.size()).second) {
      arrays_.push_back(array_of(variable.value()));
    }
  }
  for (const Tensor& capture : body.captures) {
    if (!reached.contains(graph::key(*parameter++)) || captures_.contains(graph::key(capture)))
      continue;
    const graph::Array array = array_of(capture);
    if (!is_uniform(array)) captures_.emplace(graph::key(capture), add_unless_known(array));
  }
}

// Each trace has its own copy of an array that the function converts.
std::size_t Weights::add_unless_known(const graph::Array& array) {
  const auto size = static_cast<std::size_t>(array.spec.bytes());
  std::vector<std::size_t>& alike = by_checksum_[crc32({array.data(), size})];
  for (const std::size_t number : alike) {
    const graph::Array& other = arrays_[number];
    if (other.spec == array.spec && std::memcmp(other.data(), array.data(), size) == 0)
      return number;
  }
  alike.push_back(arrays_.size());
  arrays_.push_back(array);
  return alike.back();
}

graph::Graph Weights::close(const graph::TracedBody& body) const {
  const graph::InternalScope internal;
  Tensors operands =
      graph::parameters_like(graph::part_of(body.graph.parameters, 0, body.argument_count));
  Tensors values;
  for (const graph::Array& array : arrays_) values.push_back(graph::parameter(array.spec));
  graph::Graph closed{graph::joined(operands, values)};
  for (const Variable& variable : body.variables) {
    const auto found = variables_.find(variable.state().get());
    operands.push_back(found != variables_.end() ? values[found->second]
                                                 : prim::full(variable.spec(), 0));
  }
  for (const Tensor& capture : body.captures) {
    const auto found = captures_.find(graph::key(capture));
    operands.push_back(found != captures_.end() ? values[found->second]
                                                : filled_with_first(capture));
  }
  const Tensors results = graph::inline_graph(body.graph, operands);
  for (std::size_t i = 0; i < body.written.size(); ++i) {
    const auto found = variables_.find(body.variables[body.written[i]].state().get());
    if (found != variables_.end()) values[found->second] = results[body.result_count + i];
  }
  closed.results = graph::part_of(results, 0, body.result_count);
  for (const std::size_t array : state_) closed.results.push_back(values[array]);
  return closed;
}

}  // namespace steppe::exporting
