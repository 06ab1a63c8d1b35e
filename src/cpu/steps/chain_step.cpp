#include "cpu/steps/chain_step.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "cpu/loops.h"
#include "cpu/sharing.h"
#include "cpu/steps/chain_passes.h"
#include "cpu/steps/scalar_step.h"
#include "cpu/steps/tile_sum.h"
#include "cpu/steps/tiling.h"
#include "graph/traverse.h"
#include "system/machine.h"

namespace steppe::cpu {
namespace {

using ChainValues = std::vector<Chain::Value>;

// These thresholds are estimates. A chain this long probably finds its operands outside the core's
// own caches.
constexpr std::int64_t kElementsToPrefetch = 24 * kTileElements;
// Starting a row this short costs about as much as computing it.
constexpr std::int64_t kShortRow = 128;
// A row this short costs several times as much for each element.
constexpr std::int64_t kVeryShortRow = 16;
// How many tiles add to an element of a running sum before that is flushed.
constexpr std::int64_t kTilesPerFlush = 64;
constexpr std::int64_t kTermsAShare = 256;

bool is_transposed(const Chain::Value& value) {
  return value.place && std::abs(value.place->strides().back()) > 1 &&
         value.place->strides().end()[-2] == 1;
}

class ChainStep final : public Step {
 public:
  ChainStep(Builder& builder, const Shape& shape, int inner, const ChainValues& values,
            const std::vector<Chain::Instruction>& instructions)
      : tiling_(shape, std::ranges::any_of(values, is_transposed), inner),
        tiles_per_flush_(tiling_.tiles),
        value_count_(std::ssize(values)),
        scratch_bytes_(ceil_div(2 * value_count_ * sizeof(std::byte*), kCacheLine) * kCacheLine) {
    const double work = static_cast<double>(element_count(shape) * (instructions.size() + 1));
    sharing_ = {builder, work / system::rates().cheap_elements, tiling_.tiles};
    // Each partial sum is written and read once more. If that is not negligible beside the terms,
    // there is only one for each thread.
    for (const Chain::Value& value : values) {
      if (value.is_sum() &&
          kTermsAShare * sharing_.tiles * value.place->layout.distinct_elements() >
              element_count(shape))
        sharing_.tiles = sharing_.threads;
    }
    pitches_.assign(values.size(), {tiling_.tile_columns, 1});
    for (int i = 0; i < values.size(); ++i) {
      if (values[i].place) add_place(builder, values[i], i);
    }
    const std::vector<TilePass> passes = tile_passes_of(values, in_tile(), instructions);
    place_temporaries(values, passes);
    builder.need_scratch(scratch_bytes_);
    calls_.reserve(passes.size());
    for (const TilePass& pass : passes) add_call(values, pass);
    if (element_count(shape) >= kElementsToPrefetch && calls_.size() > 1) plan_prefetches(values);
    streams_.shrink_to_fit();
    byte_strides_.shrink_to_fit();
    temporaries_.shrink_to_fit();
  }

  int parts() const { return sharing_.threads; }

  void run(const Frame& frame) const override {
    sharing_.run([&](int share, int seat) { run_share(frame, frame.scratch(seat), share); });
    for (const TileSum& sum : sums_) sum.finish(frame);
  }

 private:
  // A value in memory, or one of `sums_`.
  struct Stream {
    int value;
    int sum;
    Operand start;
  };
  struct Temporary {
    int value;
    std::int64_t offset;
  };
  // A short row that is the same for every tile. It is expanded to a whole tile once, so that loops
  // can treat the tile as one row.
  struct RepeatedRow {
    Operand row;
    std::int64_t offset;
    graph::TileLoop copy;
  };
  // Cache lines of a stream's next tile.
  struct Prefetch {
    int stream;
    int lines;
    std::int64_t offset;
  };
  struct FusedOperand {
    int value;
    std::int64_t row_bytes;
  };
  struct Call {
    graph::TileLoop loop;
    int out;
    int in[graph::kMaxTileInputs];
    // For a generated loop, these two replace `loop`, `out` and `in`.
    std::shared_ptr<const jit::FusedLoop> fused;
    std::vector<FusedOperand> operands;
    int sum = -1;
    // How many entries of `prefetches_` belong to this call. They follow those of the previous
    // call.
    std::uint16_t prefetches = 0;
    // Whether each operand's rows are contiguous, so that a tile of full width is one long row.
    bool flat;
  };
  // A value's strides within a tile, in elements.
  struct Pitch {
    std::int64_t row, column;
  };

