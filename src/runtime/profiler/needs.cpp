#include "runtime/profiler/needs.h"

#include <algorithm>
#include <unordered_map>

#include "graph/labels.h"
#include "graph/primitive.h"
#include "graph/traverse.h"

namespace steppe::runtime::profiler {
namespace {

using graph::key;
using graph::Op;

// Reading or writing a value takes a kernel, and memory moves about this many bytes in the time
// that a kernel takes to start: `kernel_start` times `memory_bytes` in system/rates.cpp.
constexpr double kBytesPerStart = 1000;

// The cost of an element, in additions. These are estimates, from the length of the polynomials.
double weight_of(Op op) {
  constexpr Op kElementary[] = {Op::Exp,  Op::Expm1,    Op::Log, Op::Log1p,
                                Op::Tanh, Op::Sigmoid,  Op::Erf, Op::Sin,
                                Op::Cos,  Op::FloorDiv, Op::Mod, Op::RandomBits};
  constexpr Op kSpecial[] = {Op::Erfc, Op::Erfinv, Op::Lgamma,    Op::I0e,      Op::I1e,
                             Op::Pow,  Op::Atan2,  Op::Polygamma, Op::Gammainc, Op::GammaincSlope};
  return std::ranges::count(kSpecial, op) > 0      ? 30
         : std::ranges::count(kElementary, op) > 0 ? 10
                                                   : 1;
}

bool reads_windows(const Tensor& value) {
  const Tensor* view = &value;
  while (graph::is_view((*view)->op) && (*view)->op != Op::Windows) view = &(*view)->inputs[0];
  return (*view)->op == Op::Windows;
}

// The textbook count, for the ops that are like products but whose kernels count no FLOPs.
double uncounted_flops(const Tensor& node) {
  const auto of_matrices = [&](double per_row) {
    return per_row * static_cast<double>(node->inputs[0].shape().back()) *
           static_cast<double>(node.size());
  };
  switch (node->op) {
    case Op::Cholesky: return of_matrices(1.0 / 3);
    case Op::Lu: return of_matrices(2.0 / 3);
    case Op::SolveLower:
    case Op::SolveUpper: return of_matrices(1);
    case Op::Solve:
      return of_matrices(2) + 2.0 / 3 * static_cast<double>(node->inputs[0].shape().back()) *
                                  static_cast<double>(node->inputs[0].size());
    case Op::AddWindows:
      return node->inputs.size() == 2 ? 2 * static_cast<double>(node->inputs[0].size()) : 0;
    case Op::SumProducts:
      if (node->inputs.size() < 2) return 0;
      return node->attributes.sliding.rank() > 0 || std::ranges::any_of(node->inputs, reads_windows)
                 ? 2 * static_cast<double>(node->inputs[0].size())
                 : 0;
    default: return 0;
  }
}

double arithmetic_of(const Tensor& node) {
  if (graph::is_elementwise(node->op))
    return static_cast<double>(node.size()) * weight_of(node->op);
  return node->op == Op::Reduce || node->op == Op::SumProducts
             ? static_cast<double>(node->inputs[0].size())
             : 0;
}

bool is_product(const Tensor& node) {
  return node->op == Op::Dot || node->op == Op::Convolve || uncounted_flops(node) > 0;
}

// A convolution's windows are read in the cache. But a matrix product needs them copied (im2col),
// in short runs. On Zen 5 that takes longer than reading them from memory, so there they count
// fully.
double bytes_of_windows(const Tensor& product, const Tensor& windows) {
  return static_cast<double>(windows.spec().bytes()) /
         (product->op == Op::Dot ? 1 : kCacheOverMemory);
}

bool holds_a_product(const graph::Graph& body) {
  return std::ranges::any_of(graph::sorted_nodes(body.results), [](const Tensor& node) {
    return is_product(node) || std::ranges::any_of(node->attributes.bodies, [](const auto& inner) {
             return holds_a_product(*inner);
           });
  });
}

// Follows values through a graph, and adds each one that has to be read or written to the needs of
// the layers that do so.
class NeedsCounter {
 public:
  explicit NeedsCounter(const graph::Graph& graph) {
    std::vector<Value> parameters;
    for (const Tensor& parameter : graph.parameters) {
      const auto size = static_cast<double>(parameter.size());
      parameters.push_back({.elements = size, .distinct = size, .is_stored = true});
    }
    const Body body{.layer = &layer_of(nullptr)};
    for (const Value& result : count(graph, parameters, body))
      add(need_of_writer(result, body), result.elements * result.element_bytes, body);
  }

