// What a tape records, and what that costs. tests/python covers TensorFlow's semantics in full.
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

using Floats = std::vector<float>;

TEST(Tape, AVariableKeepsTheValueThatWasRead) {
  const Variable w(floats({3}));
  GradientTape tape;
  tape.start();
  const Tensor before = w * w;
  w.assign(floats({5}));
  const Tensor after = w * w;
  tape.stop();
  EXPECT_EQ(tape.gradient({before, after}, {w})[0].to_vector<float>(), Floats{16});
}

TEST(Tape, ReadsAfterAnAssignmentCountInsideAFunctionToo) {
  const Variable w(floats({3}));
  const TensorFunction fn = function([&](const Tensors&) {
    const Tensor before = w * w;
    w.assign(before);
    return Tensors{before + w * w};
  });
  GradientTape tape;
  tape.start();
  const Tensors y = fn({});
  tape.stop();
  EXPECT_EQ(tape.gradient(y, {w})[0].to_vector<float>(), Floats{6 + 18});
}

TEST(Tape, GradientsOfEvaluatedValuesAreRight) {
  const Tensor x = floats({2});
  GradientTape tape(/*persistent=*/true);
  tape.watch(x);
  tape.start();
  const Tensor y = x * x * x;
  EXPECT_EQ(y.item<float>(), 8);
  const Tensor slope = tape.gradient({y}, {x})[0];
  EXPECT_EQ(slope.item<float>(), 12);
  tape.stop();
  EXPECT_EQ(tape.gradient({slope}, {x})[0].item<float>(), 12);
}

TEST(Tape, ASourceThatALoopIgnoresIsUnconnected) {
  const Variable used(floats({2}));
  const Variable ignored(floats({3}));
  GradientTape tape;
  tape.start();
  const auto body = [&](const Tensors& carry, const Tensors&) {
    return ScanResult{{carry[0] * used, carry[1] * ignored}};
  };
  const Tensor y = scan(body, {floats({1}), floats({1})}, {}, {.length = 3}).carry[0];
  tape.stop();
  const Tensors gradients = tape.gradient({y}, {used, ignored});
  EXPECT_EQ(gradients[0].item<float>(), 12);
  EXPECT_FALSE(gradients[1]);
}

TEST(Tape, ACustomGradientRunsOnceThoughASliceCutsAnotherSourceOff) {
  const Tensor used = ones({16}, DType::Float32), unused = ones({16}, DType::Float32);
  int calls = 0;
  GradientTape tape;
  tape.watch(used);
  tape.watch(unused);
  tape.start();
  const Tensors custom = custom_gradient({used}, {used}, [&](const Tensors& cotangents) {
    ++calls;
    return Tensors{3 * cotangents[0]};
  });
  const Tensor loss = sum(slice(concatenate({custom[0], unused}), {0}, {16}));
  tape.stop();

  const Tensors gradients = tape.gradient({loss}, {used, unused});
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(gradients[0].to_vector<float>(), Floats(16, 3));
  EXPECT_EQ(gradients[1].to_vector<float>(), Floats(16, 0));
}

TEST(Tape, ALoopRunsOnceForItsValueAndAllItsGradients) {
  Random random(1);
  const Variable w(random_tensor(random, {DType::Float32, {8, 8}}));
  GradientTape tape(/*persistent=*/true);
  tape.start();
  const auto body = [&](const Tensors& carry, const Tensors&) {
    return ScanResult{{tanh(matmul(carry[0], w))}};
  };
  const Tensor h =
      scan(body, {random_tensor(random, {DType::Float32, {4, 8}})}, {}, {.length = 10}).carry[0];
  const Tensors losses{sum(h), sum(h * h)};
  tape.stop();

  const std::int64_t before = config::counters().product_flops;
  evaluate({losses[0], tape.gradient({losses[0]}, {w})[0], tape.gradient({losses[1]}, {w})[0]});
  constexpr std::int64_t kOnePass = std::int64_t{10} * 2 * 4 * 8 * 8;
  EXPECT_EQ(config::counters().product_flops - before, kOnePass * (1 + 2 + 2));
}

}  // namespace
}  // namespace steppe::testing
