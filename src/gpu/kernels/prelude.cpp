#include "gpu/kernels/prelude.h"

#include <algorithm>

#include "gpu/kernels/special_functions.h"
#include "graph/message.h"

namespace steppe::gpu {
namespace {

constexpr const char* kCudaWords =
    R"(typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned long long u64;
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 1)
#define FUNCTION static __device__ inline
#define GLOBAL
#define LOCAL
#define ALIGNED(bytes) __align__(bytes)
extern __shared__ __align__(16) char shared_memory[];
#define SHARED(type, name, count, offset) type* const name = (type*)(shared_memory + offset)
#define BUFFER(name) char* name
#define AT(name) name
#define THREAD threadIdx.x
#define GROUP blockIdx.x
#define BARRIER __syncthreads()
#define SWAP_IF_ZERO(at, value) atomicCAS(at, 0, value)
#define high_half(a, b) __umulhi(a, b)
#define leading_zeros(x) __clz(x)
#define f32_of_bits(x) __uint_as_float(x)
#define bits_of_f32(x) __float_as_uint(x)
#define f64_of_bits(x) __longlong_as_double((i64)(x))
#define bits_of_f64(x) (u64)__double_as_longlong(x)
FUNCTION u32 unforeseen(u32 x) { asm volatile("" : "+r"(x)); return x; }
// A division for a divisor near 1, which needs no branch for the others.
FUNCTION float over_moderate(float a, float b) {
  const float inverse = __fdividef(1.f, b), nearly = a * inverse;
  return fma(fma(-b, nearly, a), inverse, nearly);
}
FUNCTION float f16_of_bits(u16 x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
FUNCTION u16 bits_of_f16(float x) { u16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
)";

// A value that is computed twice must have the same bits both times, so multiplications and
// additions are not contracted to FMAs.
constexpr const char* kOpenClWords = R"(#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
typedef char i8; typedef short i16; typedef int i32; typedef long i64;
typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64;
#define KERNEL __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
#define FUNCTION static inline
#define GLOBAL __global
#define LOCAL __local
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define SHARED(type, name, count, offset) __local type name[count] __attribute__((aligned(16)))
#define BUFFER(name) __global char* name, i64 name##_offset
#define AT(name) (name + name##_offset)
#define THREAD get_local_id(0)
#define GROUP get_group_id(0)
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define SWAP_IF_ZERO(at, value) atomic_cmpxchg(at, 0, value)
#define high_half(a, b) mul_hi(a, b)
#define leading_zeros(x) clz(x)
#define f32_of_bits(x) as_float(x)
#define bits_of_f32(x) as_uint(x)
#define f64_of_bits(x) as_double(x)
#define bits_of_f64(x) as_ulong(x)
#define unforeseen(x) (x)
#define over_moderate(a, b) ((a) / (b))
FUNCTION float f16_of_bits(u16 x) { return vload_half(0, (const half*)&x); }
FUNCTION u16 bits_of_f16(float x) { u16 y; vstore_half_rte(x, 0, (half*)&y); return y; }
)";

struct SharedFunction {
  const char* name;
  const char* text;
};

// A module gets an entry's text if one of its kernels contains the entry's name. `threefry` must
// match graph/threefry.h.
const SharedFunction kSharedFunctions[] = {
    {"bf16", R"(FUNCTION float bf16_of_bits(u16 x) { return f32_of_bits((u32)x << 16); }
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
FUNCTION u16 bits_of_bf16(float x) { u16 y; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
#else
FUNCTION u16 bits_of_bf16(float x) {
  const u32 word = bits_of_f32(x);
  return (u16)(x != x ? word >> 16 | 0x40 : (word + 0x7FFF + (word >> 16 & 1)) >> 16);
}
#endif
)"},
    // An asynchronous copy to shared memory, which writes zeros unless `is_valid`. Before sm_80 it
    // is synchronous.
    {"copy_ahead", R"(template <int kBytes>
FUNCTION void copy_ahead(void* to, const void* from, int is_valid) {
#if __CUDA_ARCH__ < 800
  struct __align__(kBytes) Run { u32 words[kBytes / 4]; };
  *(Run*)to = is_valid ? *(const Run*)from : Run{};
#else
  const u32 at = (u32)__cvta_generic_to_shared(to), count = is_valid ? kBytes : 0;
  if (kBytes == 16) asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(at), "l"(from), "r"(count) : "memory");
  else asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" :: "r"(at), "l"(from), "n"(kBytes), "r"(count) : "memory");
#endif
}
FUNCTION void await_copies_ahead() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}
)"},
    {"load_quarters", R"(FUNCTION void load_quarters(u32* to, const u16* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
    : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"((u32)__cvta_generic_to_shared(row)) : "memory");
}
FUNCTION void load_quarters_turned(u32* to, const u16* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
    : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"((u32)__cvta_generic_to_shared(row)) : "memory");
}
)"},
    {"multiply_block",
     R"(FUNCTION void multiply_block_f16(float* upper, float* lower, const u32* a, const u32* b) {
#if __CUDA_ARCH__ < 800
  for (int k = 0; k < 2; ++k)
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1]) : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
#else
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
    : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
    : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#endif
}
FUNCTION u32 two_rounded_f16(float a, float b) {
#if __CUDA_ARCH__ < 800
  return bits_of_f16(a) | (u32)bits_of_f16(b) << 16;
#else
  u32 y; asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(y) : "f"(b), "f"(a)); return y;
