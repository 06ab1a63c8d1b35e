#include "gpu/loops/stages.h"

#include <algorithm>
#include <limits>

#include "gpu/regions.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::Layout;
using graph::Op;

constexpr double kNever = std::numeric_limits<double>::infinity();
// Up to this many instructions, recomputing an element where it is used is cheaper than an array
// and a barrier. A fold computes its terms serially, so their limit is lower. Both are estimates.
constexpr double kMostToRepeat = 96, kMostForATerm = 10;
// A larger value is recomputed, because its array would take too much shared memory.
constexpr std::int64_t kLargestToShare = 4096;

// A thread's instructions for one element, from reading the code that NVRTC makes of the formulas.
double instructions_of(const Tensor& node) {
  const double rounding = is_half(node.dtype()) ? 2 : 0;
  const double precision = node.dtype() == DType::Float64 ? 3 : 1;
  if (node->op == Op::RandomBits) return 80;
  if (node->op == Op::Gather || node->op == Op::Pad) return 8;
  if (graph::divides(node->op)) return 10 * precision + rounding;
  const bool is_function = (node->op >= Op::Exp && node->op <= Op::Cos) ||
                           (node->op >= Op::Erfc && node->op <= Op::I1e) ||
                           (node->op >= Op::FloorDiv && node->op <= Op::Pow) ||
                           node->op == Op::Atan2 || node->op == Op::Polygamma;
  return (is_function ? 22 : 1) * precision + rounding;
}

std::int64_t terms_of(const Tensor& node) {
  return node->op == Op::Reduce ? node->inputs[0].size() / node.size() : 1;
}

// The value's offset within the node that it views, if it is a contiguous run of that node's
// elements.
std::optional<std::int64_t> start_of_run(const Tensor& value) {
  if (!graph::is_view(value->op)) return 0;
  const Tensor& inner = value->inputs[0];
  const Layout layout = graph::view_layout(*key(value), Layout::c_order(inner.shape())).value();
  const std::optional<std::int64_t> start = start_of_run(inner);
  return start && layout.is_c_order() ? std::optional(*start + layout.offset) : std::nullopt;
}

bool takes_indexed_inputs(const Tensor& node) {
  return node->op == Op::Reduce || node->op == Op::Gather || node->op == Op::Pad;
}

template <class T>
void add_once(std::vector<T>& items, const T& item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(item);
}

}  // namespace

Stages::Stages(const RowBody& body) : body_(body), nodes_(graph::sorted_nodes(body.graph.results)) {
  find_products_in_panels();
  for (const Tensor& node : nodes_) {
    if (!graph::is_view(node->op)) note_inputs(node);
  }
  for (int i = 0; i < body.graph.results.size(); ++i) {
    const Tensor& result = body.graph.results[i];
    add_stores(result, i < body.layout.carries ? Store::To::Carry : Store::To::Stack, i,
               Layout::c_order(result.shape()));
  }

  for (const Store& store : stores_)
    stage_at(phase_of(store.value), store.value.size()).stores.push_back(store);
  for (int i = 0; i < arrays_.size(); ++i) arrays_[i].last_phase = last_phase_of(i);
  // Stages are completed from the last phase backwards, since a stage asks earlier ones to keep
  // values for it.
  while (!by_phase_.empty()) {
    Stage stage = std::move(by_phase_.extract(std::prev(by_phase_.end())).mapped());
    graph::NodeSet seen;
    for (const Tensor& node : stage.kept) follow(stage, node, seen);
    for (const Store& store : stage.stores) follow(stage, store.value, seen);
    stage.instructions += 2.0 * static_cast<double>(stage.stores.size() + stage.inputs.size());
    stages_.insert(stages_.begin(), std::move(stage));
  }
  make_product_sets();
}

Access Stages::access(const Tensor& value) const {
  const Tensor node = under_views(value);
  const std::optional<std::int64_t> start = start_of_run(value);
  const bool is_all = start && value.size() == node.size();
  if (node->op == Op::Dot && (is_all || (start && !whole_products_.contains(key(node)))))
    return {Access::Kind::Panel, node, {key(node), *start, value.size()}};
  const bool is_own = is_all && node->op != Op::Concat && !body_.is_given(node);
  return {is_own ? Access::Kind::Own : Access::Kind::Indexed, node};
}

