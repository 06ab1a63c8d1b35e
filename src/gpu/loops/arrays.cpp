#include "gpu/loops/arrays.h"

#include <algorithm>

namespace steppe::gpu {
namespace {

using graph::message;

// Each team's counter has a cache line to itself.
constexpr std::int64_t kCounterStride = 32;
constexpr std::int64_t kPieceBytes = 16;

}  // namespace

LoopArrays::LoopArrays(Builder& builder, const Stages& stages, const LoopTiling& tiling)
    : stages_(stages), tiling_(tiling) {
  if (tiling.members == 1 || stages.arrays().empty()) return;
  for (int i = 0; i < stages.arrays().size(); ++i) {
    const DType dtype = stages.arrays()[i].value.dtype();
    exchanges_.push_back(
        builder.allocate({widened(dtype), {tiling.teams * 2 * tiling.rows * stride(i)}}));
  }
  arrivals_ = builder.allocate({DType::UInt32, {tiling.teams * kCounterStride}});
  const Places all = graph::joined(exchanges_, Places{arrivals_});
  builder.launch({"zeros for a loop's teams"}, [&](Source& s) {
    std::int64_t most = 0;
    for (const Place& place : all) most = std::max(most, place.shape()[0]);
    s.for_each(most, [&](const Code& i) {
      for (const Place& place : all) {
        s.open("if (", i, " < ", s.word(place.shape()[0]), ")");
        s.store(place, i, "0");
        s.close();
      }
    });
  });
}

void LoopArrays::declare(Source& s) {
  if (is_exchanged()) {
    s.set_cooperative();
    s.line("typedef struct ALIGNED(", kPieceBytes, ") { u32 at[4]; } Piece;");
    s.line("u32 due = 0;");
  }
  for (int i = 0; i < stages_.arrays().size(); ++i) {
    const SharedArray& array = stages_.arrays()[i];
    const std::int64_t rows = tiling_.copies(array) * tiling_.rows;
    const std::int64_t padding = stride(i) - array.value.size();
    names_.push_back(s.shared(array.value.dtype(), rows * stride(i)));
    if (is_exchanged() || !array.feeds_products || padding == 0) continue;
    const Code at = s.open_loop("THREAD", message(rows * padding), "THREADS");
    s.line(names_[i], "[", at, " / ", padding, " * ", stride(i), " + ", array.value.size(), " + ",
           at, " % ", padding, "] = 0;");
    s.close();
  }
}

Code LoopArrays::start(int array) const {
  if (tiling_.copies(stages_.arrays()[array]) == 1) return names_[array];
  return message("(", names_[array], " + side * ", tiling_.rows * stride(array), ")");
}

// The two copies alternate, because one group may be a step ahead of another that still reads the
// previous step.
Code LoopArrays::exchange_start(Source& s, int array) const {
  return message("(", s.pointer(exchanges_[array]), " + (team * 2 + side) * ",
                 tiling_.rows * stride(array), ")");
}

Code LoopArrays::read(int array, const Code& index) const {
  return message(start(array), "[slot * ", stride(array), " + ", index, "]");
}

void LoopArrays::write(Source& s, int array, const Code& index, const Code& value) const {
  if (!is_exchanged()) return s.line(read(array, index), " = ", value, ";");
  s.store(
      exchanges_[array],
      message("((team * 2 + side) * ", tiling_.rows, " + slot) * ", stride(array), " + ", index),
      value);
}

bool LoopArrays::exchanges_after(int phase) const {
  return is_exchanged() &&
         std::ranges::count(stages_.arrays(), phase, &SharedArray::last_phase) > 0;
}

void LoopArrays::begin_barrier(Source& s, int phase) const {
  if (!exchanges_after(phase)) return;
  s.line("BARRIER;  // until the member has written its share");
  s.line("due += ", tiling_.members, ";");
  s.open("if (THREAD == 0)");
  s.line("add_one_releasing(", s.pointer(arrivals_), " + team * ", kCounterStride, ");");
  s.close();
}

void LoopArrays::end_barrier(Source& s, int phase) const {
  if (exchanges_after(phase)) {
    s.open("if (THREAD == 0)");
    s.line("while ((i32)(load_acquiring(", s.pointer(arrivals_), " + team * ", kCounterStride,
           ") - due) < 0) {}  // until all members have");
    s.close();
    s.line("BARRIER;  // until thread 0 has seen that");
    for (int i = 0; i < stages_.arrays().size(); ++i) {
      if (stages_.arrays()[i].last_phase != phase) continue;
      const std::int64_t pieces =
          tiling_.rows * stride(i) * size_of(exchanges_[i].dtype) / kPieceBytes;
      s.line("#pragma unroll 4");
      s.open("for (int i = 0; i < ", ceil_div(pieces, tiling_.threads), "; ++i)");
      s.line("const int piece = i * THREADS + (int)THREAD;");
      s.line("if (piece < ", pieces, ") ((LOCAL Piece*)", names_[i],
             ")[piece] = ((GLOBAL const Piece*)", exchange_start(s, i), ")[piece];");
      s.close();
    }
  }
  s.line("BARRIER;  // until the phase's results are in shared memory");
}

}  // namespace steppe::gpu
