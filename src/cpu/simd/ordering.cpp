// Sorting and top-k. Elements become integer keys, so that one code serves every dtype, and
// neither NaN nor the processor's treatment of denormals matters.
#include "cpu/simd/families.h"
#include "cpu/simd/lanes.h"
#include "cpu/simd/ordering_kernels.h"
#include "cpu/simd/vector.h"

namespace steppe::cpu {
namespace {

template <class Key>
inline constexpr Key kLeastKey = static_cast<Key>(std::make_unsigned_t<Key>{1}
                                                  << (8 * sizeof(Key) - 1));

// `infinity` holds the bits of the dtype's infinity. Both zeros get the same key, and every NaN the
// key above infinity's.
template <class Bits, class Key>
void keys_of_floats(const void* in, int64_t count, Key infinity, Key flip, Key* __restrict keys) {
  for (int64_t i = 0; i < count; ++i) {
    const Key bits = static_cast<const Bits*>(in)[i];
    const Key magnitude = bits & ~Key{kLeastKey<Bits>};
    keys[i] = (magnitude > infinity ? infinity + 1 : bits < 0 ? -magnitude : magnitude) ^ flip;
  }
}

template <class T, class Key>
void keys_of_integers(const void* in, int64_t count, Key flip, Key* __restrict keys) {
  for (int64_t i = 0; i < count; ++i) keys[i] = Key{static_cast<const T*>(in)[i]} ^ flip;
}

// A key is smaller if its element comes earlier.
template <class Key>
void make_keys(const RowOrder& job, int64_t row, Key* keys) {
  const auto start = [&](int bytes) {
    return static_cast<const char*>(job.in) + row * job.row_stride * bytes;
  };
  const int64_t n = job.length;
  const Key flip = job.largest_first ? -1 : 0;
  switch (job.dtype) {
    case DType::Bool:
    case DType::UInt8: return keys_of_integers<std::uint8_t>(start(1), n, flip, keys);
    case DType::Int8: return keys_of_integers<std::int8_t>(start(1), n, flip, keys);
    case DType::UInt16: return keys_of_integers<std::uint16_t>(start(2), n, flip, keys);
    case DType::Int16: return keys_of_integers<std::int16_t>(start(2), n, flip, keys);
    case DType::UInt32:
    case DType::UInt64:
      return keys_of_integers<Key>(start(sizeof(Key)), n, flip ^ kLeastKey<Key>, keys);
    case DType::Int32:
    case DType::Int64: return keys_of_integers<Key>(start(sizeof(Key)), n, flip, keys);
    case DType::Float16: return keys_of_floats<std::int16_t>(start(2), n, Key{0x7C00}, flip, keys);
    case DType::BFloat16: return keys_of_floats<std::int16_t>(start(2), n, Key{0x7F80}, flip, keys);
    case DType::Float32:
    case DType::Float64: {
      const auto infinity = static_cast<Key>(sizeof(Key) == 4 ? 0x7F800000 : 0x7FF0000000000000);
      return keys_of_floats<Key>(start(sizeof(Key)), n, infinity, flip, keys);
    }
  }
}

// Keys, and the position in its row that each came from.
template <class Key>
struct Ranked {
  Key* keys;
  std::int32_t* positions;
};

// A rank sort: each key's place is the number of keys that belong before it. It has no branches.
template <class Key>
void sort_by_counting(Ranked<Key> from, int64_t count, Ranked<Key> to) {
  using V = Vec<Key>;
  for (int64_t first = 0; first < count; first += kLanes<Key>) {
    const int64_t end = smaller(first + kLanes<Key>, count);
    const V own = load(from.keys + first);
    const auto lanes = bits_as<V>(lane_numbers<V>());
    V places = splat(static_cast<Key>(first));
    for (int64_t i = 0; i < first; ++i) places += splat(from.keys[i]) > own;
    for (int64_t i = first; i < end; ++i) {
      const V other = splat(from.keys[i]);
      places -= (other < own) | ((other == own) & (splat(static_cast<Key>(i - first)) < lanes));
    }
    for (int64_t i = end; i < count; ++i) places -= splat(from.keys[i]) < own;
    Key found[kLanes<Key>];
    store(found, places);
    for (int64_t i = first; i < end; ++i) {
      to.keys[found[i - first]] = from.keys[i];
      to.positions[found[i - first]] = from.positions[i];
    }
  }
}

// A radix sort, with a pass for each byte in which the keys differ, from the lowest.
template <class Key>
Ranked<Key> sort_by_bytes(Ranked<Key> from, int64_t count, Ranked<Key> to) {
  const auto byte_of = [](Key key, int byte) {
    return static_cast<std::uint8_t>((key ^ kLeastKey<Key>) >> 8 * byte);
  };
  std::uint32_t tallies[sizeof(Key)][256] = {};
  for (int64_t i = 0; i < count; ++i) {
    const Key key = from.keys[i];
    for (int byte = 0; byte < sizeof(Key); ++byte) ++tallies[byte][byte_of(key, byte)];
  }
  for (int byte = 0; byte < sizeof(Key); ++byte) {
    std::uint32_t* const next = tallies[byte];
    if (next[byte_of(from.keys[0], byte)] == count) continue;
    std::uint32_t total = 0;
    for (int value = 0; value < 256; ++value) {
      const std::uint32_t tally = next[value];
      next[value] = total;
      total += tally;
    }
    for (int64_t i = 0; i < count; ++i) {
      const Key key = from.keys[i];
      const std::uint32_t place = next[byte_of(key, byte)]++;
      to.keys[place] = key;
      to.positions[place] = from.positions[i];
    }
    const Ranked<Key> sorted = to;
    to = from;
    from = sorted;
  }
  return from;
}

// A stable sort. Returns whichever of `all` and `spare` holds the result.
template <class Key>
Ranked<Key> sort_keys(Ranked<Key> all, int64_t count, Ranked<Key> spare) {
  // Counting takes count^2 / lanes steps. With AVX2 on Zen 3, 192 float32 keys took 10 ns each that
  // way, and 200 took 16 ns each by bytes.
  if (count > 32 * kLanes<std::int32_t>) return sort_by_bytes(all, count, spare);
  sort_by_counting(all, count, spare);
  return spare;
}

inline constexpr auto kLesser = [](auto a, auto b) { return a < b ? a : b; };

// An upper bound for the `kept` smallest keys, which seldom admits many more. The keys are dealt
// into `groups`, and the bound is the kept-th smallest of the groups' minima.
template <class Key>
Key bound_of_first(const Key* keys, int64_t count, int64_t kept, int64_t groups,
                   Ranked<Key> spare) {
  for (int64_t group = 0; group < groups; group += kLanes<Key>) {
    Vec<Key> least = load(keys + group);
    for (int64_t i = group + groups; i + kLanes<Key> <= count; i += groups)
      least = kLesser(least, load(keys + i));
    store(spare.keys + group, least);
  }
  return sort_keys(spare, groups, {spare.keys + groups, spare.positions + groups}).keys[kept - 1];
}

// Moves the keys that may be among the first `kept` to the front, and gives their number.
template <class Key>
int64_t keep_candidates(Ranked<Key> all, int64_t count, int64_t kept, Key bound) {
  constexpr int64_t kChunk = 4 * kLanes<Key>;
  int64_t found = 0;
  Key limit = bound;
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t end = smaller(first + kChunk, count);
    if (end - first == kChunk) {
      Vec<Key> least = load(all.keys + first);
      for (int64_t i = kLanes<Key>; i < kChunk; i += kLanes<Key>)
        least = kLesser(least, load(all.keys + first + i));
      if (fold_lanes(least, kLesser) > limit) continue;
    }
    for (int64_t i = first; i < end; ++i) {
      const Key key = all.keys[i];
      all.keys[found] = key;
      all.positions[found] = static_cast<std::int32_t>(i);
      found += key <= limit;
    }
    // Once there are enough candidates, later keys that equal the bound would lose the tie.
    if (found < kept) continue;
    if (bound == kLeastKey<Key>) break;
    limit = bound - 1;
  }
  return found;
}

template <class Key>
void order_rows_by(const RowOrder& job) {
  Key* const scratch = static_cast<Key*>(job.scratch);
  const Ranked<Key> all{scratch, reinterpret_cast<std::int32_t*>(scratch + job.room)};
  const Ranked<Key> spare{scratch + 2 * job.room,
                          reinterpret_cast<std::int32_t*>(scratch + 3 * job.room)};
  const int64_t length = job.length, kept = job.kept;
  // With twice as many groups as kept keys, about 1.4 * kept candidates remain (2 ln 2).
  const int64_t groups = (2 * kept + kLanes<Key> - 1) / kLanes<Key> * kLanes<Key>;
  for (int64_t row = 0; row < job.rows; ++row) {
    make_keys(job, row, all.keys);
    for (int64_t i = 0; job.last_of_equals && i < length / 2; ++i) {
      const Key key = all.keys[i];
      all.keys[i] = all.keys[length - 1 - i];
      all.keys[length - 1 - i] = key;
    }
    int64_t count = length;
    if (length >= 4 * groups) {
      count =
          keep_candidates(all, length, kept, bound_of_first(all.keys, length, kept, groups, spare));
    } else {
      for (std::int32_t i = 0; i < length; ++i) all.positions[i] = i;
    }
    const std::int32_t* const order = sort_keys(all, count, spare).positions;
    int64_t* const out = job.out + row * kept;
    for (int64_t i = 0; i < kept; ++i)
      out[i] = job.last_of_equals ? length - 1 - order[i] : order[i];
  }
}

}  // namespace

void STEPPE_SET::order_rows(const RowOrder& job) {
  const bool is_wide =
      job.dtype == DType::Float64 || job.dtype == DType::Int64 || job.dtype == DType::UInt64;
  is_wide ? order_rows_by<int64_t>(job) : order_rows_by<std::int32_t>(job);
}

}  // namespace steppe::cpu