std::optional<int> Stages::array_of(const Tensor& node) const {
  const auto found = array_numbers_.find(key(node));
  if (found == array_numbers_.end() || !arrays_[found->second].feeds_stages) return std::nullopt;
  return found->second;
}

// A value that depends on no carry is recomputed where it is used, and so holds no register
// meanwhile.
bool Stages::is_kept_for(const Tensor& node, int phase) const {
  return !body_.is_carry(node) && after_carries_.contains(key(node)) &&
         own_phases_.at(key(node)) < phase;
}

void Stages::find_products_in_panels() {
  graph::NodeMap<std::vector<Panel>> panels;
  const auto note = [&](const Tensor& value, bool is_indexed) {
    const Access how = access(value);
    if (how.node->op != Op::Dot) return;
    std::vector<Panel>& own = panels[key(how.node)];
    add_once(own, how.panel);
    std::int64_t columns = 0;
    for (const Panel& panel : own) columns += panel.width;
    if (is_indexed || how.kind != Access::Kind::Panel || columns > how.node.size())
      whole_products_.insert(key(how.node));
  };
  for (const Tensor& node : nodes_) {
    if (graph::is_view(node->op)) continue;
    for (const Tensor& input : node->inputs) note(input, takes_indexed_inputs(node));
  }
  for (const Tensor& result : body_.graph.results) note(result, false);
}

void Stages::note_inputs(const Tensor& node) {
  if (node->op == Op::Dot) {
    const int array = add_array(node->inputs[0]);
    arrays_[array].feeds_products = true;
    vector_arrays_[key(node)] = array;
  }
  double cost = instructions_of(node);
  for (const Tensor& input : node->inputs) {
    if (graph::is_elementwise(node->op)) need_own(input);
    if (takes_indexed_inputs(node))
      need_indexed(input, node->op == Op::Reduce ? kMostForATerm : kMostToRepeat);
    cost += indexed_costs_.at(key(under_views(input)));
    if (after_carries_.contains(key(under_views(input)))) after_carries_.insert(key(node));
  }
  if (body_.is_carry(node)) after_carries_.insert(key(node));
  if (body_.is_carry(node) || node->op == Op::Dot || node->op == Op::Concat) cost = kNever;
  indexed_costs_[key(node)] = cost * static_cast<double>(terms_of(node));
}

void Stages::need_own(const Tensor& value) {
  if (access(value).kind == Access::Kind::Indexed) need_indexed(value, kMostToRepeat);
}

void Stages::need_indexed(const Tensor& value, double most_instructions) {
  const Tensor node = under_views(value);
  const double cost = indexed_costs_.at(key(node));
  if (cost <= most_instructions || (cost != kNever && node.size() > kLargestToShare)) return;
  const int array = add_array(node);
  arrays_[array].feeds_stages = true;
  indexed_costs_[key(node)] = 1;
}

int Stages::add_array(Tensor value) {
  while (value->op == Op::Reshape) value = value->inputs[0];
  const auto [entry, is_new] = array_numbers_.try_emplace(key(value), arrays_.size());
  const int array = entry->second;
  if (is_new) {
    arrays_.push_back({value, std::numeric_limits<int>::max()});
    add_stores(value, Store::To::Array, array, Layout::c_order(value.shape()));
  }
  return array;
}

// Each part of a Concat is stored by the stage that computes that part.
void Stages::add_stores(Tensor value, Store::To to, int position, const Layout& layout) {
  const Tensor whole = under_views(value);
  const std::optional<Layout> of_whole =
      whole.size() == value.size() ? layout.reshaped(whole.shape()) : std::nullopt;
  if (to == Store::To::Carry || whole->op != Op::Concat || !of_whole || !start_of_run(value)) {
    need_own(value);
    return stores_.push_back({std::move(value), to, position, layout});
  }
  const int axis = whole->attributes.axis;
  std::int64_t start = 0;
  for (const Tensor& part : whole->inputs) {
    add_stores(part, to, position, of_whole->along(axis, start, part.shape()[axis]));
    start += part.shape()[axis];
  }
}

int Stages::phase_of(const Tensor& value) {
  const Access how = access(value);
  return how.kind == Access::Kind::Indexed ? indexed_phase(how.node) : own_phase(how.node);
}

