// What the passes achieve. That they keep results is tested on random programs.
#include "compile/passes.h"

#include "compile/memory_plan.h"
#include "compile/print.h"
#include "compile/verify.h"
#include "graph/prim.h"
#include "graph/traverse.h"
#include "runtime/device.h"
#include "runtime/plan_overrides.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using graph::Op;

class Passes : public ::testing::Test {
 protected:
  compile::Program compiled(const TensorFunction& fn, const std::vector<Shape>& shapes) {
    graph::Arrays arguments;
    for (const Shape& shape : shapes)
      arguments.push_back(graph::Array::uninitialised({DType::Float32, shape}));
    return compiled_for_cpu(program_of(fn, arguments));
  }

  static std::int64_t workspace_bytes(const compile::Program& program) {
    return runtime::cpu_device().load(program)->workspace_bytes();
  }

  // How many nodes have this op, those in bodies aside.
  static int count(Op op, const graph::Graph& graph) {
    int found = 0;
    for (const Tensor& node : graph::sorted_nodes(graph.results)) found += node->op == op ? 1 : 0;
    return found;
  }

  Settings settings_{config::isa(), 2};
};

// The gradient for the first argument only.
TensorFunction weight_gradient(const ScalarFunction& loss) {
  return [loss](const Tensors& x) { return Tensors{grad(loss)(x)[0]}; };
}

Tensor last_state(const Tensor& weights, const Tensor& sequences) {
  const auto body = [&](const Tensors& carry, const Tensors& x) {
    return ScanResult{{tanh(matmul(carry[0], weights) + x[0])}};
  };
  const Tensor start =
      prim::full({DType::Float32, {sequences.shape()[0], sequences.shape()[2]}}, 0);
  return scan(body, {start}, {prim::transpose(sequences, {1, 0, 2})}).carry[0];
}

TEST_F(Passes, IdentitiesLeaveNoWork) {
  const auto fn = [](const Tensors& x) {
    const Tensor one = ones_like(x[0]) * 3 - 2;
    return Tensors{transpose(transpose(where(greater(one, 0), x[0] * one + 0, exp(x[0]))))};
  };
  const graph::Graph graph = compiled(fn, {{3, 4}}).graph;
  EXPECT_TRUE(graph.results[0].is(graph.parameters[0])) << compile::print(graph);
}

TEST_F(Passes, InvariantWorkLeavesTheLoopAndUnusedResultsAreDropped) {
  const auto fn = [](const Tensors& x) {
    const auto body = [&](const Tensors& carry, const Tensors&) {
      return ScanResult{{carry[0] * exp(carry[1]), carry[1], sin(carry[2])}, {cos(carry[0])}};
    };
    return Tensors{scan(body, {x[0], x[1], x[0]}, {}, {.length = 5}).carry[0]};
  };
  const graph::Graph graph = compiled(fn, {{4}, {4}}).graph;
  const graph::Graph& body = *graph.results[0]->inputs[0]->attributes.bodies[0];
  EXPECT_EQ(count(Op::Exp, graph), 1);
  EXPECT_EQ(graph::sorted_nodes(body.results).size(), 3) << compile::print(body);
}

TEST_F(Passes, NarrowSiblingProductsBecomeOne) {
  const auto fn = [](const Tensors& x) { return Tensors{matmul(x[0], x[1]), matmul(x[0], x[2])}; };
  EXPECT_EQ(count(Op::Dot, compiled(fn, {{16, 8}, {8, 1}, {8, 3}}).graph), 1);
}

TEST_F(Passes, ALoopsResidualsExistOnlyForABlockOfRows) {
  // The mask's total is a sum over the inputs, which must not part the two passes.
  const auto step = weight_gradient(
      [](const Tensors& x) { return sum(last_state(x[0], x[1]) * x[2]) / sum(x[2]); });
  const compile::Program few = compiled(step, {{64, 64}, {128, 50, 64}, {128, 1}});
  const compile::Program many = compiled(step, {{64, 64}, {2048, 50, 64}, {2048, 1}});
  EXPECT_EQ(count(Op::Scan, many.graph), 0);
  // A long run of blocks has a spare strand, with one more copy of the gradient.
  EXPECT_LT(workspace_bytes(many) - workspace_bytes(few), 2 * 64 * 64 * 4);
}

