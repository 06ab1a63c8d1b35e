// The kernel of a region. The threads of a row make one pass over it for each level of dependent
// reductions, and recompute the element-wise values in every pass.
#include <algorithm>
#include <set>

#include "gpu/kernels/formulas.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/running_fold.h"
#include "gpu/kernels/strip.h"
#include "gpu/regions.h"
#include "graph/context.h"
#include "graph/prim.h"
#include "graph/primitive.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::message;
using graph::NodeMap;
using graph::Op;

class RegionWriter {
 public:
  RegionWriter(Source& source, const Tensors& region, const RowWork& work,
               const NodeMap<Place>& inputs, const NodeMap<Places>& stores, Dialect dialect)
      : s_(source),
        region_(region),
        rows_(rows_of(region)),
        work_(work),
        inputs_(inputs),
        stores_(stores),
        can_shuffle_(dialect == Dialect::Cuda && !work.runs_across) {
    for (const Tensor& node : region) {
      int pass = 0;
      for (const Tensor& input : node->inputs) {
        if (const Tensor member = under_views(input); known_in_.contains(key(member)))
          pass = std::max(pass, known_in_[key(member)]);
      }
      known_in_[key(node)] = node->op == Op::Reduce ? pass + 1 : pass;
      if (node->op == Op::Reduce || is_stored_per_element(node))
        passes_ = std::max(passes_, pass + 1);
    }
  }

  void write() {
    if (!rows_.folds()) {
      make_strip();
      return strip_->for_all([&] { write_element({}, {}, stored_per_element()); });
    }
    if (work_.lanes == 1 && work_.parts == 1)
      return s_.for_each(rows_.rows(), [&](const Code& row) { write_row(row); });
    const int side_by_side = kGroupThreads / work_.lanes;
    const std::int64_t groups = ceil_div(rows_.rows(), side_by_side);
    s_.set_groups(groups * work_.parts);
    const Code thread = s_.index("(I)THREAD");
    lane_ = s_.index(
        thread, work_.runs_across ? message(" / ", side_by_side) : message(" % ", work_.lanes));
    slot_ = s_.index(
        thread, work_.runs_across ? message(" % ", side_by_side) : message(" / ", work_.lanes));
    Code group = "(I)GROUP";
    if (work_.parts > 1) {
      part_ = s_.index(group, " / ", s_.word(groups));
      group = s_.index(group, " % ", s_.word(groups));
    }
    // Threads beyond the last row have no elements, but must reach the barriers. They read the last
    // row's per-row values, because another group may be overwriting those of any earlier row.
    const Code row = s_.index(group, " * ", side_by_side, " + ", slot_);
    is_live_ = s_.let("int", row, " < ", s_.word(rows_.rows()));
    write_row(s_.index(is_live_, " ? ", row, " : ", s_.word(rows_.rows()), " - 1"));
  }

 private:
  // The variable that holds each member of the region, and each input.
  using Values = NodeMap<Code>;

  bool is_per_row(const Tensor& node) const {
    return node->op == Op::Reduce || rows_.is_per_row(node);
  }
  bool is_stored_per_element(const Tensor& node) const {
    return stores_.contains(key(node)) && !is_per_row(node);
  }

  Tensors stored_per_element() const {
    Tensors stored;
    std::ranges::copy_if(region_, std::back_inserter(stored),
                         [&](const Tensor& node) { return is_stored_per_element(node); });
    return stored;
  }

  // The places that the per-row nodes use, or else the per-element nodes, each with whether it is
  // written.
  std::vector<std::pair<const Place*, bool>> places_used(bool per_row) const {
    std::vector<std::pair<const Place*, bool>> places;
    graph::NodeSet seen;
    for (const Tensor& node : region_) {
      for (const Tensor& input : node->inputs) {
        if (inputs_.contains(key(input)) &&
            per_row == (is_per_row(node) && node->op != Op::Reduce) &&
            seen.insert(key(input)).second)
          places.emplace_back(&inputs_.at(key(input)), false);
      }
      if (!stores_.contains(key(node)) || per_row != is_per_row(node)) continue;
      for (const Place& place : stores_.at(key(node))) places.emplace_back(&place, true);
    }
    return places;
  }