int Stages::indexed_phase(const Tensor& node) {
  if (const auto known = indexed_phases_.find(key(node)); known != indexed_phases_.end())
    return known->second;
  if (const std::optional<int> array = array_of(node))
    return indexed_phases_[key(node)] = last_phase_of(*array) + 1;
  int phase = 0;
  for (const Tensor& input : node->inputs)
    phase = std::max(phase, indexed_phase(under_views(input)));
  return indexed_phases_[key(node)] = phase;
}

int Stages::own_phase(const Tensor& node) {
  if (const auto known = own_phases_.find(key(node)); known != own_phases_.end())
    return known->second;
  if (node->op == Op::Dot)
    return own_phases_[key(node)] = last_phase_of(vector_arrays_.at(key(node))) + 2;
  int phase = 0;
  for (const Tensor& input : node->inputs) {
    phase = std::max(
        phase, takes_indexed_inputs(node) ? indexed_phase(under_views(input)) : phase_of(input));
  }
  return own_phases_[key(node)] = phase;
}

int Stages::last_phase_of(int array) {
  int last = 0;
  for (const Store& store : stores_) {
    if (store.to != Store::To::Array || store.position != array) continue;
    const int phase = phase_of(store.value);
    arrays_[array].first_phase = std::min(arrays_[array].first_phase, phase);
    last = std::max(last, phase);
  }
  return last;
}

Stage& Stages::stage_at(int phase, std::int64_t width) {
  return by_phase_.try_emplace({phase, width}, Stage{phase, width}).first->second;
}

void Stages::follow(Stage& stage, const Tensor& value, graph::NodeSet& seen) {
  const Access how = access(value);
  if (!seen.insert(key(how.kind == Access::Kind::Own ? how.node : value)).second) return;
  if (how.kind == Access::Kind::Own) return follow_node(stage, how.node, seen);
  if (how.kind == Access::Kind::Panel) return add_once(stage.panels, how.panel);
  if (how.node->op == Op::Parameter && body_.is_given(how.node))
    return stage.inputs.push_back(value);
  stage.instructions += indexed_costs_.at(key(how.node));
}

void Stages::follow_node(Stage& stage, const Tensor& node, graph::NodeSet& seen) {
  if (body_.is_carry(node)) return;
  if (is_kept_for(node, stage.phase)) {
    Tensors& kept = stage_at(own_phases_.at(key(node)), stage.width).kept;
    if (std::ranges::none_of(kept, [&](const Tensor& other) { return other.is(node); }))
      kept.push_back(node);
    return;
  }
  double cost = instructions_of(node);
  for (const Tensor& input : node->inputs) {
    if (takes_indexed_inputs(node)) {
      cost += indexed_costs_.at(key(under_views(input)));
    } else {
      follow(stage, input, seen);
    }
  }
  stage.instructions += cost * static_cast<double>(terms_of(node));
}

void Stages::make_product_sets() {
  std::map<std::pair<int, std::int64_t>, std::vector<Panel>> of_vectors;
  for (const Stage& stage : stages_) {
    for (const Panel& panel : stage.panels)
      add_once(of_vectors[{vector_arrays_.at(panel.dot), panel.width}], panel);
  }
  for (const auto& entry : of_vectors) {
    const ProductSet::Vector vector{entry.first.first, entry.second};
    const SharedArray& array = arrays_[vector.array];
    const ProductSet own{array.last_phase + 1, vector.panels[0].dot->spec.dtype,
                         array.value.dtype(),  array.value.size(),
                         entry.first.second,   {vector}};
    const auto like = std::ranges::find_if(product_sets_, [&](const ProductSet& set) {
      return set.phase == own.phase && set.operands == own.operands && set.depth == own.depth &&
             set.width == own.width && set.vectors[0].panels.size() == vector.panels.size();
    });
    if (like == product_sets_.end()) {
      product_sets_.push_back(own);
    } else {
      like->vectors.push_back(vector);
    }
  }
  for (Stage& stage : stages_) {
    for (const ProductSet& set : product_sets_) {
      int& count = stage.panels_by_set.emplace_back();
      for (const ProductSet::Vector& vector : set.vectors) {
        for (const Panel& panel : vector.panels)
          count += static_cast<int>(std::ranges::count(stage.panels, panel));
      }
    }
  }
}

}  // namespace steppe::gpu
