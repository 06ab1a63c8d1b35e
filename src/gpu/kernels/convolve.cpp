// A Convolve as implicit GEMMs: products of strided views of its images, filters and outputs. The
// convolution's groups are the products' batch.
#include <algorithm>

#include "gpu/kernels/product_tile.h"
#include "graph/primitives/convolve.h"

namespace steppe::gpu {
namespace {

using graph::Convolution;
using graph::joined;

// An axis of a view. One step along it is `step` steps along the array's axis number `along`.
struct ViewAxis {
  std::int64_t length;
  int along;
  std::int64_t step = 1;
};
using ViewAxes = std::vector<ViewAxis>;

// The view starts at position `first` along the array's spatial axes, which are those from axis 1
// on.
Bounded view_of(const Place& array, const ViewAxes& axes, const Shape& first = {}) {
  Bounded view{array.with({{}, {}, array.layout.offset})};
  for (const ViewAxis& axis : axes) {
    view.place.layout.shape.push_back(axis.length);
    view.place.layout.strides.push_back(axis.step * array.strides()[axis.along]);
  }
  for (int along = 1; along <= first.size(); ++along) {
    Bounded::Edge edge{{}, first[along - 1], array.shape()[along]};
    view.shift += edge.first * array.strides()[along];
    std::int64_t least = edge.first, most = edge.first;
    for (const ViewAxis& axis : axes) {
      edge.steps.push_back(axis.along == along ? axis.step : 0);
      (axis.step < 0 ? least : most) +=
          edge.steps.back() * std::max<std::int64_t>(axis.length - 1, 0);
    }
    if (least < 0 || most >= edge.length) view.edges.push_back(std::move(edge));
  }
  return view;
}

// The images' gradient is split by position modulo the stride, its phase. Along one axis, position
// stride * q + phase - padding gets the sum over j of outputs[q - j * dilation] * filters[phase +
// stride * j]. This is a range of phases that have the same number of taps j.
struct Phases {
  std::int64_t first, count, taps;
};

class ConvolutionEmitter {
 public:
  ConvolutionEmitter(Builder& builder, const Convolution& c, const Places& parts)
      : builder_(builder), c_(c), images_(parts[0]), filters_(parts[1]), outputs_(parts[2]) {}

  void emit() {
    if (c_.made == Convolution::kImages) return emit_phases({});
    ViewAxes windows{batch()}, positions{batch()}, spread_taps, taps;
    Shape first;
    for (int i = 1; i <= c_.rank(); ++i) {
      windows.push_back({outputs_.shape()[i], i, c_.strides[i - 1]});
      positions.push_back({outputs_.shape()[i], i});
      spread_taps.push_back({filters_.shape()[i], i, c_.dilations[i - 1]});
      taps.push_back({filters_.shape()[i], i});
      first.push_back(-c_.padding[i - 1]);
    }
    spread_taps = joined(spread_taps, channels());
    const Bounded filters = view_of(filters_, joined(groups(0), taps, channels(), own(0)));
    const Bounded outputs = view_of(outputs_, joined(groups(last()), positions, own(last())));
    if (c_.made == Convolution::kOutputs) {
      multiply(view_of(images_, joined(image_groups(), windows, spread_taps), first), filters,
               outputs);
    } else {
      multiply(view_of(images_, joined(image_groups(), spread_taps, windows), first), outputs,
               filters);
    }
  }

 private:
  int last() const { return c_.rank() + 1; }
  ViewAxis batch() const { return {images_.shape()[0], 0}; }
  ViewAxes channels() const { return {{filters_.shape().back(), last()}}; }
  ViewAxes image_groups() const { return {{c_.groups(), last(), filters_.shape().back()}}; }
  // Views of the array's axis of all filters: the filters within one group, and the groups.
  ViewAxes own(int axis) const { return {{filters_.shape()[0] / c_.groups(), axis}}; }
  ViewAxes groups(int axis) const { return {{c_.groups(), axis, own(axis)[0].length}}; }

