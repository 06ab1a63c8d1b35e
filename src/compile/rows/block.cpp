#include "compile/rows/block.h"

#include "compile/rules.h"

namespace steppe::compile {
namespace {

graph::Graph resized_body(const Sharding& body, const graph::ScanLayout& scan,
                          const graph::Split& split, std::int64_t count) {
  const graph::Graph& whole = body.graph().graph;
  Block block(body, count, nullptr);
  graph::Graph part;
  for (const Tensor& parameter : whole.parameters) {
    const int place = body.place_of(parameter).value();
    part.parameters.push_back(graph::parameter(block.part_of(parameter.spec(), place)));
    block.bind(parameter, part.parameters.back());
  }
  for (const Tensor& node : body.graph().nodes) {
    if (node->op != graph::Op::Parameter) block.build(node);
  }
  for (int i = 0; i < whole.results.size(); ++i) {
    const int place = split.results[i];
    const bool is_stacked = place >= 0 && i >= scan.carries && i < scan.first_sum();
    part.results.push_back(block.get(whole.results[i], is_stacked ? place - 1 : place));
  }
  return part;
}

}  // namespace

TensorSpec resized(TensorSpec spec, int place, std::int64_t rows, std::int64_t count) {
  if (place >= 0) spec.shape[place] = spec.shape[place] / rows * count;
  return spec;
}

Tensor resized(const Tensor& node, Tensors inputs, const Member* how, std::int64_t rows,
               std::int64_t count) {
  graph::Attributes attributes = node->attributes;
  if (how != nullptr && !how->bodies.empty()) {
    attributes.bodies.clear();
    for (const auto& body : how->bodies)
      attributes.bodies.push_back(
          graph::share(resized_body(*body, attributes.scan, how->split, count)));
  } else if (how != nullptr && !attributes.shape.empty()) {
    attributes.shape = resized(node.spec(), how->split.results[0], rows, count).shape;
  }
  return graph::record_like(node, std::move(inputs), std::move(attributes));
}

void Block::build(const Tensor& node) {
  const Member* member = sharding_.member(node);
  Tensors inputs;
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    inputs.push_back(
        get(node->inputs[i], member != nullptr ? member->split.operands[i] : graph::kWhole));
  }
  built_.bind(node, resized(node, std::move(inputs), member, sharding_.rows(), rows_));
}

Tensor Block::get(const Tensor& value, int place) {
  Tensor& known = values_[{value->id, place}];
  if (!known) known = make(value, place);
  return known;
}

Tensor Block::result(const ShardedValue& sharded) {
  const Tensor& node = built_(sharded.node);
  if (!graph::has_several_results(node->op)) return node;
  Tensor& known = results_[{node->id, sharded.result}];
  if (!known) known = graph::result_of(node, sharded.result);
  return known;
}

Tensor Block::make(const Tensor& value, int place) {
  if (graph::known_fill(value)) return refill(value, part_of(value.spec(), place).shape);
  const ShardedValue origin = origin_of(value);
  if (!built_.has(origin.node) && sharding_.is_generated(origin.node) &&
      sharding_.yields(value, place))
    build(origin.node);
  // A node that was made whole in here cannot serve a use that wants a part of it.
  const bool is_inside = built_.has(origin.node) && sharding_.yields(value, place);
  if (!graph::is_view(value->op)) return is_inside ? result(origin) : import_(value, place);
  const std::optional<int> inner = sharding_.place_of_operand(value, place);
  if (!is_inside && (place < 0 || !inner)) return import_(value, place);
  const Member view{{{inner.value()}, {place}}};
  return resized(value, {get(value->inputs[0], *inner)}, &view, sharding_.rows(), rows_);
}

}  // namespace steppe::compile
