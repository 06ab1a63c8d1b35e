#include "cpu/jit/panel_kernel.h"

#include <bit>
#include <random>

#include "cpu/loops.h"
#include "steppe/config.h"
#include "support/arrays.h"

namespace steppe::testing {
namespace {

// Random strides leave gaps in the result, in which a stray write shows.
template <class T>
void expect_the_bits_of_multiply_panel(const cpu::ProductKernels& kernels, unsigned seed) {
  std::mt19937 rng(seed);
  const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(rng() % end); };
  const auto numbers = [&](std::int64_t count) {
    std::vector<T> values(count);
    for (T& value : values) value = static_cast<T>(below(20001) - 10000) / 997;
    if constexpr (std::is_same_v<T, float>) {
      // The lower half, read as a bfloat16, is then under 2.
      for (T& value : values) value = std::bit_cast<T>(std::bit_cast<unsigned>(value) & ~0x4000U);
    }
    return values;
  };
  const std::int64_t widest = std::int64_t{kernels.lanes} * kernels.panel_vectors;
  const std::int64_t columns = 1 + seed % widest, panels = 1 + below(3);
  const std::int64_t rows = 1 + below(below(4) == 0 ? cpu::jit::PanelKernel::kMostRows : 9);
  const std::int64_t depth = below(15), runs = 1 + below(3), run_starts[] = {2, 0, 5};
  const std::int64_t b_stride = widest + below(3), panel_stride = runs * depth * b_stride;
  const std::int64_t out_stride = panels * columns + below(3);
  const bool is_transposed = below(2) == 0;
  const std::vector<T> a = numbers(rows * depth + 5), b = numbers(panels * panel_stride + 1),
                       addend = numbers(rows * out_stride);
  std::vector<T> expected = numbers(rows * out_stride), found = expected;

  const std::int64_t kind_of_addend = below(4);
  const auto product = [&](std::vector<T>& out, std::int64_t panel) {
    const T* addends[] = {nullptr, addend.data() + panel * columns, addend.data() + panel * columns,
                          out.data() + panel * columns};
    return cpu::PanelProduct{.rows = rows,
                             .depth = depth,
                             .columns = columns,
                             .a = a.data(),
                             .a_row_stride = is_transposed ? 1 : depth,
                             .a_depth_stride = is_transposed ? rows : 1,
                             .b = b.data() + panel * panel_stride,
                             .b_stride = b_stride,
                             .addend = addends[kind_of_addend],
                             .addend_stride = kind_of_addend == 1 ? 0 : out_stride,
                             .out = out.data() + panel * columns,
                             .out_stride = out_stride,
                             .run_starts = runs > 1 ? run_starts : nullptr,
                             .runs = runs};
  };
  for (std::int64_t panel = 0; panel < panels; ++panel)
    kernels.multiply_panel(product(expected, panel));

  const auto* const bytes = reinterpret_cast<const std::byte*>(addend.data());
  const cpu::MemoryRows wanted[] = {{bytes, 1 + below(200), 1 + below(3), 64}, {bytes, 4, 2, 8}};
  cpu::Lookahead lookahead{wanted, wanted + below(3)};
  cpu::PanelProduct p = product(found, 0);
  p.lookahead = below(4) == 0 ? nullptr : &lookahead;
  cpu::jit::panel_kernel(kernels, columns)
      ->multiply(p, {panels, panel_stride, below(2) == 0 ? nullptr : b.data()});
  ASSERT_EQ(found, expected);
  // A tile of two rounds asks once, and all that is wanted takes under 32 times.
  const bool has_asked_enough = depth >= 8 &&
                                panels * rows >= 32 * (kernels.panel_vectors == 4 ? 8 : 4) &&
                                columns > 2 * kernels.lanes;
  ASSERT_TRUE(p.lookahead == nullptr || !has_asked_enough || lookahead.current == lookahead.end);
}

TEST(PanelKernel, GivesTheBitsOfTheCompiledKernel) {
  const std::string chosen = config::isa();
  for (const std::string& isa : config::available_isas()) {
    config::set_isa(isa);
    const bool is_generated = isa.starts_with("avx");
    ASSERT_EQ(cpu::jit::panel_kernel(cpu::kernels().float32, 1) != nullptr, is_generated);
    for (unsigned seed = 0; is_generated && seed < 3000 && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      expect_the_bits_of_multiply_panel<float>(cpu::kernels().float32, seed);
      expect_the_bits_of_multiply_panel<double>(cpu::kernels().float64, seed);
      expect_the_bits_of_multiply_panel<float>(cpu::kernels().bfloat16, seed);
    }
  }
  config::set_isa(chosen);
}

}  // namespace
}  // namespace steppe::testing
