// The composites as C++ users see them. Their values are compared with NumPy's in tests/python.
#include <gtest/gtest.h>

#include "graph/node.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe {
namespace {

using Floats = std::vector<float>;

Tensor counting(const Shape& shape) {
  return reshape(arange(0, element_count(shape), 1, DType::Float32), shape);
}

using testing::message_of;

TEST(Operands, NumbersTakeTheTensorsDType) {
  const Tensor x = counting({3});
  EXPECT_EQ((x * 0.5).dtype(), DType::Float32);
  EXPECT_EQ((2 - astype(x, DType::Int8)).dtype(), DType::Int8);
  EXPECT_EQ((x * Tensor::scalar(0.5)).dtype(), DType::Float64);
  EXPECT_EQ((x * Operand::weak(Tensor::scalar(0.5))).dtype(), DType::Float32);
  EXPECT_EQ((1 + -x / 2).to_vector<float>(), (Floats{1, 0.5, 0}));
}

TEST(Operands, VariablesAreOperandsAndHaveGradients) {
  const Variable w(counting({2, 2}));
  GradientTape tape;
  tape.start();
  const Tensor loss = sum(w * w) + mean(nn::relu(w));
  tape.stop();
  EXPECT_EQ(tape.gradient({loss}, {w})[0].to_vector<float>(), (Floats{0, 2.25, 4.25, 6.25}));
}

TEST(Operands, AnEmptyTensorIsRefused) { EXPECT_THROW(Tensor() + 1, ValueError); }

TEST(Axes, AreAllOneSeveralOrNone) {
  const Tensor x = counting({2, 3, 4});
  EXPECT_EQ(sum(x).shape(), Shape{});
  EXPECT_EQ(sum(x, -1).shape(), (Shape{2, 3}));
  EXPECT_EQ(sum(x, {2, 0}, true).shape(), (Shape{1, 3, 1}));
  EXPECT_EQ(sum(x, std::vector<int>{}).to_vector<double>(), x.to_vector<double>());
}

TEST(Subscripts, MixEveryKindOfIndex) {
  const Tensor columns = Tensor::from_vector<int>({3, 0}, {2});
  const Tensor picked = getitem(counting({2, 3, 4}), {Ellipsis{}, Slice{.step = -2}, columns});
  EXPECT_EQ(getitem(picked, {-1, NewAxis{}}).shape(), (Shape{1, 2, 2}));
  EXPECT_EQ(getitem(picked, {-1}).to_vector<float>(), (Floats{23, 20, 15, 12}));
}

TEST(Errors, NameTheOutermostOpOnly) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(message_of<AxisError>([&] { nn::softmax(x, 2); }),
            "softmax: axis 2 is out of range for a tensor of rank 2");
  EXPECT_EQ(message_of<AxisError>([&] { max(x, 2); }),
            "max: axis 2 is out of range for a tensor of rank 2");
  EXPECT_EQ(message_of<DTypeError>([&] { ~x; }), "invert: needs integers or bool, not float32");
}

TEST(Dropout, RecordsOnlyACopyAtRateZero) {
  const Tensor x = counting({2, 3});
  const Tensor y = random::dropout(random::key(1), x, 0.0);
  ASSERT_EQ(y->op, graph::Op::Reshape);
  EXPECT_TRUE(y->inputs[0].is(x));
}

}  // namespace
}  // namespace steppe
