// A table's gradient is zero outside the rows that were looked up. Where element-wise ops on it end
// in a sum, or leave the other rows of a variable as they were, they run on those rows alone: a
// gradient's norm, clipping, Adagrad.
#include <algorithm>
#include <map>

#include "compile/passes.h"
#include "compile/rewrite.h"
#include "compile/rules.h"
#include "graph/context.h"
#include "graph/prim.h"

namespace steppe::compile {
namespace {

using graph::key;
using graph::known_fill;
using graph::Op;

// With fewer rows for each index, passes over the whole table are as quick.
constexpr std::int64_t kLeastRowsPerIndex = 4;

// The indices into one table, in the new graph.
struct Lookup {
  Tensor indices;
  prim::Indexing indexing;
  // For each index, the position of the one among its equals that stands for them all.
  Tensor leaders;
};

// A table that differs from something simple only at a lookup's rows.
struct Patched {
  const Lookup* lookup = nullptr;
  // One for each index, in the new graph.
  Tensor rows;
  // What the other rows are: a constant, or those of a table in the old graph.
  Tensor rest;
};

bool is_one_number(const Tensor& value) {
  return value->op == Op::Broadcast && value->inputs[0].size() == 1;
}

// Whether it has an optimizer's guard against dividing by zero: sqrt(x + epsilon), or the like.
bool is_guarded(const Tensor& divisor) {
  const Tensor& sum = divisor->op == Op::Sqrt ? divisor->inputs[0] : divisor;
  return sum->op == Op::Add && (known_fill(sum->inputs[0]) > 0 || known_fill(sum->inputs[1]) > 0);
}

// The scatters that add rows into zeros to give `table`, from the last. None if it is anything
// else.
Tensors additions_of(Tensor table) {
  const graph::Attributes& last = table->attributes;
  const std::int64_t rows = table.shape()[0];
  Tensors scatters;
  std::int64_t count = 0;
  for (; table->op == Op::Scatter; table = table->inputs[0]) {
    const graph::Attributes& own = table->attributes;
    count += table->inputs[1].size();
    if (own.fold != Op::Add || own.batch != 0 || own.wrap_negative != last.wrap_negative ||
        count * kLeastRowsPerIndex > rows)
      return {};
    scatters.push_back(table);
  }
  return count > 0 && graph::is_zeros(table) ? scatters : Tensors();
}

class TouchedRows {
 public:
  explicit TouchedRows(const Program& program) : program_(program), rewriter_(program.graph) {}

  graph::Graph run() {
    graph::Graph graph = rewriter_.run([&](const Tensor& node) {
      if (node->op == Op::Scatter && is_float(node.dtype())) start_from(node);
      if (graph::is_elementwise(node->op)) pass_through(node);
      const Tensor sum = node->op == Op::Reduce ? sum_of_rows(node) : Tensor();
      return sum ? sum : graph::record_like(node, rewriter_(node->inputs));
    });
    for (std::size_t i = 0; i < program_.updates.size(); ++i) {
      const Tensor& result = program_.graph.results[i];
      const Patched* value = patched(result);
      if (value == nullptr || program_.updates[i] == kNoParameter) continue;
      if (!value->rest.is(graph.parameters[program_.updates[i]])) continue;
      const graph::LabelScope label(result->label);
      graph.results[i] = prim::scatter(Op::Identity, value->rest, value->lookup->indices,
                                       value->rows, value->lookup->indexing);
    }
    return graph;
  }

 private:
  const Patched* patched(const Tensor& node) const {
    const auto found = patched_.find(key(node));
    return found == patched_.end() ? nullptr : &found->second;
  }

  const Lookup& lookup_of(const Tensors& scatters) {
    const Tensor& table = scatters[0];
    std::vector<std::uint64_t> identity{static_cast<std::uint64_t>(table.shape()[0]),
                                        table->attributes.wrap_negative ? 1U : 0U};
    for (const Tensor& scatter : scatters) identity.push_back(scatter->inputs[1]->id);
    Lookup& lookup = lookups_[identity];
    if (lookup.indices) return lookup;

    Tensors parts;
    for (const Tensor& scatter : scatters) {
      const Tensor indices = rewriter_(scatter->inputs[1]);
      parts.push_back(prim::cast(prim::reshape(indices, {indices.size()}), DType::Int64));
    }
    lookup.indices = prim::concat(parts, 0);
    lookup.indexing = {0, table->attributes.wrap_negative, *table->attributes.caller};
    const Tensor last_positions = prim::scatter(
        Op::Identity, prim::full({DType::Int32, {table.shape()[0]}}, 0), lookup.indices,
        prim::iota(DType::Int32, lookup.indices.size()), lookup.indexing);
    lookup.leaders = prim::gather(last_positions, lookup.indices, lookup.indexing);
    return lookup;
  }

