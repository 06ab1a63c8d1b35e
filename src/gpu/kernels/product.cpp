// Matrix products: by the driver's library, or by a tiled kernel that takes any dtype and strides.
// With windows for an operand, that kernel is a convolution that copies nothing.
#include <algorithm>
#include <array>
#include <limits>

#include "gpu/kernels/formulas.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/running_fold.h"
#include "graph/primitives/dot.h"
#include "graph/primitives/windows.h"

namespace steppe::gpu {
namespace {

using graph::DotAxes;
using graph::message;
using graph::Op;

// A group makes a square tile. Its threads form a square too, and each makes kShare x kShare of it.
constexpr int kSide = 16;
constexpr int kShare = 4;
constexpr int kTile = kSide * kShare;
constexpr int kPitch = kTile + 1;
static_assert(kSide * kSide == kGroupThreads);
// A thread with more depth than this moves its sums into totals now and then, in as many registers.
constexpr std::int64_t kLongestRun = 4 * kMostAdditions;

std::int64_t tiles_in(std::int64_t length) { return (length + kTile - 1) / kTile; }

// The place as `batch` matrices, if the library can take it as it is.
std::optional<MatrixLayout> as_matrices(const Place& place, std::int64_t batch, std::int64_t rows,
                                        std::int64_t columns) {
  const auto flat = place.layout.reshaped({batch, rows, columns});
  if (place.kind != Place::Kind::Memory || !flat) return std::nullopt;
  const Shape& strides = flat->strides;
  const bool is_transposed = strides[2] != 1;
  const std::int64_t leading = strides[is_transposed ? 2 : 1];
  const MatrixLayout matrix{is_transposed, leading,
                            batch > 1 ? strides[0] : leading * (is_transposed ? columns : rows)};
  const bool fits = strides[is_transposed ? 1 : 2] == 1 && matrix.batch_stride > 0 &&
                    matrix.leading >= (is_transposed ? rows : columns) &&
                    matrix.leading <= std::numeric_limits<int>::max();
  return fits ? std::optional(matrix) : std::nullopt;
}

Builder::About about(const char* name, const DotAxes& axes, const Places& inputs,
                     const Place& out) {
  return {
      message(name, " ", to_string(inputs[0]), " x ", to_string(inputs[1]), " -> ", to_string(out)),
      axes.flops(), inputs[0].dtype};
}

Place emit_library_call(Builder& builder, const graph::Node& node, Places inputs,
                        const Place* wanted) {
  const DotAxes axes(node);
  const auto matrices = [&](Place& place, std::int64_t rows, std::int64_t columns) {
    if (!as_matrices(place, axes.batch, rows, columns)) place = in_c_order(builder, place);
    return as_matrices(place, axes.batch, rows, columns).value();
  };
  const bool fits = wanted != nullptr && as_matrices(*wanted, axes.batch, axes.m, axes.n);
  Place out = fits ? *wanted : builder.allocate(node.spec);
  LibraryProduct product{inputs[0].dtype,
                         axes.batch,
                         axes.m,
                         axes.n,
                         axes.k,
                         matrices(inputs[0], axes.m, axes.k),
                         matrices(inputs[1], axes.k, axes.n),
                         matrices(out, axes.m, axes.n)};
  Multiply call{product, builder.use(inputs[0]), builder.use(inputs[1]), builder.use(out, true)};
  if (product.c.is_transposed) {
    LibraryProduct& swapped = call.product;
    std::swap(call.a, call.b);
    std::swap(swapped.a, swapped.b);
    std::swap(swapped.m, swapped.n);
    for (MatrixLayout* matrix : {&swapped.a, &swapped.b, &swapped.c}) matrix->is_transposed ^= true;
  }
  builder.emit({std::move(call)}, about("product", axes, inputs, out));
  return out;
}

class TiledProduct {
 public:
  // With several parts, each sums some of the depth, and `out` has a first axis for them.
  TiledProduct(Source& source, const DotAxes& axes, const Places& inputs, const Place& out,
               std::int64_t parts)
      : s_(source), axes_(axes), a_(inputs[0]), b_(inputs[1]), out_(out), parts_(parts) {
    const DType dtype = a_.dtype;
    sum_ = is_half(dtype)        ? DType::Float32
           : is_float(dtype)     ? dtype
           : size_of(dtype) == 8 ? DType::UInt64
                                 : DType::UInt32;
  }

