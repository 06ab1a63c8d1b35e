#include "export/graph_reader.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "graph/context.h"
#include "graph/traverse.h"
#include "steppe/config.h"

namespace steppe::exporting {
namespace {

using graph::Op;
namespace field = graph::field;
using Specs = std::vector<TensorSpec>;

// The compiler recurses into bodies, and some passes visit each several times.
constexpr int kMaxNesting = 8;
// With this limit, sums of sizes and counts of work stay within 64 bits.
constexpr double kMaxWork = 0x1p52;
// What a value takes in memory while it is compiled, roughly.
constexpr std::int64_t kBytesPerValue = 4096;

void require(bool holds, std::string_view rule) {
  if (!holds) refuse(rule);
}

Specs body_parameters(Op op, const Tensors& operands, const graph::Attributes& fields) {
  const graph::ScanLayout& loop = fields.scan;
  Specs specs = graph::specs_of(operands);
  if (op == Op::CustomGradient) {
    require(fields.index < std::ssize(specs), "it has no result");
    return graph::joined(specs, graph::part_of(specs, fields.index));
  }
  if (op == Op::Cond) {
    require(!specs.empty(), "it has no predicate");
    return graph::part_of(specs, 1);
  }
  require(loop.first_invariant() <= specs.size(), "it has fewer operands than carries and xs");
  require(op == Op::Scan || loop.carries > 0, "it has no flag");
  require(op == Op::While || loop.length <= kMaxElements, "it takes over 2^40 steps");
  for (int i = loop.carries; i < loop.first_invariant(); ++i) {
    require(!specs[i].shape.empty(), "one of its xs has no axis");
    specs[i].shape.erase(specs[i].shape.begin());
  }
  return specs;
}

void check_body_results(Op op, const graph::Attributes& fields) {
  const Tensors& results = fields.bodies.front()->results;
  if (op == Op::Cond) {
    return require(results.size() == fields.bodies.back()->results.size(),
                   "its branches differ in their number of results");
  }
  const std::size_t first_sum = fields.scan.first_sum();
  require(results.size() >= first_sum, "its body has the wrong number of results");
  for (const Tensor& term : graph::part_of(results, first_sum)) {
    const bool counts = op == Op::While && term.dtype() == DType::Int64;
    require(counts || is_float(term.dtype()), "it can only sum floats");
  }
}

// The engine holds a custom gradient's body as a function, which no pass looks into.
void make_backward(const Tensors& operands, graph::Attributes& fields) {
  const std::shared_ptr<const graph::Graph> body = std::exchange(fields.bodies, {}).front();
  require(
      graph::specs_of(body->results) == graph::specs_of(graph::part_of(operands, 0, fields.index)),
      "its gradients do not fit its operands");
  fields.backward = std::make_shared<const TensorFunction>(
      [body](const Tensors& given) { return graph::inline_graph(*body, given); });
}

double work_of(const Tensor& value) {
  const graph::Cost cost = graph::cost_of(*value.node());
  return std::max(static_cast<double>(std::max<std::int64_t>(value.size(), 1)), cost.elements) +
         cost.flops / 2;
}

// The bytes, roughly, of the longest table that the compiler may make for this value. It makes
// tables along axes and over windows before it knows whether the program fits in memory.
std::int64_t longest_table(const Tensor& value) {
  const graph::Sliding& sliding = value->attributes.sliding;
  std::int64_t longest = 0;
  for (const std::int64_t length : value.shape()) longest = std::max(longest, length);
  if (sliding.rank() == 0) return longest;
  const Shape& source = value->op == Op::AddWindows ? value.shape() : value->inputs[0].shape();
  const std::int64_t places =
      graph::product_of(source, sliding.axis, sliding.axis + sliding.rank());
  return std::max(longest, places * std::int64_t{sizeof(std::int64_t)});
}

}  // namespace

graph::Graph GraphReader::read(const Specs& parameters) {
  const graph::InternalScope internal;
  return read_body(parameters, 0, 1);
}

graph::Graph GraphReader::read_body(const Specs& parameters, int depth, double repeats) {
  if (depth > kMaxNesting) refuse("loops and branches are nested over ", kMaxNesting, " deep");
  Tensors values;
  for (const TensorSpec& spec : parameters) {
    check_elements(spec.shape);
    spend_on(values.emplace_back(graph::parameter(spec)), repeats);
  }
  const std::size_t op_count = in_.count("the number of ops");
  for (std::size_t i = 0; i < op_count; ++i) {
    const std::string& name = in_.name();
    const OpCode* const code = find_code(name);
    if (code == nullptr) refuse("there is no op \"", name, "\"");
    try {
      for (Tensor& result : read_op(*code, values, depth, repeats)) {
        spend_on(values.emplace_back(std::move(result)), repeats);
      }
    } catch (const MemoryError&) {
      throw;
    } catch (const Error& error) {
      refuse("op ", i, " (", name, "): ", error.what());
    }
  }
  return {graph::part_of(values, 0, parameters.size()), read_list(values, repeats)};
}

Tensors GraphReader::read_op(const OpCode& code, const Tensors& values, int depth, double repeats) {
  const std::string& label = in_.name();
  Tensors operands = code.operands == graph::kAnyNumber ? read_list(values, repeats)
                                                        : read_values(code.operands, values);
  graph::Attributes fields = read_fields(code);
  if (code.validate != nullptr) code.validate(operands, fields);
  if (code.bodies > 0) {
    const Specs parameters = body_parameters(code.op, operands, fields);
    const std::int64_t steps =
        code.op == Op::Scan ? std::max<std::int64_t>(fields.scan.length, 1) : 1;
    require(repeats * static_cast<double>(steps) <= kMaxWork, "it takes over 2^52 steps in all");
    for (int i = 0; i < code.bodies; ++i) {
      fields.bodies.push_back(
          graph::share(read_body(parameters, depth + 1, repeats * static_cast<double>(steps))));
    }
    if (code.op == Op::CustomGradient) {
      make_backward(operands, fields);
    } else {
      check_body_results(code.op, fields);
    }
  }
  const graph::LabelScope scope(label.empty() ? nullptr : graph::intern(label));
  if (code.bodies > 0)
    return graph::record_results(code.op, std::move(operands), std::move(fields));
  return {graph::record(code.op, std::move(operands), std::move(fields))};
}

Tensors GraphReader::read_values(std::size_t count, const Tensors& values) {
  Tensors chosen(count);
  for (Tensor& value : chosen) value = values[in_.position("the number of a value", values.size())];
  return chosen;
}

Tensors GraphReader::read_list(const Tensors& values, double repeats) {
  Tensors chosen = read_values(in_.count("the length of a list of values"), values);
  // Each entry may become a copy of its own.
  for (const Tensor& value : chosen) spend_on(value, repeats);
  return chosen;
}

graph::Attributes GraphReader::read_fields(const OpCode& code) {
  using Limits = std::numeric_limits<std::int64_t>;
  const auto axis = [&] { return static_cast<int>(in_.integer("an axis", 0, kMaxRank)); };
  const auto number = [&](std::string_view what) {
    return static_cast<int>(in_.integer(what, 0, kMaxItems));
  };
  graph::Attributes fields;
  if (code.has(field::kDType)) fields.dtype = in_.dtype();
  if (code.has(field::kBits)) fields.bits = in_.integer("a constant", Limits::min(), Limits::max());
  if (code.has(field::kShape)) fields.shape = in_.shape();
  if (code.has(field::kStart)) fields.start = in_.integers("a start", -kMaxElements, kMaxElements);
  if (code.has(field::kStep)) fields.step = in_.integers("a step", -kMaxElements, kMaxElements);
  if (code.has(field::kAxes)) {
    const Shape axes = in_.integers("an axis", 0, kMaxRank);
    fields.axes.assign(axes.begin(), axes.end());
  }
  if (code.has(field::kAxis)) fields.axis = axis();
  if (code.has(field::kFold)) {
    const OpCode* const fold = find_code(in_.name());
    require(fold != nullptr, "it folds with an unknown op");
    fields.fold = fold->op;
  }
  if (code.has(field::kProduct | field::kIndexing)) fields.batch = axis();
  if (code.has(field::kProduct)) fields.contracted = axis();
  if (code.has(field::kIndexing)) {
    fields.wrap_negative = in_.flag("the flag for negative indices");
    fields.caller = graph::intern(in_.name());
  }
  if (code.has(field::kSliding)) {
    fields.sliding = {axis(), in_.shape(), in_.integers("a stride", 1, kMaxElements),
                      in_.integers("a dilation", 1, kMaxElements)};
  }
  if (code.has(field::kLoop)) {
    fields.scan.length = in_.integer("the number of steps", 0, graph::kUnbounded);
    fields.scan.carries = number("the number of carries");
  }
  if (code.has(field::kSequences)) {
    fields.scan.reverse = in_.flag("the direction");
    fields.scan.xs = number("the number of xs");
    fields.scan.ys = number("the number of ys");
  }
  if (code.has(field::kIndex)) fields.index = number("the position of the first result");
  if (code.has(field::kCount)) fields.count = in_.integer("a count", 0, kMaxElements);
  if (code.has(field::kReverse)) fields.reverse = in_.flag("the direction");
  return fields;
}

void GraphReader::spend_on(const Tensor& value, double repeats) {
  check_elements(value.shape());
  if (++value_count_ > kMaxItems) refuse("there are over ", kMaxItems, " values");
  work_ += repeats * work_of(value);
  require(work_ <= kMaxWork, "it takes over 2^52 operations");
  const std::int64_t needed = value_count_ * kBytesPerValue + longest_table(value);
  if (needed > config::memory_limit()) {
    throw MemoryError(graph::message("compiling it needs over ", needed,
                                     " bytes, but steppe.config.memory_limit is ",
                                     config::memory_limit()));
  }
}

}  // namespace steppe::exporting