  std::int64_t room_for_a_tile(DType dtype) {
    const std::int64_t lines =
        ceil_div(tiling_.tile_rows * tiling_.tile_columns * size_of(dtype), kCacheLine);
    return std::exchange(scratch_bytes_, scratch_bytes_ + (lines + 1) * kCacheLine);
  }

  void add_place(Builder& builder, const Chain::Value& value, int number) {
    const Place& place = value.place.value();
    Shape strides = place.layout.strides;
    if (value.role == Chain::Role::Input && repeats_a_row(place) &&
        tiling_.columns == tiling_.tile_columns &&
        (has_ragged_rows(place.shape()) ||
         (tiling_.columns <= kShortRow && tiling_.tiles >= 4 * sharing_.tiles))) {
      temporaries_.push_back({number, room_for_a_tile(value.dtype)});
      repeated_rows_.push_back(
          {builder.use(place), temporaries_.back().offset, cast_loop(value.dtype, value.dtype)});
      return;
    }
    const Pitch seen = pitches_[number] = {strides.end()[-2], strides.back()};
    for (std::int64_t& stride : strides) stride *= size_of(value.dtype);
    streams_.push_back({number, -1, builder.use(place)});
    if (tiling_.tiles > 1)
      byte_strides_.insert(byte_strides_.end(), strides.begin(), strides.end());
    if (!value.is_sum()) return;
    streams_.back().sum = static_cast<int>(sums_.size());
    const TileSum& sum = sums_.emplace_back(builder, value, sharing_.tiles, scratch_bytes_);
    const std::int64_t in_a_tile =
        (seen.row != 0 ? tiling_.tile_rows : 1) * (seen.column != 0 ? tiling_.tile_columns : 1);
    const std::int64_t tiles_across = ceil_div(sum.elements(), in_a_tile);
    // For a very long sum, the running sum and the total should take equally many additions.
    const auto even = static_cast<std::int64_t>(std::sqrt(tiling_.tiles / tiles_across));
    tiles_per_flush_ = std::min(tiles_per_flush_, std::max(kTilesPerFlush, even) * tiles_across);
  }

  bool is_flat(int value) const {
    return pitches_[value].row == pitches_[value].column * tiling_.tile_columns;
  }

  std::vector<InTile> in_tile() const {
    const bool has_short_rows = tiling_.tile_rows > 1 && tiling_.columns < kVeryShortRow;
    std::vector<InTile> found;
    for (int i = 0; i < value_count_; ++i)
      found.push_back({pitches_[i].column, has_short_rows && !is_flat(i)});
    return found;
  }

  void place_temporaries(const ChainValues& values, const std::vector<TilePass>& passes) {
    std::vector<std::size_t> last_use(values.size());
    for (std::size_t i = 0; i < passes.size(); ++i) {
      for (const int input : passes[i].inputs) last_use[input] = i;
    }
    Shape offsets(values.size(), -1);
    std::map<DType, Shape> unused;
    for (std::size_t i = 0; i < passes.size(); ++i) {
      const auto release_inputs = [&] {
        for (const int input : passes[i].inputs) {
          if (last_use[input] != i || offsets[input] < 0) continue;
          unused[values[input].dtype].push_back(std::exchange(offsets[input], -1));
        }
      };
      // A generated loop may read an input again after it has written an output.
      if (passes[i].fused == nullptr) release_inputs();
      for (const int out : passes[i].outputs) {
        if (values[out].place) continue;
        Shape& spare = unused[values[out].dtype];
        if (spare.empty()) spare.push_back(room_for_a_tile(values[out].dtype));
        offsets[out] = spare.back();
        spare.pop_back();
        temporaries_.push_back({out, offsets[out]});
      }
      release_inputs();
    }
  }

