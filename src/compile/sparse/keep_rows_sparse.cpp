// The gradient of a lookup is a few rows added into zeros. This pass carries it as those rows
// through all that follows, into and out of branches and out of loops, and makes the table only
// where something needs all of it.
#include <algorithm>
#include <array>

#include "compile/passes.h"
#include "compile/sparse/sparse_values.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "graph/scan_parts.h"

namespace steppe::compile {
namespace {

using graph::Graph;
using graph::joined;
using graph::key;
using graph::Op;
using graph::part_of;

bool looks_up_few_rows(const Tensor& node) {
  return node->op == Op::Gather && node->attributes.batch == 0 &&
         are_few(static_cast<double>(node->inputs[1].size()), node->inputs[0].spec());
}

// The element-wise values of which only a few rows are looked up, such as a table in 16 bits.
graph::NodeSet needed_in_rows(const Graph& graph, const Tensors& nodes) {
  graph::NodeSet in_rows, whole;
  for (const Tensor& result : graph.results) whole.insert(key(result));
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const auto is_table = [](const Tensor& input) { return !number_in(input); };
    if (graph::is_elementwise((*node)->op) && !whole.contains(key(*node)) &&
        std::ranges::any_of((*node)->inputs, is_table)) {
      in_rows.insert(key(*node));
      continue;
    }
    for (std::size_t i = looks_up_few_rows(*node) ? 1 : 0; i < (*node)->inputs.size(); ++i)
      whole.insert(key((*node)->inputs[i]));
  }
  return in_rows;
}

bool has_sparse_rows(const Graph& graph) {
  return std::ranges::any_of(graph::sorted_nodes(graph.results), [](const Tensor& node) {
    return node->op == Op::Scatter || looks_up_few_rows(node) ||
           std::ranges::any_of(node->attributes.bodies,
                               [](const auto& body) { return has_sparse_rows(*body); });
  });
}

// Zeroes the positions of a stack that a While with a count did not reach.
Tensor cleared_from(const Tensor& count, const Tensor& stack) {
  Shape column(stack.rank(), 1);
  column[0] = stack.shape()[0];
  const Tensor taken =
      prim::less(prim::iota(DType::Int64, column[0]), prim::broadcast(count, {column[0]}));
  return prim::select(prim::broadcast(prim::reshape(taken, column), stack.shape()), stack,
                      prim::full_like(stack, 0));
}

bool are_alike(const Term& a, const Term& b) {
  return a.indices.spec() == b.indices.spec() &&
         a.scatter.wrap_negative == b.scatter.wrap_negative &&
         a.scatter.caller == b.scatter.caller && a.scatter.in_range == b.scatter.in_range &&
         a.is_gradient == b.is_gradient;
}

Term blank_like(const Term& term) {
  return {prim::full_like(term.indices, 0), prim::full_like(term.rows, 0), term.scatter,
          term.is_gradient};
}

// Gives two branches' terms the same shapes in the same order, with zeros where one lacks a term.
void align(std::vector<Term>& first, std::vector<Term>& second) {
  std::vector<Term> matched;
  for (const Term& term : first) {
    const auto match =
        std::ranges::find_if(second, [&](const Term& other) { return are_alike(term, other); });
    matched.push_back(match != second.end() ? *match : blank_like(term));
    if (match != second.end()) second.erase(match);
  }
  for (const Term& term : second) first.push_back(blank_like(term));
  second = joined(matched, second);
}

// Values of different bodies are different nodes, so one SparseValues serves all bodies.
class SparsePass {
 public:
  // Records the graph's ops on `arguments`.
  Tensors follow(const Graph& graph, const Tensors& arguments) {
    const Tensors nodes = graph::sorted_nodes(graph.results);
    const graph::NodeMap<int> uses = graph::count_uses(nodes, graph.results);
    const graph::NodeSet in_rows = needed_in_rows(graph, nodes);
    graph::Substitution copies(graph.parameters, arguments);
    graph::NodeMap<Tensors> results;
    for (const Tensor& node : nodes) {
      const graph::LabelScope label(node->label);
      if (node->op == Op::Result) {
        copies.bind(node, results.at(key(node->inputs[0]))[node->attributes.index]);
      } else if (graph::has_several_results(node->op)) {
        results[key(node)] = through_bodies(node, copies(node->inputs));
      } else if (looks_up_few_rows(node) && in_rows.contains(key(node->inputs[0]))) {
        copies.bind(node, look_up_first(node, in_rows, copies));
      } else if (node->op == Op::Scatter && node.rank() == 1 && uses.at(key(node)) > 1 &&
                 node->inputs[2].size() > node.size()) {
        // The Scatter stays dense. Each use would otherwise add all its updates again, and they
        // outnumber its elements.
        copies.rebuild(node);
      } else if (node->op != Op::Parameter) {
        const auto is_own = [&](const Tensor& input) {
          const std::optional<RowSum> sum = values_.sum_of(copies(input));
          return uses.at(key(input)) == 1 || !sum || !sum->base;
        };
        copies.bind(node, values_.record(node, copies(node->inputs),
                                         std::ranges::all_of(node->inputs, is_own)));
      }
    }
    return copies(graph.results);
  }

