// The steps of SumProducts and AddWindows. Each is a nest of loops around out += a * b, with no
// copy of a strided operand.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "cpu/loops.h"
#include "cpu/sharing.h"
#include "cpu/steps/chain.h"
#include "cpu/steps/kernel.h"
#include "cpu/steps/spill.h"
#include "graph/message.h"
#include "graph/primitive.h"
#include "runtime/thread_pool.h"
#include "system/machine.h"

namespace steppe::cpu {
namespace {

// A longer sum is taken in pieces, so that its operands stay in the cache from one vector to the
// next. An estimate.
constexpr std::int64_t kTermsAtOnce = 64;
constexpr std::int64_t kEnoughRows = 4;
constexpr std::int64_t kWidestVector = 16;

struct Loop {
  std::int64_t length = 1;
  // Strides. That of `out` is 0 along a sum.
  std::int64_t a = 0;
  std::int64_t b = 0;
  std::int64_t out = 0;
  // Whether different indices write different elements of `out`, so that threads can share the
  // loop.
  bool is_parallel = false;

  bool sums() const { return out == 0; }
  bool takes_vectors() const { return out == 1 && (a == 0 || a == 1) && (b == 0 || b == 1); }
};

// Makes one loop for each axis, merging those that all three places allow. `out` has the factors'
// shape.
std::vector<Loop> loops_over(const Place& a, const Place& b, const Place& out, int first_shared,
                             int end_shared) {
  std::vector<Loop> loops;
  for (int axis = 0; axis < out.shape().size(); ++axis) {
    Loop loop{out.shape()[axis], a.layout.strides[axis], b.layout.strides[axis],
              out.layout.strides[axis]};
    if (loop.length == 1) continue;
    loop.is_parallel = !loop.sums() && (axis < first_shared || axis >= end_shared);
    if (!loops.empty() && loops.back().a == loop.a * loop.length &&
        loops.back().b == loop.b * loop.length && loops.back().out == loop.out * loop.length) {
      loop.length *= loops.back().length;
      loop.is_parallel = loop.is_parallel && loops.back().is_parallel;
      loops.pop_back();
    }
    loops.push_back(loop);
  }
  return loops;
}

// Removes and returns the innermost loop that `suits`. If none does, returns a loop of length 1.
template <class Predicate>
Loop take_innermost(std::vector<Loop>& loops, Predicate suits) {
  const auto found = std::find_if(loops.rbegin(), loops.rend(), suits);
  if (found == loops.rend()) return {};
  const Loop loop = *found;
  loops.erase(std::next(found).base());
  return loop;
}

// A loop nest. The kernel runs the loops of the first four roles, and the step runs the others,
// outermost first.
class Nest {
 public:
  enum Role : std::uint8_t { kColumns, kRows, kOuterTerms, kInnerTerms, kFirstOuter };

  explicit Nest(std::vector<Loop> loops) {
    Loop& columns = loops_[kColumns];
    Loop& rows = loops_[kRows];
    columns = take_innermost(loops, [](const Loop& loop) { return loop.takes_vectors(); });
    // Rows that overlap within a vector would each wait for the previous row's store.
    rows = take_innermost(loops, [](const Loop& loop) {
      return loop.out >= kWidestVector && loop.length >= kEnoughRows;
    });
    if (rows.length == 1) {
      rows = take_innermost(loops, [](const Loop& loop) { return !loop.sums(); });
    }
    loops_[kInnerTerms] = take_innermost(loops, [](const Loop& loop) { return loop.sums(); });
    loops_[kOuterTerms] = take_innermost(loops, [&](const Loop& loop) {
      return loop.sums() && loop.length * loops_[kInnerTerms].length <= kTermsAtOnce;
    });
    for (const Loop& loop : loops) loops_[count_++] = loop;
  }

  bool finishes_sums_at_once() const {
    return std::none_of(loops_.begin() + kFirstOuter, loops_.begin() + count_,
                        [](const Loop& loop) { return loop.sums(); });
  }