  void add_call(const ChainValues& values, const TilePass& pass) {
    Call call{.loop = pass.loop, .fused = pass.fused, .flat = true};
    for (const int value : graph::joined(pass.inputs, pass.outputs)) {
      call.flat = call.flat && is_flat(value);
      if (call.fused != nullptr)
        call.operands.push_back({value, pitches_[value].row * size_of(values[value].dtype)});
    }
    if (call.fused == nullptr) {
      call.out = pass.outputs[0];
      std::ranges::copy(pass.inputs, call.in);
      // Streams are in the order of their values.
      const auto stream = std::ranges::lower_bound(streams_, call.out, {}, &Stream::value);
      if (stream != streams_.end() && stream->value == call.out) call.sum = stream->sum;
    }
    calls_.push_back(std::move(call));
  }

  // Only a tile's first loops read memory, and only its last loops write it, so memory traffic and
  // arithmetic would alternate. To overlap them, each loop prefetches an equal share of the next
  // tile.
  void plan_prefetches(const ChainValues& values) {
    std::vector<std::pair<int, std::int64_t>> lines;
    for (int i = 0; i < streams_.size(); ++i) {
      const Stream& stream = streams_[i];
      const Pitch pitch = pitches_[stream.value];
      const std::int64_t size = size_of(values[stream.value].dtype);
      if (stream.sum >= 0 || pitch.column != 1 || (tiling_.rows > 1 && pitch.row == 0)) continue;
      const std::int64_t runs = pitch.row == tiling_.tile_columns ? 1 : tiling_.tile_rows;
      for (std::int64_t run = 0; run < runs; ++run) {
        for (std::int64_t at = 0; at < tiling_.tile_rows / runs * tiling_.tile_columns * size;
             at += kCacheLine) {
          lines.emplace_back(i, run * pitch.row * size + at);
        }
      }
    }
    for (std::size_t i = 0; i < lines.size(); ++i) {
      const auto [stream, at] = lines[i];
      Call& call = calls_[i * calls_.size() / lines.size()];
      if (call.prefetches == 0 || lines[i - 1] != std::pair(stream, at - kCacheLine)) {
        prefetches_.push_back({stream, 0, at});
        ++call.prefetches;
      }
      ++prefetches_.back().lines;
    }
  }

  // The scratch starts with each value's address in this tile, and each stream's address in the
  // next tile.
  void run_share(const Frame& frame, std::byte* scratch, int share) const {
    const runtime::Range tiles = runtime::share_of(tiling_.tiles, share, sharing_.tiles);
    auto** const addresses = reinterpret_cast<std::byte**>(scratch);
    std::byte** const next = addresses + value_count_;
    for (const Temporary& temporary : temporaries_)
      addresses[temporary.value] = scratch + temporary.offset;
    for (const RepeatedRow& repeated : repeated_rows_) {
      repeated.copy({.rows = tiling_.tile_rows,
                     .columns = tiling_.columns,
                     .out = scratch + repeated.offset,
                     .out_row_stride = tiling_.columns,
                     .in = {{frame[repeated.row], 0, 1}}});
    }

    Tiling::Position position(tiling_, tiles.begin);
    const auto locate = [&] {
      for (std::size_t i = 0; i < streams_.size(); ++i) {
        const Stream& stream = streams_[i];
        std::byte* const start =
            stream.sum < 0 ? frame[stream.start] : sums_[stream.sum].running(scratch);
        next[i] = tiling_.tiles == 1
                      ? start
                      : start + position.offset(&byte_strides_[i * (tiling_.outer.size() + 2)]);
      }
    };
    locate();
    for (std::int64_t first = tiles.begin; first < tiles.end; first += tiles_per_flush_) {
      for (const TileSum& sum : sums_) sum.start(scratch);
      for (std::int64_t tile = first; tile < std::min(tiles.end, first + tiles_per_flush_);
           ++tile) {
        for (std::size_t i = 0; i < streams_.size(); ++i) addresses[streams_[i].value] = next[i];
        const std::int64_t rows = position.rows();
        const std::int64_t columns = position.columns();
        if (tile + 1 < tiles.end) {
          position.advance();
          locate();
        }
        run_tile(addresses, next, rows, columns);
      }
      for (const TileSum& sum : sums_) sum.flush(frame, scratch, share, first == tiles.begin);
    }
  }