#endif
}
FUNCTION void multiply_block_bf16(float* upper, float* lower, const u32* a, const u32* b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
    : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
    : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
FUNCTION u32 two_rounded_bf16(float a, float b) { u32 y; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(y) : "f"(b), "f"(a)); return y; }
FUNCTION float coarse_exp(float x) { float y; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x * 1.44269504f)); return y; }
)"},
    {"QUOTIENT", R"(#define QUOTIENT(a, b, reciprocal) (sizeof(I) == 8 ? (a) / (b) : \
  (I)(high_half((u32)(a), (u32)(reciprocal)) >> (31 - leading_zeros((int)(b) - 1))))
)"},
    {"four_",
     R"(#define FOUR(type, bytes) typedef struct ALIGNED(bytes) { type at[4]; } four_##type
FOUR(i8, 4); FOUR(u8, 4); FOUR(i16, 8); FOUR(u16, 8); FOUR(i32, 16); FOUR(u32, 16); FOUR(float, 16);
FOUR(i64, 16); FOUR(u64, 16);
)"},
    {"four_double", "FOUR(double, 16);\n"},
    {"threefry", R"(#define MIX(n) x += y; y = (y << n | y >> (32 - n)) ^ x;
#define EVEN MIX(13) MIX(15) MIX(26) MIX(6)
#define ODD MIX(17) MIX(29) MIX(16) MIX(24)
FUNCTION u32 threefry(u32 a, u32 b, u32 counter) {
  const u32 c = a ^ b ^ 0x1BD11BDAu;
  u32 x = counter + a, y = b;
  EVEN x += b; y += c + 1;
  ODD x += c; y += a + 2;
  EVEN x += a; y += b + 3;
  ODD x += b; y += c + 4;
  EVEN return x + c;
}
)"},
    {"add_one_releasing", R"(FUNCTION void add_one_releasing(u32* at) {
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;" :: "l"(at) : "memory");
}
FUNCTION u32 load_acquiring(const u32* at) {
  u32 x;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(x) : "l"(at) : "memory");
  return x;
}
)"},
    {"tf32",
     R"(FUNCTION u32 bits_of_tf32(float x) { u32 y; asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(y) : "f"(x)); return y; }
FUNCTION void multiply_block_tf32(float* upper, float* lower, const u32* a, const u32* b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
    : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
    : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
)"},
    {"commit_copies",
     R"(FUNCTION void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int kLeft> FUNCTION void await_copies() { asm volatile("cp.async.wait_group %0;" :: "n"(kLeft) : "memory"); }
)"},
    {"special_", kSpecialFunctions}};

}  // namespace

std::string module_of(const std::vector<std::string>& kernels, const Traits& traits) {
  std::string text = traits.dialect == Dialect::Cuda ? kCudaWords : kOpenClWords;
  for (const SharedFunction& function : kSharedFunctions) {
    const auto uses_it = [&](const std::string& kernel) {
      return kernel.find(function.name) != std::string::npos;
    };
    if (std::ranges::any_of(kernels, uses_it)) text += function.text;
  }
  for (std::size_t i = 0; i < kernels.size(); ++i)
    text += graph::message("\n#define NAME k", i, "\n", kernels[i], "#undef NAME\n");
  return text;
}

}  // namespace steppe::gpu
