#include "cpu/steps/chain.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "cpu/loops.h"
#include "graph/message.h"
#include "graph/primitives/elementwise.h"
#include "runtime/thread_pool.h"

namespace steppe::cpu {
namespace {

using graph::message;

// Enough to hide a loop's start, and few enough that a chain's live values fit in L1.
constexpr std::int64_t kTileElements = 1024;
constexpr double kResultsPerCycle = 8;

std::int64_t rounded_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

// A tile that would be tiny takes its rows from the nearest axis that is much longer.
void lengthen_tiny_tiles(Shape& shape, std::vector<Shape>& strides) {
  if (shape.size() < 3 || shape.end()[-2] * shape.back() >= kTileElements / 8) return;
  const std::size_t rows = shape.size() - 2;
  for (std::size_t axis = rows; axis-- > 0;) {
    if (shape[axis] <= 2 * shape[rows]) continue;
    std::swap(shape[axis], shape[rows]);
    for (Shape& each : strides) std::swap(each[axis], each[rows]);
    return;
  }
}

// The chain's shape is (outer axes..., rows, columns).
class ChainStep final : public Step {
 public:
  ChainStep(Builder& builder, const Shape& shape, const std::vector<Chain::Value>& values,
            const std::vector<Chain::Instruction>& instructions)
      : outer_(shape.begin(), shape.end() - 2),
        rows_(shape[shape.size() - 2]),
        columns_(shape.back()),
        tile_columns_(std::min(columns_, kTileElements)),
        tile_rows_(rounded_up(rows_, rounded_up(rows_, kTileElements / tile_columns_))),
        column_tiles_(rounded_up(columns_, tile_columns_)),
        row_tiles_(rounded_up(rows_, tile_rows_)),
        tiles_(element_count(outer_) * row_tiles_ * column_tiles_) {
    const double work = static_cast<double>(element_count(shape) * (instructions.size() + 1));
    parts_ = static_cast<int>(
        std::min<std::int64_t>(builder.parts_for(work / kResultsPerCycle), tiles_));
    for (int i = 0; i < values.size(); ++i) {
      if (!values[i].place) continue;
      Shape strides = values[i].place->layout.strides;
      for (std::int64_t& stride : strides) stride *= size_of(values[i].dtype);
      streams_.push_back({i, builder.use(*values[i].place), std::move(strides)});
    }
    builder.need_scratch(place_temporaries(values, instructions));
    for (const Chain::Instruction& instruction : instructions) add_call(values, instruction);
  }

  int parts() const { return parts_; }

  void run(const Frame& frame) const override {
    runtime::parallel(parts_, [&](int part) {
      run_tiles(frame, frame.scratch(part), runtime::share_of(tiles_, part, parts_));
    });
  }

 private:
  // A value in memory.
  struct Stream {
    int value;
    Operand start;
    Shape byte_strides;
  };
  struct Temporary {
    int value;
    std::int64_t offset;
  };
  struct Call {
    graph::TileLoop loop;
    graph::Tile tile;
    int out;
    int in[graph::kMaxTileInputs];
    // Whether each operand's rows follow one another, so that a tile is one long row.
    bool flat;
  };

  // The scratch holds each value's address, and then the temporaries. Returns its size.
  std::int64_t place_temporaries(const std::vector<Chain::Value>& values,
                                 const std::vector<Chain::Instruction>& instructions) {
    std::vector<std::size_t> last_use(values.size());
    for (std::size_t i = 0; i < instructions.size(); ++i) {
      for (const int input : instructions[i].inputs) last_use[input] = i;
    }
    const auto lines = [](std::int64_t bytes) { return rounded_up(bytes, 64) * 64; };
    std::int64_t end = lines(static_cast<std::int64_t>(values.size() * sizeof(std::byte*)));
    Shape offsets(values.size(), -1);
    std::map<DType, Shape> unused;
    for (std::size_t i = 0; i < instructions.size(); ++i) {
      for (const int input : instructions[i].inputs) {
        if (last_use[input] != i || offsets[input] < 0) continue;
        unused[values[input].dtype].push_back(std::exchange(offsets[input], -1));
      }
      const int out = instructions[i].out;
      if (values[out].place) continue;
      Shape& spare = unused[values[out].dtype];
      if (spare.empty()) {
        spare.push_back(end);
        end += lines(tile_rows_ * tile_columns_ * size_of(values[out].dtype)) + 64;
      }
      offsets[out] = spare.back();
      spare.pop_back();
      temporaries_.push_back({out, offsets[out]});
    }
    return end;
  }

