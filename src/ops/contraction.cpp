#include "ops/contraction.h"

#include <algorithm>
#include <map>

#include "graph/node.h"
#include "graph/state_lock.h"
#include "ops/common.h"
#include "steppe/manipulation.h"
#include "steppe/math.h"

namespace steppe::ops {
namespace {

using LabelLengths = std::map<int, std::int64_t>;

int position_of(const Labels& labels, int label) {
  return static_cast<int>(std::find(labels.begin(), labels.end(), label) - labels.begin());
}

bool has(const Labels& labels, int label) {
  return position_of(labels, label) < std::ssize(labels);
}

std::vector<int> axes_of(const Labelled& term, const Labels& labels) {
  std::vector<int> axes;
  for (const int label : labels) axes.push_back(position_of(term.labels, label));
  return axes;
}

Tensor arranged(const Labelled& term, const Labels& order) {
  return prim::transpose(term.tensor, axes_of(term, order));
}

Labelled without_broadcast_axes(const Labelled& term, const LabelLengths& lengths) {
  Labels stretched;
  for (std::size_t axis = 0; axis < term.labels.size(); ++axis) {
    const int label = term.labels[axis];
    if (term.tensor.shape()[axis] != lengths.at(label)) stretched.push_back(label);
  }
  if (stretched.empty()) return term;
  return {squeeze(term.tensor, axes_of(term, stretched)), without(term.labels, stretched)};
}

Labelled summed_to(const Labelled& term, const Labels& kept) {
  const std::vector<int> axes = axes_of(term, without(term.labels, kept));
  if (axes.empty()) return term;
  return {fold(Op::Add, term.tensor, axes, false), among(term.labels, kept)};
}

// `kept` lists the labels that are still needed, in the order wanted.
Labelled product(Labelled a, Labelled b, const Labels& kept) {
  a = summed_to(a, joined(kept, b.labels));
  b = summed_to(b, joined(kept, a.labels));
  const Labels shared = among(a.labels, b.labels);
  const Labels batch = among(kept, shared);
  const Labels summed = without(shared, kept);
  // The operand that has the first free axis goes on the left, which saves a transpose.
  const Labels free = without(among(kept, joined(a.labels, b.labels)), shared);
  if (!free.empty() && !has(a.labels, free[0])) std::swap(a, b);
  const Labels rows = joined(batch, without(a.labels, shared));
  const Labels columns = without(b.labels, shared);

  const Tensor left = arranged(a, joined(rows, summed));
  const Tensor right = arranged(b, joined(joined(batch, summed), columns));
  const Labels labels = joined(rows, columns);
  const int batch_rank = static_cast<int>(batch.size());
  if (!summed.empty()) {
    return {fastest_dot(left, right, batch_rank, static_cast<int>(summed.size())), labels};
  }
  return {expand_dims(left, axis_range(left.rank(), static_cast<int>(labels.size()))) *
              expand_dims(right, axis_range(batch_rank, left.rank())),
          labels};
}

// The labels that the product of two terms must keep, in the order wanted.
Labels still_needed(const std::vector<Labels>& terms, int first, int second, Labels kept) {
  for (int i = 0; i < std::ssize(terms); ++i) {
    if (i != first && i != second) kept = joined(kept, without(terms[i], kept));
  }
  return kept;
}

struct Choice {
  double multiplications = kInfinity;
  int first = 0, second = 1;
};

// The two terms to multiply first. With few terms, all orders of the rest are tried.
Choice cheapest_order(const std::vector<Labels>& terms, const Labels& output,
                      const LabelLengths& lengths) {
  constexpr std::size_t kMostSearched = 5;
  Choice best;
  for (int i = 0; i < std::ssize(terms); ++i) {
    for (int j = i + 1; j < std::ssize(terms); ++j) {
      const Labels both = joined(terms[i], without(terms[j], terms[i]));
      double cost = 1;
      for (const int label : both) cost *= static_cast<double>(lengths.at(label));
      if (terms.size() > 2 && terms.size() <= kMostSearched) {
        std::vector<Labels> rest = terms;
        rest[i] = among(both, still_needed(terms, i, j, output));
        rest.erase(rest.begin() + j);
        cost += cheapest_order(rest, output, lengths).multiplications;
      }
      if (cost < best.multiplications) best = {cost, i, j};
    }
  }
  return best;
}

// A bound on the magnitudes in an integer tensor, from the dtype that it was widened from.
double largest_magnitude(Tensor x) {
  const graph::StateLock lock;
  while (graph::is_view(x->op)) x = x->inputs[0];
  const DType source = x->op == Op::Cast ? x->inputs[0].dtype() : x.dtype();
  if (size_of(source) != 1) return kInfinity;
  return source == DType::Int8 ? 128 : 255;
}

}  // namespace

Labels among(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int label) { return !has(others, label); });
  return labels;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int label) { return has(others, label); });
  return labels;
}

Tensor fastest_dot(const Tensor& a, const Tensor& b, int batch, int contracted) {
  const DType dtype = a.dtype();
  if (dtype == DType::Int32 || dtype == DType::Int64) {
    const auto terms =
        static_cast<double>(element_count(lengths(a.shape(), a.rank() - contracted)));
    const double bound = terms * largest_magnitude(a) * largest_magnitude(b);
    if (bound < 0x1p31) {
      const DType exact = bound <= 0x1p24 ? DType::Float32 : DType::Float64;
      return astype(prim::dot(astype(a, exact), astype(b, exact), batch, contracted), dtype);
    }
  }
  return prim::dot(a, b, batch, contracted);
}

Tensor contract(std::vector<Labelled> terms, const Labels& output) {
  DType dtype = DType::Bool;
  LabelLengths lengths;
  for (const auto& [tensor, labels] : terms) {
    dtype = promote_types(dtype, tensor.dtype());
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      std::int64_t& length = lengths.try_emplace(labels[axis], 1).first->second;
      if (length == 1) length = tensor.shape()[axis];
    }
  }
  for (Labelled& term : terms) {
    term = without_broadcast_axes({astype(term.tensor, dtype), term.labels}, lengths);
  }
  if (terms.size() == 1)
    return apart_from(terms[0].tensor, arranged(summed_to(terms[0], output), output));
  while (terms.size() > 1) {
    std::vector<Labels> labels;
    for (const Labelled& term : terms) labels.push_back(term.labels);
    const auto [cost, first, second] = cheapest_order(labels, output, lengths);
    terms[first] =
        product(terms[first], terms[second], still_needed(labels, first, second, output));
    terms.erase(terms.begin() + second);
  }
  return arranged(summed_to(terms[0], output), output);
}

}  // namespace steppe::ops
