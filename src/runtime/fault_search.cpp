// Follows NaNs and infinities through a program, from the op that makes each to the results.
#include <cstring>

#include "graph/context.h"
#include "graph/labels.h"
#include "graph/loop_steps.h"
#include "graph/message.h"
#include "graph/prim.h"
#include "graph/primitive.h"
#include "graph/state_lock.h"
#include "graph/traverse.h"
#include "runtime/numerics_check.h"

namespace steppe::runtime {
namespace {

using graph::Array;
using graph::message;
using graph::Op;

struct Origin {
  // Lower for one that came about earlier.
  std::int64_t order = 0;
  // Where the fault began. Empty for an *intended* infinity: one that the program spells out, as a
  // mask does.
  std::string text;
};

struct Followed {
  Array array;
  Fault fault = Fault::None;
  std::shared_ptr<const Origin> origin;
};
using Values = std::vector<Followed>;

const char* word_for(Fault fault) { return fault == Fault::NaN ? "a NaN" : "an infinity"; }

// The value whose fault is the worst and, among those, the earliest. Intended infinities do not
// count.
const Followed* culprit_among(const Values& values) {
  const Followed* worst = nullptr;
  for (const Followed& value : values) {
    if (value.fault == Fault::None || value.origin->text.empty()) continue;
    if (worst == nullptr || value.fault > worst->fault ||
        (value.fault == worst->fault && value.origin->order < worst->origin->order))
      worst = &value;
  }
  return worst;
}

class FaultSearch {
 public:
  explicit FaultSearch(const Device& device) : device_(device) {}

  Followed start(Array array) {
    const Fault fault = fault_in(array);
    if (fault == Fault::None) return {std::move(array)};
    // A constant that changes from run to run, or that a trace captures, arrives as a scalar input.
    // So an infinite scalar counts as intended.
    const bool is_intended = fault == Fault::Infinity && array.spec.shape.empty();
    const std::string text =
        message("an input or a variable of ", array.spec, " already held ", word_for(fault));
    return {std::move(array), fault, origin(is_intended ? "" : text)};
  }

  Values follow(const graph::Graph& graph, const Values& arguments) {
    graph::NodeMap<Values> values;
    for (std::size_t i = 0; i < arguments.size(); ++i)
      values[key(graph.parameters[i])] = {arguments[i]};
    const Tensors nodes = graph::sorted_nodes(graph.results);
    graph::NodeMap<int> uses_left = graph::count_uses(nodes, graph.results);
    for (const Tensor& node : nodes) {
      if (node->op == Op::Parameter) continue;
      graph::check_interrupt();
      Values inputs;
      for (const Tensor& input : node->inputs) {
        inputs.push_back(
            values.at(key(input))[node->op == Op::Result ? node->attributes.index : 0]);
        if (--uses_left[key(input)] == 0) values.erase(key(input));
      }
      values[key(node)] = results_of(node, inputs);
    }
    Values results;
    for (const Tensor& result : graph.results) results.push_back(values.at(key(result))[0]);
    return results;
  }

 private:
  static const graph::Node* key(const Tensor& node) { return graph::key(node); }
  std::shared_ptr<const Origin> origin(std::string text) {
    return std::make_shared<const Origin>(Origin{origins_++, std::move(text)});
  }

  Values results_of(const Tensor& node, const Values& inputs) {
    switch (node->op) {
      case Op::Result: return inputs;
      case Op::CustomGradient: return graph::part_of(inputs, node->attributes.index);
      case Op::Cond:
        return follow(*node->attributes.bodies[*inputs[0].array.as<bool>() ? 0 : 1],
                      graph::part_of(inputs, 1));
      case Op::Scan:
      case Op::While: return follow_loop(node, inputs);
      default: return {apply(node, inputs)};
    }
  }

  Followed apply(const Tensor& node, const Values& inputs) {
    Followed out{compute(node, inputs)};
    out.fault = fault_in(out.array);
    if (out.fault == Fault::None) return out;
    if (const Followed* culprit = culprit_among(inputs))
      return {out.array, out.fault, culprit->origin};
    const bool had_fault = std::any_of(inputs.begin(), inputs.end(),
                                       [](const Followed& x) { return x.fault != Fault::None; });
    const bool is_intended = out.fault == Fault::Infinity && (had_fault || inputs.empty());
    out.origin = origin(is_intended ? "" : describe(node, out.fault, had_fault));
    return out;
  }

  std::string describe(const Tensor& node, Fault fault, bool had_infinity) const {
    const graph::LabelParts label = graph::parts_of_label(node->label);
    // MulOrZero and its relatives are reported under the names that users know.
    const Op op = multiplies(node->op) ? Op::Mul : divides(node->op) ? Op::Div : node->op;
    std::string text =
        message("the first op to give ", word_for(fault), " was `", graph::primitive(op).name, "`");
    if (!label.place.empty() || label.is_backward)
      text += message(" in ", label.is_backward ? "the gradient" : "",
                      label.is_backward && !label.place.empty() ? " of " : "", label.place);
    for (auto step = loop_steps_.rbegin(); step != loop_steps_.rend(); ++step)
      text += message(", at index ", *step, " of a loop");
    return message(text, ". Its result is ", node.spec(),
                   node->inputs.empty() ? ""
                   : had_infinity       ? ", and an operand held an infinity"
                                        : ", and its operands were finite");
  }

