#include "trial/rounding.h"

#include <cfloat>
#include <cmath>
#include <cstring>
#include <optional>

#include "compile/sparse/sparse_rows.h"
#include "graph/context.h"
#include "graph/element_types.h"
#include "graph/labels.h"
#include "graph/loop_steps.h"
#include "graph/primitive.h"
#include "graph/primitives/dot.h"
#include "graph/primitives/elementwise.h"
#include "graph/primitives/elementwise_definition.h"
#include "runtime/thread_pool.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using graph::Array;
using graph::Arrays;
using graph::joined;
using graph::Op;
using graph::part_of;

// In units of epsilon. The vector functions err by up to 3, and the plain ones by 1.
constexpr double kWideUlps = 4;
constexpr double kHalfUlps = 1;
// Adding equal terms in turn errs the same way each time, by up to half a unit. The strongest noise
// is 1.5 times this number and the oracle doubles it, which gives that half.
constexpr double kUlpsPerTerm = 1.0 / 6;

struct Format {
  double epsilon;
  // What underflow can lose.
  double least;
  double most;
};

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::Float16: return {0x1p-10, 0x1p-24, 65504};
    case DType::BFloat16: return {0x1p-7, FLT_MIN, 0x1.FEp127};
    case DType::Float32: return {FLT_EPSILON, FLT_MIN, FLT_MAX};
    default: return {DBL_EPSILON, DBL_MIN, DBL_MAX};
  }
}

// The error allowed in a result to which `terms` terms may have been added one by one.
double ulps_of(DType dtype, double terms = 0) {
  return is_half(dtype) ? kHalfUlps : kWideUlps + kUlpsPerTerm * terms;
}

bool is_sum(const graph::Node& node) {
  if (node.op == Op::Reduce || node.op == Op::Scatter) return node.attributes.fold == Op::Add;
  return node.op == Op::Dot || node.op == Op::AddWindows || node.op == Op::AddAtMax;
}

bool rounds(const graph::Node& node) {
  switch (node.op) {
    case Op::Reduce:
    case Op::UpdateSlice:
    case Op::Scatter: return node.attributes.fold == Op::Add || node.attributes.fold == Op::Mul;
    case Op::Cast:
    case Op::Bitcast:
    case Op::Neg:
    case Op::Abs:
    case Op::Sign:
    case Op::Floor:
    case Op::Round:
    case Op::Max:
    case Op::Min:
    case Op::Select: return false;
    default: return graph::is_elementwise(node.op) || is_sum(node) || node.op == Op::Cumsum;
  }
}

// One use of a 16-bit value may see it rounded, and another not. Comparisons always do.
bool may_come_unrounded(const graph::Node& user, Tensor value) {
  if (!is_half(value.dtype()) || !graph::is_elementwise(user.op) ||
      graph::elementwise::is_comparison(user.op))
    return false;
  while (graph::is_view(value->op)) value = value->inputs[0];
  return !value->inputs.empty();
}

// How many terms go into each element of a sum, on average.
double term_count(const graph::Node& node) {
  if (node.op == Op::Dot) return static_cast<double>(graph::DotAxes(node).k);
  const auto results = static_cast<double>(element_count(node.spec.shape));
  return static_cast<double>(node.inputs.back().size()) / std::max(results, 1.0);
}

Tensor in_float64(const Tensor& node) {
  const graph::InternalScope internal;
  Tensors inputs;
  for (const Tensor& input : node->inputs) {
    const DType dtype = is_float(input.dtype()) ? DType::Float64 : input.dtype();
    inputs.push_back(graph::parameter({dtype, input.shape()}));
  }
  return graph::record_like(node, inputs);
}

Array reference_of(const graph::Node& node, const Arrays& inputs) {
  Array out = Array::uninitialised(node.spec);
  graph::primitive(node.op).reference(node, inputs, out);
  return out;
}