 private:
  static Tensor look_up_first(const Tensor& gather, const graph::NodeSet& in_rows,
                              const graph::Substitution& copies) {
    const auto is_whole = [&](const Tensor& node) { return !in_rows.contains(key(node)); };
    graph::Substitution rows;
    for (const Tensor& node : graph::sorted_nodes({gather->inputs[0]}, is_whole)) {
      if (!is_whole(node)) {
        rows.rebuild(node);
      } else if (const Tensor number = number_in(copies(node))) {
        rows.bind(node, prim::broadcast(number, gather.shape()));
      } else {
        rows.bind(node, graph::record_like(gather, {copies(node), copies(gather->inputs[1])}));
      }
    }
    return rows(gather->inputs[0]);
  }

  Tensors through_bodies(const Tensor& node, const Tensors& operands) {
    if (node->op == Op::Cond) return through_branches(node, operands);
    if (node->op == Op::Scan || node->op == Op::While) return through_loop(node, operands);
    return graph::record_results(node->op, operands, with_bodies(node, keep_rows_sparse));
  }

  std::optional<RowSum> few_rows_of(const Tensor& value) const {
    std::optional<RowSum> sum = values_.rows_of(value);
    return sum && sum->is_few_in(value.spec()) ? sum : std::nullopt;
  }

  Tensors through_branches(const Tensor& node, const Tensors& given) {
    // Indices are checked on the way in. A branch that cannot fail may write variables in place.
    std::vector<std::vector<Term>> entering(given.size());
    Tensors operands{given[0]};
    for (std::size_t i = 1; i < given.size(); ++i) {
      for (const Term& term : few_rows_of(given[i]).value_or(RowSum{}).terms)
        entering[i].push_back(checked(term, given[i].shape()[0]));
      append(operands, entering[i]);
      if (entering[i].empty()) operands.push_back(given[i]);
    }
    std::vector<Graph> branches;
    for (const auto& body : node->attributes.bodies) {
      const Tensors parameters = graph::parameters_like(part_of(operands, 1));
      Tensors arguments;
      for (std::size_t i = 1, next = 0; i < given.size(); ++i) {
        arguments.push_back(
            entering[i].empty()
                ? parameters[next++]
                : values_.add({}, moved(entering[i], parameters, next), given[i].spec()));
      }
      branches.push_back({parameters, follow(*body, arguments)});
    }

    std::vector<std::vector<Term>> leaving;
    std::array<Tensors, 2> results;
    for (std::size_t i = 0; i < node->results.size(); ++i) {
      const std::array<Tensor, 2> values{branches[0].results[i], branches[1].results[i]};
      std::array<std::vector<Term>, 2> terms;
      if (std::ranges::all_of(
              values, [&](const Tensor& x) { return graph::is_zeros(x) || few_rows_of(x); })) {
        for (const int side : {0, 1})
          terms[side] = few_rows_of(values[side]).value_or(RowSum{}).terms;
        align(terms[0], terms[1]);
      }
      for (const int side : {0, 1}) {
        append(results[side], terms[side]);
        if (terms[side].empty()) results[side].push_back(values[side]);
      }
      leaving.push_back(terms[0]);
    }
    const Tensors outputs =
        graph::record_results(Op::Cond, operands,
                              {.bodies = {graph::share({branches[0].parameters, results[0]}),
                                          graph::share({branches[1].parameters, results[1]})}});
    Tensors found;
    for (std::size_t i = 0, next = 0; i < leaving.size(); ++i)
      found.push_back(leaving[i].empty()
                          ? outputs[next++]
                          : values_.add({}, moved(leaving[i], outputs, next), node->results[i]));
    return found;
  }

