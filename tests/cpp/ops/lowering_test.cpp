// The primitives that composites become, where the compiler's speed depends on it.
#include <gtest/gtest.h>

#include <unordered_set>

#include "graph/node.h"
#include "steppe/steppe.h"

namespace steppe {
namespace {

using graph::Op;

Tensor input(Shape shape, DType dtype = DType::Float32) {
  return Tensor::placeholder({dtype, std::move(shape)});
}

// The nodes of one kind that `root` depends on.
Tensors nodes_of(Op op, const Tensor& root) {
  Tensors found;
  std::unordered_set<const graph::Node*> seen;
  for (Tensors pending{root}; !pending.empty();) {
    const Tensor next = pending.back();
    pending.pop_back();
    if (!seen.insert(next.node().get()).second) continue;
    if (next->op == op) found.push_back(next);
    pending.insert(pending.end(), next->inputs.begin(), next->inputs.end());
  }
  return found;
}

TEST(Products, TakeSequencesAndWeightsAsTheyAre) {
  const Tensor x = input({8, 5, 3});
  const Tensor w = input({3, 4});
  for (const Tensor& y :
       {matmul(x, w), dot(x, w), einsum("btf,fn->btn", {x, w}), einsum("fn,...f->...n", {w, x})}) {
    ASSERT_EQ(y->op, Op::Dot);
    EXPECT_TRUE(y->inputs[0].is(x));
    EXPECT_TRUE(y->inputs[1].is(w));
  }
}

TEST(Products, NeitherBroadcastNorMergeAxes) {
  EXPECT_TRUE(nodes_of(Op::Broadcast, matmul(input({1, 4, 5}), input({8, 5, 3}))).empty());
  const Tensor scores = einsum("aecd,abcd->acbe", {input({8, 5, 2, 4}), input({8, 6, 2, 4})});
  EXPECT_EQ(scores->op, Op::Dot);
  EXPECT_TRUE(nodes_of(Op::Reshape, scores).empty());
}

TEST(Products, MultiplyTheCheapestPairFirst) {
  const Tensor y = einsum("ij,jk,k->i", {input({90, 90}), input({90, 90}), input({90})});
  const Tensors products = nodes_of(Op::Dot, y);
  ASSERT_EQ(products.size(), 2);
  for (const Tensor& product : products) EXPECT_EQ(product.shape(), Shape{90});
}

TEST(Take, KeepsTheBatchAxisFirst) {
  const Tensor x = input({8, 5, 3});
  const Tensor y = take(x, input({2}, DType::Int32), 1);
  ASSERT_EQ(y->op, Op::Gather);
  EXPECT_TRUE(y->inputs[0].is(x));
}

TEST(Rnn, TakesTheLastOutputFromTheStatesOwnCarry) {
  int calls = 0;
  const auto step = [&](const Tensors& x, const Tensors& states) {
    ++calls;
    const Tensor h = tanh(x[0] + states[1]);
    return RnnStepResult{{h}, {states[0], h}};
  };
  const RnnResult result = rnn(step, {input({8, 5, 3})}, {input({8, 3}), input({8, 3})},
                               {.mask = input({8, 5}, DType::Bool), .return_all_outputs = false});
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(result.last_outputs[0].is(result.states[1]));
}

}  // namespace
}  // namespace steppe
