// What the lanes of a warp do together. The fragments are laid out as in PTX's manual.
#include <bit>
#include <cstring>

#include "accesses.h"
#include "barriers.h"

namespace emulator {
namespace {

using Parts = std::array<void*, 32>;
constexpr unsigned kAllLanes = ~0U;

struct Shuffle {
  unsigned long long given, taken;
  unsigned from;
};

void exchange(const Parts& parts) {
  for (void* const part : parts) {
    if (part == nullptr) continue;
    auto& own = *static_cast<Shuffle*>(part);
    const auto* const other = static_cast<const Shuffle*>(parts[own.from]);
    own.taken = other != nullptr ? other->given : ~0ULL;
  }
}

void count_votes(const Parts& parts) {
  unsigned all = 0;
  for (void* const part : parts) all |= part != nullptr ? *static_cast<unsigned*>(part) : 0;
  for (void* const part : parts) {
    if (part != nullptr) *static_cast<unsigned*>(part) = all;
  }
}

template <class Part>
Part& part_of(const Parts& parts, unsigned lane) {
  if (parts[lane] == nullptr) fault("a matrix instruction in a warp that lacks some lanes");
  return *static_cast<Part*>(parts[lane]);
}

struct MatrixLoad {
  std::array<unsigned short, 8> row;
  unsigned* fragments;
  int count;
  bool transposes;
};

void deal_matrices(const Parts& parts) {
  for (unsigned lane = 0; lane < 32; ++lane) {
    const MatrixLoad& own = part_of<MatrixLoad>(parts, lane);
    for (int matrix = 0; matrix < own.count; ++matrix) {
      const auto element = [&](unsigned row, unsigned column) -> unsigned {
        if (own.transposes) std::swap(row, column);
        return part_of<MatrixLoad>(parts, 8 * matrix + row).row[column];
      };
      own.fragments[matrix] = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1)
                                                                    << 16;
    }
  }
}

struct Product {
  unsigned type;
  int k;
  float* d;
  const unsigned *a, *b;
  const float* c;
};

float element_of(unsigned type, unsigned word, int which) {
  if (type == kTensorFloat32) return std::bit_cast<float>(word & ~0x1FFFU);
  return (type == kFloat16 ? widen_float16 : widen_bfloat16)(word >> 16 * which);
}

// Four lanes share a row of a or a column of b, and each of their registers spans `span` of k.
void multiply(const Parts& parts) {
  const Product& first = part_of<Product>(parts, 0);
  const int packed = first.type == kTensorFloat32 ? 1 : 2, span = 4 * packed;
  float a[16][16], b[8][16];
  for (unsigned lane = 0; lane < 32; ++lane) {
    const Product& own = part_of<Product>(parts, lane);
    for (int piece = 0; piece < first.k / span; ++piece) {
      for (int which = 0; which < packed; ++which) {
        const unsigned k = piece * span + lane % 4 * packed + which;
        a[lane / 4][k] = element_of(first.type, own.a[2 * piece], which);
        a[lane / 4 + 8][k] = element_of(first.type, own.a[2 * piece + 1], which);
        b[lane / 4][k] = element_of(first.type, own.b[piece], which);
      }
    }
  }
  for (unsigned lane = 0; lane < 32; ++lane) {
    const Product& own = part_of<Product>(parts, lane);
    for (int i = 0; i < 4; ++i) {
      float sum = own.c[i];
      for (int k = 0; k < first.k; ++k)
        sum += a[lane / 4 + i / 2 * 8][k] * b[lane % 4 * 2 + i % 2][k];
      own.d[i] = sum;
    }
  }
}

}  // namespace

unsigned long long shuffle(unsigned mask, unsigned long long bits, unsigned way, int by,
                           int width) {
  const int lane = running.thread->lane(), first = lane / width * width;
  int from = first + (by & (width - 1));
  if (way == kFromBelow) from = lane - by < first ? lane : lane - by;
  if (way == kFromAbove) from = lane + by;
  if (way == kFromXor) from = lane ^ by;
  Shuffle part{bits, 0, static_cast<unsigned>(from < first + width ? from : lane)};
  take_part(mask, exchange, &part);
  return part.taken;
}

unsigned ballot(unsigned mask, bool vote) {
  unsigned votes = vote ? 1U << running.thread->lane() : 0;
  take_part(mask, count_votes, &votes);
  return votes;
}

void load_matrices(unsigned* fragments, int count, const void* row, bool transposes) {
  MatrixLoad part{{}, fragments, count, transposes};
  if (running.thread->lane() < 8 * count) {
    check_read(row, 16, 16, __builtin_return_address(0));
    std::memcpy(part.row.data(), row, 16);
  }
  take_part(kAllLanes, deal_matrices, &part);
}

void multiply_fragments(unsigned type, int k, float* d, const unsigned* a, const unsigned* b,
                        const float* c) {
  Product part{type, k, d, a, b, c};
  take_part(kAllLanes, multiply, &part);
}

}  // namespace emulator