  // Whether a float32 sum would take more than kMostAdditions, within one call of the kernel or
  // over all calls.
  bool is_long() const {
    std::int64_t calls = 1;
    for (int i = kFirstOuter; i < count_; ++i) calls *= loops_[i].sums() ? loops_[i].length : 1;
    return std::max(calls, loops_[kInnerTerms].length) > kMostAdditions;
  }
  // Makes the nest spill into `totals`, which are laid out like the result that starts at `out`.
  void spill_into(std::byte* totals, const std::byte* out) {
    totals_ = totals;
    out_ = out;
  }

  // How many threads can share loop `i`. Columns are divided only in whole vectors.
  std::int64_t most_parts(int i) const {
    if (!loops_[i].is_parallel) return 1;
    return i == kColumns ? std::max<std::int64_t>(loops_[i].length / kWidestVector, 1)
                         : loops_[i].length;
  }

  // The loop for threads to share: the outermost that has a part for each, or else the longest.
  int loop_to_share(int parts) const {
    int best = kColumns;
    const auto consider = [&](int i) {
      if (most_parts(i) >= std::min<std::int64_t>(most_parts(best), parts)) best = i;
    };
    consider(kRows);
    for (int i = count_; i-- > kFirstOuter;) consider(i);
    return best;
  }

  // It counts whole vectors along the columns, however few columns there are.
  double cycles(std::int64_t terms) const {
    const auto columns = static_cast<double>(std::max<std::int64_t>(loops_[kColumns].length, 1));
    const double lanes = system::rates().lanes;
    return static_cast<double>(terms) * std::ceil(columns / lanes) * lanes / columns /
           system::rates().cheap_elements;
  }

  Loop& operator[](int i) { return loops_[i]; }

  struct Addresses {
    const std::byte* a;
    const std::byte* b;
    std::byte* out;

    Addresses after(const Loop& loop, std::int64_t bytes) const {
      return {a + loop.a * bytes, b + loop.b * bytes, out + loop.out * bytes};
    }
  };

  // `round` counts the iterations of the outer loops that sum.
  void run(const FoldKernels& kernels, std::int64_t element_bytes, const Addresses& at,
           bool accumulate, int level = kFirstOuter, std::int64_t round = 0) const {
    if (level < count_) {
      const Loop& loop = loops_[level];
      for (std::int64_t i = 0; i < loop.length; ++i) {
        run(kernels, element_bytes, at.after(loop, i * element_bytes), accumulate, level + 1,
            loop.sums() ? round * loop.length + i : round);
      }
      return;
    }
    const Loop& inner = loops_[kInnerTerms];
    if (totals_ == nullptr) return run_kernel(kernels, at, inner.length, accumulate);
    const std::int64_t pieces = (inner.length + kAdditionsPerSpill - 1) / kAdditionsPerSpill;
    for (std::int64_t piece = 0; piece < pieces; ++piece) {
      const runtime::Range terms = runtime::share_of(inner.length, piece, pieces);
      run_kernel(kernels, at.after(inner, terms.begin * element_bytes), terms.size(), true);
      if ((round * pieces + piece + 1) % kAdditionsPerSpill != 0) continue;
      for (std::int64_t row = 0; row < loops_[kRows].length; ++row) {
        std::byte* const sums = at.after(loops_[kRows], row * element_bytes).out;
        spill(sums, totals_ + 2 * (sums - out_), loops_[kColumns].length);
      }
    }
  }

 private:
  void run_kernel(const FoldKernels& kernels, const Addresses& at, std::int64_t inner_terms,
                  bool accumulate) const {
    const Loop& rows = loops_[kRows];
    const Loop& columns = loops_[kColumns];
    const Loop& outer = loops_[kOuterTerms];
    const Loop& inner = loops_[kInnerTerms];
    kernels.sum_products({rows.length,
                          columns.length,
                          outer.length,
                          inner_terms,
                          {at.a, rows.a, columns.a, outer.a, inner.a},
                          {at.b, rows.b, columns.b, outer.b, inner.b},
                          at.out,
                          rows.out,
                          accumulate});
  }