Array wide_sum(const graph::Node& wide_twin, Arrays inputs, bool of_magnitudes) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TensorSpec spec = inputs[i].spec;
    if (!is_float(spec.dtype)) continue;
    const Array wide = Array::uninitialised({DType::Float64, spec.shape});
    const bool are_keys = wide_twin.op == Op::AddAtMax && i == 0;
    graph::visit_dtype(spec.dtype, [&]<class T>(T) {
      for (std::int64_t j = element_count(spec.shape); j-- > 0;) {
        const auto value = graph::convert<double>(inputs[i].as<T>()[j]);
        wide.as<double>()[j] = of_magnitudes && !are_keys ? std::fabs(value) : value;
      }
    });
    inputs[i] = wide;
  }
  return reference_of(wide_twin, inputs);
}

// How many updates a Scatter adds to each element. One row may take them all.
Array updates_of_each(const graph::Node& wide_twin, const Arrays& inputs) {
  const Array ones = Array::uninitialised({DType::Float64, inputs[2].spec.shape});
  std::fill_n(ones.as<double>(), element_count(ones.spec.shape), 1.0);
  return reference_of(wide_twin, {Array::zeros(wide_twin.spec), inputs[1], ones});
}

void keep_zeros(const Array& operand, const Array& out) {
  graph::visit_dtype(out.spec.dtype, [&]<class T>(T) {
    for (std::int64_t i = element_count(out.spec.shape); i-- > 0;) {
      if (graph::convert<double>(operand.as<T>()[i]) == 0) out.as<T>()[i] = operand.as<T>()[i];
    }
  });
}

// A copy in which `change` has replaced each element.
template <class Change>
Array changed(const Array& values, Change change) {
  Array out = Array::uninitialised(values.spec);
  graph::visit_dtype(out.spec.dtype, [&]<class T>(T) {
    for (std::int64_t i = element_count(out.spec.shape); i-- > 0;)
      out.as<T>()[i] = graph::convert<T>(change(graph::convert<double>(values.as<T>()[i]), i));
  });
  return out;
}

// A Dot with a one-hot operand, computed as a lookup: the other operand's NaNs and infinities reach
// only the elements that pick them. Those elements keep their values from `dense`.
Array looked_up(const graph::Node& dot, Arrays inputs, int one_hot, const Array& dense) {
  const Array table = inputs[1 - one_hot];
  inputs[1 - one_hot] = changed(table, [](double x, auto) { return std::isfinite(x) ? x : 0.0; });
  const std::vector<double> finite = values_of(reference_of(dot, inputs));
  inputs[1 - one_hot] = changed(table, [](double x, auto) { return std::isfinite(x) ? 0.0 : 1.0; });
  inputs[one_hot] = changed(inputs[one_hot], [](double x, auto) { return x == 0 ? 0.0 : 1.0; });
  const std::vector<double> picks = values_of(reference_of(dot, inputs));
  return changed(dense, [&](double x, std::int64_t i) { return picks[i] == 0 ? finite[i] : x; });
}

// A Fourier transform or a spectrum errs in proportion to its whole matrix, not to each element.
// This gives every element the largest magnitude in its matrix.
std::vector<double> sizes_of_matrices(const Array& values) {
  const Shape& shape = values.spec.shape;
  std::vector<double> sizes(element_count(shape));
  graph::plain_cast(values.spec.dtype, DType::Float64)(
      {.columns = std::ssize(sizes), .out = sizes.data(), .in = {{values.data()}}});
  const std::int64_t each = shape.end()[-2] * shape.back();
  for (auto first = sizes.begin(); first != sizes.end(); first += each) {
    double largest = 0;
    for (std::int64_t i = 0; i < each; ++i) largest = std::max(largest, std::fabs(first[i]));
    std::fill_n(first, each, largest);
  }
  return sizes;
}

Array copy_of(const std::byte* data, const TensorSpec& spec) {
  Array copy = Array::uninitialised(spec);
  std::memcpy(copy.data(), data, spec.bytes());
  return copy;
}

}  // namespace