  void write() {
    const Shape grid{axes_.batch, parts_, tiles_in(axes_.m), tiles_in(axes_.n)};
    s_.set_groups(element_count(grid));
    const Codes at =
        s_.offsets("(I)GROUP", grid, {{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}});
    batch_ = at[0];
    x_ = s_.index("(I)THREAD % ", kSide);
    y_ = s_.index("(I)THREAD / ", kSide);
    const Code first_row = s_.index(at[2], " * ", kTile);
    const Code first_column = s_.index(at[3], " * ", kTile);
    const std::size_t batch = axes_.batch_axes;
    const Side left = side_of(a_, first_row, axes_.m, batch, axes_.m_axes, batch + axes_.m_axes);
    const Side right =
        side_of(b_, first_column, axes_.n, batch + axes_.k_axes, axes_.n_axes, batch);

    for (Code& sum : sums_) sum = s_.let(type_of(sum_), 0);
    Codes totals;
    if (sum_ == DType::Float32 && axes_.k / parts_ > kLongestRun) {
      for (std::size_t i = 0; i < sums_.size(); ++i) totals.push_back(s_.let("float", 0));
    }
    const Code k =
        s_.open_loop(message(at[1], " * ", kSide), s_.word(axes_.k), s_.word(parts_ * kSide));
    load_tile(left, k);
    load_tile(right, k);
    s_.line("BARRIER;");
    multiply_tiles(left.tile, right.tile);
    s_.line("BARRIER;");
    if (!totals.empty()) {
      s_.open("if (", k, " / ", s_.word(parts_ * kSide), " % ", kMostAdditions / kSide, " == 0)");
      for (std::size_t i = 0; i < totals.size(); ++i) add_keeping_error(s_, totals[i], sums_[i]);
      s_.close();
    }
    s_.close();
    for (std::size_t i = 0; i < totals.size(); ++i) s_.line(sums_[i], " += ", totals[i], ";");
    store(first_row, first_column, at[1]);
  }

 private:
  // An operand. Each thread loads one position in the depth, of kShare rows or columns.
  struct Side {
    const Place& place;
    std::size_t first_depth_axis;
    Code tile, depth_lane, lane;
    Codes starts;
  };

  Side side_of(const Place& place, const Code& first, std::int64_t count, std::size_t first_axis,
               int axis_count, std::size_t first_depth_axis) {
    // Neighbouring threads read neighbouring elements.
    const std::size_t last_depth_axis = first_depth_axis + axes_.k_axes - 1;
    const bool runs_in_depth = axes_.k_axes > 0 && place.strides()[last_depth_axis] == 1;
    Side side{place, first_depth_axis, s_.shared(sum_, kSide * kPitch), runs_in_depth ? x_ : y_,
              runs_in_depth ? y_ : x_};
    const Code matrix = offset_along(s_, batch_, place, 0, axes_.batch_axes);
    for (int i = 0; i < kShare; ++i) {
      // Beyond the edge the last one is read again, and never stored.
      const Code own = s_.index("min(", first, " + ", side.lane, " + ", i * kSide, ", ",
                                s_.word(count), " - 1)");
      side.starts.push_back(s_.index(
          matrix, " + ", offset_along(s_, own, place, first_axis, first_axis + axis_count)));
    }
    return side;
  }

  void load_tile(const Side& side, const Code& first) {
    const Code k = s_.index(first, " + ", side.depth_lane);
    const Code is_inside = s_.let("int", k, " < ", s_.word(axes_.k));
    const Code offset = offset_along(s_, k, side.place, side.first_depth_axis,
                                     side.first_depth_axis + axes_.k_axes);
    for (int i = 0; i < kShare; ++i) {
      s_.line(side.tile, "[", side.depth_lane, " * ", kPitch, " + ", side.lane, " + ", i * kSide,
              "] = ", is_inside, " ? (", type_of(sum_), ")",
              s_.load(side.place, side.starts[i] + " + " + offset), " : 0;");
    }
  }

  void multiply_tiles(const Code& left, const Code& right) {
    const Code k = s_.open_loop("0", message(kSide));
    Codes rows, columns;
    for (int i = 0; i < kShare; ++i) {
      rows.push_back(
          s_.let(type_of(sum_), left, "[", k, " * ", kPitch, " + ", y_, " + ", i * kSide, "]"));
      columns.push_back(
          s_.let(type_of(sum_), right, "[", k, " * ", kPitch, " + ", x_, " + ", i * kSide, "]"));
    }
    for (int i = 0; i < kShare * kShare; ++i) {
      const Code &a = rows[i / kShare], &b = columns[i % kShare];
      s_.line(sums_[i], is_float(sum_) ? message(" = fma(", a, ", ", b, ", ", sums_[i], ");")
                                       : message(" += ", a, " * ", b, ";"));
    }
    s_.close();
  }

