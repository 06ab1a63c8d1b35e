// Convolutions that are cut into bands, against the same ones left whole.
#include "compile/band_windows.h"

#include "compile/passes.h"
#include "compile/print.h"
#include "graph/interpreter.h"
#include "steppe/steppe.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

struct BandedConvolution {
  Shape input;
  Shape kernel;
  nn::ConvOptions options;
  // Whether the input's gradient still adds up windows.
  bool adds_windows;
};

TEST(BandWindows, KeepsAConvolutionAndItsGradients) {
  constexpr std::int64_t kCacheBytes = 2048;
  Random random(3);
  for (const BandedConvolution& each : std::vector<BandedConvolution>{
           {{1, 90, 3}, {4, 3, 2}, {.dilation_rate = {2}}, false},
           {{2, 23, 19, 3}, {3, 2, 3, 4}, {.padding = nn::Padding::Same}, false},
           {{1, 25, 22, 2}, {3, 3, 2, 3}, {.strides = {2, 1}}, true},
           {{3, 8, 9, 6}, {3, 3, 3, 4}, {}, true}}) {
    const graph::Arrays arguments{random_array(random, {DType::Float64, each.input}),
                                  random_array(random, {DType::Float64, each.kernel}),
                                  random_array(random, {DType::Float64, {each.kernel.back()}})};
    compile::Program program = program_of(
        grad([&](const Tensors& x) { return sum(sin(nn::conv(x[0], x[1], each.options) + x[2])); }),
        arguments);
    const graph::Arrays expected = graph::interpret(program.graph, arguments);
    program = compile::run_passes(program, compile::common_passes());
    program.graph = compile::band_windows(compile::fuse_addends(program.graph), kCacheBytes);

    const std::string text = compile::print(program.graph);
    EXPECT_GE(count_of("scan", text), 2) << text;
    EXPECT_EQ(count_of("add_windows", text), each.adds_windows ? 1 : 0) << text;
    EXPECT_TRUE(are_close(run_on_cpu(program, arguments), expected, 1e-13)) << text;
  }
}

}  // namespace
}  // namespace steppe::testing
