// The primitives with several results: loops, branches and custom gradients.
#include <cstring>

#include "graph/interpreter.h"
#include "graph/loop_steps.h"
#include "graph/message.h"
#include "graph/primitive.h"
#include "graph/primitives/elementwise.h"
#include "graph/primitives/views.h"
#include "graph/state_lock.h"
#include "graph/traverse.h"

namespace steppe::graph {
namespace {

using Specs = std::vector<TensorSpec>;

void check_same(const Node& node, std::string_view what, std::size_t position,
                const TensorSpec& found, const TensorSpec& wanted) {
  if (found == wanted) return;
  const std::string text =
      message(primitive(node.op).name, ": ", what, " ", position, " is ", found, ", not ", wanted);
  if (found.shape != wanted.shape) throw ShapeError(text);
  throw DTypeError(text);
}

void check_arguments(const Node& node, const Graph& body, const Specs& arguments) {
  if (body.parameters.size() != arguments.size()) {
    throw ValueError(message(primitive(node.op).name, ": the body takes ", body.parameters.size(),
                             " operands, not ", arguments.size()));
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    check_same(node, "operand", i, arguments[i], body.parameters[i].spec());
  }
}

void add_into(const Array& total, const Array& term) {
  plain_loop(Op::Add, total.spec.dtype)({.columns = element_count(total.spec.shape),
                                         .out = total.data(),
                                         .in = {{total.data()}, {term.data()}}});
}

Specs scan_specs(const Node& node) {
  const ScanLayout& scan = node.attributes.scan;
  const Graph& body = *node.attributes.bodies[0];
  Specs arguments = specs_of(node.inputs);
  for (int i = scan.carries; i < scan.first_invariant(); ++i) {
    Shape& shape = arguments[i].shape;
    if (shape.empty() || shape[0] != scan.length) {
      throw ShapeError(message("scan: xs of shape ", shape, " do not have length ", scan.length));
    }
    shape.erase(shape.begin());
  }
  check_arguments(node, body, arguments);
  Specs results = specs_of(body.results);
  for (int i = 0; i < scan.carries; ++i) {
    check_same(node, "after a step, carry", i, results[i], arguments[i]);
  }
  for (int i = scan.carries; i < scan.first_sum(); ++i) {
    results[i].shape.insert(results[i].shape.begin(), scan.length);
  }
  return results;
}

Arrays loop_reference(const Node& node, const Arrays& inputs) {
  const ScanLayout& scan = node.attributes.scan;
  const Graph& body = *node.attributes.bodies[0];
  Arrays results = part_of(inputs, 0, scan.carries);
  for (const TensorSpec& spec : part_of(node.results, scan.carries)) {
    results.push_back(Array::zeros(spec));
  }
  const LoopSteps steps(node);
  const auto first = [&] { return scan.carries > 0 ? results[0].data() : nullptr; };
  const std::int64_t total = steps.total(first());
  for (std::int64_t count = 0; count < total && !steps.stops(first()); ++count) {
    if (node.op == Op::While) check_interrupt();
    const std::int64_t step = steps.position(count, total);
    Arrays arguments = joined(part_of(results, 0, scan.carries), part_of(inputs, scan.carries));
    for (int i = scan.carries; i < scan.first_invariant(); ++i) {
      const TensorSpec& slice = body.parameters[i].spec();
      arguments[i] = Array::copy_of(slice, inputs[i].data() + step * slice.bytes());
    }
    const Arrays outputs = interpret(body, arguments);
    for (int i = 0; i < outputs.size(); ++i) {
      const std::int64_t bytes = outputs[i].spec.bytes();
      if (i < scan.carries) {
        results[i] = outputs[i];
      } else if (i < scan.first_sum()) {
        std::memcpy(results[i].data() + step * bytes, outputs[i].data(), bytes);
      } else {
        add_into(results[i], outputs[i]);
      }
    }
  }
  return results;
}

Specs while_specs(const Node& node) {
  const TensorSpec& first = node.inputs.at(0).spec();
  const bool has_count = node.attributes.scan.reverse || first.dtype == DType::Int64;
  check_same(node, has_count ? "the count, operand" : "the flag, operand", 0, first,
             {has_count ? DType::Int64 : DType::Bool, {}});
  return scan_specs(node);
}

// A Cond's operands are the predicate and then the arguments that both branches take.
Specs cond_specs(const Node& node) {
  check_same(node, "the predicate, operand", 0, node.inputs[0].spec(), {DType::Bool, {}});
  const auto& bodies = node.attributes.bodies;
  for (const auto& body : bodies) check_arguments(node, *body, specs_of(part_of(node.inputs, 1)));
  Specs results = specs_of(bodies[0]->results);
  for (std::size_t i = 0; i < results.size(); ++i) {
    check_same(node, "the false branch's result", i, bodies[1]->results.at(i).spec(), results[i]);
  }
  return results;
}

Arrays cond_reference(const Node& node, const Arrays& inputs) {
  return interpret(*node.attributes.bodies[*inputs[0].as<bool>() ? 0 : 1], part_of(inputs, 1));
}

// The specs with each split axis scaled from `from` rows to `to`.
Specs scale_rows(Specs specs, const std::vector<int>& axes, std::int64_t from, std::int64_t to) {
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (axes.at(i) < 0) continue;
    std::int64_t& length = specs[i].shape.at(axes[i]);
    if (length % from != 0) throw ShapeError(message("row_blocks: cannot split ", specs[i]));
    length = length / from * to;
  }
  return specs;
}

Specs row_blocks_specs(const Node& node) {
  const BlockLayout& layout = node.attributes.blocks;
  Specs results;
  std::int64_t rows = layout.rows / layout.blocks;
  for (const auto& body : node.attributes.bodies) {
    check_arguments(node, *body,
                    scale_rows(specs_of(node.inputs), layout.split.operands, layout.rows, rows));
    results = scale_rows(specs_of(body->results), layout.split.results, rows, layout.rows);
    ++rows;
  }
  return results;
}

Arrays row_blocks_reference(const Node& node, const Arrays& inputs) {
  const BlockLayout& layout = node.attributes.blocks;
  Arrays results;
  for (const TensorSpec& spec : node.results) results.push_back(Array::zeros(spec));
  for (std::int64_t block = 0; block < layout.blocks; ++block) {
    const std::int64_t first = layout.first_row(block);
    const std::int64_t rows = layout.first_row(block + 1) - first;
    const auto window_of = [&](const Array& whole, int axis) {
      const std::int64_t per_row = whole.spec.shape[axis] / layout.rows;
      return Layout::c_order(whole.spec.shape).along(axis, first * per_row, rows * per_row);
    };
    Arrays arguments = inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (layout.split.operands[i] == kWhole) continue;
      const DType dtype = inputs[i].spec.dtype;
      const Layout window = window_of(inputs[i], layout.split.operands[i]);
      arguments[i] = Array::uninitialised({dtype, window.shape});
      copy_strided(dtype, window.shape, inputs[i].data() + window.offset * size_of(dtype),
                   window.strides, arguments[i].data(), c_order_strides(window.shape));
    }
    const Arrays outputs =
        interpret(*node.attributes.bodies[rows - layout.rows / layout.blocks], arguments);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (layout.split.results[i] == kPartial) {
        add_into(results[i], outputs[i]);
        continue;
      }
      const DType dtype = outputs[i].spec.dtype;
      const Layout window = window_of(results[i], layout.split.results[i]);
      copy_strided(dtype, window.shape, outputs[i].data(), c_order_strides(window.shape),
                   results[i].data() + window.offset * size_of(dtype), window.strides);
    }
  }
  return results;
}