  void start_from(const Tensor& table) {
    const Tensors scatters = additions_of(table);
    if (scatters.empty()) return;
    const Lookup& lookup = lookup_of(scatters);
    Tensors parts;
    for (const Tensor& scatter : scatters) {
      Shape shape = table.shape();
      shape[0] = scatter->inputs[1].size();
      parts.push_back(prim::reshape(rewriter_(scatter->inputs[2]), shape));
    }
    const Tensor terms = prim::concat(parts, 0);
    const Tensor totals =
        prim::scatter(Op::Add, prim::full_like(terms, 0), lookup.leaders, terms, {});
    patched_[key(table)] = {&lookup, prim::gather(totals, lookup.leaders, {}),
                            prim::full({table.dtype(), {}}, 0)};
  }

  void pass_through(const Tensor& node) {
    const auto first = std::find_if(node->inputs.begin(), node->inputs.end(),
                                    [&](const Tensor& input) { return patched(input) != nullptr; });
    if (first == node->inputs.end()) return;
    const Lookup* lookup = patched(*first)->lookup;
    const Shape shape = patched(*first)->rows.shape();
    Tensors rows;
    Tensors rests;
    for (const Tensor& input : node->inputs) {
      if (const Patched* value = patched(input); value != nullptr && value->lookup == lookup) {
        rows.push_back(value->rows);
        rests.push_back(value->rest);
      } else if (is_one_number(input)) {
        rows.push_back(prim::broadcast(prim::reshape(rewriter_(input->inputs[0]), {}), shape));
        rests.push_back(known_fill(input) ? refill(input, {}) : input);
      } else {
        rows.push_back(prim::gather(rewriter_(input), lookup->indices, lookup->indexing));
        rests.push_back(input);
      }
    }
    patched_[key(node)] = {lookup, graph::record_like(node, rows), rest_of(node, rests)};
  }

  // As in `simplify`, a row that was not looked up stays zero whatever number scales it.
  static Tensor rest_of(const Tensor& node, const Tensors& rests) {
    const auto is_constant = [](const Tensor& rest) { return rest->op == Op::Constant; };
    if (std::all_of(rests.begin(), rests.end(), is_constant)) {
      const Tensor folded = apply_rules(graph::record_like(node, rests));
      return folded && is_constant(folded) ? folded : node;
    }
    const Tensor& a = rests.front();
    const Tensor& b = rests.back();
    switch (node->op) {
      case Op::Add: return graph::is_zeros(a) ? b : graph::is_zeros(b) ? a : node;
      case Op::Sub: return graph::is_zeros(b) ? a : node;
      case Op::DivOrZero: return graph::is_zeros(a) ? a : node;
      case Op::MulOrZero:
      case Op::MulAbsorbing:
        if (graph::is_zeros(a)) return a;
        [[fallthrough]];
      case Op::Mul:
        if (graph::is_zeros(a) && is_one_number(b)) return a;
        return graph::is_zeros(b) && is_one_number(a) ? b : node;
      case Op::Div: return graph::is_zeros(a) && (is_one_number(b) || is_guarded(b)) ? a : node;
      case Op::Select: return is_constant(a) ? rests[graph::is_zeros(a) ? 2 : 1] : node;
      default: return node;
    }
  }

  Tensor sum_of_rows(const Tensor& sum) const {
    const Patched* terms = patched(sum->inputs[0]);
    const std::vector<int>& axes = sum->attributes.axes;
    if (terms == nullptr || sum->attributes.fold != Op::Add || axes.empty() || axes[0] != 0 ||
        !graph::is_zeros(terms->rest))
      return {};
    const Tensor& leaders = terms->lookup->leaders;
    Shape column(sum.rank(), 1);
    column[0] = leaders.size();
    const Tensor leads = prim::equal(leaders, prim::iota(DType::Int32, leaders.size()));
    const Tensor once =
        prim::select(prim::broadcast(prim::reshape(leads, column), terms->rows.shape()),
                     terms->rows, prim::full_like(terms->rows, 0));
    return graph::record_like(sum, {once});
  }

  const Program& program_;
  Rewriter rewriter_;
  std::map<std::vector<std::uint64_t>, Lookup> lookups_;
  graph::NodeMap<Patched> patched_;
};

}  // namespace

graph::Graph keep_to_touched_rows(const Program& program) {
  const Tensors nodes = graph::sorted_nodes(program.graph.results);
  const auto is_sparse = [](const Tensor& node) {
    return node->op == Op::Scatter && !additions_of(node).empty();
  };
  return std::any_of(nodes.begin(), nodes.end(), is_sparse) ? TouchedRows(program).run()
                                                            : program.graph;
}

}  // namespace steppe::compile