Arrays NoisyInterpreter::run(const graph::Graph& graph, const Arrays& arguments, int sample) {
  state_ = 0x9E3779B97F4A7C15 * (sample + 1);
  // Weaker noise finds the ties that rounding can make.
  amplitude_ = sample < 8 || sample % 3 == 0 ? 1 : sample % 3 == 1 ? 0.5 : 0.2;
  keeps_halves_wide_ = sample >= 8 && sample % 4 >= 2;
  keeps_rows_zero_ = sample == 7 || sample == 11;
  looks_up_ = sample == 9 || sample == 11;
  cancels_ = sample == 12;
  std::optional<runtime::FlushDenormals> flush;
  if (sample % 2 == 1) flush.emplace();
  return interpret(graph, arguments);
}

double NoisyInterpreter::noise() {
  state_ = state_ * 6364136223846793005 + 1442695040888963407;
  return static_cast<double>(static_cast<std::int64_t>(state_) >> 11) * 0x1p-52;
}

void NoisyInterpreter::follow_rows(const Listing& listing, Instruction& instruction) {
  const graph::Node& node = *instruction.node;
  if (node.op == Op::Scatter && node.attributes.fold == Op::Add) {
    instruction.indices = static_cast<double>(node.inputs[1].size());
    instruction.is_gradient = graph::parts_of_label(node.label).is_backward;
  }
  // The rows of a large table's gradient also come out of loops and branches as such.
  if (node.op == Op::Result && !node.spec.shape.empty() && compile::are_few(1, node.spec)) {
    instruction.indices = 1;
    instruction.is_gradient = true;
  }
  const bool keeps_rows = graph::is_elementwise(node.op) || graph::is_view(node.op);
  for (int i = 0; keeps_rows && i < instruction.inputs.size(); ++i) {
    const Instruction* maker = listing.maker_of(instruction.inputs[i]);
    if (maker == nullptr || maker->indices == 0) continue;
    if (maker->is_gradient && (multiplies(node.op) || (divides(node.op) && i == 0)))
      instruction.scaled_rows = i;
    instruction.indices = maker->indices;
    instruction.is_gradient |= maker->is_gradient;
    // An update adds its rows to the table one by one, and all may have the same index.
    if (node.op == Op::Sub) instruction.terms = instruction.indices;
  }
}

void NoisyInterpreter::follow_one_hot(const Listing& listing, Instruction& instruction) {
  const Op op = instruction.node->op;
  const bool keeps_zeros =
      graph::is_view(op) || op == Op::Cast || op == Op::Mul || op == Op::Select || op == Op::Reduce;
  instruction.counts = op == Op::Iota;
  for (int i = 0; i < instruction.inputs.size(); ++i) {
    const Instruction* maker = listing.maker_of(instruction.inputs[i]);
    if (maker == nullptr) continue;
    instruction.counts |= maker->counts && (graph::is_view(op) || op == Op::Cast || op == Op::Add);
    instruction.is_one_hot |= maker->counts && op == Op::Equal;
    if (!maker->is_one_hot) continue;
    instruction.is_one_hot |= keeps_zeros;
    if (op == Op::Dot) instruction.one_hot_operand = i;
  }
}

const NoisyInterpreter::Listing& NoisyInterpreter::listing_of(
    const graph::Graph& graph, std::vector<const Instruction*> operands) {
  const auto [found, is_new] = listings_.try_emplace(&graph);
  Listing& listing = found->second;
  if (!is_new) return listing;
  listing.parameters = graph.parameters.size();
  listing.operands = std::move(operands);
  graph::NodeMap<std::size_t> numbers;
  for (const Tensor& parameter : graph.parameters)
    numbers.emplace(graph::key(parameter), numbers.size());
  for (const Tensor& node : graph::sorted_nodes(graph.results)) {
    if (node->op == Op::Parameter) continue;
    Instruction& instruction = listing.instructions.emplace_back(Instruction{graph::key(node)});
    for (const Tensor& input : node->inputs)
      instruction.inputs.push_back(numbers.at(graph::key(input)));
    if (is_sum(*instruction.node) && is_float(node.dtype())) {
      instruction.wide_twin = in_float64(node);
      instruction.terms = term_count(*instruction.node);
    }
    for (const std::size_t input : instruction.inputs) {
      if (node->op == Op::Add || graph::is_view(node->op))
        instruction.terms = std::max(instruction.terms, listing.terms_of(input));
    }
    follow_rows(listing, instruction);
    follow_one_hot(listing, instruction);
    if (node->op == Op::Cond) {
      std::vector<const Instruction*> makers;
      for (const std::size_t input : part_of(instruction.inputs, 1))
        makers.push_back(listing.maker_of(input));
      for (const auto& body : node->attributes.bodies) listing_of(*body, makers);
    }
    numbers.emplace(graph::key(node), numbers.size());
  }
  for (const Tensor& result : graph.results)
    listing.results.push_back(numbers.at(graph::key(result)));
  return listing;
}

