// Sums that are taken inside a chain, and the other things that only long chains do.
#include "graph/prim.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

class ChainSums : public OnEveryIsa {};
STEPPE_ON_EVERY_ISA(ChainSums);

// Sums of a stored value and of one that is not, along every subset of three axes.
Tensors every_sum(const Tensors& operands) {
  const Tensor centred = operands[0] - operands[1];
  Tensors results{centred};
  for (const std::vector<int>& axes :
       {std::vector{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}, {0, 1, 2}}) {
    results.push_back(prim::reduce(graph::Op::Add, centred, axes));
    results.push_back(prim::reduce(graph::Op::Add, centred * centred, axes));
  }
  return results;
}

TEST_P(ChainSums, MatchTheReferenceAlongAnyAxes) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const Shape& shape : {Shape{33, 37, 35}, Shape{300, 40, 3}, Shape{2, 5, 2100}}) {
      const graph::Arrays operands{random_array(random_, {dtype, shape}),
                                   random_array(random_, {dtype, {shape[2]}})};
      EXPECT_TRUE(matches_reference(every_sum, operands, dtype == DType::Float32 ? 2e-5 : 1e-12))
          << to_string(shape);
    }
  }
}

TEST_P(ChainSums, TakeTransposedOperands) {
  const auto sums = [](const Tensors& x) {
    const Tensor terms = prim::transpose(x[0], {1, 0}) * 2;
    return Tensors{sum(terms, {0}), sum(terms, {1}), prim::transpose(terms, {1, 0})};
  };
  EXPECT_TRUE(matches_reference(sums, {random_array(random_, {DType::Float32, {70, 45}})}, 4e-6));
}

TEST_P(ChainSums, DoNotStoreTheirTermsAndStayAccurate) {
  constexpr std::int64_t kRows = 4000;
  const Tensor x = Tensor::from_vector(std::vector<float>(1024, 0.1F), {1, 1024});
  const Tensor y = Tensor::from_vector(std::vector<float>(kRows, 1), {kRows, 1});
  for (const float total : sum(x * y, {0}).to_vector<float>()) {
    ASSERT_NEAR(total, 0.1F * kRows, 4e-4);
  }
  EXPECT_LT(config::last_workspace_bytes(), kRows * 1024);
}

TEST_P(ChainSums, ManyShortRowsAreFoldedAndSpread) {
  const auto by_rows = [](const Tensors& x) {
    const Tensor largest = max(x[0], {1}, true);
    return Tensors{x[0] - largest, min(x[0], {1}), sum(x[0], {1}), matmul(x[0], x[1]) + largest};
  };
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const std::int64_t columns : {1, 2, 7, 16, 17, 45, 64, 129}) {
      const graph::Arrays operands{random_array(random_, {dtype, {83, columns}}),
                                   random_array(random_, {dtype, {columns, 1}})};
      EXPECT_TRUE(matches_reference(by_rows, operands, dtype == DType::Float32 ? 4e-6 : 1e-13))
          << columns;
    }
  }
}

}  // namespace
}  // namespace steppe::testing
