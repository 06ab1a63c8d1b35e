// The kernel of a region. A row's threads pass over it once for each fold that needs an earlier
// one, and make its element-wise values anew in every pass.
#include <algorithm>

#include "gpu/kernels/formulas.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/running_fold.h"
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

constexpr int kWarp = 32;

class RegionWriter {
 public:
  RegionWriter(Source& source, const Tensors& region, const RowWork& work,
               const NodeMap<Place>& inputs, const NodeMap<Places>& stores)
      : s_(source),
        region_(region),
        rows_(rows_of(region)),
        work_(work),
        inputs_(inputs),
        stores_(stores) {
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
    if (work_.lanes == 1 && work_.parts == 1)
      return s_.for_each(rows_.rows(), [&](const Code& row) { write_row(row); });
    const int side_by_side = kGroupThreads / work_.lanes;
    const std::int64_t groups = (rows_.rows() + side_by_side - 1) / side_by_side;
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
    // Threads beyond the last row have no elements, but must come to the barriers.
    const Code row = s_.index(group, " * ", side_by_side, " + ", slot_);
    is_live_ = s_.let("int", row, " < ", s_.word(rows_.rows()));
    write_row(s_.index(is_live_, " ? ", row, " : 0"));
  }

 private:
  // A value is known by its node if it is a member, and else by the input.
  using Values = NodeMap<Code>;

  bool is_per_row(const Tensor& node) const {
    return node->op == Op::Reduce || rows_.is_per_row(node);
  }
  bool is_stored_per_element(const Tensor& node) const {
    return stores_.contains(key(node)) && !is_per_row(node);
  }

  // The strides that a place has along the kept axes, and along the folded ones.
  std::pair<Shape, Shape> strides_of(const Place& place, bool per_row) const {
    const Shape all = squeezed_strides(place.layout);
    if (per_row) return {all, {}};
    return {rows_.kept(all), rows_.folded(all)};
  }

  // The places that the nodes of one kind read or write.
  std::vector<const Place*> places_used(bool per_row) const {
    std::vector<const Place*> places;
    for (const Tensor& node : region_) {
      for (const Tensor& input : node->inputs) {
        if (inputs_.contains(key(input)) && per_row == (is_per_row(node) && node->op != Op::Reduce))
          places.push_back(&inputs_.at(key(input)));
      }
      if (!stores_.contains(key(node)) || per_row != is_per_row(node)) continue;
      for (const Place& place : stores_.at(key(node))) places.push_back(&place);
    }
    return places;
  }

  void write_row(const Code& row) {
    std::vector<const Place*> places;
    std::vector<Shape> strides;
    for (const bool per_row : {false, true}) {
      for (const Place* place : places_used(per_row)) {
        places.push_back(place);
        // The stores of a kernel in parts are the parts' own, and in C order.
        const bool is_of_part = per_row && work_.parts > 1;
        strides.push_back(is_of_part ? graph::c_order_strides(rows_.kept(rows_.shape))
                                     : strides_of(*place, per_row).first);
      }
    }
    const Codes offsets = s_.offsets(row, rows_.kept(rows_.shape), strides);
    for (std::size_t i = 0; i < places.size(); ++i) row_offsets_[places[i]] = offsets[i];

    for (int pass = 0; pass < passes_; ++pass) {
      compute_per_row(pass);
      write_pass(pass);
    }
    compute_per_row(passes_);
    store_per_row();
  }

  Code operand(const Tensor& input, Values& values, const std::map<const Place*, Code>& offsets) {
    const auto outside = inputs_.find(key(input));
    if (outside == inputs_.end()) {
      const Tensor member = under_views(input);
      return (is_per_row(member) ? row_values_ : values).at(key(member));
    }
    Code& known = values[key(input)];
    if (known.empty())
      known =
          s_.let(type_of(input.dtype()), s_.load(outside->second, offsets.at(&outside->second)));
    return known;
  }

  void compute(const Tensor& node, Values& values, const std::map<const Place*, Code>& offsets) {
    Codes operands;
    for (const Tensor& input : node->inputs) operands.push_back(operand(input, values, offsets));
    values[key(node)] = s_.let(type_of(node.dtype()), formula(s_, *key(node), operands));
  }

  void compute_per_row(int pass) {
    for (const Tensor& node : region_) {
      if (is_per_row(node) && node->op != Op::Reduce && known_in_.at(key(node)) == pass)
        compute(node, row_values_, row_offsets_);
    }
  }

  void write_pass(int pass) {
    Tensors folds, stored;
    for (const Tensor& node : region_) {
      if (node->op == Op::Reduce && known_in_.at(key(node)) == pass + 1) folds.push_back(node);
      if (pass + 1 == passes_ && is_stored_per_element(node)) stored.push_back(node);
    }
    std::vector<RunningFold> running;
    for (const Tensor& fold : folds) {
      running.emplace_back(s_, fold->attributes.fold, fold.dtype(),
                           rows_.length() / (work_.parts * work_.lanes));
      row_values_[key(fold)] = running.back().total();
    }

    const std::map<const Place*, Code> offsets = open_pass();
    Values values;
    for (const Tensor& node : needed_for(graph::joined(folds, stored)))
      compute(node, values, offsets);
    for (std::size_t i = 0; i < folds.size(); ++i)
      running[i].take(operand(folds[i]->inputs[0], values, offsets));
    for (const Tensor& node : stored) {
      for (const Place& place : stores_.at(key(node)))
        s_.store(place, offsets.at(&place), values.at(key(node)));
    }
    if (rows_.folds()) s_.close();
    if (work_.lanes > 1 && !folds.empty()) fold_lanes(folds);
  }

  // Opens the loop over the thread's elements of the row. Gives where the current one is.
  std::map<const Place*, Code> open_pass() {
    if (!rows_.folds()) return row_offsets_;
    const Code length = s_.word(rows_.length());
    const Code i =
        s_.open_loop(work_.parts > 1 ? message(part_, " * ", work_.lanes, " + ", lane_) : lane_,
                     is_live_.empty() ? length : message("(", is_live_, " ? ", length, " : 0)"),
                     work_.parts > 1 ? s_.word(work_.parts * work_.lanes) : message(work_.lanes));
    const std::vector<const Place*> places = places_used(/*per_row=*/false);
    std::vector<Shape> strides;
    for (const Place* place : places) strides.push_back(strides_of(*place, false).second);
    const Codes along = s_.offsets(i, rows_.folded(rows_.shape), strides);
    std::map<const Place*, Code> offsets;
    for (std::size_t j = 0; j < places.size(); ++j)
      offsets[places[j]] = message(row_offsets_.at(places[j]), " + ", along[j]);
    return offsets;
  }

  // The members with a value for each element that the roots are, or are made of.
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

  // Leaves every lane with the whole row's results, in a fixed order.
  void fold_lanes(const Tensors& folds) {
    // Each round makes one of several neighbouring totals.
    for (int apart = 1; apart < work_.lanes; apart *= kWarp) {
      const int count = std::min(kWarp, work_.lanes / apart);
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
    // A place may be one that the row's other lanes have yet to read.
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
  // The first pass in which each member can be had.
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
  const RowWork work(rows);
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
    RegionWriter(source, region, work, inputs, own_stores).write();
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
    // Without the axes of length 1, there is room for that of the parts.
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
