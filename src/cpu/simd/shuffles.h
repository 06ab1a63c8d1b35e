// The kernel of shuffle_kernels.h.
#pragma once

#include "cpu/simd/lanes.h"
#include "cpu/simd/shuffle_kernels.h"

namespace steppe::cpu {
namespace {

using Word = std::uint32_t;
using WordLanes = Mask<Vec<Word>>;
static_assert(kLanes<Word> <= kMostShuffleLanes);

// A negative lane number gives any of the words.
STEPPE_INLINE Vec<Word> permute(Vec<Word> words, WordLanes lanes) {
#if defined(STEPPE_AVX512)
  return bits_as<Vec<Word>>(
      _mm512_maskz_permutexvar_epi32(0xFFFF, bits_as<__m512i>(lanes), bits_as<__m512i>(words)));
#elif defined(STEPPE_AVX2)
  return bits_as<Vec<Word>>(
      _mm256_permutevar8x32_epi32(bits_as<__m256i>(words), bits_as<__m256i>(lanes)));
#elif defined(STEPPE_NEON)
  const Vec<Word> bytes = (bits_as<Vec<Word>>(lanes) & 3) * 0x04040404 + 0x03020100;
  return bits_as<Vec<Word>>(vqtbl1q_u8(bits_as<uint8x16_t>(words), bits_as<uint8x16_t>(bytes)));
#else
  Vec<Word> picked{};
  for (int i = 0; i < kLanes<Word>; ++i) picked[i] = words[lanes[i] & (kLanes<Word> - 1)];
  return picked;
#endif
}

// A plain pass reads whole vectors, and nothing of what it overwrites.
template <int kLoads, bool kIsPlain>
__attribute__((noinline, flatten)) void shuffle_items(const ShufflePass& pass,
                                                      const ShuffleSource* sources, Word* out,
                                                      int64_t out_stride, int64_t items) {
  const Word* from[kLoads];
  int64_t strides[kLoads], counts[kLoads];
  WordLanes lanes[kLoads];
#pragma GCC unroll 4
  for (int i = 0; i < kLoads; ++i) {
    const ShufflePass::Load& each = pass.loads[i];
    from[i] = static_cast<const Word*>(sources[each.source].data) + each.offset;
    strides[i] = sources[each.source].stride;
    counts[i] = kIsPlain ? kLanes<Word> : each.count;
    Vec<std::int8_t, kLanes<Word>> narrow;
    __builtin_memcpy(&narrow, each.lanes, sizeof narrow);
    lanes[i] = __builtin_convertvector(narrow, WordLanes);
  }
  const int64_t count = pass.count;
  const bool adds = !kIsPlain && pass.adds, reads = adds || (!kIsPlain && pass.keeps);
  out += pass.offset;
  for (int64_t item = 0; item < items; ++item) {
    Word* const to = out + item * out_stride;
    const Vec<Word> old = reads ? load_first(to, count) : Vec<Word>{};
    Vec<Word> words = old;
#pragma GCC unroll 4
    for (int i = 0; i < kLoads; ++i) {
      Vec<Word> taken = permute(load_first(from[i] + item * strides[i], counts[i]), lanes[i]);
      if (adds) taken = bits_as<Vec<Word>>(bits_as<Vec<float>>(old) + bits_as<Vec<float>>(taken));
      words = kIsPlain && i == 0 ? taken : lanes[i] < 0 ? words : taken;
    }
    store_first(to, words, count);
  }
}

template <int kLoads = kMostShuffleLoads>
void shuffle_words(const ShufflePass& pass, const ShuffleSource* sources, void* out,
                   int64_t out_stride, int64_t items) {
  if constexpr (kLoads > 1) {
    if (pass.load_count < kLoads)
      return shuffle_words<kLoads - 1>(pass, sources, out, out_stride, items);
  }
  bool is_plain = !pass.keeps && !pass.adds;
  for (int i = 0; i < kLoads; ++i) is_plain = is_plain && pass.loads[i].count == kLanes<Word>;
  (is_plain ? shuffle_items<kLoads, true> : shuffle_items<kLoads, false>)(pass, sources,
                                                                          static_cast<Word*>(out),
                                                                          out_stride, items);
}

// The pass for `count` words from the first on, of a row that has `length` at steps of `step`.
inline ShufflePass pass_at_steps(int64_t step, int64_t first, int64_t count, int64_t length) {
  const int64_t lowest = smaller(0, (length - 1) * step);
  const int64_t span = (length - 1) * (step < 0 ? -step : step) + 1;
  ShufflePass pass{.offset = first, .count = static_cast<int>(count)};
  for (int64_t i = 0; i < count; ++i) {
    const int64_t lane = step < 0 ? count - 1 - i : i, word = (first + lane) * step;
    if (i == 0 || word >= pass.loads[pass.load_count - 1].offset + kLanes<Word>) {
      ShufflePass::Load& next = pass.loads[pass.load_count++];
      next.count = static_cast<int>(smaller(span, kLanes<Word>));
      next.offset = smaller(word, lowest + span - next.count);
      __builtin_memset(next.lanes, -1, sizeof next.lanes);
    }
    ShufflePass::Load& last = pass.loads[pass.load_count - 1];
    last.lanes[lane] = static_cast<std::int8_t>(word - last.offset);
  }
  return pass;
}

}  // namespace
}  // namespace steppe::cpu