  void multiply(Bounded left, Bounded right, Bounded out) {
    emit_own_product(builder_, {std::move(left), std::move(right), std::move(out), 1, last()},
                     "convolution");
  }

  // Emits one product for each combination of Phases along the axes, so that none multiplies the
  // zeros that a stride inserts.
  void emit_phases(const std::vector<Phases>& chosen) {
    const std::size_t i = chosen.size();
    if (i == c_.rank()) return emit_images(chosen);
    const std::int64_t stride = c_.strides[i], length = filters_.shape()[i + 1];
    const std::int64_t longer = length % stride;
    for (const Phases& phases : {Phases{0, longer, length / stride + 1},
                                 Phases{longer, stride - longer, length / stride}}) {
      if (phases.count > 0) emit_phases(joined(chosen, std::vector{phases}));
    }
  }

  void emit_images(const std::vector<Phases>& chosen) {
    ViewAxes rows{batch()}, spread_rows{batch()}, taps_back, taps, phases;
    Shape first_output, first_tap, first_position;
    for (int i = 1; i <= c_.rank(); ++i) {
      const Phases& own = chosen[i - 1];
      const std::int64_t stride = c_.strides[i - 1], before = c_.padding[i - 1] - own.first;
      // The range of q for which one of these phases lies inside the images. Neither numerator is
      // negative.
      const std::int64_t first = (before - own.count + stride) / stride;
      const std::int64_t end = (before + images_.shape()[i] - 1 + stride) / stride;
      if (end <= first) return;
      rows.push_back({end - first, i});
      spread_rows.push_back({end - first, i, stride});
      taps_back.push_back({own.taps, i, -c_.dilations[i - 1]});
      taps.push_back({own.taps, i, stride});
      phases.push_back({own.count, i});
      first_output.push_back(first);
      first_tap.push_back(own.first);
      first_position.push_back(first * stride - before);
    }
    multiply(
        view_of(outputs_, joined(groups(last()), rows, taps_back, own(last())), first_output),
        view_of(filters_, joined(groups(0), taps, own(0), phases, channels()), first_tap),
        view_of(images_, joined(image_groups(), spread_rows, phases, channels()), first_position));
  }

  Builder& builder_;
  const Convolution& c_;
  const Place &images_, &filters_, &outputs_;
};

// A gradient of filters is stored with its first axis last, which is the layout of the weights that
// it updates.
Place room_for(Builder& builder, const Convolution& c) {
  TensorSpec spec = c.parts[c.made];
  if (c.made != Convolution::kFilters) return builder.allocate(spec);
  std::rotate(spec.shape.begin(), spec.shape.begin() + 1, spec.shape.end());
  std::vector<int> order{c.rank() + 1};
  for (int axis = 0; axis <= c.rank(); ++axis) order.push_back(axis);
  const Place kernel = builder.allocate(spec);
  return kernel.with(kernel.layout.transposed(order));
}

}  // namespace

Place emit_convolve(Builder& builder, const graph::Node& node, const Places& inputs,
                    const Place* wanted) {
  const Convolution c = Convolution::of(node);
  Place out = wanted != nullptr ? *wanted : room_for(builder, c);
  Places parts = inputs;
  parts.insert(parts.begin() + c.made, out);
  for (int part = 0; part < parts.size(); ++part) {
    // Channels must be last in memory. Otherwise every tap would read a whole cache line for each
    // channel.
    const Place& x = parts[part];
    const bool suits =
        part == Convolution::kFilters || x.shape().back() == 1 || std::abs(x.strides().back()) <= 1;
    if (part != c.made && (x.kind != Place::Kind::Memory || !suits))
      parts[part] = in_c_order(builder, x);
  }
  ConvolutionEmitter(builder, c, parts).emit();
  return out;
}

}  // namespace steppe::gpu
