#include <gtest/gtest.h>

#include "graph/traverse.h"
#include "steppe/steppe.h"

namespace steppe::testing {
namespace {

TEST(Effects, PrintsComeInOrderAndAFailedAssertionChangesNothing) {
  // The printer outlives the test.
  static std::vector<std::pair<std::string, int>> lines;
  lines.clear();
  set_printer([](const std::string& text, const Tensors& values) {
    lines.emplace_back(text, values.at(0).item<int>());
  });
  const Variable total(Tensor::scalar(0));
  const auto step = function([&](const Tensors& given) {
    const auto turn = [&](const Tensor& i, const Tensors& carry) {
      print("turn", {i});
      total.assign_add(given[0]);
      assert_all(less(total.value(), 5), "too much");
      return carry;
    };
    fori_loop(0, 2, turn, {});
    print("total", {total.value()});
    return Tensors{};
  });
  step({Tensor::scalar(1)});
  EXPECT_THROW(step({Tensor::scalar(3)}), IndexError);
  EXPECT_EQ(lines, (decltype(lines){{"turn", 0}, {"turn", 1}, {"total", 2}, {"turn", 0}}));
  EXPECT_EQ(total.value().item<int>(), 2);
}

Tensors halved_often(const Tensors& given) {
  Tensors results{given[0]};
  for (int stretch = 0; stretch < 2; ++stretch) {
    results.push_back(results.back());
    for (int i = 0; i < 10; ++i) results.back() = results.back() * 0.5;
  }
  return {results[1], results[2]};
}

TEST(Calls, AReplayAndItsGradientTakeFewNodesAndPassThroughEachResult) {
  const Tensor x = Tensor::from_vector<double>({1 << 20}, {1});
  const Trace trace(halved_often, {x.spec()});
  GradientTape tape(/*persistent=*/true);
  tape.start();
  tape.watch(x);
  const Tensors results = trace({x});
  tape.stop();
  const Tensors slopes = tape.gradient({results[1]}, {x, results[0]});
  EXPECT_LT(graph::sorted_nodes(graph::joined(results, slopes)).size(), 15);
  EXPECT_EQ(results[1].item<double>(), 1);
  EXPECT_EQ(slopes[0].item<double>(), 0x1p-20);
  EXPECT_EQ(slopes[1].item<double>(), 0x1p-10);
}

}  // namespace
}  // namespace steppe::testing