  // The strip runs along a row, or over all elements if nothing is reduced.
  void make_strip() {
    std::vector<Strip::Access> accesses;
    for (const auto& [place, is_store] : places_used(/*per_row=*/false)) {
      const Shape all = squeezed_strides(place->layout);
      accesses.push_back(rows_.folds() ? Strip::Access{place, rows_.folded(all), is_store,
                                                       row_offsets_.at(place), rows_.kept(all)}
                                       : Strip::Access{place, all, is_store});
    }
    strip_.emplace(s_, rows_.folds() ? rows_.folded(rows_.shape) : rows_.shape, std::move(accesses),
                   work_.width);
  }

  void write_row(const Code& row) {
    std::vector<const Place*> places;
    std::vector<Shape> strides;
    for (const bool per_row : {false, true}) {
      for (const auto& [place, is_store] : places_used(per_row)) {
        places.push_back(place);
        const Shape all = squeezed_strides(place->layout);
        // A kernel whose rows are cut into parts stores to a buffer of partial results, which is in
        // C order.
        strides.push_back(!per_row          ? rows_.kept(all)
                          : work_.parts > 1 ? graph::c_order_strides(rows_.kept(rows_.shape))
                                            : all);
      }
    }
    const Codes offsets = s_.offsets(row, rows_.kept(rows_.shape), strides);
    for (std::size_t i = 0; i < places.size(); ++i) row_offsets_[places[i]] = offsets[i];
    make_strip();

    for (int pass = 0; pass < passes_; ++pass) {
      compute_per_row(pass);
      write_pass(pass);
    }
    compute_per_row(passes_);
    store_per_row();
  }

  // `values` is either `row_values_`, or the values of the current element.
  Code operand(const Tensor& input, Values& values) {
    const auto outside = inputs_.find(key(input));
    if (outside == inputs_.end()) {
      const Tensor member = under_views(input);
      return (is_per_row(member) ? row_values_ : values).at(key(member));
    }
    const Place& place = outside->second;
    Code& known = values[key(input)];
    if (known.empty()) {
      known = s_.let(type_of(input.dtype()), &values == &row_values_
                                                 ? s_.load(place, row_offsets_.at(&place))
                                                 : strip_->load(place));
    }
    return known;
  }

  void compute(const Tensor& node, Values& values) {
    Codes operands;
    for (const Tensor& input : node->inputs) operands.push_back(operand(input, values));
    values[key(node)] = s_.let(type_of(node.dtype()), formula(s_, *key(node), operands));
  }

  void compute_per_row(int pass) {
    for (const Tensor& node : region_) {
      if (is_per_row(node) && node->op != Op::Reduce && known_in_.at(key(node)) == pass)
        compute(node, row_values_);
    }
  }

  void write_element(const Tensors& folds, const std::vector<RunningFold>& running,
                     const Tensors& stored) {
    Values values;
    for (const Tensor& node : needed_for(graph::joined(folds, stored))) compute(node, values);
    for (std::size_t i = 0; i < folds.size(); ++i)
      running[i].take(operand(folds[i]->inputs[0], values));
    for (const Tensor& node : stored) {
      for (const Place& place : stores_.at(key(node))) strip_->store(place, values.at(key(node)));
    }
  }