  void add_call(const std::vector<Chain::Value>& values, const Chain::Instruction& instruction) {
    Call call{instruction.loop, {}, instruction.out, {}, columns_ == tile_columns_};
    const auto strides_of = [&](int value) -> graph::Tile::Input {
      if (!values[value].place) return {nullptr, tile_columns_, 1};
      const Shape& strides = values[value].place->layout.strides;
      const graph::Tile::Input found{nullptr, strides[strides.size() - 2], strides.back()};
      call.flat = call.flat && found.row_stride == found.column_stride * columns_;
      return found;
    };
    call.tile.out_row_stride = strides_of(instruction.out).row_stride;
    for (std::size_t i = 0; i < instruction.inputs.size(); ++i) {
      call.in[i] = instruction.inputs[i];
      call.tile.in[i] = strides_of(instruction.inputs[i]);
    }
    calls_.push_back(call);
  }

  void run_tiles(const Frame& frame, std::byte* scratch, runtime::Range tiles) const {
    auto** const addresses = reinterpret_cast<std::byte**>(scratch);
    for (const Temporary& temporary : temporaries_)
      addresses[temporary.value] = scratch + temporary.offset;

    // The first element of the tile, as an index into the shape.
    const int row_axis = static_cast<int>(outer_.size());
    std::int64_t index[kMaxRank + 2] = {};
    std::int64_t& row = index[row_axis];
    std::int64_t& column = index[row_axis + 1];
    if (std::int64_t rest = tiles.begin; rest != 0) {
      column = rest % column_tiles_ * tile_columns_;
      rest /= column_tiles_;
      row = rest % row_tiles_ * tile_rows_;
      rest /= row_tiles_;
      for (int axis = row_axis; axis-- > 0; rest /= outer_[axis]) index[axis] = rest % outer_[axis];
    }

    for (std::int64_t left = tiles.size(); left > 0; --left) {
      for (const Stream& stream : streams_) {
        std::byte* address = frame[stream.start];
        for (int axis = 0; axis < row_axis + 2; ++axis)
          address += index[axis] * stream.byte_strides[axis];
        addresses[stream.value] = address;
      }
      run_tile(addresses, std::min(tile_rows_, rows_ - row),
               std::min(tile_columns_, columns_ - column));
      if ((column += tile_columns_) < columns_) continue;
      column = 0;
      if ((row += tile_rows_) < rows_) continue;
      row = 0;
      for (int axis = row_axis; axis-- > 0 && ++index[axis] == outer_[axis];) index[axis] = 0;
    }
  }

  void run_tile(std::byte* const* addresses, std::int64_t rows, std::int64_t columns) const {
    for (const Call& call : calls_) {
      graph::Tile tile = call.tile;
      tile.rows = call.flat ? 1 : rows;
      tile.columns = call.flat ? rows * columns : columns;
      tile.out = addresses[call.out];
      for (int i = 0; i < graph::kMaxTileInputs; ++i) tile.in[i].data = addresses[call.in[i]];
      call.loop(tile);
    }
  }