  Needs needs() const {
    Needs needs;
    for (const auto& [place, layer] : layers_) {
      LayerNeeds& own = needs[place] = layer.needs;
      // A layer may draw a random number for each value, which takes about as long as moving it.
      if (layer.work_by_op.contains(Op::RandomBits)) {
        own.of_other_ops.per_run.bytes *= 2;
        own.of_other_ops.per_iteration.bytes *= 2;
      }
      const auto main = std::ranges::max_element(layer.work_by_op, {},
                                                 [](const auto& entry) { return entry.second; });
      if (main != layer.work_by_op.end()) own.main_op = graph::primitive(main->first).name;
    }
    return needs;
  }

 private:
  struct Layer {
    LayerNeeds needs;
    bool is_line = false;
    std::map<Op, double> work_by_op;
  };

  struct Value {
    // How many elements it has in memory. A value that is read once for all the runs of a body has
    // only its share of them.
    double elements = 0;
    // The same, but at most as many as the values that it was computed from. A broadcast that one
    // line makes and the next one sums is therefore no need of either.
    double distinct = 0;
    // Whether it is a need even of the layer that wrote it: a parameter, or a product's result.
    bool is_stored = false;
    Layer* writer = nullptr;
    // The node that it is a view of, or its own.
    const graph::Node* base = nullptr;
    double element_bytes = 0;
    // Whether it is a view of a convolution's windows.
    bool is_windows = false;
    bool is_matrix_product = false;

    Value times(double factor) const {
      Value scaled = *this;
      scaled.elements *= factor;
      scaled.distinct *= factor;
      return scaled;
    }
  };

  // A graph that is being counted: the program, or the body of a loop or a branch.
  struct Body {
    // For the ops that have no label.
    Layer* layer;
    // How often it runs in one run of the program, or in one iteration of a `while` around it.
    double runs = 1;
    bool is_in_while = false;
    double bytes_per_start = kBytesPerStart;
  };

  // The values of one body, and how much of each base has been counted in each need.
  struct Values {
    graph::NodeMap<Value> by_node;
    graph::NodeMap<std::vector<Value>> results_of_control;
    std::map<std::pair<const graph::Node*, const Need*>, double> counted;
  };

  Layer& layer_of(const std::string* label) {
    Layer*& known = by_label_[label];
    if (known == nullptr) {
      const std::string_view place = graph::parts_of_label(label).place;
      known = &layers_[place];
      known->is_line = place.empty() || is_source_line(place);
    }
    return *known;
  }

  // Null for a value that no layer wrote.
  static Need* need_of(Layer* layer, bool of_matrix_product, const Body& body) {
    if (layer == nullptr) return nullptr;
    RepeatedNeed& need =
        of_matrix_product ? layer->needs.of_matrix_products : layer->needs.of_other_ops;
    return body.is_in_while ? &need.per_iteration : &need.per_run;
  }
  static Need* need_of_writer(const Value& value, const Body& body) {
    return need_of(value.writer, value.is_matrix_product, body);
  }

  static void add(Need* need, double bytes, const Body& body) {
    if (need != nullptr && bytes > 0) need->bytes += body.runs * (bytes + body.bytes_per_start);
  }

  // Counts one operand of `node`, and returns how many distinct elements it gives the node.
  static double read(const Tensor& node, int operand, Layer& reader, Values& values,
                     const Body& body) {
    const Value& value = values.by_node.at(key(node->inputs[operand]));
    const bool crosses = value.writer != nullptr && value.writer != &reader;
    // What a layer takes and gives was chosen by the model's author, and counts in full.
    const bool is_whole = value.is_stored || graph::is_on_matrices(node->op) ||
                          (crosses && !(reader.is_line && value.writer->is_line));
    double elements = is_whole ? value.elements : value.distinct;
    if (operand == 0 && (node->op == Op::Gather || node->op == Op::SliceAt))
      elements = std::min(elements, static_cast<double>(node.size()));
    if (elements == 0 || !(value.is_stored || crosses || is_product(node))) return elements;

    const double most = values.by_node.at(value.base).elements;
    // Kernels other than products widen narrow numbers to float32.
    const double bytes = std::max(value.element_bytes, is_product(node) ? 0.0 : 4.0);
    for (Need* need : {need_of(&reader, node->op == Op::Dot, body), need_of_writer(value, body)}) {
      double& counted = values.counted[{value.base, need}];
      const double more = std::min(elements, most - counted);
      counted += more;
      add(need, more * bytes, body);
    }
    return elements;
  }