  void store(const Code& first_row, const Code& first_column, const Code& part) {
    const std::size_t batch = parts_ > 1 ? 1 : 0;
    const std::size_t rows = batch + axes_.batch_axes, columns = rows + axes_.m_axes;
    const Code matrix = s_.index(offset_along(s_, part, out_, 0, batch), " + ",
                                 offset_along(s_, batch_, out_, batch, rows));
    Codes fits, offsets;
    for (int j = 0; j < kShare; ++j) {
      const Code column = s_.index(first_column, " + ", x_, " + ", j * kSide);
      fits.push_back(message(column, " < ", s_.word(axes_.n)));
      offsets.push_back(offset_along(s_, column, out_, columns, out_.shape().size()));
    }
    for (int i = 0; i < kShare; ++i) {
      const Code row = s_.index(first_row, " + ", y_, " + ", i * kSide);
      const Code start = s_.index(matrix, " + ", offset_along(s_, row, out_, rows, columns));
      for (int j = 0; j < kShare; ++j) {
        s_.open("if (", row, " < ", s_.word(axes_.m), " && ", fits[j], ")");
        s_.store(out_, start + " + " + offsets[j],
                 converted(sum_, out_.dtype, sums_[i * kShare + j]));
        s_.close();
      }
    }
  }

  Source& s_;
  const DotAxes& axes_;
  const Place &a_, &b_, &out_;
  std::int64_t parts_;
  DType sum_;
  Code batch_, x_, y_;
  std::array<Code, kShare * kShare> sums_;
};

// A deep product with few tiles, such as a convolution's gradient, would leave the card idle.
// In a loop, only a very deep one repays the further launch.
std::int64_t parts_for(const graph::Node& node, bool is_in_loop) {
  constexpr std::int64_t kEnoughGroups = 256, kDepthOfAPart = 512, kVeryDeep = 1 << 15;
  const DotAxes axes(node);
  if (is_in_loop && axes.k < kVeryDeep) return 1;
  if (node.spec.dtype != DType::Float32 && node.spec.dtype != DType::Float64) return 1;
  const std::int64_t groups = axes.batch * tiles_in(axes.m) * tiles_in(axes.n);
  return std::max<std::int64_t>(
      1, std::min(kEnoughGroups / std::max<std::int64_t>(groups, 1), axes.k / kDepthOfAPart));
}

}  // namespace

bool is_for_library(const graph::Node& dot, const Traits& traits) {
  const DotAxes axes(dot);
  const DType dtype = dot.inputs[0].dtype();
  // Tensor cores repay a copy of the windows, and nothing else does.
  const bool copies_windows = std::ranges::any_of(dot.inputs, graph::shows_windows);
  return std::ranges::count(traits.library_dtypes, dtype) > 0 && !is_half(dot.spec.dtype) &&
         (is_half(dtype) || !copies_windows) && axes.flops() >= traits.least_library_flops &&
         std::min({axes.m, axes.n, axes.k}) > 1 &&
         std::max({axes.batch, axes.m, axes.n, axes.k}) <= std::numeric_limits<int>::max();
}

Place emit_product(Builder& builder, const graph::Node& node, const Places& inputs,
                   const Place* wanted) {
  if (is_for_library(node, builder.traits()))
    return emit_library_call(builder, node, inputs, wanted);
  const DotAxes axes(node);
  Place out = wanted != nullptr ? *wanted : builder.allocate(node.spec);
  const std::int64_t parts = parts_for(node, builder.is_in_loop());
  const Place own =
      parts == 1 ? out : builder.allocate({out.dtype, graph::joined(Shape{parts}, out.shape())});
  const bool convolves = std::ranges::any_of(node.inputs, graph::shows_windows);
  builder.launch(about(convolves ? "convolution" : "tiled_product", axes, inputs, own),
                 [&](Source& source) { TiledProduct(source, axes, inputs, own, parts).write(); });
  if (parts > 1) emit_fold_of_parts(builder, {Op::Add}, {own}, {{out}});
  return out;
}

}  // namespace steppe::gpu
