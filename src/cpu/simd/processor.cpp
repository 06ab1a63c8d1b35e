// Asking the processor what it has, and setting its modes.
#include "runtime/processor.h"

#include <array>

#include "cpu/simd/kernels.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace steppe {
namespace cpu {

namespace avx512 {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace neon {
extern const Kernels kKernels;
}
namespace baseline {
extern const Kernels kKernels;
}
extern const ProductKernels avx512_bfloat16_products;

const InstructionSet* supported_instruction_sets() {
  static const auto sets = [] {
    std::array<InstructionSet, 5> found{};
    std::size_t count = 0;
#if defined(__x86_64__)
    // Every processor with these two has F16C as well.
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (has_avx2 && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("avx512f") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
      if (__builtin_cpu_supports("avx512bf16")) {
        static Kernels with_bfloat16 = avx512::kKernels;
        with_bfloat16.bfloat16 = avx512_bfloat16_products;
        found[count++] = {"avx512bf16", &with_bfloat16};
      }
      found[count++] = {"avx512", &avx512::kKernels};
    }
    if (has_avx2) found[count++] = {"avx2", &avx2::kKernels};
#elif defined(__aarch64__)
    found[count++] = {"neon", &neon::kKernels};
#endif
    found[count] = {"baseline", &baseline::kKernels};
    return found;
  }();
  return sets.data();
}

}  // namespace cpu

namespace runtime {

#if defined(__x86_64__)

void pause_briefly() { _mm_pause(); }
void restore_float_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
std::uint64_t float_mode() {
  constexpr unsigned kExceptionsSeen = 0x3F;
  return _mm_getcsr() & ~kExceptionsSeen;
}
constexpr unsigned kFlushResultsAndOperands = 0x8040;
std::uint64_t keep_denormals() {
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(mode & ~kFlushResultsAndOperands);
  return mode;
}
std::uint64_t flush_denormals() {
  const unsigned mode = _mm_getcsr();
  _mm_setcsr(mode | kFlushResultsAndOperands);
  return mode;
}

#elif defined(__aarch64__)

void pause_briefly() { asm volatile("yield"); }
void restore_float_mode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
constexpr std::uint64_t kFlushToZero = std::uint64_t{1} << 24;
std::uint64_t keep_denormals() {
  const std::uint64_t mode = flush_denormals();
  restore_float_mode(mode & ~kFlushToZero);
  return mode;
}
std::uint64_t flush_denormals() {
  const std::uint64_t mode = float_mode();
  restore_float_mode(mode | kFlushToZero);
  return mode;
}

#else

void pause_briefly() {}
void restore_float_mode(std::uint64_t) {}
std::uint64_t float_mode() { return 0; }
std::uint64_t keep_denormals() { return 0; }
std::uint64_t flush_denormals() { return 0; }

#endif

}  // namespace runtime
}  // namespace steppe
