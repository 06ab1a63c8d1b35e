#include "cpu/steps/chain.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "cpu/loops.h"
#include "cpu/steps/chain_step.h"
#include "cpu/steps/shuffle.h"
#include "graph/message.h"

namespace steppe::cpu {
namespace {

using graph::message;

// Moves the axis that is to give a tile's rows to the last position but one. That is the axis along
// which a transposed operand is contiguous or, if tiles would be tiny, the nearest much longer
// axis. Returns how many axes it was moved past.
int choose_rows(Shape& shape, std::vector<Shape>& strides) {
  if (shape.size() < 3) return 0;
  const std::size_t rows = shape.size() - 2;
  const auto take = [&](std::size_t axis) {
    const auto move = [&](Shape& values) {
      const auto first = values.begin() + static_cast<std::ptrdiff_t>(axis);
      std::rotate(first, first + 1, values.end() - 1);
    };
    move(shape);
    std::ranges::for_each(strides, move);
    return static_cast<int>(rows - axis);
  };
  const auto is_tiny = [&](std::size_t axis) {
    return shape[axis] * shape.back() < kTileElements / 8;
  };
  for (const Shape& each : strides) {
    const auto adjacent = static_cast<std::size_t>(std::ranges::find(each, 1) - each.begin());
    if (std::abs(each.back()) > 1 && adjacent <= rows && !is_tiny(adjacent)) return take(adjacent);
  }
  for (std::size_t axis = rows; is_tiny(rows) && axis-- > 0;) {
    if (shape[axis] > 2 * shape[rows]) return take(axis);
  }
  return 0;
}

}  // namespace

int Chain::input(const Place& place) {
  values_.push_back({place.dtype, place, Role::Input});
  return static_cast<int>(values_.size()) - 1;
}

int Chain::apply(std::string_view name, graph::TileLoop loop, std::vector<int> inputs, DType dtype,
                 std::optional<Place> place) {
  values_.push_back({dtype, std::move(place), Role::Computed});
  instructions_.push_back({name, loop, std::move(inputs), static_cast<int>(values_.size()) - 1});
  return instructions_.back().out;
}

int Chain::cast(int value, DType to) {
  const DType from = values_[value].dtype;
  if (from == to) return value;
  if (kernels().cast(from, to) == nullptr) return cast(cast(value, DType::Float32), to);
  return apply("cast", cast_loop(from, to), {value}, to, std::nullopt);
}

bool Chain::place_newest(int value, const Place& place) {
  if (value + 1 != values_.size() || values_[value].place) return false;
  values_[value].place = place;
  return true;
}

void Chain::sum(int value, const std::vector<int>& axes, const Sink& total) {
  const DType dtype = values_[value].dtype;
  if (values_[value].role == Role::Input) {
    value = apply("copy", cast_loop(dtype, dtype), {value}, dtype, std::nullopt);
  }
  Place spread = total.place;
  spread.layout.shape = shape_;
  for (const int axis : axes) spread.layout.strides[axis] = 0;
  apply("sum", nullptr, {value}, dtype, std::move(spread));
  values_.back().role = total.accumulates() ? Role::AddedSum : Role::Sum;
}

// A small operand that is broadcast along a short last axis, but not along the axis before it,
// would stop those two axes from merging. So it is first expanded along the last axis. The bounds
// are estimates.
void Chain::spread_small_inputs(Builder& builder) {
  constexpr std::int64_t kShortAxis = 32;
  constexpr std::int64_t kLeastRepeats = 32;
  if (shape_.size() < 3 || shape_.back() == 1 || shape_.back() >= kShortAxis) return;
  for (Value& value : values_) {
    if (value.role != Role::Input || !value.place) continue;
    Place distinct = *value.place;
    const Shape& strides = distinct.layout.strides;
    if (strides.back() != 0 || strides.end()[-2] == 0 || shape_.end()[-2] == 1) continue;
    for (std::size_t axis = 0; axis + 1 < shape_.size(); ++axis) {
      if (strides[axis] == 0) distinct.layout.shape[axis] = 1;
    }
    if (element_count(distinct.shape()) * kLeastRepeats > element_count(shape_)) continue;
    Place spread = in_c_order(builder, distinct);
    spread.layout.shape = shape_;
    for (std::size_t axis = 0; axis + 1 < shape_.size(); ++axis) {
      if (strides[axis] == 0) spread.layout.strides[axis] = 0;
    }
    value.place = std::move(spread);
  }
}

// If the last axes are tiny and do not merge, a tile would be a few columns of distant rows. It is
// much faster to put the operands in C order first, by shuffles. The same holds if one strided
// operand would force all the others to be staged in tiles.
void Chain::flatten_tiny_items(Builder& builder) {
  constexpr std::int64_t kTinyAxis = 8;
  const auto is_dense_or_read = [](const Value& value) {
    return !value.place || value.place->is_dense() ||
           (value.role == Role::Input && size_of(value.dtype) >= 4);
  };
  const bool copies = instructions_.size() == 1 && instructions_[0].inputs.size() == 1;
  const auto is_in_the_way = [](const Value& value) {
    return value.place && !value.place->is_dense() && value.place->layout.distinct_elements() > 1;
  };
  if (shape_.size() < 3 || copies || !std::ranges::all_of(values_, is_dense_or_read)) return;
  const bool has_one_obstacle = std::ranges::count_if(values_, is_in_the_way) == 1;
  if (shape_.back() >= kTinyAxis && !has_one_obstacle) return;
  Chain merged = *this;
  merged.merge_axes();
  if (merged.inner_axes_ == 0 ||
      (merged.shape_.back() >= kTinyAxis && !(has_one_obstacle && has_ragged_rows(merged.shape_))))
    return;
  for (Value& value : values_) {
    if (value.role == Role::Input && value.place && value.place->layout.distinct_elements() > 1)
      value.place = in_c_order(builder, *value.place);
  }
}

// Merges as many axes as all places allow, leaving at least two. The outputs' columns end up
// adjacent.
void Chain::merge_axes() {
  std::vector<Place*> places;
  for (Value& value : values_) {
    if (value.place) places.push_back(&*value.place);
  }
  const auto is_output = [](const Value& value) { return value.is_output(); };
  // Sums are taken in C order, in which their own columns are adjacent or broadcast.
  const Shape leading =
      std::any_of(values_.begin(), values_.end(), [](const Value& value) { return value.is_sum(); })
          ? graph::c_order_strides(shape_)
          : std::find_if(values_.begin(), values_.end(), is_output)->place.value().layout.strides;
  std::vector<int> order;
  for (int axis = 0; axis < shape_.size(); ++axis) {
    if (shape_[axis] > 1) order.push_back(axis);
  }
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return std::abs(leading[a]) > std::abs(leading[b]); });

  Shape shape;
  std::vector<Shape> strides(places.size());
  for (const int axis : order) {
    bool joins = !shape.empty();
    for (std::size_t i = 0; joins && i < places.size(); ++i) {
      joins = strides[i].back() == places[i]->layout.strides[axis] * shape_[axis];
    }
    if (!joins) shape.push_back(1);
    shape.back() *= shape_[axis];
    for (std::size_t i = 0; i < places.size(); ++i) {
      strides[i].resize(shape.size());
      strides[i].back() = places[i]->layout.strides[axis];
    }
  }
  inner_axes_ = choose_rows(shape, strides);
  for (std::size_t i = 0; i < places.size(); ++i) {
    places[i]->layout.shape = shape;
    places[i]->layout.strides = std::move(strides[i]);
  }

  const auto insert_unit_axis = [&](std::size_t position, std::int64_t stride) {
    const auto at = static_cast<std::ptrdiff_t>(position);
    shape.insert(shape.begin() + at, 1);
    for (Place* place : places) {
      place->layout.shape = shape;
      place->layout.strides.insert(place->layout.strides.begin() + at, stride);
    }
  };
  const auto has_gaps = [](const Value& value) {
    return value.is_output() && value.place->layout.strides.back() != 1;
  };
  if (shape.empty() || std::any_of(values_.begin(), values_.end(), has_gaps)) {
    insert_unit_axis(shape.size(), 1);
    inner_axes_ = 0;
  }
  if (shape.size() == 1) insert_unit_axis(0, 0);
  shape_ = shape;
}

