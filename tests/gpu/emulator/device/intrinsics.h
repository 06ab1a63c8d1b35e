// CUDA's keywords, types and built-in functions, for a kernel that is compiled as host code.
// It includes nothing of the system's, which would take longer to compile than most modules do.
#pragma once

#pragma GCC visibility push(default)
#include "calls.h"
#pragma GCC visibility pop

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_assume(condition) ((condition) ? (void)0 : emulator::trap())
#define INLINE static inline __attribute__((always_inline))
// For a function that reports its accesses to the emulator itself.
#define UNCHECKED static inline __attribute__((no_sanitize_thread))

#define threadIdx emulator::thread_index()
#define blockIdx emulator::block_index()
#define blockDim emulator::block_size()
#define gridDim emulator::grid_size()
#define shared_memory emulator::block_memory()
#define warpSize 32

#define __syncthreads() (void)emulator::meet_block(__LINE__, 0)
#define __syncthreads_count(vote) emulator::meet_block(__LINE__, !!(vote))
#define __syncthreads_or(vote) (emulator::meet_block(__LINE__, !!(vote)) != 0)
#define __syncthreads_and(vote) (emulator::meet_block(__LINE__, !(vote)) == 0)
#define __syncwarp(...) emulator::meet_warp(emulator::mask_of(__VA_ARGS__))
#define __threadfence() emulator::fence()
#define __threadfence_system() emulator::fence()
#define __nanosleep(time) emulator::pause()
#define __trap() emulator::trap()

using size_t = decltype(sizeof 0);

namespace emulator {

INLINE unsigned mask_of(unsigned mask = ~0U) { return mask; }

template <class T>
struct Same {
  using Type = T;
};
// For an argument that is converted to the type of another.
template <class T>
using Like = typename Same<T>::Type;

template <class T, class Change>
UNCHECKED T update(T* at, unsigned how, Change change) {
  touch_atomically(at, sizeof(T), kReads | kWrites | how);
  const T old = *at;
  *at = change(old);
  return old;
}
template <class T>
UNCHECKED T load(const T* at, unsigned how) {
  touch_atomically(at, sizeof(T), kReads | how);
  return *at;
}
template <class T>
UNCHECKED void store(T* at, Like<T> value, unsigned how) {
  touch_atomically(at, sizeof(T), kWrites | how);
  *at = value;
}

template <class T>
UNCHECKED T shuffled(unsigned mask, T value, unsigned way, int by, int width) {
  union {
    unsigned long long bits;
    T value;
  } both{};
  both.value = value;
  both.bits = shuffle(mask, both.bits, way, by, width);
  return both.value;
}

template <unsigned... kPlaces>
struct Places {};
template <class... Types, unsigned... kPlaces>
UNCHECKED void call(void (*kernel)(Types...), void** values, Places<kPlaces...>) {
  kernel(*static_cast<Types*>(values[kPlaces])...);
}
template <class Function>
struct Signature;
template <class... Types>
struct Signature<void(Types...)> {
  using All = Places<__integer_pack(sizeof...(Types))...>;
  static constexpr unsigned kSizes[] = {sizeof(Types)..., 0};
};

}  // namespace emulator

#define EXPORT(name, threads) EXPORT_EXPANDED(name, threads)
#define EXPORT_EXPANDED(name, threads)                                                     \
  UNCHECKED void name##_run(void** values) {                                               \
    emulator::call(name, values, emulator::Signature<decltype(name)>::All());              \
  }                                                                                        \
  extern "C" __attribute__((visibility("default"))) const emulator::Entry name##_entry = { \
      name##_run, emulator::Signature<decltype(name)>::kSizes, threads};

#define VECTORS(name, T)                                         \
  struct __align__(2 * sizeof(T)) name##2 {                      \
    T x, y;                                                      \
  };                                                             \
  struct __align__(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { \
    T x, y, z, w;                                                \
  };                                                             \
  INLINE name##2 make_##name##2(T x, T y) { return {x, y}; }     \
  INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(uchar, unsigned char)
VECTORS(ushort, unsigned short)
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(longlong, long long)
VECTORS(ulonglong, unsigned long long)
VECTORS(float, float)
VECTORS(double, double)
#undef VECTORS

// Hints to a cache change nothing here.
#define __ldg(at) (*(at))
#define __ldca(at) (*(at))
#define __ldcg(at) (*(at))
#define __ldcs(at) (*(at))
#define __stcg(at, ...) (void)(*(at) = __VA_ARGS__)
#define __stcs(at, ...) (void)(*(at) = __VA_ARGS__)
#define __ldcv(at) emulator::load(at, 0)
#define __cvta_generic_to_shared(at) (size_t)((const char*)(at)-shared_memory)

#define ATOMIC(name, result)                                       \
  template <class T>                                               \
  INLINE T name(T* at, emulator::Like<T> x) {                      \
    return emulator::update(at, 0, [x](T old) { return result; }); \
  }
ATOMIC(atomicAdd, old + x)
ATOMIC(atomicSub, old - x)
ATOMIC(atomicExch, x)
ATOMIC(atomicMin, x < old ? x : old)
ATOMIC(atomicMax, x > old ? x : old)
ATOMIC(atomicInc, old >= x ? 0 : old + 1)
ATOMIC(atomicAnd, (old & x))
ATOMIC(atomicOr, old | x)
#undef ATOMIC
template <class T>
INLINE T atomicCAS(T* at, emulator::Like<T> expected, emulator::Like<T> x) {
  return emulator::update(at, 0, [=](T old) { return old == expected ? x : old; });
}

#define SHUFFLE(name, way)                                             \
  template <class T>                                                   \
  INLINE auto name(unsigned mask, T value, int by, int width = 32) {   \
    return emulator::shuffled(mask, +value, emulator::way, by, width); \
  }
SHUFFLE(__shfl_sync, kFromLane)
SHUFFLE(__shfl_up_sync, kFromBelow)
SHUFFLE(__shfl_down_sync, kFromAbove)
SHUFFLE(__shfl_xor_sync, kFromXor)
#undef SHUFFLE
#define __ballot_sync(mask, vote) emulator::ballot(mask, vote)
#define __any_sync(mask, vote) (emulator::ballot(mask, vote) != 0)
#define __all_sync(mask, vote) (emulator::ballot(mask, !(vote)) == 0)
