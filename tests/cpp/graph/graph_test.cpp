#include <cmath>

#include "graph/element_types.h"
#include "graph/prim.h"
#include "graph/primitives/views.h"
#include "graph/threefry.h"
#include "graph/traverse.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using graph::Layout;
using graph::Op;

Tensor unknown(const Shape& shape, DType dtype = DType::Float32) {
  return Tensor::placeholder({dtype, shape});
}

TEST(Primitives, ErrorsNameTheOpAndTheValues) {
  const Tensor x = unknown({2, 3});
  EXPECT_EQ(message_of<ShapeError>([&] { prim::add(x, unknown({3})); }),
            "add: shapes (2, 3) and (3,) differ");
  EXPECT_EQ(message_of<DTypeError>([&] { prim::apply(Op::Exp, {unknown({2}, DType::Int8)}); }),
            "exp: does not take int8");
  EXPECT_EQ(message_of<AxisError>([&] { prim::cumsum(x, 2); }),
            "cumsum: axis 2 is out of range for shape (2, 3)");
  EXPECT_EQ(message_of<ShapeError>([&] { prim::reshape(x, {4}); }),
            "reshape: shape (2, 3) cannot become (4,)");
  EXPECT_THROW(prim::slice(x, {0, 1}, {1, 2}, {2, 2}), ShapeError);
  EXPECT_THROW(prim::dot(x, x, 0, 1), ShapeError);
  EXPECT_THROW(prim::reduce(Op::Max, unknown({0}), {0}), ShapeError);
}

TEST(Primitives, SizesPastTheLimitsAreRefused) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 40;
  EXPECT_THROW(prim::full({DType::Float32, {kHuge, kHuge}}, 0), ShapeError);
  EXPECT_THROW(prim::full({DType::Float32, Shape(kMaxRank + 1, 1)}, 0), ShapeError);
  EXPECT_THROW(prim::iota(DType::Int32, -1), ShapeError);
  EXPECT_THROW(prim::full({DType::Float32, {kHuge, 1 << 14}}, 0).read(), MemoryError);
}

TEST(Primitives, IndexingIsIn64Bits) {
  constexpr std::int64_t kRows = std::int64_t{1} << 33;
  const Tensor repeated = prim::broadcast(floats({1, 2, 3}), {kRows, 3});
  const Tensor row = Tensor::scalar(kRows - 1);
  EXPECT_EQ(prim::gather(repeated, row, {}).to_vector<float>(), (std::vector<float>{1, 2, 3}));
}

TEST(Graph, LongChainsAreWalkedAndFreedWithoutRecursion) {
  Tensor x = unknown({2});
  for (int i = 0; i < 300'000; ++i) x = prim::neg(x);
  EXPECT_EQ(graph::sorted_nodes({x}).size(), 300'001);
}

TEST(Layout, AReshapeKeepsAViewWhereTheStridesAllow) {
  const Layout columns = Layout::c_order({4, 6, 8}).along(2, 2, 4);
  EXPECT_EQ(columns.reshaped({24, 2, 2}), (Layout{{24, 2, 2}, {8, 2, 1}, 2}));
  EXPECT_EQ(columns.reshaped({4, 24}), std::nullopt);
  EXPECT_EQ((Layout{{3, 5}, {0, 0}}.reshaped({15})), (Layout{{15}, {0}}));
}

template <class Half>
void check_every_value_and_every_tie() {
  for (std::uint16_t bits = 0; std::isfinite(Half{static_cast<std::uint16_t>(bits + 1)}.widen());
       ++bits) {
    const float low = Half{bits}.widen();
    const float high = Half{static_cast<std::uint16_t>(bits + 1)}.widen();
    const float tie = low + (high - low) / 2;
    ASSERT_LT(low, high);
    ASSERT_EQ(Half::from(low).bits, bits);
    ASSERT_EQ(Half::from(-tie).bits, 0x8000 | (bits + bits % 2));
    ASSERT_EQ(Half::from(std::nextafter(tie, high)).bits, bits + 1);
  }
  EXPECT_TRUE(std::isnan(Half::from(std::nanf("")).widen()));
  EXPECT_EQ(Half::from(3.4e38F).widen(), HUGE_VALF);
}

TEST(ElementTypes, HalfFloatsRoundToNearestEven) {
  check_every_value_and_every_tie<graph::Float16>();
  check_every_value_and_every_tie<graph::BFloat16>();
  EXPECT_EQ(graph::Float16{0x7BFF}.widen(), 65504);
  EXPECT_EQ(graph::BFloat16{0x3FC0}.widen(), 1.5);
}

// The known answer that Random123 publishes for a zero key and counter.
TEST(Threefry, GivesThePublishedAnswer) { EXPECT_EQ(graph::threefry(0U, 0U, 0U), 0x6B200159); }

}  // namespace
}  // namespace steppe::testing