// Vector loops need columns that are adjacent or broadcast, and are fastest if a tile is one long
// row. Operands that prevent this are first copied to a temporary tile, and such results are copied
// from one afterwards.
void Chain::stage_in_tiles() {
  const std::int64_t short_row_bytes = 4 * kernels().fold32.lanes * size_of(DType::Float32);
  const bool is_ragged = has_ragged_rows(shape_);
  const auto needs_a_tile = [&](const Value& value) {
    if (!value.place || value.is_sum()) return false;
    const std::int64_t row = value.place->strides().end()[-2],
                       column = value.place->strides().back();
    if (column == 1) return is_ragged && row != shape_.back() && !repeats_a_row(*value.place);
    const bool is_short =
        size_of(value.dtype) >= 4 && shape_.back() * size_of(value.dtype) < short_row_bytes;
    return column != 0 || (row != 0 && (is_ragged || is_short));
  };
  const auto copy = [&](int value, std::optional<Place> to) {
    const DType dtype = values_[value].dtype;
    return apply("copy", cast_loop(dtype, dtype), {value}, dtype, std::move(to));
  };
  std::map<int, int> gathered;
  for (Instruction& instruction : std::exchange(instructions_, {})) {
    const int out = instruction.out;
    const bool copies = instruction.loop == cast_loop(values_[out].dtype, values_[out].dtype);
    for (int& input : instruction.inputs) {
      if (!copies && !gathered.contains(input) && needs_a_tile(values_[input]))
        gathered[input] = copy(input, std::nullopt);
      if (gathered.contains(input)) input = gathered[input];
    }
    instructions_.push_back(std::move(instruction));
    if (!copies && needs_a_tile(values_[out]))
      copy(out, std::exchange(values_[out].place, std::nullopt));
  }
}