  static Value count_op(const Tensor& node, Layer& layer, Values& values, const Body& body) {
    const auto size = static_cast<double>(node.size());
    Need& of_other_ops = *need_of(&layer, false, body);
    double distinct = 0;
    for (int i = 0; i < node->inputs.size(); ++i) {
      const double given = read(node, i, layer, values, body);
      if (const Tensor& input = node->inputs[i];
          is_product(node) && values.by_node.at(key(input)).is_windows)
        add(&of_other_ops, bytes_of_windows(node, input), body);
      distinct = node->op == Op::Concat ? distinct + given : std::max(distinct, given);
    }
    of_other_ops.add({0, uncounted_flops(node), arithmetic_of(node)}, body.runs);
    if (graph::is_elementwise(node->op) && !graph::parts_of_label(node->label).is_backward)
      layer.work_by_op[node->op] += body.runs * arithmetic_of(node);
    // A table's rows may be looked up more often than it has rows.
    const bool looks_up =
        node->op == Op::Gather && values.by_node.at(key(node->inputs[0])).writer == nullptr;
    const bool is_new = is_product(node) || looks_up || node->op == Op::RandomBits;
    return {.elements = size,
            .distinct = is_new ? size : std::min(size, distinct),
            .is_stored = is_product(node),
            .writer = &layer,
            .is_matrix_product = node->op == Op::Dot};
  }

  // Returns the graph's results.
  std::vector<Value> count(const graph::Graph& graph, const std::vector<Value>& parameters,
                           const Body& body) {
    Values values;
    const auto set = [&](const Tensor& node, Value value) {
      value.base = key(node);
      value.element_bytes = static_cast<double>(size_of(node.dtype()));
      values.by_node[key(node)] = value;
    };
    for (std::size_t i = 0; i < parameters.size(); ++i) set(graph.parameters[i], parameters[i]);
    for (const Tensor& node : graph::sorted_nodes(graph.results)) {
      Layer& layer = node->label != nullptr ? layer_of(node->label) : *body.layer;
      if (node->inputs.empty() && !graph::has_several_results(node->op)) {
        if (!values.by_node.contains(key(node))) set(node, {});
      } else if (graph::is_view(node->op)) {
        Value view = values.by_node.at(key(node->inputs[0]));
        view.elements = std::min(view.elements, static_cast<double>(node.size()));
        view.distinct = std::min(view.distinct, view.elements);
        view.is_windows |= node->op == Op::Windows;
        values.by_node[key(node)] = view;
      } else if (node->op == Op::Result) {
        set(node, values.results_of_control.at(key(node->inputs[0])).at(node->attributes.index));
      } else if (graph::has_several_results(node->op)) {
        values.results_of_control[key(node)] = count_control(node, layer, values, body);
      } else {
        set(node, count_op(node, layer, values, body));
      }
    }
    std::vector<Value> results;
    for (const Tensor& result : graph.results) results.push_back(values.by_node.at(key(result)));
    return results;
  }

  std::vector<Value> count_control(const Tensor& node, Layer& layer, Values& values, Body body) {
    body.layer = &layer;
    if (node->op == Op::Scan || node->op == Op::While) return count_loop(node, values, body);
    std::vector<Value> operands;
    for (const Tensor& input : node->inputs) operands.push_back(values.by_node.at(key(input)));
    if (node->op == Op::RowBlocks) return count_row_blocks(node, operands, body);
    std::vector<Value> results(node->results.size());
    // A Cond counts as both its branches. Its first operand is the condition.
    for (const auto& branch : node->attributes.bodies) {
      const std::vector<Value> given = count(
          *branch, graph::part_of(operands, operands.size() - branch->parameters.size()), body);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (given[i].elements >= results[i].elements) results[i] = given[i];
      }
    }
    return results;
  }