std::string describe_row_blocks(const Node& node) {
  const BlockLayout& layout = node.attributes.blocks;
  const auto list = [](const std::vector<int>& axes) { return Shape(axes.begin(), axes.end()); };
  return message(" rows=", layout.rows, " blocks=", layout.blocks,
                 " in=", list(layout.split.operands), " out=", list(layout.split.results));
}

}  // namespace

void define_control(PrimitiveTable& table) {
  table[Op::Scan] = {.name = "scan",
                     .coding = {1, kAnyNumber, field::kLoop | field::kSequences, 1},
                     .result_specs = scan_specs,
                     .reference_results = loop_reference};
  table[Op::Cond] = {.name = "cond",
                     .coding = {1, kAnyNumber, 0, 2},
                     .result_specs = cond_specs,
                     .reference_results = cond_reference};
  table[Op::While] = {.name = "while_loop",
                      .coding = {1, kAnyNumber, field::kLoop, 1},
                      .result_specs = while_specs,
                      .reference_results = loop_reference};
  table[Op::RowBlocks] = {.name = "row_blocks",
                          .describe = describe_row_blocks,
                          .result_specs = row_blocks_specs,
                          .reference_results = row_blocks_reference};
  // Its operands are the inputs that get a gradient and then, from `index` on, its results.
  table[Op::CustomGradient] = {
      .name = "custom_gradient",
      .coding = {2, kAnyNumber, field::kIndex, 1},
      .result_specs =
          [](const Node& node) { return specs_of(part_of(node.inputs, node.attributes.index)); },
      .reference_results =
          [](const Node& node, const Arrays& inputs) {
            return part_of(inputs, node.attributes.index);
          }};
  table[Op::Result] = {
      .name = "result",
      .spec = [](const Node& node) { return node.inputs[0]->results.at(node.attributes.index); },
      .reference =
          [](const Node&, const Arrays& inputs, const Array& out) {
            std::memcpy(out.data(), inputs[0].data(), out.spec.bytes());
          },
      .coding = {.fields = field::kIndex}};
}

}  // namespace steppe::graph