TEST_F(Passes, WideLogitsAreNeverStored) {
  const auto step =
      weight_gradient([](const Tensors& x) { return mean(logsumexp(matmul(x[1], x[0]), 1)); });
  constexpr std::int64_t kLogitsBytes = std::int64_t{4096} * 5000 * 4;
  EXPECT_LT(workspace_bytes(compiled(step, {{32, 5000}, {4096, 32}})), kLogitsBytes / 4);
}

TEST_F(Passes, MathsAcrossRowsEndsARegion) {
  const auto fn = [](const Tensors& x) {
    const Tensor h = tanh(matmul(tanh(matmul(x[1], x[0])), x[0]));
    return Tensors{tanh(matmul(tanh(matmul(h - mean(h, 0), x[0])), x[0]))};
  };
  EXPECT_EQ(count(Op::RowBlocks, compiled(fn, {{64, 64}, {20'000, 64}}).graph), 2);
}

// Layers of attention with dropout and masks, spelt out as products.
Tensor attention_layers(const Tensors& x) {
  Tensor h = x[1];
  const Tensor positions = prim::iota(DType::Int32, x[2].size());
  const Tensor causal = less_equal(positions, expand_dims(positions, {1}));
  for (int layer = 0; layer < 3; ++layer) {
    const Tensor q = matmul(h, x[0]);
    const Tensor scores =
        where(causal, where(greater(x[2], 0), einsum("bqhd,bkhd->bhqk", {q, h}), -1e9), -1e9);
    const Tensor key = prim::iota(DType::UInt32, 2) + layer;
    h = tanh(h + einsum("bhqk,bkhd->bqhd", {random::dropout(key, nn::softmax(scores), 0.1), h}));
  }
  return mean(square(h));
}

class AttentionsMemory : public Passes {
 protected:
  std::int64_t bytes_at(std::int64_t length, const Shape& heads_and_batch) {
    const Shape shape{heads_and_batch[1], length, heads_and_batch[0], 32};
    return workspace_bytes(
        compiled(weight_gradient(attention_layers), {{32, 32}, shape, {length}}));
  }

  void expect_linear_from(std::int64_t length) {
    for (const Shape& sizes : {Shape{1, 1}, Shape{4, 2}}) {
      EXPECT_LT(bytes_at(2 * length, sizes), bytes_at(length, sizes) * 21 / 10);
      EXPECT_LT(bytes_at(4096, sizes), std::int64_t{4096} * 4096 * 4 * sizes[0] / 2);
    }
  }
};

TEST_F(AttentionsMemory, GrowsLinearlyWithLength) { expect_linear_from(2048); }

// Blocks take more rows once the keys outgrow the cache. That one step lies below this length.
TEST_F(AttentionsMemory, GrowsLinearlyForEveryCache) {
  for (const std::int64_t cache_bytes : {512 << 10, 1280 << 10, 2 << 20}) {
    SCOPED_TRACE(cache_bytes);
    runtime::set_plan_overrides(runtime::PlanOverrides{.cache_bytes = cache_bytes});
    expect_linear_from(32768);
  }
}

TEST_F(AttentionsMemory, NoCountOfHeadsOrRowsStoresTheScores) {
  for (const Shape& sizes : {Shape{4, 2}, Shape{12, 1}, Shape{2, 8}, Shape{8, 3}}) {
    for (const std::int64_t length : {1024, 2048})
      EXPECT_LT(bytes_at(length, sizes), length * length * 4 * element_count(sizes));
  }
}

TEST_F(Passes, ALoopIsNotCutWhereEveryBlockWouldRepeatItsProducts) {
  const auto loss = [](const Tensors& x) { return sum(last_state(x[0], x[1])); };
  const compile::Program program = compiled(weight_gradient(loss), {{1500, 1500}, {5, 11, 1500}});
  EXPECT_LE(runtime::cpu_device().load(program)->work().product_flops,
            std::int64_t{3} * 2 * 11 * 5 * 1500 * 1500);
}

TEST_F(Passes, AttentionInBlocksMatchesTheInterpreter) {
  Random random(2);
  graph::Arrays arguments;
  for (const Shape& shape : {Shape{4, 4}, Shape{2, 301, 3, 4}, Shape{301}}) {
    arguments.push_back(random_array(random, {DType::Float64, shape}));
  }
  EXPECT_TRUE(matches_reference(grad(attention_layers), arguments, 1e-12));
}

TEST_F(Passes, SumsOfSixteenBitFloatsAreKeptInFloat32) {
  // In bfloat16, a sum of ones stops at 256.
  const auto step = weight_gradient([](const Tensors& x) {
    const Tensor w = astype(x[0], DType::BFloat16);
    const auto body = [&](const Tensors& carry, const Tensors&) {
      return ScanResult{
          {carry[0] + matmul(ones({3, 2}, DType::BFloat16) + stop_gradient(carry[0]) * 0, w)}};
    };
    return sum(astype(scan(body, {zeros({3, 2}, DType::BFloat16)}, {}, {.length = 1001}).carry[0],
                      DType::Float32));
  });
  EXPECT_EQ(step({zeros({2, 2}, DType::Float32)})[0].to_vector<float>(),
            std::vector<float>(4, 3003));
}

TEST_F(Passes, AHistogramIsSummedBeforeItIsAddedToALargeTotal) {
  const Tensor counts =
      prim::scatter(Op::Add, zeros({1}, DType::Float32), zeros({1000}, DType::Int32),
                    ones({1000}, DType::Float32), {});
  EXPECT_EQ((floats({0x1p25F}) + counts).item<float>(), 0x1p25F + 1000);
}

TEST_F(Passes, TheDumpShowsLoopsKernelsAndLabels) {
  const auto step = weight_gradient([](const Tensors& x) {
    const NameScope scope("encoder");
    return sum(last_state(x[0], x[1]));
  });
  const std::string dump =
      runtime::cpu_device().load(compiled(step, {{64, 64}, {128, 50, 64}}))->dump();
  for (const char* expected : {"row blocks: 128 rows", "scan over 50 steps in reverse",
                               "{tanh}  # encoder", "pack ", "workspace: "}) {
    EXPECT_GT(count_of(expected, dump), 0) << expected << " is not in\n" << dump;
  }
}

TEST(Verifier, RefusesFaultyGraphs) {
  const Tensor x = Tensor::placeholder({DType::Float32, {2}});
  const Tensor y = prim::neg(x);
  EXPECT_NO_THROW(compile::verify({{x}, {y}}));
  EXPECT_THROW(compile::verify({{}, {y}}), Error);
  EXPECT_THROW(compile::verify({{x}, {prim::add(y, floats({1, 2}))}}), Error);
  EXPECT_THROW(compile::verify({{x}, {y, y}}, compile::Signature({{x}, {y}})), Error);
  y->spec.shape = {3};
  EXPECT_THROW(compile::verify({{x}, {y}}), Error);
}

TEST(MemoryPlan, BuffersInUseTogetherNeverOverlapAndNoneLeavesItsPiece) {
  Random random(3);
  std::vector<compile::Lifetime> buffers;
  for (int i = 0; i < 300; ++i)
    buffers.push_back({draw(random, 1, 9000), i, i + draw(random, 0, 12)});
  for (const std::int64_t piece : {compile::kOnePiece, std::int64_t{16384}}) {
    const compile::MemoryPlan plan = compile::plan_memory(buffers, piece);
    std::int64_t peak = 0, total = 0;
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      std::int64_t in_use = buffers[i].bytes;
      for (std::size_t j = 0; j < i; ++j) {
        if (buffers[j].last < buffers[i].first) continue;
        in_use += buffers[j].bytes;
        ASSERT_TRUE(plan.offsets[i] + buffers[i].bytes <= plan.offsets[j] ||
                    plan.offsets[j] + buffers[j].bytes <= plan.offsets[i]);
      }
      ASSERT_LE(plan.offsets[i] % piece + buffers[i].bytes,
                plan.pieces.at(plan.offsets[i] / piece));
      peak = std::max(peak, in_use);
    }
    for (const std::int64_t bytes : plan.pieces) {
      EXPECT_LE(bytes, piece);
      total += bytes;
    }
    EXPECT_LT(total, piece == compile::kOnePiece ? peak * 5 / 4 : peak * 3 / 2);
  }
}

}  // namespace
}  // namespace steppe::testing
