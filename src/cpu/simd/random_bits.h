// The loop of RandomBits.
#pragma once

#include "cpu/simd/elementwise.h"
#include "graph/threefry.h"

namespace steppe::cpu {
namespace {

// Each step of the hash waits for the one before, so several vectors take every step together.
struct Abreast {
  using Words = Vec<std::uint32_t>;
  static constexpr int kCount = 4;

  Words words[kCount];

  template <class Fn>
  static STEPPE_INLINE Abreast of(Fn fn) {
    return {{fn(0), fn(1), fn(2), fn(3)}};
  }

  STEPPE_INLINE Abreast operator+(const Abreast& x) const {
    return of([&](int i) { return words[i] + x.words[i]; });
  }
  STEPPE_INLINE Abreast operator^(const Abreast& x) const {
    return of([&](int i) { return words[i] ^ x.words[i]; });
  }
  STEPPE_INLINE Abreast operator|(const Abreast& x) const {
    return of([&](int i) { return words[i] | x.words[i]; });
  }
  STEPPE_INLINE Abreast operator+(std::uint32_t x) const {
    return of([&](int i) { return words[i] + x; });
  }
  STEPPE_INLINE Abreast operator^(std::uint32_t x) const {
    return of([&](int i) { return words[i] ^ x; });
  }
  STEPPE_INLINE Abreast operator<<(int n) const {
    return of([&](int i) { return words[i] << n; });
  }
  STEPPE_INLINE Abreast operator>>(int n) const {
    return of([&](int i) { return words[i] >> n; });
  }
  STEPPE_INLINE void operator+=(const Abreast& x) { *this = *this + x; }
};

__attribute__((flatten)) inline void random_bits(const Tile& given) {
  using Word = std::uint32_t;
  using Words = Abreast::Words;
  constexpr int kStep = Abreast::kCount * kLanes<Word>;
  Tile tile = given;
  const int64_t whole = tile.columns / kStep * kStep;
  for (int64_t row = 0; row < tile.rows; ++row) {
    for (int64_t column = 0; column < whole; column += kStep) {
      const auto read = [&](const Tile::Input& input) {
        const Word* from = static_cast<const Word*>(input.data) + row * input.row_stride;
        if (input.column_stride == 0) return Abreast::of([&](int) { return splat(*from); });
        return Abreast::of([&](int i) { return load(from + column + i * kLanes<Word>); });
      };
      const Abreast bits = graph::threefry(read(tile.in[0]), read(tile.in[1]), read(tile.in[2]));
      Word* const out = static_cast<Word*>(tile.out) + row * tile.out_row_stride + column;
#pragma GCC unroll 4
      for (int i = 0; i < Abreast::kCount; ++i) store(out + i * kLanes<Word>, bits.words[i]);
    }
  }
  if (whole == tile.columns) return;
  tile.columns -= whole;
  tile.out = static_cast<Word*>(tile.out) + whole;
  for (Tile::Input& input : tile.in)
    input.data = static_cast<const Word*>(input.data) + whole * input.column_stride;
  loop_of<Word, 3>([](Words a, Words b, Words i) { return graph::threefry(a, b, i); })(tile);
}

}  // namespace
}  // namespace steppe::cpu
