// Asking the processor what it has, and setting its modes.
#include "runtime/processor.h"

#include <array>

#include "cpu/simd/kernels.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace steppe {
namespace cpu {

// The build defines those that the architecture can have.
#define STEPPE_DECLARE(set)              \
  namespace set {                        \
  extern const Kernels kKernels;         \
  extern const ByteKernels kByteKernels; \
  }
STEPPE_DECLARE(avx512)
STEPPE_DECLARE(avx512vnni)
STEPPE_DECLARE(avx2)
STEPPE_DECLARE(avxvnni)
STEPPE_DECLARE(neon)
STEPPE_DECLARE(neondot)
STEPPE_DECLARE(baseline)
#undef STEPPE_DECLARE
extern const ProductKernels avx512_bfloat16_products;

namespace {

// These give a set's kernels, with those of the extensions that this processor has.
#if defined(__x86_64__)
Kernels avx512_kernels() {
  Kernels kernels = avx512::kKernels;
  if (__builtin_cpu_supports("avx512vnni"))
    kernels.bytes_by_dot_product = &avx512vnni::kByteKernels;
  // Zen converts nibbles in units that the multiply-adds leave idle, if the tiles are tall enough.
  if (__builtin_cpu_is("amd")) kernels.most_rows_for_nibble_tiles = 64;
  return kernels;
}

Kernels avx512bf16_kernels() {
  Kernels kernels = avx512_kernels();
  kernels.bfloat16 = avx512_bfloat16_products;
  return kernels;
}

Kernels avx2_kernels() {
  Kernels kernels = avx2::kKernels;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (__get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & bit_AVXVNNI) != 0)
    kernels.bytes_by_dot_product = &avxvnni::kByteKernels;
  return kernels;
}
#elif defined(__aarch64__)
Kernels neon_kernels() {
  Kernels kernels = neon::kKernels;
#if defined(__linux__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0)
    kernels.bytes_by_dot_product = &neondot::kByteKernels;
#elif defined(__ARM_FEATURE_DOTPROD)
  kernels.bytes_by_dot_product = &neondot::kByteKernels;
#endif
  return kernels;
}
#endif

}  // namespace

const InstructionSet* supported_instruction_sets() {
  constexpr std::size_t kMostSets = 4;
  static std::array<Kernels, kMostSets> tables;
  static const auto sets = [] {
    std::array<InstructionSet, kMostSets + 1> found{};
    std::size_t count = 0;
    const auto add = [&](const char* name, const Kernels& kernels) {
      found[count] = {name, &(tables[count] = kernels)};
      ++count;
    };
#if defined(__x86_64__)
    // Every processor with these two has F16C as well.
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (has_avx2 && __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("avx512f") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
      if (__builtin_cpu_supports("avx512bf16")) add("avx512bf16", avx512bf16_kernels());
      add("avx512", avx512_kernels());
    }
    if (has_avx2) add("avx2", avx2_kernels());
#elif defined(__aarch64__)
    add("neon", neon_kernels());
#endif
    add("baseline", baseline::kKernels);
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
