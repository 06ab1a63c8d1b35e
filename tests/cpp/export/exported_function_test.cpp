#include <gtest/gtest.h>

#include <thread>

#include "export/op_codes.h"
#include "graph/primitive.h"
#include "samples.h"
#include "steppe/steppe.h"
#include "support/allocations.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

void expect_same(const Tensors& found, const Tensors& expected) {
  ASSERT_EQ(found.size(), expected.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    ASSERT_EQ(found[i].spec(), expected[i].spec());
    const std::vector<double> values = found[i].to_vector<double>();
    const std::vector<double> wanted = expected[i].to_vector<double>();
    for (std::size_t k = 0; k < values.size(); ++k) {
      ASSERT_NEAR(values[k], wanted[k], 1e-5 * (1 + std::abs(wanted[k]))) << "output " << i;
    }
  }
}

ExportedFunction through_bytes(const TensorFunction& fn, const Shape& batch_sizes = {1, 4}) {
  return ExportedFunction::from_bytes(
      ExportedFunction(fn, sample_ports(), {batch_sizes}).to_bytes());
}

TEST(ExportedFunction, GivesTheOriginalsResultsForAnyBatchSize) {
  for (const ExportSample& sample : export_samples()) {
    if (sample.name == "state") continue;
    SCOPED_TRACE(sample.name);
    const ExportedFunction loaded = through_bytes(sample.fn);
    for (const std::int64_t rows : {1, 4, 7})
      expect_same(loaded({sample_batch(rows)}), sample.fn({sample_batch(rows)}));
  }
}

TEST(ExportedFunction, TheFormatHasEveryOpThatAUserCanRecord) {
  using graph::Op;
  for (int number = 0; number < graph::kOpCount; ++number) {
    const auto op = static_cast<Op>(number);
    const bool is_left_out = op == Op::Parameter || op == Op::Data || op == Op::Result ||
                             op == Op::SumProducts || op == Op::Convolve || op == Op::RowBlocks ||
                             op == Op::AllReduce || op == Op::Print || op == Op::Call;
    EXPECT_EQ(exporting::find_code(op) == nullptr, is_left_out) << graph::primitive(op).name;
  }
}

TEST(ExportedFunction, KeepsStateAndSavesItsPresentValue) {
  const Variable calls(Tensor::scalar(10));
  const ExportedFunction loaded = through_bytes([&](const Tensors&) {
    calls.assign(calls + 1);
    return Tensors{calls};
  });
  EXPECT_EQ(loaded({sample_batch(1)})[0].item<int>(), 11);
  EXPECT_EQ(loaded({sample_batch(4)})[0].item<int>(), 12);
  EXPECT_EQ(ExportedFunction::from_bytes(loaded.to_bytes())({sample_batch(1)})[0].item<int>(), 13);
  EXPECT_EQ(calls.value().item<int>(), 10);
  EXPECT_FALSE(loaded.takes_any_batch_size());
}

TEST(ExportedFunction, RecordsItsOpsUnderATape) {
  const ExportedFunction loaded =
      through_bytes([](const Tensors& xs) { return Tensors{square(xs[0])}; });
  const Tensor x = sample_batch(7);
  expect_same(grad([&](const Tensors& xs) { return sum(loaded(xs)[0]); })({x}), {x * 2});
}

TEST(ExportedFunction, RunsOnStridedArraysOfOtherDTypes) {
  const ExportedFunction loaded =
      through_bytes([](const Tensors& xs) { return Tensors{sum(xs[0], 1)}; });
  const std::vector<std::int16_t> by_columns = {1, 2, 3, 10, 20, 30, 100, 200, 300, 0, 0, 1000};
  const ArrayView input{by_columns.data(), DType::Int16, {3, 4}, {2, 6}};
  std::vector<float> sums(4, -1);
  ResultSink sink{sums.data(), 12};
  loaded.run({&input, 1}, {&sink, 1});
  EXPECT_EQ(sums, (std::vector<float>{111, 222, 1333, -1}));
  sink.bytes = 11;
  EXPECT_EQ(message_of<ShapeError>([&] {
              loaded.run({&input, 1}, {&sink, 1});
            }),
            "exported function: output_0 is float32(3,), which does not fit in 11 bytes");
}

TEST(ExportedFunction, ASteadyCallAllocatesNothing) {
  const Variable kernel(sample_batch(4));
  const ExportedFunction loaded =
      through_bytes([&](const Tensors& xs) { return Tensors{tanh(matmul(xs[0], kernel))}; });
  std::vector<float> x(9 * 4, 1), y(9 * 4);
  const ArrayView input{x.data(), DType::Float32, {9, 4}};
  const ResultSink sink{y.data(), 9 * 4 * sizeof(float)};
  loaded.run({&input, 1}, {&sink, 1});
  const std::int64_t before = allocation_count();
  loaded.run({&input, 1}, {&sink, 1});
  EXPECT_EQ(allocation_count(), before);
}

TEST(ExportedFunction, ServesSeveralThreadsAtOnce) {
  const ExportedFunction loaded =
      through_bytes([](const Tensors& xs) { return Tensors{sum(xs[0], 1)}; });
  std::vector<std::jthread> threads;
  for (int rows = 1; rows <= 4; ++rows) {
    threads.emplace_back([&loaded, rows] {
      for (int call = 0; call < 200; ++call) {
        const std::vector<float> x(rows * 4, static_cast<float>(call + rows));
        std::vector<float> y(rows);
        const ArrayView input{x.data(), DType::Float32, {rows, 4}};
        const ResultSink sink{y.data(), rows * 4};
        loaded.run({&input, 1}, {&sink, 1});
        ASSERT_EQ(y, std::vector<float>(rows, 4 * x[0]));
      }
    });
  }
}

}  // namespace
}  // namespace steppe::testing