  // Runs one op. A large one is compiled, because plain kernels would take minutes over a large
  // model.
  Array compute(const Tensor& node, const Values& inputs) {
    constexpr std::int64_t kLeastToCompile = 1024;
    graph::Arrays arrays;
    std::vector<const std::byte*> addresses;
    for (const Followed& input : inputs)
      addresses.push_back(arrays.emplace_back(input.array).data());
    Array out = Array::uninitialised(node.spec());
    if (inputs.empty() || std::min(node.size(), node->inputs[0].size()) == 0 ||
        std::max(node.size(), node->inputs[0].size()) < kLeastToCompile) {
      graph::primitive(node->op).reference(*key(node), arrays, out);
      return out;
    }
    std::shared_ptr<const Executable>& alone = compiled_[key(node)];
    if (!alone) {
      const graph::InternalScope internal;
      const Tensors parameters = graph::parameters_like(node->inputs);
      const compile::Program program{{parameters, {graph::record_like(node, parameters)}},
                                     {compile::kNoParameter}};
      alone = device_.load(compile::run_passes(
          compile::run_passes(program, compile::common_passes()), device_.passes(0)));
    }
    alone->run(addresses, std::array{out.data()}, {});
    return out;
  }

  Values follow_loop(const Tensor& node, const Values& inputs) {
    const graph::ScanLayout& loop = node->attributes.scan;
    const graph::Graph& body = *node->attributes.bodies[0];
    Values results = graph::part_of(inputs, 0, loop.carries);
    Tensors sums;
    for (std::size_t i = loop.carries; i < node->results.size(); ++i) {
      results.push_back({Array::zeros(node->results[i])});
      if (i >= loop.first_sum()) sums.push_back(adder(node, node->results[i]));
    }
    const graph::LoopSteps steps(*key(node));
    const auto first = [&] { return loop.carries > 0 ? results[0].array.data() : nullptr; };
    const std::int64_t total = steps.total(first());
    for (std::int64_t count = 0; count < total && !steps.stops(first()); ++count) {
      const std::int64_t step = steps.position(count, total);
      Values arguments = graph::joined(graph::part_of(results, 0, loop.carries),
                                       graph::part_of(inputs, loop.carries));
      for (int i = loop.carries; i < loop.first_invariant(); ++i) {
        const TensorSpec& slice = body.parameters[i].spec();
        arguments[i].array = Array::copy_of(slice, inputs[i].array.data() + step * slice.bytes());
        arguments[i].fault = fault_in(arguments[i].array);
      }
      loop_steps_.push_back(step);
      const Values outputs = follow(body, arguments);
      for (int i = 0; i < outputs.size(); ++i) {
        if (i < loop.carries) {
          results[i] = outputs[i];
        } else if (i < loop.first_sum()) {
          stack(results[i], outputs[i], step);
        } else {
          results[i] = apply(sums[i - loop.first_sum()], {results[i], outputs[i]});
        }
      }
      loop_steps_.pop_back();
    }
    return results;
  }

  Tensor adder(const Tensor& loop, const TensorSpec& spec) {
    const graph::InternalScope internal;
    const graph::LabelScope label(loop->label);
    return adders_.emplace_back(
        graph::record(Op::Add, {graph::parameter(spec), graph::parameter(spec)}));
  }

  static void stack(Followed& whole, const Followed& row, std::int64_t step) {
    const std::int64_t bytes = row.array.spec.bytes();
    std::memcpy(whole.array.data() + step * bytes, row.array.data(), bytes);
    if (row.fault == Fault::None) return;
    if (whole.fault == Fault::None || whole.origin->text.empty()) whole.origin = row.origin;
    whole.fault = std::max(whole.fault, row.fault);
  }

  const Device& device_;
  graph::NodeMap<std::shared_ptr<const Executable>> compiled_;
  // Kept alive, since programs are looked up by their node's address.
  Tensors adders_;
  std::vector<std::int64_t> loop_steps_;
  std::int64_t origins_ = 0;
};

}  // namespace

std::string explain_fault(const graph::Graph& graph, const graph::Arrays& arguments,
                          const Device& device) {
  FaultSearch search(device);
  Values values;
  for (const Array& argument : arguments) values.push_back(search.start(argument));
  const Origin* earliest = nullptr;
  bool any = false;
  const Values results = search.follow(graph, values);
  for (const Followed& result : results) {
    any |= result.fault != Fault::None;
    if (result.fault == Fault::None || result.origin->text.empty()) continue;
    if (earliest == nullptr || result.origin->order < earliest->order)
      earliest = result.origin.get();
  }
  if (earliest != nullptr) return earliest->text;
  return any ? ""
             : "a result is not finite, though it is when the ops run one at a time: a value is at "
               "the edge of its dtype's range";
}

}  // namespace steppe::runtime
