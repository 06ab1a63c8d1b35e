#include "cpu/unrolled/unroller.h"

#include <numeric>
#include <utility>

#include "cpu/steps/spill.h"
#include "cpu/unrolled/algebra.h"
#include "cpu/unrolled/lookups.h"
#include "graph/loop_steps.h"
#include "graph/primitive.h"
#include "graph/primitives/quantised_dot.h"
#include "graph/traverse.h"

namespace steppe::cpu::unrolled {
namespace {

using graph::key;
using graph::Layout;
using graph::Op;
using graph::part_of;
using lowering::Place;

// Beyond these estimates, an op's ordinary step is about as fast. The first counts vectors of
// multiply-adds.
constexpr std::int64_t kMostMultiplyAdds = 640, kMostMatrixRows = 8, kMostMatrixWork = 512;

Layout without_first_axis(const Layout& stack) {
  return {part_of(stack.shape, 1), part_of(stack.strides, 1), stack.offset};
}

class Unroller {
 public:
  Unroller(UnrolledLoop& out, int vector_bytes)
      : out_(out), lanes_(out.lanes), routine_(lanes_.routine()), vector_bytes_(vector_bytes) {}

  void write(const lowering::Control& control) {
    const graph::ScanLayout& scan = control.node.attributes.scan;
    SmallValues operands, targets;
    for (int i = 0; i < control.parameters.size(); ++i) {
      const bool is_x = i >= scan.carries && i < scan.first_invariant();
      const Place& place = control.parameters[i];
      operands.push_back(is_x ? stack_under(place, scan.length) : argument(place));
      if (i >= scan.first_invariant() && place.kind == Place::Kind::Memory)
        operands.back().place = place;
    }
    for (int i = 0; i < control.sinks.size(); ++i) {
      const bool is_y = i >= scan.carries && i < scan.first_sum();
      const Place& place = control.sinks[i].place;
      targets.push_back(is_y ? stack_under(place, scan.length) : argument(place));
    }
    const SmallValues results = loop(control.node, operands, targets);
    for (int i = 0; i < scan.carries; ++i) targets[i].store(lanes_, results[i].elements());
    // The sums are added one after another, as several may share the same memory.
    for (std::size_t i = scan.first_sum(); i < targets.size(); ++i) {
      targets[i].store(lanes_, lanes_.map(Op::Add, targets[i].dtype,
                                          {targets[i].elements(), results[i].elements()}));
    }
    routine_.finish();
  }

 private:
  SmallValue argument(const Place& place, bool is_copied = false) {
    is_copied = is_copied || place.kind != Place::Kind::Memory;
    const int word = routine_.reserve(sizeof(void*));
    out_.arguments.push_back({place, word, is_copied});
    const Layout layout =
        is_copied ? Layout::c_order(place.shape()) : Layout{place.shape(), place.strides()};
    return {place.dtype, layout, nullptr,
            lanes_.spanning(routine_.pointer_in(word), place.dtype, layout)};
  }

  // Views a place that the loop moves as the stack of all its steps.
  SmallValue stack_under(Place step, std::int64_t length) {
    const std::int64_t stride = step.moves.empty() ? 0 : step.moves.back().stride;
    step.layout.shape.insert(step.layout.shape.begin(), length);
    step.layout.strides.insert(step.layout.strides.begin(), stride);
    step.moves.clear();
    return argument(step);
  }

  SmallValues body(const graph::Graph& graph, const SmallValues& arguments) {
    graph::NodeMap<SmallValues> values;
    for (std::size_t i = 0; i < arguments.size(); ++i)
      values[key(graph.parameters[i])] = {arguments[i]};
    for (const Tensor& node : graph::sorted_nodes(graph.results)) {
      if (node->op == Op::Parameter) continue;
      const int index = node->op == Op::Result ? node->attributes.index : 0;
      SmallValues inputs;
      for (const Tensor& input : node->inputs) inputs.push_back(values.at(key(input))[index]);
      SmallValues results = node->op == Op::Result ? inputs
                            : node->op == Op::Cond ? branch(*key(node), inputs)
                            : graph::has_several_results(node->op)
                                ? inner_loop(*key(node), inputs)
                                : SmallValues{compute(*key(node), inputs)};
      values[key(node)] = std::move(results);
    }
    SmallValues results;
    for (const Tensor& result : graph.results) results.push_back(values.at(key(result))[0]);
    return results;
  }