  Shape outer_;
  std::int64_t rows_, columns_, tile_columns_, tile_rows_, column_tiles_, row_tiles_, tiles_;
  int parts_ = 1;
  std::vector<Stream> streams_;
  std::vector<Temporary> temporaries_;
  std::vector<Call> calls_;
};

}  // namespace

int Chain::input(const Place& place) {
  values_.push_back({place.dtype, place, true});
  return static_cast<int>(values_.size()) - 1;
}

int Chain::apply(std::string_view name, graph::TileLoop loop, std::vector<int> inputs, DType dtype,
                 std::optional<Place> place) {
  values_.push_back({dtype, std::move(place), false});
  instructions_.push_back({name, loop, std::move(inputs), static_cast<int>(values_.size()) - 1});
  return instructions_.back().out;
}

bool Chain::place_newest(int value, const Place& place) {
  if (value + 1 != values_.size() || values_[value].place) return false;
  values_[value].place = place;
  return true;
}

// Leaves as few axes as every place allows, but at least two, with the outputs' columns adjacent.
void Chain::merge_axes() {
  std::vector<Place*> places;
  for (Value& value : values_) {
    if (value.place) places.push_back(&*value.place);
  }
  const auto is_output = [](const Value& value) { return value.place && !value.is_input; };
  const Shape leading =
      std::find_if(values_.begin(), values_.end(), is_output)->place.value().layout.strides;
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
  lengthen_tiny_tiles(shape, strides);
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
    return !value.is_input && value.place && value.place->layout.strides.back() != 1;
  };
  if (shape.empty() || std::any_of(values_.begin(), values_.end(), has_gaps)) {
    insert_unit_axis(shape.size(), 1);
  }
  if (shape.size() == 1) insert_unit_axis(0, 0);
  shape_ = shape;
}

// Vector loops take columns that are adjacent or repeated. Others are copied to a tile first.
void Chain::gather_strided_inputs() {
  std::map<int, int> gathered;
  for (Instruction& instruction : std::exchange(instructions_, {})) {
    for (int& input : instruction.inputs) {
      const std::optional<Place>& place = values_[input].place;
      if (!place || place->layout.strides.back() == 0 || place->layout.strides.back() == 1)
        continue;
      const DType dtype = place->dtype;
      if (!gathered.contains(input)) {
        gathered[input] =
            apply("copy", graph::plain_cast(dtype, dtype), {input}, dtype, std::nullopt);
      }
      input = gathered[input];
    }
    instructions_.push_back(std::move(instruction));
  }
}

std::string Chain::describe() const {
  std::string inputs;
  std::string outputs;
  std::string ops;
  for (const Value& value : values_) {
    if (value.place) (value.is_input ? inputs : outputs) += message(" b", value.place->buffer);
  }
  for (const Instruction& instruction : instructions_) {
    ops += message(ops.empty() ? "" : " ", instruction.name);
  }
  return message("map ", shape_, inputs, " ->", outputs, " {", ops, "}");
}

void Chain::emit(Builder& builder) {
  if (element_count(shape_) == 0) return;
  merge_axes();
  gather_strided_inputs();
  builder.work().elements +=
      element_count(shape_) * static_cast<std::int64_t>(instructions_.size());
  auto step = std::make_unique<ChainStep>(builder, shape_, values_, instructions_);
  const std::string text = describe() + threads_note(step->parts());
  builder.emit(std::move(step), text);
}

void emit_copy(Builder& builder, const Place& from, const Place& to) {
  Chain chain(to.shape());
  chain.apply("copy", cast_loop(to.dtype, to.dtype), {chain.input(from)}, to.dtype, to);
  chain.emit(builder);
}

void emit_add(Builder& builder, const Place& term, const Place& total) {
  Chain chain(total.shape());
  chain.apply("add", elementwise_loop(graph::Op::Add, total.dtype),
              {chain.input(total), chain.input(term)}, total.dtype, total);
  chain.emit(builder);
}

void emit_zeros(Builder& builder, const Place& to) {
  const Place zero = builder.constant(to.dtype, 0);
  emit_copy(builder, zero.with({to.shape(), Shape(to.shape().size(), 0)}), to);
}

Place in_c_order(Builder& builder, const Place& place) {
  if (place.layout.is_c_order()) return place;
  Place copy = builder.allocate(place.spec());
  emit_copy(builder, place, copy);
  return copy;
}

}  // namespace steppe::cpu
