// Products on AVX-512's bfloat16 instruction, which multiplies pairs and adds them in float32.
#include "cpu/simd/pack.h"
#include "cpu/simd/product.h"

namespace steppe::cpu {
namespace {

struct PairArithmetic {
  using Lane = float;

  static STEPPE_INLINE Floats repeat(const float* pair) {
    std::uint32_t word = 0;
    __builtin_memcpy(&word, pair, sizeof word);
    return bits_as<Floats>(splat(word));
  }
  static STEPPE_INLINE Floats multiply_add(Floats sum, Floats a, Floats b) {
    return bits_as<Floats>(
        _mm512_dpbf16_ps(bits_as<__m512>(sum), bits_as<__m512bh>(a), bits_as<__m512bh>(b)));
  }
};

}  // namespace

extern const ProductKernels avx512_bfloat16_products;
const ProductKernels avx512_bfloat16_products = {kLanes<float>,
                                                 kPanelVectors,
                                                 2,
                                                 4,
                                                 2,
                                                 multiply_panel<PairArithmetic>,
                                                 pack<PairALane>,
                                                 spin_multiply_adds<PairArithmetic>};

}  // namespace steppe::cpu