  SmallValues branch(const graph::Node& node, const SmallValues& inputs) {
    std::vector<Lanes::Cells> cells;
    for (const TensorSpec& spec : node.results)
      cells.push_back(lanes_.add_cells(spec.dtype, element_count(spec.shape)));
    const auto write_side = [&](int side) {
      const SmallValues results = body(*node.attributes.bodies[side], part_of(inputs, 1));
      for (std::size_t i = 0; i < cells.size(); ++i) lanes_.write(cells[i], results[i].elements());
    };
    // The work of a branch is that of its larger side.
    const runtime::Work before = out_.work;
    routine_.begin_branch(lanes_.flag(inputs[0].elements()[0]));
    write_side(0);
    const runtime::Work first = std::exchange(out_.work, before);
    routine_.begin_other_branch();
    write_side(1);
    routine_.end_branch();
    out_.work.elements = std::max(out_.work.elements, first.elements);
    out_.work.product_flops = std::max(out_.work.product_flops, first.product_flops);
    SmallValues results;
    for (std::size_t i = 0; i < cells.size(); ++i)
      results.push_back(SmallValue::of(node.results[i], lanes_.read(cells[i])));
    return results;
  }

  SmallValues inner_loop(const graph::Node& node, SmallValues operands) {
    const graph::ScanLayout& scan = node.attributes.scan;
    for (int i = scan.carries; i < scan.first_invariant(); ++i)
      operands[i] = operands[i].in_memory(lanes_);
    SmallValues stacks(node.results.size());
    for (int i = scan.carries; i < scan.first_sum(); ++i)
      stacks[i] = SmallValue::reserved(lanes_, node.results[i]);
    return loop(node, operands, stacks);
  }

  // Returns the word that holds the step's position.
  int begin_loop(const graph::Node& node, const SmallValues& operands, std::vector<int> cells) {
    constexpr double kLikelySteps = 16;
    const graph::ScanLayout& scan = node.attributes.scan;
    const auto with = [&](Op op, const Elements& x, std::int64_t number) {
      return lanes_.map(op, DType::Int64, {x, {{.at = number}}});
    };
    Elements total{{.at = scan.length}};
    if (graph::LoopSteps(node).has_count())
      total = with(Op::Min, with(Op::Max, operands[0].elements(), 0), scan.length);
    const int position = lanes_.store_word(scan.reverse ? with(Op::Sub, total, 1)[0] : Element{});
    const auto length = static_cast<double>(scan.length);
    routine_.begin_loop({lanes_.store_word(total[0]), position, scan.reverse ? -1 : 1,
                         std::move(cells),
                         node.op == Op::Scan ? length : std::min(length, kLikelySteps)});
    return position;
  }

  // The xs among `operands`, and the ys among `results`, must be in memory. Returns all results.
  SmallValues loop(const graph::Node& node, SmallValues operands, SmallValues results) {
    const graph::ScanLayout& scan = node.attributes.scan;
    std::vector<int> kept, numbers;
    std::vector<Lanes::Cells> cells(results.size());
    for (int i = 0; i < results.size(); ++i) {
      if (i >= scan.carries && i < scan.first_sum()) continue;
      const auto& [dtype, shape] = node.results[i];
      const bool is_long_sum =
          i >= scan.carries && dtype == DType::Float32 && scan.length > kAdditionsPerSpill;
      cells[i] = lanes_.add_cells(is_long_sum ? DType::Float64 : dtype, element_count(shape));
      lanes_.write(cells[i], i < scan.carries ? operands[i].elements() : Elements(cells[i].count));
      kept.push_back(i);
      numbers = graph::joined(std::move(numbers), cells[i].numbers);
    }

    const int position = begin_loop(node, operands, std::move(numbers));
    const auto one_step_of = [&](const SmallValue& stack) {
      return stack.moved(lanes_, without_first_axis(stack.layout), position,
                         stack.layout.strides[0]);
    };
    for (int i = 0; i < scan.first_invariant(); ++i) {
      operands[i] = i < scan.carries ? SmallValue::of(node.results[i], lanes_.read(cells[i]))
                                     : one_step_of(operands[i]);
    }
    if (graph::LoopSteps(node).has_flag())
      routine_.break_unless(lanes_.flag(operands[0].elements()[0]));
    // A While's number of steps is not known, so the work of its body is counted once.
    const std::int64_t outer = times_;
    if (node.op == Op::Scan) times_ *= scan.length;
    const SmallValues next = body(*node.attributes.bodies[0], operands);
    times_ = outer;
    for (int i = scan.carries; i < scan.first_sum(); ++i)
      one_step_of(results[i]).store(lanes_, next[i].elements());
    // The sums are written first, as they may need the carries' old values.
    for (auto i = kept.rbegin(); i != kept.rend(); ++i) {
      const Lanes::Cells& each = cells[*i];
      const Elements given = lanes_.cast(next[*i].elements(), next[*i].dtype, each.dtype);
      lanes_.write(each, *i < scan.carries
                             ? given
                             : lanes_.map(Op::Add, each.dtype, {lanes_.read(each), given}));
    }
    routine_.end_loop();

    for (const int i : kept) {
      const TensorSpec& spec = node.results[i];
      results[i] =
          SmallValue::of(spec, lanes_.cast(lanes_.read(cells[i]), cells[i].dtype, spec.dtype));
    }
    return results;
  }

