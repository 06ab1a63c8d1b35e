#include "compile/sparse/sparse_values.h"

#include <algorithm>
#include <cmath>

#include "compile/sparse/finite_tests.h"
#include "graph/labels.h"
#include "graph/prim.h"

namespace steppe::compile {

using graph::is_zeros;
using graph::key;
using graph::Op;

Tensor SparseValues::record(const Tensor& node, const Tensors& inputs, bool owns_base) {
  Tensor copy = graph::record_like(node, inputs);
  if (copy->op == Op::Scatter) return scatter(copy, owns_base);
  if (std::ranges::none_of(inputs, [&](const Tensor& input) { return is_sparse(input); }))
    return copy;
  if (graph::is_elementwise(copy->op)) return elementwise(copy, owns_base);
  if (copy->op == Op::Reduce) return reduce(copy);
  if (copy->op == Op::Reshape || copy->op == Op::Broadcast) reshape(copy);
  return copy;
}

Tensor SparseValues::add(const Tensor& base, std::vector<Term> terms, const TensorSpec& table,
                         bool owns_base) {
  RowSum sum;
  if (base && !is_zeros(base)) {
    // The terms join those of a base that is itself a RowSum, unless the base has a base of its own
    // and other users. Going back to that older table would keep it from being overwritten.
    const std::optional<RowSum> earlier = owns_base ? sum_of(base) : rows_of(base);
    sum = earlier.value_or(RowSum{base});
  }
  // Each op records all terms again, so a long list is merged into one term, or else becomes the
  // base.
  constexpr std::size_t kMostTerms = 8;
  if (sum.terms.size() >= kMostTerms)
    sum = sum.is_few_in(table) ? RowSum{sum.base, {sum.as_one_term(table.shape)}} : RowSum{base};
  sum.terms.insert(sum.terms.end(), terms.begin(), terms.end());
  Tensor value = sum.dense(table);
  forms_of(value).sum = std::move(sum);
  return value;
}

std::optional<RowSum> SparseValues::sum_of(const Tensor& value) const {
  const auto found = forms_.find(key(value));
  if (found == forms_.end()) return std::nullopt;
  const std::optional<RowPatch>& patch = found->second.patch;
  if (found->second.sum || !patch) return found->second.sum;
  if (!patch->has_uniform_rest() || !is_zeros(patch->rest) || !is_float(value.dtype()) ||
      value.shape()[0] != patch->lookup->length)
    return std::nullopt;
  return RowSum{{}, {patch->lookup->term(patch->rows)}};
}

std::optional<RowSum> SparseValues::rows_of(const Tensor& value) const {
  std::optional<RowSum> sum = sum_of(value);
  return sum && !sum->base ? sum : std::nullopt;
}

SparseValues::Forms& SparseValues::forms_of(const Tensor& value) {
  return forms_.try_emplace(key(value), Forms{value}).first->second;
}

bool SparseValues::has_patch(const Tensor& value) const {
  return is_sparse(value) && forms_.at(key(value)).patch;
}

const RowPatch* SparseValues::patch_of(const Tensor& value) {
  if (!is_sparse(value)) return nullptr;
  Forms& forms = forms_of(value);
  if (!forms.patch && forms.sum && is_float(value.dtype()) && forms.sum->is_few_in(value.spec())) {
    const RowSum& sum = *forms.sum;
    const auto lookup = lookup_of(sum.terms, value.shape()[0]);
    const Tensor totals = lookup->totals(sum.terms, value.shape());
    forms.patch = sum.base ? RowPatch{lookup, prim::add(lookup->take(sum.base), totals), sum.base}
                           : RowPatch{lookup, totals, prim::full({value.dtype(), {}}, 0)};
  }
  return forms.patch ? &*forms.patch : nullptr;
}

std::shared_ptr<const Lookup> SparseValues::lookup_of(const std::vector<Term>& terms,
                                                      std::int64_t length) {
  std::vector<std::uint64_t> identity{static_cast<std::uint64_t>(length)};
  for (const Term& term : terms)
    identity.insert(identity.end(), {term.indices->id, term.scatter.wrap_negative ? 1U : 0U,
                                     term.is_gradient ? 1U : 0U});
  std::shared_ptr<const Lookup>& lookup = lookups_[identity];
  if (!lookup) lookup = std::make_shared<const Lookup>(terms, length);
  return lookup;
}

Tensor SparseValues::scatter(const Tensor& node, bool owns_base) {
  // With very many terms for each row, as in a histogram, adding each to a large total would round
  // them away. Such a Scatter stays as it is.
  constexpr std::int64_t kMostTermsPerRow = 16;
  const Tensor& base = node->inputs[0];
  // Indices that are already checked come from the logged rows of a gradient accumulator.
  const bool is_gradient =
      graph::parts_of_label(node->label).is_backward || node->attributes.in_range;
  const RowSum own{{}, {{node->inputs[1], node->inputs[2], node->attributes, is_gradient}}};
  const Op fold = node->attributes.fold;
  if (fold == Op::Add && own.terms[0].rows.size() <= kMostTermsPerRow * node.size())
    return add(base, own.terms, node.spec(), owns_base);
  if (fold == Op::Identity && is_zeros(base) && is_float(node.dtype()) &&
      own.is_few_in(node.spec())) {
    const auto lookup = lookup_of(own.terms, node.shape()[0]);
    const Tensor rows = prim::reshape(own.terms[0].rows, lookup->rows_of(node.shape()));
    forms_of(node).patch = {lookup, lookup->of_leaders(rows), prim::full({node.dtype(), {}}, 0)};
  }
  return node;
}

Tensor SparseValues::elementwise(const Tensor& node, bool owns_base) {
  // 16-bit rows are added in float32, which would take the whole table there and back.
  Tensor value = is_half(node.dtype()) ? Tensor() : linear(node, owns_base);
  if (value && std::ranges::none_of(node->inputs, [&](const Tensor& x) { return has_patch(x); }))
    return value;
  std::optional<RowPatch> patch = patch_through(node);
  if (!patch) return value ? value : node;
  if (!value)
    value =
        patch->rest && patch->rest.rank() > 0 ? patch->lookup->put(patch->rest, patch->rows) : node;
  // A sum of two lookups is not the patch of either.
  if (patch->rest || !is_sparse(value)) forms_of(value).patch = std::move(patch);
  return value;
}

// Empty if the op is not linear in its sparse operands.
Tensor SparseValues::linear(const Tensor& node, bool owns_base) {
  const Op op = node->op;
  const Tensor& a = node->inputs.front();
  const Tensor& b = node->inputs.back();
  std::optional<RowSum> left = rows_of(a), right = rows_of(b);
  if (op == Op::Add && (left || right))
    return add(right ? a : b, (right ? right : left)->terms, node.spec(), owns_base);
  if ((op == Op::Sub || op == Op::Neg) && right && is_float(node.dtype())) {
    for (Term& term : right->terms) term.rows = prim::neg(term.rows);
    return add(op == Op::Sub ? a : Tensor(), right->terms, node.spec(), owns_base);
  }
  if (!multiplies(op) && !divides(op)) return {};
  const bool scales_left = left && number_in(b);
  if (!scales_left && !(multiplies(op) && right && number_in(a))) return {};
  if (!forms_.at(key(scales_left ? a : b)).sum) return {};
  std::vector<Term> terms = (scales_left ? left : right)->terms;
  // Only a gradient's other rows are absent. Those of any other sum are zeros, which a NaN changes.
  const std::optional<double> known = graph::known_fill(scales_left ? b : a);
  const bool keeps_zeros = !is_float(node.dtype()) || (known && std::isnormal(*known));
  if (!keeps_zeros && !std::ranges::all_of(terms, &Term::is_gradient)) return {};
  for (Term& term : terms) {
    const Tensor factor = prim::broadcast(number_in(scales_left ? b : a), term.rows.shape());
    term.rows = graph::record_like(
        node, scales_left ? Tensors{term.rows, factor} : Tensors{factor, term.rows});
  }
  return add({}, std::move(terms), node.spec());
}

std::optional<RowPatch> SparseValues::patch_through(const Tensor& node) {
  // An operand with zeros elsewhere says most about the result.
  const RowPatch* first = nullptr;
  for (const Tensor& input : node->inputs) {
    const RowPatch* patch = patch_of(input);
    if (patch != nullptr &&
        (first == nullptr || (patch->has_uniform_rest() && !first->has_uniform_rest())))
      first = patch;
  }
  if (first == nullptr) return std::nullopt;
  const std::shared_ptr<const Lookup> lookup = first->lookup;
  Tensors rows, rests;
  for (const Tensor& input : node->inputs) {
    if (const RowPatch* patch = patch_of(input); patch != nullptr && patch->lookup == lookup) {
      rows.push_back(patch->rows);
      rests.push_back(patch->rest);
    } else if (const Tensor number = number_in(input)) {
      rows.push_back(prim::broadcast(number, lookup->rows_of(node.shape())));
      rests.push_back(number);
    } else if (node.shape()[0] == lookup->length && !rows_of(input)) {
      rows.push_back(lookup->take(input));
      rests.push_back(input);
    } else {
      return std::nullopt;
    }
  }
  return RowPatch{lookup, graph::record_like(node, rows),
                  rest_of(node, rests, lookup->is_of_gradient)};
}

// Empty unless the node folds a test of a sum of rows for finiteness.
Tensor SparseValues::test_finiteness(const Tensor& node) const {
  const std::optional<FiniteTest> test =
      uses_bounds_ ? finite_test_in(node->inputs[0]) : std::nullopt;
  if (!test) return {};
  const Tensor& table = test->table;
  std::optional<RowSum> sum = rows_of(table);
  if (!sum || is_half(table.dtype()) || !sum->is_few_in(table.spec())) return {};
  Tensors operands;
  for (Term& term : sum->terms) term = checked(term, table.shape()[0]);
  append(operands, sum->terms);

  const Tensors parameters = graph::parameters_like(operands);
  SparseValues exact;
  exact.uses_bounds_ = false;
  std::size_t next = 0;
  graph::Substitution inside({table},
                             {exact.add({}, moved(sum->terms, parameters, next), table.spec())});
  for (const Tensor& each :
       graph::sorted_nodes({node}, [&](const Tensor& x) { return x.is(table); })) {
    if (!each.is(table))
      inside.bind(each, exact.record(each, inside(each->inputs), /*owns_base=*/false));
  }
  const graph::Graph known{graph::parameters_like(operands),
                           {prim::full_like(node, test->if_finite ? 1 : 0)}};
  return graph::record_results(
      Op::Cond, graph::joined(Tensors{cannot_overflow(sum->terms)}, operands),
      {.bodies = {graph::share(known), graph::share({parameters, {inside(node)}})}})[0];
}

Tensor SparseValues::reduce(const Tensor& node) {
  if (Tensor flags = test_finiteness(node)) return flags;
  const Tensor& table = node->inputs[0];
  const RowPatch* patch = patch_of(table);
  if (patch == nullptr || !patch->has_uniform_rest() || node->attributes.axes.empty()) return node;
  const Op fold = node->attributes.fold;
  const Tensor& rest = patch->rest;
  // Whether folding any number of the other rows gives the same as one of them.
  const bool repeats_freely = fold == Op::Max || fold == Op::Min || node.dtype() == DType::Bool ||
                              is_zeros(rest) || (fold == Op::Mul && graph::known_fill(rest) == 1.0);
  const bool has_rows = table.shape()[0] == patch->lookup->length;
  if (has_rows && node->attributes.axes[0] != 0) {
    if (repeats_freely)
      forms_of(node).patch = {patch->lookup, graph::record_like(node, {patch->rows}), rest};
    return node;
  }
  if ((!has_rows && node.size() > 1) ||
      (!repeats_freely && (fold != Op::Add || size_of(node.dtype()) < 4)))
    return node;
  const Tensor found = has_rows
                           ? graph::record_like(node, {patch->rows})
                           : prim::reshape(prim::reduce(fold, patch->rows, {0, 1}), node.shape());
  const std::int64_t others = (table.size() - patch->rows.size()) / node.size();
  const Tensor of_others =
      repeats_freely ? rest : prim::mul(rest, prim::full_like(rest, static_cast<double>(others)));
  return prim::apply(fold, {found, prim::broadcast(of_others, node.shape())});
}

void SparseValues::reshape(const Tensor& node) {
  const Tensor& source = node->inputs[0];
  const RowPatch* patch = patch_of(source);
  if (patch == nullptr || !patch->has_uniform_rest() || node.size() == 0) return;
  const Lookup& lookup = *patch->lookup;
  if (node->op == Op::Broadcast &&
      (node.rank() != source.rank() || source.shape()[0] != lookup.length))
    return;
  const auto view = node->op == Op::Reshape ? prim::reshape : prim::broadcast;
  forms_of(node).patch = {patch->lookup, view(patch->rows, lookup.rows_of(node.shape())),
                          patch->rest};
}

}  // namespace steppe::compile