  // Row blocks are a choice of the plan, so their needs are those of the same ops on all rows at
  // once: a weight is read once, and a sum over the rows is written once.
  std::vector<Value> count_row_blocks(const Tensor& node, std::vector<Value> operands, Body body) {
    const graph::BlockLayout& layout = node->attributes.blocks;
    const auto blocks = static_cast<double>(layout.blocks);
    for (Value& operand : operands) operand = operand.times(1 / blocks);
    body.runs *= blocks;
    body.bytes_per_start /= blocks;
    std::vector<Value> results = count(*node->attributes.bodies[0], operands, body);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (layout.split.results[i] >= 0) results[i] = results[i].times(blocks);
    }
    return results;
  }

  // A recurrent network has to read its weights and its state in every iteration. Any other loop
  // needs its operands only once.
  std::vector<Value> count_loop(const Tensor& node, Values& values, const Body& outer) {
    const graph::ScanLayout& layout = node->attributes.scan;
    const graph::Graph& graph = *node->attributes.bodies[0];
    const auto length = static_cast<double>(std::max<std::int64_t>(layout.length, 1));
    const bool is_recurrent = layout.carries > 0 && holds_a_product(graph);
    std::vector<Value> parameters;
    for (int i = 0; i < node->inputs.size(); ++i) {
      const double given = read(node, i, *outer.layer, values, outer);
      const auto size = static_cast<double>(graph.parameters[i].size());
      const bool is_sliced = i >= layout.carries && i < layout.first_invariant();
      double elements = given / length;
      if (is_recurrent && !is_sliced) elements = i < layout.carries ? size : given;
      parameters.push_back({.elements = elements,
                            .distinct = elements,
                            .is_stored = true,
                            .is_windows = values.by_node.at(key(node->inputs[i])).is_windows});
    }
    const bool is_while = node->op == Op::While;
    const Body body{outer.layer, is_while ? 1 : outer.runs * length, is_while || outer.is_in_while,
                    is_recurrent ? outer.bytes_per_start : 0};
    std::vector<Value> results = count(graph, parameters, body);
    for (int i = 0; i < results.size(); ++i) {
      const auto size = static_cast<double>(element_count(node->results[i].shape));
      const bool is_stacked = i >= layout.carries && i < layout.first_sum();
      const double distinct = is_stacked ? std::min(size, results[i].distinct * length) : size;
      if (is_stacked && results[i].writer != outer.layer)
        add(need_of_writer(results[i], body), results[i].distinct * results[i].element_bytes, body);
      results[i] = {size, distinct, false, outer.layer};
    }
    return results;
  }

  std::map<std::string_view, Layer> layers_;
  std::unordered_map<const std::string*, Layer*> by_label_;
};

// The deleter of a pointer that `with_needs` returns. It owns the executable.
struct NeedsHolder {
  std::shared_ptr<const Executable> executable;
  Needs needs;

  void operator()(const Executable* /*same*/) { executable.reset(); }
};

}  // namespace

Needs needs_of(const graph::Graph& graph) { return NeedsCounter(graph).needs(); }

std::shared_ptr<const Executable> with_needs(std::shared_ptr<const Executable> executable,
                                             const graph::Graph& graph) {
  const Executable* const address = executable.get();
  return {address, NeedsHolder{std::move(executable), needs_of(graph)}};
}

const Needs* needs_of(const std::shared_ptr<const Executable>& executable) {
  const NeedsHolder* const holder = std::get_deleter<NeedsHolder>(executable);
  return holder != nullptr ? &holder->needs : nullptr;
}

const std::string* label_of_fused(const Tensors& ops) {
  const std::string* costliest = ops.back()->label;
  if (ops.size() == 1) return costliest;
  std::unordered_map<const std::string*, double> work;
  double most = 0;
  for (const Tensor& op : ops) {
    if (op->label == nullptr) continue;
    const double sum = work[op->label] += weight_of(op->op);
    if (sum < most) continue;
    most = sum;
    costliest = op->label;
  }
  return costliest;
}

bool is_source_line(std::string_view place) {
  const std::size_t colon = place.find_last_not_of("0123456789");
  return colon != std::string_view::npos && colon + 1 < place.size() && place[colon] == ':';
}

}  // namespace steppe::runtime::profiler
