// What automatic replays need from the engine. See steppe/_traces/shortcuts.py.

#include <algorithm>
#include <cstring>

#include "convert.h"
#include "graph/padding.h"
#include "runtime/readings.h"
#include "runtime/replay.h"
#include "system/world.h"
#include "trace_watch.h"

namespace steppe::python {
namespace {

nb::typed<nb::tuple, nb::any, nb::list> run_reading(const nb::callable& fn,
                                                    const Tensors& parameters,
                                                    const Tensors& arguments, const nb::list& known,
                                                    const nb::callable& choose_length) {
  std::vector<runtime::Reading> first;
  for (const nb::handle pair : known)
    first.push_back({nb::cast<Trace>(pair[0]), nb::cast<std::int64_t>(pair[1])});
  const runtime::Readings readings(
      parameters, arguments, std::move(first),
      [&](std::size_t position, std::int64_t count, bool is_certain) {
        return nb::cast<std::int64_t>(choose_length(position, count, is_certain));
      });
  const nb::object result = fn();
  nb::list made;
  for (const auto& [probe, value] : readings.made()) {
    const std::size_t i = made.size();
    made.append(i < known.size() ? nb::object(known[i]) : nb::make_tuple(probe, value));
  }
  return nb::make_tuple(result, made);
}

bool are_equal(const Tensor& a, const Tensor& b) {
  return a.is(b) || (a.spec() == b.spec() && graph::is_known(a) && graph::is_known(b) &&
                     std::memcmp(a.read().get(), b.read().get(), a.spec().bytes()) == 0);
}

nb::object ignoring_padding(const Trace& trace, const Trace& other, const Shape& lengths,
                            const Shape& other_lengths) {
  const runtime::Replay& replay = trace.replay();
  if (lengths.size() != other_lengths.size() ||
      !std::ranges::equal(replay.captures(), other.replay().captures(), are_equal) ||
      !std::ranges::equal(replay.variables(), other.variables(), &Variable::is))
    return nb::none();
  std::vector<graph::Padding> paddings;
  for (std::size_t i = 0; i < lengths.size(); ++i)
    paddings.push_back({lengths[i], other_lengths[i]});
  const auto graph =
      graph::ignoring_padding(replay.program().graph, other.replay().program().graph, paddings);
  return graph ? nb::cast(Trace(std::make_shared<runtime::Replay>(replay, *graph))) : nb::none();
}

}  // namespace

void bind_trace_shortcuts(nb::module_& m) {
  m.def(
      "run_reading", &run_reading, "fn"_a, "parameters"_a, "arguments"_a, "known"_a,
      "choose_length"_a,
      "Calls `fn` in the present trace, where it may read integers and booleans. Gives its result, "
      "and a probe and a value for each. `known` are such pairs that it is sure to begin with.");
  m.def("ignoring_padding", &ignoring_padding,
        nb::sig("def ignoring_padding(trace: steppe._engine.Trace, other: steppe._engine.Trace, "
                "lengths: list[int], other_lengths: list[int]) -> steppe._engine.Trace | None"),
        "The first of two traces that differ in their padding, as if it had none, if that can be.");
  m.def("read_probe", &runtime::read_probe, "probe"_a, "arguments"_a);
  m.def("record", [](const Trace& trace, const Tensors& arguments) {
    return trace.replay().record(arguments);
  });
  m.def("run_or_record", [](const Trace& trace, const Tensors& arguments) {
    return trace.replay().run_or_record(arguments);
  });
  m.def("has_ranks", &system::has_joined, "Whether this process is one of an MPI job's.");
  m.def("nodes_of", [](const Trace& trace) { return trace.replay().nodes(); });
  m.def(
      "work_of",
      [](const Trace& trace) {
        const runtime::Work work = trace.replay().executable()->work();
        return nb::typed<nb::tuple, int, int>(nb::make_tuple(work.bytes, work.product_flops));
      },
      "The bytes that a run moves, and the FLOPs of its products.");
}

}  // namespace steppe::python