  std::array<Loop, kMaxRank + kFirstOuter> loops_;
  int count_ = kFirstOuter;
  std::byte* totals_ = nullptr;
  const std::byte* out_ = nullptr;
};

// Returns the place itself if vectors can run along its last axis. Otherwise returns a copy, which
// keeps its broadcast axes.
Place for_vectors(Builder& builder, const Place& place) {
  const graph::Layout& layout = place.layout;
  if (layout.shape.back() == 1 || layout.strides.back() == 0 || layout.strides.back() == 1) {
    return place;
  }
  graph::Layout distinct = layout;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.strides[axis] == 0) distinct.shape[axis] = 1;
  }
  Place copy = in_c_order(builder, place.with(distinct));
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.strides[axis] == 0) copy.layout.strides[axis] = 0;
  }
  copy.layout.shape = layout.shape;
  return copy;
}

Place ones_like(Builder& builder, const Place& place) {
  const std::uint64_t bits = place.dtype == DType::Float32 ? std::bit_cast<std::uint32_t>(1.0F)
                                                           : std::bit_cast<std::uint64_t>(1.0);
  return builder.constant(place.dtype, bits).with({place.shape(), Shape(place.shape().size(), 0)});
}

// `spread` maps the result's layout to one of the terms' shape, which gives the element that each
// term is added to.
template <class Spread>
Place emit_nest(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                const Sink* sink, Spread spread) {
  const Place a = for_vectors(builder, inputs[0]);
  const Place b = inputs.size() == 2 ? for_vectors(builder, inputs[1]) : ones_like(builder, a);
  const bool adds_to_sink =
      sink != nullptr && sink->accumulates() && sink->place.layout.is_c_order();
  Place out = adds_to_sink ? sink->place : dense_destination(builder, node.spec, sink);

  const graph::Sliding& sliding = node.attributes.sliding;
  const Nest nest(loops_over(a, b, out.with(spread(out.layout)), sliding.axis,
                             sliding.axis + 2 * sliding.rank()));
  const bool spills = out.dtype == DType::Float32 && nest.is_long();
  const bool accumulate =
      adds_to_sink || spills || sliding.rank() > 0 || !nest.finishes_sums_at_once();
  if (accumulate && !adds_to_sink) emit_zeros(builder, out);
  const std::int64_t sums = element_count(out.shape());
  const Operand totals =
      spills ? builder.use(builder.allocate({DType::Float64, {sums}})) : Operand{};

  const std::int64_t terms = element_count(a.shape());
  builder.count_elements(terms);
  const double cycles = nest.cycles(terms);
  const int index = nest.loop_to_share(builder.parts_for(cycles));
  const Sharing sharing(builder, cycles, nest.most_parts(index));
  auto step = make_step([=, kernels = fold_kernels(out.dtype), size = size_of(out.dtype),
                         from_a = builder.use(a), from_b = builder.use(b),
                         to = builder.use(out)](const Frame& frame) {
    if (spills) std::memset(frame[totals], 0, sums * sizeof(double));
    sharing.run([&](int tile, int) {
      Nest own = nest;
      if (spills) own.spill_into(frame[totals], frame[to]);
      const runtime::Range share = runtime::share_of(own[index].length, tile, sharing.tiles);
      own[index].length = share.size();
      const Nest::Addresses start{frame[from_a], frame[from_b], frame[to]};
      own.run(*kernels, size, start.after(own[index], share.begin * size), accumulate);
    });
    if (spills) unspill(frame[to], frame[totals], sums);
  });
  builder.emit(std::move(step),
               graph::message(graph::primitive(node.op).name, " ", to_string(a),
                              inputs.size() == 2 ? " x " + to_string(b) : "", " -> ",
                              to_string(out), threads_note(sharing.threads)));
  return out;
}

}  // namespace

Place emit_sum_products(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                        const Sink* sink) {
  return emit_nest(builder, node, inputs, sink, [&](graph::Layout layout) {
    layout.shape = inputs[0].shape();
    for (const int axis : node.attributes.axes) layout.strides[axis] = 0;
    return layout;
  });
}

Place emit_add_windows(Builder& builder, const graph::Node& node, const std::vector<Place>& inputs,
                       const Sink* sink) {
  return emit_nest(builder, node, inputs, sink, [&](const graph::Layout& layout) {
    return layout.slid(node.attributes.sliding);
  });
}

}  // namespace steppe::cpu