std::string Chain::describe() const {
  std::string inputs;
  std::string outputs;
  std::string ops;
  for (const Value& value : values_) {
    if (value.place)
      (value.role == Role::Input ? inputs : outputs) += message(" b", value.place->buffer);
  }
  for (const Instruction& instruction : instructions_) {
    ops += message(ops.empty() ? "" : " ", instruction.name);
  }
  return message("map ", shape_, inputs, " ->", outputs, " {", ops, "}");
}

void Chain::emit(Builder& builder) {
  if (element_count(shape_) == 0) return;
  spread_small_inputs(builder);
  flatten_tiny_items(builder);
  merge_axes();
  stage_in_tiles();
  builder.count_elements(element_count(shape_) * static_cast<std::int64_t>(instructions_.size()));
  emit_chain_step(builder, shape_, inner_axes_, values_, instructions_, describe());
}

void emit_copy(Builder& builder, const Place& from, const Place& to) {
  const Copy copies[] = {{from, to}};
  if (emit_shuffle(builder, copies)) return;
  Chain chain(to.shape());
  chain.apply("copy", cast_loop(to.dtype, to.dtype), {chain.input(from)}, to.dtype, to);
  chain.emit(builder);
}

Place as_dtype(Builder& builder, const Place& from, DType dtype) {
  if (from.dtype == dtype) return from;
  Place to = builder.allocate({dtype, from.shape()});
  Chain chain(to.shape());
  chain.place_newest(chain.cast(chain.input(from), dtype), to);
  chain.emit(builder);
  return to;
}

void emit_add(Builder& builder, const Place& term, const Place& total) {
  Chain chain(total.shape());
  const DType dtype = dtype_of_loop(graph::Op::Add, total.dtype);
  const int sum =
      chain.apply("add", elementwise_loop(graph::Op::Add, dtype),
                  {chain.cast(chain.input(total), dtype), chain.cast(chain.input(term), dtype)},
                  dtype, std::nullopt);
  chain.place_newest(chain.cast(sum, total.dtype), total);
  chain.emit(builder);
}

}  // namespace steppe::cpu
