// Parsing einsum's subscripts.
#include <algorithm>
#include <map>

#include "ops/common.h"
#include "ops/contraction.h"
#include "steppe/linalg.h"
#include "steppe/manipulation.h"

namespace steppe {

using namespace ops;

namespace {

// A letter is its own label. The axes of an ellipsis are ..., -2, -1, so they align at the right.
struct Subscripts {
  Labels before;
  bool ellipsis = false;
  Labels after;

  int letters() const { return static_cast<int>(before.size() + after.size()); }
  Labels labels(int ellipsis_rank) const {
    return joined(joined(before, axis_range(-ellipsis_rank, 0)), after);
  }
};

std::string label_name(int label) {
  return label < 0 ? "'...'" : std::string{'\'', static_cast<char>(label), '\''};
}

Subscripts parse_term(std::string_view term) {
  Subscripts parsed;
  for (std::size_t i = 0; i < term.size(); ++i) {
    const char c = term[i];
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      (parsed.ellipsis ? parsed.after : parsed.before).push_back(c);
    } else if (!parsed.ellipsis && term.substr(i, 3) == "...") {
      parsed.ellipsis = true;
      i += 2;
    } else if (c != ' ') {
      fail<ValueError>("subscripts '", term, "' may hold only letters and one '...'");
    }
  }
  return parsed;
}

// A label that an operand repeats picks a diagonal.
Labelled without_repeats(Labelled term) {
  Labels& labels = term.labels;
  for (auto first = labels.begin(); first != labels.end(); ++first) {
    const int label = *first;
    const auto second = std::find(first + 1, labels.end(), label);
    if (second == labels.end()) continue;
    const auto axis1 = static_cast<int>(first - labels.begin());
    const auto axis2 = static_cast<int>(second - labels.begin());
    if (term.tensor.shape()[axis1] != term.tensor.shape()[axis2]) {
      fail<ShapeError>("label ", label_name(label), " is repeated on axes of different lengths in ",
                       term.tensor.shape());
    }
    labels.erase(second);
    labels.erase(first);
    return without_repeats({diagonal(term.tensor, 0, axis1, axis2), joined(labels, {label})});
  }
  return term;
}

struct LabelUse {
  int count = 0;
  std::int64_t length = 1;
  Shape first_seen_in;
};

void note_uses(const Labelled& term, std::map<int, LabelUse>& uses) {
  const Shape& shape = term.tensor.shape();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    LabelUse& use = uses[term.labels[axis]];
    ++use.count;
    if (use.length == 1) {
      use.length = shape[axis];
      use.first_seen_in = shape;
    } else if (shape[axis] != 1 && shape[axis] != use.length) {
      fail<ShapeError>("shapes ", use.first_seen_in, " and ", shape,
                       " do not fit: ", label_name(term.labels[axis]), " has lengths ", use.length,
                       " and ", shape[axis]);
    }
  }
}

Labels explicit_output(std::string_view text, const std::map<int, LabelUse>& uses) {
  const Subscripts parsed = parse_term(text);
  const int ellipsis_rank = uses.empty() ? 0 : std::max(-uses.begin()->first, 0);
  Labels output = parsed.labels(parsed.ellipsis ? ellipsis_rank : 0);
  for (const int label : output) {
    if (!uses.contains(label) || std::count(output.begin(), output.end(), label) > 1) {
      fail<ValueError>("label ", label_name(label), " must be in an operand, and only once in '",
                       text, "'");
    }
  }
  return output;
}

}  // namespace

Tensor einsum(std::string_view subscripts, const Tensors& operands) {
  const OpName name("einsum");
  const std::size_t arrow = subscripts.find("->");
  std::string_view inputs = subscripts.substr(0, arrow);
  const auto named = std::count(inputs.begin(), inputs.end(), ',') + 1;
  if (named != std::ssize(operands)) {
    fail<ValueError>("'", subscripts, "' names ", named, " operands, but there are ",
                     operands.size());
  }

  std::vector<Labelled> terms;
  std::map<int, LabelUse> uses;
  for (const Tensor& operand : operands) {
    const std::string_view text = inputs.substr(0, inputs.find(','));
    inputs.remove_prefix(std::min(text.size() + 1, inputs.size()));
    const Subscripts parsed = parse_term(text);
    const int spare = operand.rank() - parsed.letters();
    if (spare < 0 || (spare > 0 && !parsed.ellipsis)) {
      fail<ShapeError>("subscripts '", text, "' do not fit shape ", operand.shape());
    }
    const Labelled term{operand, parsed.labels(spare)};
    note_uses(term, uses);
    terms.push_back(without_repeats(term));
  }

  if (arrow != std::string_view::npos) {
    return contract(std::move(terms), explicit_output(subscripts.substr(arrow + 2), uses));
  }
  Labels output;
  for (const auto& [label, use] : uses) {
    if (label < 0 || use.count == 1) output.push_back(label);
  }
  return contract(std::move(terms), output);
}

}  // namespace steppe