  void write_pass(int pass) {
    Tensors folds;
    std::vector<RunningFold> running;
    for (const Tensor& node : region_) {
      if (node->op != Op::Reduce || known_in_.at(key(node)) != pass + 1) continue;
      folds.push_back(node);
      running.emplace_back(s_, node->attributes.fold, node.dtype(),
                           rows_.length() / (work_.parts * work_.lanes));
      row_values_[key(node)] = running.back().total();
    }
    const Tensors stored = pass + 1 == passes_ ? stored_per_element() : Tensors();
    std::set<const Place*> used;
    for (const Tensor& node : graph::joined(folds, needed_for(graph::joined(folds, stored)))) {
      for (const Tensor& input : node->inputs) {
        if (inputs_.contains(key(input))) used.insert(&inputs_.at(key(input)));
      }
    }
    for (const Tensor& node : stored) {
      for (const Place& place : stores_.at(key(node))) used.insert(&place);
    }

    const int each = work_.lanes * strip_->width();
    const Code length = s_.word(rows_.length());
    const Code first =
        s_.open_loop(work_.parts > 1 ? message(part_, " * ", each) : "0",
                     is_live_.empty() ? length : message("(", is_live_, " ? ", length, " : 0)"),
                     work_.parts > 1 ? s_.word(work_.parts * each) : message(each));
    strip_->write(
        first, lane_, work_.lanes, length, [&](const Place* place) { return used.contains(place); },
        [&] { write_element(folds, running, stored); });
    s_.close();
    if (work_.lanes > 1 && !folds.empty()) fold_lanes(folds);
  }

  // The per-element members that must be computed for `roots`, in order.
  Tensors needed_for(const Tensors& roots) const {
    graph::NodeSet wanted;
    for (const Tensor& root : roots)
      wanted.insert(key(root->op == Op::Reduce ? under_views(root->inputs[0]) : root));
    Tensors needed;
    for (auto node = region_.rbegin(); node != region_.rend(); ++node) {
      if (!wanted.contains(key(*node)) || is_per_row(*node)) continue;
      needed.insert(needed.begin(), *node);
      for (const Tensor& input : (*node)->inputs) wanted.insert(key(under_views(input)));
    }
    return needed;
  }

  void fold_into(const Code& total, const Tensor& fold, const Code& term) {
    s_.line(total, " = ", folded(fold->attributes.fold, fold.dtype(), total, term), ";");
  }

  // Reduces across a row's lanes in a fixed order, and leaves the results in every lane.
  void fold_lanes(const Tensors& folds) {
    const int shuffled = can_shuffle_ ? std::min(work_.lanes, kWarpThreads) : 1;
    for (int apart = 1; apart < shuffled; apart *= 2) {
      for (const Tensor& fold : folds) {
        const Code& total = row_values_[key(fold)];
        fold_into(total, fold,
                  s_.let(type_of(fold.dtype()), "__shfl_xor_sync(~0u, +", total, ", ", apart, ")"));
      }
    }
    // What warp shuffles have not reduced goes through shared memory. Each round combines up to 32
    // neighbouring totals.
    for (int apart = shuffled; apart < work_.lanes; apart *= kWarpThreads) {
      const int count = std::min(kWarpThreads, work_.lanes / apart);
      const Code row_start = message(slot_, " * ", work_.lanes);
      Codes arrays;
      for (const Tensor& fold : folds) {
        arrays.push_back(s_.shared(fold.dtype(), kGroupThreads));
        s_.line(arrays.back(), "[", row_start, " + ", lane_, "] = ", row_values_[key(fold)], ";");
      }
      s_.line("BARRIER;");
      const Code first =
          s_.index(row_start, " + ", lane_, " / ", count * apart, " * ", count * apart);
      for (std::size_t i = 0; i < folds.size(); ++i) {
        const Code& total = row_values_[key(folds[i])];
        s_.line(total, " = ", arrays[i], "[", first, "];");
        const Code other = s_.open_loop("1", message(count));
        fold_into(total, folds[i], message(arrays[i], "[", first, " + ", other, " * ", apart, "]"));
        s_.close();
      }
    }
  }

