// The steps over windows against the reference, on every instruction set, at awkward sizes.
#include "graph/primitives/windows.h"

#include <cmath>
#include <numeric>

#include "graph/prim.h"
#include "graph/traverse.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using graph::Arrays;
using graph::Op;
using graph::Sliding;

struct Geometry {
  Shape source;
  Sliding sliding;
};

// Windows that overlap, touch and leave gaps. The last three are large enough for threads, which
// share items, lines or columns.
std::vector<Geometry> geometries() {
  return {{{9}, {0, {3}, {1}, {1}}},
          {{2, 37, 1}, {1, {4}, {1}, {2}}},
          {{3, 2, 11}, {2, {2}, {4}, {1}}},
          {{2, 90, 5}, {1, {70}, {3}, {1}}},
          {{2, 7, 9, 3}, {1, {3, 3}, {1, 1}, {1, 1}}},
          {{2, 7, 6, 17}, {1, {2, 2}, {2, 2}, {1, 1}}},
          {{1, 4, 5, 2, 8}, {1, {4, 1}, {1, 2}, {1, 1}}},
          {{2, 4, 5, 6, 7}, {1, {2, 3, 2}, {2, 1, 3}, {1, 2, 1}}},
          {{7, 13, 12, 35}, {1, {3, 3}, {1, 1}, {1, 1}}},
          {{1, 31, 29, 67}, {1, {3, 2}, {2, 1}, {1, 3}}},
          {{1, 150, 140, 1}, {1, {3, 3}, {1, 1}, {1, 1}}}};
}

Tensor reversed(const Tensor& x) { return flip(x, -1); }

class Windows : public OnEveryIsa {
 protected:
  // `fn` gets a source, another of its shape, and values of its windows' shape.
  template <class Fn>
  void check(Fn fn, bool with_ties = false) {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
      for (const Geometry& geometry : geometries()) {
        const TensorSpec source{dtype, geometry.source};
        const Arrays arguments{
            random_array(random_, source), random_array(random_, source),
            random_array(random_,
                         prim::windows(Tensor::placeholder(source), geometry.sliding).spec())};
        const auto program = [&](Tensors x) {
          if (with_ties) x[0] = with_ties_and_specials(x[0]);
          return fn(x, geometry.sliding);
        };
        EXPECT_TRUE(matches_reference(program, arguments, dtype == DType::Float32 ? 4e-6 : 1e-13))
            << to_string(source);
      }
    }
  }

 private:
  static Tensor with_ties_and_specials(const Tensor& x) {
    return where(less(abs(x), 0.03), std::nan(""), where(less(x, -0.5), -HUGE_VAL, floor(x * 4)));
  }
};
STEPPE_ON_EVERY_ISA(Windows);

std::vector<int> axes_from(int first, int count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Tensor sum_within(const Tensor& windows, const Sliding& sliding) {
  return prim::reduce(Op::Add, windows, axes_from(sliding.axis + sliding.rank(), sliding.rank()));
}

Tensor repeated_along(const Tensor& x, int axis) {
  return prim::broadcast(prim::slice_axis(x, axis, 0, 1), x.shape());
}

TEST_P(Windows, AreViewed) {
  check([](const Tensors& x, const Sliding& sliding) {
    const Tensor windows = prim::windows(x[0], sliding);
    return Tensors{windows, prim::windows(reversed(x[1]), sliding) + x[2],
                   prim::windows(windows, {0, {1}, {2}, {1}}),
                   prim::cast(transpose(windows), DType::Float16)};
  });
}

TEST_P(Windows, AreAddedBack) {
  check([](const Tensors& x, const Sliding& sliding) {
    const auto added = [&](const Tensor& terms) {
      return prim::add_windows(terms, sliding, x[0].shape());
    };
    const Tensor per_row = repeated_along(x[2], x[2].rank() - 1);
    return Tensors{added(x[2]), added(reversed(x[2])), added(per_row),
                   added(prim::windows(x[0], sliding) * repeated_along(x[2], 0)),
                   added(per_row * x[2])};
  });
}

TEST_P(Windows, AreWeighedAndSummed) {
  check([](const Tensors& x, const Sliding& sliding) {
    const Tensor windows = prim::windows(x[0], sliding);
    const Tensor terms = windows * x[2];
    return Tensors{sum_within(terms, sliding), sum_within(windows * 0.3, sliding),
                   sum_within(reversed(repeated_along(x[2], 0)) * windows, sliding),
                   prim::reduce(Op::Add, terms, axes_from(0, sliding.axis + sliding.rank()))};
  });
}

TEST_P(Windows, AreMultipliedAsMatrices) {
  check([](const Tensors& x, const Sliding& sliding) {
    const Tensor windows = prim::windows(x[0], sliding);
    const int outer = sliding.axis + sliding.rank();
    const Shape window = graph::part_of(windows.shape(), outer);
    const Tensor first =
        prim::reshape(prim::slice_axis(ravel(x[2]), 0, 0, element_count(window)), window);
    const Tensor y =
        prim::dot(windows, stack({first, first * first}, -1), 0, windows.rank() - outer);
    return Tensors{y, tensordot(windows, y, axes_from(0, outer), axes_from(0, outer))};
  });
}

TEST_P(Windows, GiveAndTakeAtTheirFirstMaximum) {
  check(
      [](const Tensors& x, const Sliding& sliding) {
        const Tensor picked = prim::pick_at_max(x[0], x[1], sliding);
        return Tensors{picked, prim::pick_at_max(x[0], x[0], sliding),
                       prim::add_at_max(x[0], picked, sliding),
                       prim::add_at_max(reversed(x[0]), reversed(picked), sliding)};
      },
      /*with_ties=*/true);
}

}  // namespace
}  // namespace steppe::testing