  SmallValue compute(const graph::Node& node, const SmallValues& inputs) {
    if (graph::is_view(node.op)) {
      const std::optional<Layout> layout = graph::view_layout(node, inputs[0].layout);
      return layout ? inputs[0].with(*layout) : SmallValue::of(node.spec, inputs[0].elements());
    }
    if (node.op == Op::Constant)
      return SmallValue::of(node.spec, {{.at = static_cast<std::int64_t>(node.attributes.bits)}});
    if (node.op == Op::Iota) {
      Elements all;
      for (std::int64_t i = 0; i < node.spec.shape[0]; ++i)
        all.push_back(numbers(node.spec.dtype, static_cast<double>(i))[0]);
      return SmallValue::of(node.spec, std::move(all));
    }
    const bool is_lookup = node.op >= Op::Gather && node.op <= Op::UpdateSlice;
    std::optional<SmallValue> found;
    if (is_lookup) {
      found = unroll_lookup(lanes_, node, inputs);
    } else if (Elements elements = unrolled(node, inputs); !elements.empty()) {
      found = SmallValue::of(node.spec, std::move(elements));
    }
    if (!found) return call_step(node, inputs);
    const graph::Cost cost = graph::cost_of(node);
    out_.work.elements += times_ * static_cast<std::int64_t>(cost.elements);
    out_.work.product_flops += times_ * static_cast<std::int64_t>(cost.flops);
    if (node.op == Op::Dot) out_.product_dtype = node.spec.dtype;
    return *found;
  }

  // Returns no elements for an op that is left to its ordinary step.
  Elements unrolled(const graph::Node& node, const SmallValues& inputs) {
    const graph::Attributes& a = node.attributes;
    const DType dtype = node.spec.dtype;
    const auto all_elements = [&] {
      std::vector<Elements> all;
      for (const SmallValue& input : inputs) all.push_back(input.elements());
      return all;
    };
    switch (node.op) {
      case Op::Cast: return lanes_.cast(inputs[0].elements(), inputs[0].dtype, dtype);
      case Op::Bitcast: return inputs[0].elements();
      case Op::Concat:
      case Op::Pad: return joined_parts(node, inputs);
      case Op::Reduce:
        // The ordinary step multiplies float32 in float64, so that no partial product overflows.
        if (a.fold == Op::Mul && dtype == DType::Float32) return {};
        return fold(lanes_, a.fold, inputs[0].spec(), inputs[0].elements(), a.axes);
      case Op::SumProducts:
        return fold(lanes_, Op::Add, inputs[0].spec(), lanes_.map(Op::Mul, dtype, all_elements()),
                    a.axes);
      case Op::Dot: return dot(node, inputs);
      case Op::Cholesky:
      case Op::SolveLower:
      case Op::SolveUpper:
      case Op::Solve: return on_matrices(node, inputs);
      default:
        if (!graph::is_elementwise(node.op)) return {};
        return lanes_.map(node.op, inputs.back().dtype, all_elements());
    }
  }

  static Elements joined_parts(const graph::Node& node, const SmallValues& parts) {
    const graph::Attributes& a = node.attributes;
    const Layout whole = Layout::c_order(node.spec.shape);
    Elements all(element_count(whole.shape));
    std::int64_t start = 0;
    for (const SmallValue& part : parts) {
      const Shape offsets =
          offsets_in(node.op == Op::Pad ? whole.window(a.start, a.step, part.shape())
                                        : whole.along(a.axis, start, part.shape()[a.axis]));
      const Elements elements = part.elements();
      for (std::size_t i = 0; i < offsets.size(); ++i) all[offsets[i]] = elements[i];
      if (node.op == Op::Concat) start += part.shape()[a.axis];
    }
    return all;
  }