  void run_tile(std::byte* const* addresses, std::byte* const* next, std::int64_t rows,
                std::int64_t columns) const {
    const Prefetch* prefetch = prefetches_.data();
    for (const Call& call : calls_) {
      for (int left = call.prefetches; left > 0; --left, ++prefetch) {
        const std::byte* const start = next[prefetch->stream] + prefetch->offset;
        for (int i = 0; i < prefetch->lines; ++i) __builtin_prefetch(start + i * kCacheLine, 0, 2);
      }
      const bool flat = call.flat && columns == tiling_.tile_columns;
      if (call.fused != nullptr) {
        jit::Operand operands[jit::kMostOperands];
        jit::Operand* operand = operands;
        for (const FusedOperand& each : call.operands)
          *operand++ = {addresses[each.value], each.row_bytes};
        call.fused->run(operands, flat ? 1 : rows, flat ? rows * columns : columns);
        continue;
      }
      const auto input = [&](int i) -> graph::Tile::Input {
        return {addresses[call.in[i]], pitches_[call.in[i]].row, pitches_[call.in[i]].column};
      };
      const graph::Tile tile{flat ? 1 : rows,
                             flat ? rows * columns : columns,
                             addresses[call.out],
                             pitches_[call.out].row,
                             {input(0), input(1), input(2)}};
      call.sum < 0 ? call.loop(tile) : sums_[call.sum].take(tile);
    }
  }

  Tiling tiling_;
  std::int64_t tiles_per_flush_, value_count_, scratch_bytes_;
  Sharing sharing_;
  std::vector<Stream> streams_;
  // The strides of each stream along each axis. Empty if there is only one tile.
  Shape byte_strides_;
  std::vector<Temporary> temporaries_;
  std::vector<RepeatedRow> repeated_rows_;
  std::vector<TileSum> sums_;
  std::vector<Call> calls_;
  std::vector<Prefetch> prefetches_;
  std::vector<Pitch> pitches_;
};

}  // namespace

bool has_ragged_rows(const Shape& shape) {
  constexpr std::int64_t kLeastRows = 8;
  const std::int64_t lanes = kernels().fold32.lanes;
  return shape.end()[-2] >= kLeastRows && shape.back() < 2 * lanes && shape.back() != lanes;
}

bool repeats_a_row(const Place& place) {
  const Shape& strides = place.strides();
  return strides.back() == 1 && std::count(strides.begin(), strides.end(), 0) + 1 == strides.size();
}

void emit_chain_step(Builder& builder, const Shape& shape, int inner, const ChainValues& values,
                     const std::vector<Chain::Instruction>& instructions, const std::string& text) {
  if (is_scalar_chain(shape, values))
    return builder.emit(scalar_step(builder, values, instructions), text);
  auto step = std::make_unique<ChainStep>(builder, shape, inner, values, instructions);
  const std::string note = threads_note(step->parts());
  builder.emit(std::move(step), text + note);
}

}  // namespace steppe::cpu