  void store_per_row() {
    const auto is_stored = [&](const Tensor& x) {
      return is_per_row(x) && stores_.contains(key(x));
    };
    if (std::ranges::none_of(region_, is_stored)) return;
    // A store may overwrite an input that the row's other lanes have yet to read.
    const auto is_computed = [&](const Tensor& x) { return is_per_row(x) && x->op != Op::Reduce; };
    if (work_.lanes > 1 && std::ranges::any_of(region_, is_computed)) s_.line("BARRIER;");
    s_.open(is_live_.empty() ? "" : message("if (", is_live_, " && ", lane_, " == 0)"));
    const Code of_part = work_.parts > 1 ? message(" + ", part_, " * ", s_.word(rows_.rows())) : "";
    for (const Tensor& node : region_) {
      if (!is_stored(node)) continue;
      for (const Place& place : stores_.at(key(node)))
        s_.store(place, row_offsets_.at(&place) + of_part, row_values_.at(key(node)));
    }
    s_.close();
  }

  Source& s_;
  const Tensors& region_;
  const RowShape rows_;
  const RowWork& work_;
  const NodeMap<Place>& inputs_;
  const NodeMap<Places>& stores_;
  const bool can_shuffle_;
  std::optional<Strip> strip_;
  // The first pass in which each member's value is available.
  NodeMap<int> known_in_;
  int passes_ = 0;
  Code lane_ = "0", slot_, part_, is_live_;
  std::map<const Place*, Code> row_offsets_;
  Values row_values_;
};

std::string text_of(const Tensors& region, const NodeMap<Places>& stores) {
  std::string outputs, names;
  for (const Tensor& node : region) {
    names +=
        message(names.empty() ? "" : " ", node->op == Op::Reduce ? "fold_" : "",
                graph::primitive(node->op == Op::Reduce ? node->attributes.fold : node->op).name);
    if (const auto found = stores.find(key(node)); found != stores.end()) {
      for (const Place& place : found->second) outputs += message(" b", place.buffer);
    }
  }
  const RowShape rows = rows_of(region);
  return message(rows.folds() ? "rows " : "map ", rows.shape, " ->", outputs, " {", names, "}");
}

}  // namespace

void emit_region(Builder& builder, const Tensors& region, const NodeMap<Place>& inputs,
                 const NodeMap<Places>& stores) {
  const RowShape rows = rows_of(region);
  const RowWork work(rows, builder.traits());
  NodeMap<Places> own_stores = stores;
  std::vector<Op> folds;
  Places parts;
  std::vector<Places> totals;
  for (const Tensor& node : region) {
    if (work.parts == 1 || node->op != Op::Reduce) continue;
    folds.push_back(node->attributes.fold);
    parts.push_back(
        builder.allocate({node.dtype(), graph::joined(Shape{work.parts}, node.shape())}));
    totals.push_back(std::exchange(own_stores.at(key(node)), {parts.back()}));
  }
  builder.launch({text_of(region, own_stores)}, [&](Source& source) {
    RegionWriter(source, region, work, inputs, own_stores, builder.traits().dialect).write();
  });
  if (!parts.empty()) emit_fold_of_parts(builder, folds, parts, totals);
}

void emit_fold_of_parts(Builder& builder, const std::vector<Op>& folds, const Places& parts,
                        const std::vector<Places>& stores) {
  const graph::InternalScope internal;
  Tensors region;
  NodeMap<Place> inputs;
  NodeMap<Places> outputs;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    graph::Layout layout = parts[i].layout;
    // Axes of length 1 are dropped, so that the extra axis of the parts stays within kMaxRank.
    std::erase(layout.shape, 1);
    layout.strides = squeezed_strides(parts[i].layout);
    const Tensor all = graph::parameter({parts[i].dtype, layout.shape});
    inputs[key(all)] = parts[i].with(layout);
    region.push_back(prim::reduce(folds[i], all, {0}));
    outputs[key(region.back())] = stores[i];
  }
  emit_region(builder, region, inputs, outputs);
}

}  // namespace steppe::gpu