Arrays NoisyInterpreter::interpret(const graph::Graph& graph, const Arrays& arguments) {
  const Listing& listing = listing_of(graph);
  std::vector<Arrays> values;
  values.reserve(arguments.size() + listing.instructions.size());
  for (const Array& argument : arguments) values.push_back({argument});
  Arrays inputs;
  for (const Instruction& instruction : listing.instructions) {
    const graph::Node& node = *instruction.node;
    if (node.op == Op::Result) {
      values.push_back({values[instruction.inputs[0]][node.attributes.index]});
      continue;
    }
    inputs.resize(instruction.inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = values[instruction.inputs[i]][0];
    values.push_back(graph::has_several_results(node.op) ? run_control(node, inputs)
                                                         : Arrays{compute(instruction, inputs)});
  }
  Arrays results;
  for (const std::size_t number : listing.results) results.push_back(values[number][0]);
  return results;
}

Arrays NoisyInterpreter::run_control(const graph::Node& node, const Arrays& inputs) {
  if (node.op == Op::CustomGradient) return part_of(inputs, node.attributes.index);
  if (node.op != Op::Cond) return run_loop(node, inputs);
  return interpret(*node.attributes.bodies[*inputs[0].as<bool>() ? 0 : 1], part_of(inputs, 1));
}

Arrays NoisyInterpreter::run_loop(const graph::Node& node, const Arrays& inputs) {
  const graph::ScanLayout& scan = node.attributes.scan;
  const graph::Graph& body = *node.attributes.bodies[0];
  Arrays results = part_of(inputs, 0, scan.carries);
  for (const TensorSpec& spec : part_of(node.results, scan.carries))
    results.push_back(Array::zeros(spec));
  const graph::LoopSteps steps(node);
  const auto first = [&] { return scan.carries > 0 ? results[0].data() : nullptr; };
  const std::int64_t total = steps.total(first());
  for (std::int64_t count = 0; count < total && !steps.stops(first()); ++count) {
    const std::int64_t step = steps.position(count, total);
    Arrays arguments = joined(part_of(results, 0, scan.carries), part_of(inputs, scan.carries));
    for (int i = scan.carries; i < scan.first_invariant(); ++i) {
      const TensorSpec& spec = body.parameters[i].spec();
      arguments[i] = copy_of(inputs[i].data() + step * spec.bytes(), spec);
    }
    const Arrays outputs = interpret(body, arguments);
    for (int i = 0; i < outputs.size(); ++i) {
      const TensorSpec& spec = outputs[i].spec;
      if (i < scan.carries) {
        results[i] = outputs[i];
      } else if (i < scan.first_sum()) {
        std::memcpy(results[i].data() + step * spec.bytes(), outputs[i].data(), spec.bytes());
      } else {
        graph::plain_loop(Op::Add, spec.dtype)({.columns = element_count(spec.shape),
                                                .out = results[i].data(),
                                                .in = {{results[i].data()}, {outputs[i].data()}}});
        const double terms = listing_of(body).terms_of(listing_of(body).results[i]);
        if (is_float(spec.dtype)) disturb(results[i], ulps_of(spec.dtype, terms), nullptr, 0);
      }
    }
  }
  return results;
}

Array NoisyInterpreter::compute(const Instruction& instruction, Arrays& inputs) {
  const graph::Node& node = *instruction.node;
  for (std::size_t i = 0; i < inputs.size() && keeps_halves_wide_; ++i) {
    if (!may_come_unrounded(node, node.inputs[i])) continue;
    inputs[i] = copy_of(inputs[i].data(), inputs[i].spec);
    disturb(inputs[i], kHalfUlps, nullptr, 0);
  }
  const DType dtype = node.spec.dtype;
  Array out = reference_of(node, inputs);
  if (!is_float(dtype) || inputs.empty() || graph::is_view(node.op)) return out;
  if (keeps_rows_zero_ && instruction.scaled_rows >= 0)
    keep_zeros(inputs[instruction.scaled_rows], out);
  if (looks_up_ && instruction.one_hot_operand >= 0)
    out = looked_up(node, inputs, instruction.one_hot_operand, out);
  if (graph::is_fourier(node.op) || node.op == Op::Eigh || node.op == Op::Svd) {
    disturb(out, kWideUlps, sizes_of_matrices(out).data(), kWideUlps * format_of(dtype).epsilon);
    return out;
  }
  if (!instruction.wide_twin) {
    disturb(out, rounds(node) ? ulps_of(dtype, instruction.terms) : 0, nullptr, 0);
    return out;
  }
  const graph::Node& twin = *graph::key(instruction.wide_twin);
  // Sums of 16-bit floats are taken in float32, except that the plain scatter rounds each step.
  const bool rounds_steps = is_half(dtype) && node.op == Op::Scatter;
  if (rounds_steps && noise() > 0) {
    const Array exact = wide_sum(twin, inputs, /*of_magnitudes=*/false);
    graph::import_array({exact.data(), DType::Float64, exact.spec.shape}, dtype, out.data());
  }
  const DType total = is_half(dtype) && !rounds_steps ? DType::Float32 : dtype;
  const Array terms = wide_sum(twin, inputs, /*of_magnitudes=*/true);
  const std::optional<Array> counts =
      node.op == Op::Scatter ? std::optional(updates_of_each(twin, inputs)) : std::nullopt;
  for (std::int64_t i = element_count(terms.spec.shape); i-- > 0;) {
    const double count = counts ? counts->as<double>()[i] : instruction.terms;
    terms.as<double>()[i] *= ulps_of(total) + kUlpsPerTerm * count;
  }
  const double epsilon = format_of(total).epsilon;
  if (cancels_) {
    return changed(out, [&](double sum, std::int64_t i) {
      return std::isfinite(sum) && std::fabs(sum) <= epsilon * terms.as<double>()[i] ? 0.0 : sum;
    });
  }
  disturb(out, ulps_of(dtype), terms.as<double>(), epsilon);
  return out;
}

void NoisyInterpreter::disturb(const Array& values, double ulps, const double* terms,
                               double terms_epsilon) {
  const Format format = format_of(values.spec.dtype);
  // Equal elements round alike, so that their errors add up in a sum and do not cancel.
  const double common = noise();
  const std::int64_t count = element_count(values.spec.shape);
  graph::visit_dtype(values.spec.dtype, [&]<class T>(T) {
    T* const elements = values.as<T>();
    for (std::int64_t i = 0; i < count; ++i) {
      double value = graph::convert<double>(elements[i]);
      if (value == 0 || std::isnan(value)) value = std::copysign(value, noise());
      if (ulps > 0 && std::isfinite(value)) {
        double error = ulps * format.epsilon * std::fabs(value);
        if (terms != nullptr) error += terms_epsilon * terms[i];
        if (error > 0 || (std::is_same_v<T, graph::Float16> && !keeps_rows_zero_))
          error += format.least;
        if (error > 0) value += error * amplitude_ * (common + 2 * noise()) / 2;
      } else if (ulps > 0 && std::is_same_v<T, graph::Float16> && keeps_halves_wide_) {
        // It may have overflowed, which it would not in float32.
        value = std::isinf(value) ? format.most * noise() : value;
      }
      elements[i] = graph::convert<T>(value);
    }
  });
}

}  // namespace steppe::testing