  // The rows that each step adds to result `i`, a sum or a carry, if they had better be stacked.
  std::vector<Term> terms_to_stack(const graph::ScanParts& loop, int i) const {
    const Graph& body = loop.body;
    const graph::ScanLayout& layout = loop.layout;
    const TensorSpec& table = body.results[i].spec();
    const std::optional<RowSum> sum = values_.sum_of(body.results[i]);
    if (!sum || (loop.op == Op::While && !graph::has_count(loop))) return {};
    if (i >= layout.first_sum()) {
      // Only one Scatter can add straight into the sum. Others would need a table in each step.
      const bool must = loop.op == Op::Scan && sum->terms.size() > 1;
      return !sum->base && sum->is_few_in(table, must ? 1 : layout.length) ? sum->terms
                                                                           : std::vector<Term>();
    }
    if (i >= layout.carries || !sum->base || !sum->base.is(body.parameters[i]) ||
        !sum->is_few_in(table, layout.length))
      return {};
    Tensors others = joined(part_of(body.results, 0, i), part_of(body.results, i + 1));
    append(others, sum->terms);
    const bool is_read = std::ranges::any_of(graph::sorted_nodes(others),
                                             [&](const Tensor& x) { return x.is(sum->base); });
    return is_read ? std::vector<Term>() : sum->terms;
  }

  Tensors through_loop(const Tensor& node, const Tensors& operands) {
    graph::ScanParts loop = graph::parts_of_scan(node->attributes, operands);
    loop.op = node->op;
    const graph::ScanLayout layout = loop.layout;
    Graph& body = loop.body;
    const Tensors parameters = graph::parameters_like(body.parameters);
    body = {parameters, follow(body, parameters)};

    std::vector<std::vector<Term>> leaving;
    Tensors stacked;
    for (int i = 0; i < body.results.size(); ++i)
      append(stacked, leaving.emplace_back(terms_to_stack(loop, i)));
    // The results that the stacks replace are left unused, for `prune` to drop.
    body.results = joined(part_of(body.results, 0, layout.first_sum()), stacked,
                          part_of(body.results, layout.first_sum()));
    loop.layout.ys += static_cast<int>(stacked.size());
    const Tensors outputs = graph::record_scan(loop);

    Tensors stacks = part_of(outputs, layout.first_sum(), loop.layout.first_sum());
    for (Tensor& stack : stacks)
      stack = loop.op == Op::While ? cleared_from(operands[0], stack) : stack;
    Tensors found =
        joined(part_of(outputs, 0, layout.first_sum()), part_of(outputs, loop.layout.first_sum()));
    for (std::size_t i = 0, next = 0; i < found.size(); ++i) {
      if (leaving[i].empty()) continue;
      found[i] = values_.add(i < layout.carries ? operands[i] : Tensor(),
                             moved(leaving[i], stacks, next), node->results[i]);
    }
    return found;
  }

  SparseValues values_;
};

}  // namespace

Graph keep_rows_sparse(const Graph& graph) {
  if (!has_sparse_rows(graph)) return graph;
  return prune({graph.parameters, SparsePass().follow(graph, graph.parameters)});
}

}  // namespace steppe::compile
