#include "graph/prim.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using Binary = Tensor (*)(const Tensor&, const Tensor&);

template <class T>
void expect_the_bits_of_separate_ops() {
  // Long enough for every part of a loop, and inexact enough for a fused multiply-add to show.
  constexpr std::int64_t kCount = 16 * 4 + 16 + 3;
  const Tensor a = sqrt(astype(arange(0, kCount), dtype_of<T>()) + 2);
  const Tensor b = 1 / (a + 1);
  const Tensor c = a * b;
  evaluate({a, b, c});
  for (const Binary inner : {prim::add, prim::sub, prim::mul, prim::mul_or_zero}) {
    const Tensor between = inner(a, b);
    evaluate({between});
    for (const Binary outer :
         {prim::add, prim::sub, prim::mul, prim::div, prim::mul_or_zero, prim::div_or_zero}) {
      const Tensor left = outer(inner(a, b), c);
      EXPECT_EQ(left.to_vector<T>(), outer(between, c).template to_vector<T>());
      const Tensor right = outer(c, inner(a, b));
      EXPECT_EQ(right.to_vector<T>(), outer(c, between).template to_vector<T>());
    }
  }
}

TEST(ChainPairs, TwoOpsInOneLoopRoundAsTheyDoApart) {
  const std::string chosen = config::isa();
  for (const std::string& isa : config::available_isas()) {
    config::set_isa(isa);
    expect_the_bits_of_separate_ops<float>();
    expect_the_bits_of_separate_ops<double>();
  }
  config::set_isa(chosen);
}

TEST(ChainPairs, AnOpIsNotMovedPastAnUpdateOfItsOperand) {
  const Variable v(full({100}, 3, DType::Float32));
  const Variable w(full({100}, 1, DType::Float32));
  function([&](const Tensors&) {
    const Tensor old_square = v.value() * v.value();
    v.assign(v.value() + w.value());
    w.assign(old_square - v.value());
    return Tensors{};
  })({});
  EXPECT_EQ(w.value().to_vector<float>(), std::vector<float>(100, 5));
}

}  // namespace
}  // namespace steppe::testing