  // Weights that are strided along the axis that vectors take are copied before the loop, since the
  // code to gather them would be longer than the loop's.
  SmallValue without_gaps(const SmallValue& x, int axis) {
    constexpr std::int64_t kFewElements = 32;
    if (!x.place || x.layout.strides[axis] == 1 || x.shape()[axis] == 1 ||
        element_count(x.shape()) <= kFewElements)
      return x;
    std::vector<int> order(x.shape().size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[axis], order.back());
    const SmallValue copy =
        argument(x.place->with(placed(x).transposed(order)), /*is_copied=*/true);
    return copy.with(copy.layout.transposed(order));
  }

  Elements dot(const graph::Node& node, SmallValues inputs) {
    const graph::DotAxes axes(node);
    const DType dtype = node.spec.dtype;
    const std::int64_t lanes = vector_bytes_ / size_of(dtype);
    const std::int64_t vectors = (element_count(node.spec.shape) + lanes - 1) / lanes * axes.k;
    const bool is_guarded = node.attributes.fold != Op::Identity;
    if (graph::is_quantised_dot(node) || inputs[0].dtype != dtype ||
        (vectors > kMostMultiplyAdds && !is_guarded))
      return {};
    const int rows = axes.batch_axes + axes.m_axes, depth = axes.batch_axes + axes.k_axes;
    if (is_deep(lanes_, dtype, axes)) {
      inputs[0] = without_gaps(inputs[0], rows + axes.k_axes - 1);
      inputs[1] = without_gaps(inputs[1], depth - 1);
    } else if (axes.n > 1) {
      inputs[1] = without_gaps(inputs[1], depth + axes.n_axes - 1);
    } else if (axes.m > 1) {
      inputs[0] = without_gaps(inputs[0], rows - 1);
    }
    const Elements sums = product(lanes_, dtype, axes, node.attributes.fold, inputs[0].elements(),
                                  inputs[1].elements());
    return inputs.size() == 2 ? sums : lanes_.map(Op::Add, dtype, {sums, inputs[2].elements()});
  }

  Elements on_matrices(const graph::Node& node, const SmallValues& inputs) {
    const std::int64_t n = inputs[0].shape().back();
    if (n > kMostMatrixRows || element_count(node.spec.shape) * n > kMostMatrixWork) return {};
    const Elements a = inputs.front().elements(), b = inputs.back().elements();
    const std::size_t each_a = n * n, each_b = n * node.spec.shape.back();
    Elements all;
    for (std::size_t i = 0; i < a.size() / each_a; ++i) {
      const Elements matrix = part_of(a, i * each_a, (i + 1) * each_a);
      all = graph::joined(std::move(all), node.op == Op::Cholesky
                                              ? cholesky(lanes_, n, matrix)
                                              : solve(lanes_, node.op, n, matrix,
                                                      part_of(b, i * each_b, (i + 1) * each_b)));
    }
    return all;
  }

  // The layout of a view within the buffer of its place.
  static Layout placed(const SmallValue& x) {
    return {x.shape(), x.layout.strides, x.place->layout.offset + x.layout.offset};
  }

  SmallValue call_step(const graph::Node& node, SmallValues inputs) {
    constexpr double kStart = 100, kFlopsACycle = 16;
    for (SmallValue& input : inputs) {
      if (input.place) {
        input.place = input.place->with(placed(input));
      } else {
        input = input.copied(lanes_);
      }
    }
    const int callback = lanes_.add_callback(nullptr);
    const graph::Cost cost = graph::cost_of(node);
    routine_.call(callback, static_cast<int>(kStart + cost.elements + cost.flops / kFlopsACycle));
    SmallValue result = SmallValue::reserved(lanes_, node.spec);
    out_.calls.push_back({&node, std::move(inputs), result, callback, times_});
    return result;
  }

  UnrolledLoop& out_;
  Lanes& lanes_;
  jit::Routine& routine_;
  const int vector_bytes_;
  // How often the current body runs.
  std::int64_t times_ = 1;
};

}  // namespace

UnrolledLoop unroll(const lowering::Control& control, int vector_bytes, int fewest_packed) {
  UnrolledLoop out{Lanes(vector_bytes, fewest_packed)};
  Unroller(out, vector_bytes).write(control);
  return out;
}

}  // namespace steppe::cpu::unrolled
