// The kernels that run along one axis: running sums, and sorting.
#include "gpu/kernels/formulas.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/running_fold.h"
#include "graph/primitives/reductions.h"

namespace steppe::gpu {
namespace {

using graph::Lanes;
using graph::message;
using graph::Op;

// A lane is the elements along the axis at one position of all other axes. This addresses lane
// `number` in an operand, and in a result that is in C order.
struct Lane {
  Lane(Source& source, const Code& number, const Place& place, int axis)
      : source(source), place(place), step(source.word(place.strides()[axis])) {
    const Lanes all = Lanes::along(place.spec(), axis, axis);
    length = source.word(all.length);
    out_step = source.word(all.inner);
    const Code outer = source.index(number, " / ", out_step);
    const Code inner = source.index(number, " % ", out_step);
    const Code before = offset_along(source, outer, place, 0, axis);
    start = source.index(before, " + ",
                         offset_along(source, inner, place, axis + 1, place.shape().size()));
    out_start = source.index(outer, " * ", length, " * ", out_step, " + ", inner);
  }

  Code element(const Code& i) const {
    return source.let(type_of(place.dtype),
                      source.load(place, message(start, " + ", i, " * ", step)));
  }
  Code out(const Code& i) const { return message(out_start, " + (", i, ") * ", out_step); }

  Source& source;
  const Place& place;
  Code step, length, out_step, start, out_start;
};

// Adds the elements [first, end) to `sum`. If `out` is not null, stores the running total after
// each.
void add_along(const Lane& lane, const Code& first, const Code& end, const RunningFold& sum,
               const Place* out) {
  Source& s = lane.source;
  const Code i = s.open_loop(first, end);
  sum.take(lane.element(i));
  if (out != nullptr) s.store(*out, lane.out(i), sum.total());
  s.close();
}

// One group takes a lane. Each thread sums its own stretch, and then passes over it again, starting
// from the total of the stretches before it.
void write_cumsum_by_groups(Source& s, const Place& in, int axis, const Place& out) {
  const Lanes all = Lanes::along(in.spec(), axis, axis);
  s.set_groups(all.outer * all.inner);
  const Lane lane(s, "(I)GROUP", in, axis);
  const std::int64_t terms = ceil_div(all.length, kGroupThreads);
  const Code stretch = s.word(terms);
  const Code first = s.index("(I)THREAD * ", stretch);
  const Code end = s.index("min(", first, " + ", stretch, ", ", lane.length, ")");
  const RunningFold own(s, Op::Add, in.dtype, terms);
  add_along(lane, first, end, own, nullptr);
  const Code totals = s.shared(in.dtype, kGroupThreads);
  s.line(totals, "[THREAD] = ", own.total(), ";");
  s.line("BARRIER;");
  const RunningFold sum(s, Op::Add, in.dtype, terms);
  const Code other = s.open_loop("0", "(I)THREAD");
  sum.take(message(totals, "[", other, "]"));
  s.close();
  add_along(lane, first, end, sum, &out);
}

// One pass of a merge sort, which merges every `fan` sorted runs of `run` elements. Each element
// finds its rank by binary searches. `from` is null in the first pass, where each element is a run.
void write_merge(Source& s, const Code& i, const Place& in, int axis, const Place* from,
                 const Place& to, std::int64_t run, std::int64_t fan) {
  const Code length = s.word(in.shape()[axis]);
  const Lane lane(s, s.index(i, " / ", length), in, axis);
  const auto source_at = [&](const Code& rank) {
    return from ? s.index(s.load(*from, lane.out(rank))) : rank;
  };
  const Code rank = s.index(i, " % ", length);
  const Code own = source_at(rank);
  const Code x = lane.element(own);
  const Code first = s.index(rank, " - ", rank, " % ", s.word(run * fan));
  const Code target = s.index(first);
  const Code start = s.open_loop(
      first, message("min(", first, " + ", s.word(run * fan), ", ", length, ")"), s.word(run));
  const Code low = s.index(start);
  const Code high = s.index("min(", start, " + ", s.word(run), ", ", length, ")");
  s.open("while (", low, " < ", high, ")");
  const Code middle = s.index(low, " + (", high, " - ", low, ") / 2");
  const Code other = source_at(middle);
  const Code y = lane.element(other);
  // NaN sorts last, and equal elements keep their order.
  s.line("if ((", x, " != ", x, ") != (", y, " != ", y, ") ? ", x, " != ", x, " : ", y, " < ", x,
         " || (!(", x, " < ", y, ") && ", other, " < ", own, ")) ", low, " = ", middle,
         " + 1; else ", high, " = ", middle, ";");
  s.close();
  s.line(target, " += ", low, " - ", start, ";");
  s.close();
  s.store(to, lane.out(target), own);
}

}  // namespace

Place emit_cumsum(Builder& builder, const graph::Node& node, const Places& inputs,
                  const Place* wanted) {
  // Estimates. Only few, long lanes leave the GPU so idle that a group should share each.
  constexpr std::int64_t kManyLanes = 4096, kShortLane = 512;
  const Place& in = inputs[0];
  const int axis = node.attributes.axis;
  const Lanes all = Lanes::along(in.spec(), axis, axis);
  Place out = dense_destination(builder, node.spec, wanted);
  builder.launch({message("cumsum ", to_string(in), " -> ", to_string(out))}, [&](Source& s) {
    if (all.outer * all.inner < kManyLanes && all.length > kShortLane)
      return write_cumsum_by_groups(s, in, axis, out);
    s.for_each(all.outer * all.inner, [&](const Code& number) {
      const Lane lane(s, number, in, axis);
      add_along(lane, "0", lane.length, RunningFold(s, Op::Add, in.dtype, all.length), &out);
    });
  });
  return out;
}

Place emit_sort(Builder& builder, const graph::Node& node, const Places& inputs,
                const Place* wanted) {
  // Estimates that trade the launches of more passes against the searches of each element.
  constexpr std::int64_t kFirstFan = 256, kFan = 16;
  const Place& in = inputs[0];
  const int axis = node.attributes.axis;
  std::optional<Place> sorted;
  for (std::int64_t run = 1;;) {
    const std::int64_t fan = run == 1 ? kFirstFan : kFan;
    const bool is_last = run * fan >= in.shape()[axis];
    Place next = dense_destination(builder, node.spec, is_last ? wanted : nullptr);
    builder.launch({message("argsort ", to_string(in), " -> ", to_string(next))}, [&](Source& s) {
      s.for_each(element_count(in.shape()), [&](const Code& i) {
        write_merge(s, i, in, axis, sorted ? &*sorted : nullptr, next, run, fan);
      });
    });
    if (is_last) return next;
    sorted = std::move(next);
    run *= fan;
  }
}

}  // namespace steppe::gpu
