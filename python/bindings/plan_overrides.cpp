// Binds the plan overrides and the model of the machine, for the project's own tests and
// benchmarks.
#include "runtime/plan_overrides.h"

#include <nanobind/stl/string.h>

#include "convert.h"
#include "module.h"

namespace steppe::python {
namespace {

using system::Cache;

void bind_cache(nb::module_& m) {
  nb::class_<Cache>(m, "Cache")
      .def(
          "__init__",
          [](Cache* self, std::int64_t bytes, int cores) {
            if (bytes < 1 || cores < 1) throw ValueError("Cache: bytes and cores must be positive");
            new (self) Cache{bytes, cores};
          },
          "bytes"_a, "cores"_a = 1)
      .def_ro("bytes", &Cache::bytes)
      .def_ro("cores", &Cache::cores);
}

void bind_machine(nb::module_& m) {
  using system::Machine;
  using system::Rates;
  nb::class_<Rates>(m, "Rates")
      .def_ro("lanes", &Rates::lanes)
      .def_ro("flops", &Rates::flops)
      .def_ro("cheap_elements", &Rates::cheap_elements)
      .def_ro("elements", &Rates::elements)
      .def_ro("first_bytes", &Rates::first_bytes)
      .def_ro("second_bytes", &Rates::second_bytes)
      .def_ro("shared_bytes", &Rates::shared_bytes)
      .def_ro("memory_bytes", &Rates::memory_bytes)
      .def_ro("passed_bytes", &Rates::passed_bytes)
      .def_ro("node_bytes", &Rates::node_bytes)
      .def_prop_ro("far_bytes", &Rates::far_bytes)
      .def_prop_ro("copied_bytes", &Rates::copied_bytes)
      .def_ro("passed_bytes_on_one_die", &Rates::passed_bytes_on_one_die)
      .def_ro("barrier_on_one_die", &Rates::barrier_on_one_die)
      .def_ro("kernel_start", &Rates::kernel_start)
      .def_ro("barrier", &Rates::barrier);
  nb::class_<Machine>(m, "Machine")
      .def(
          "__init__",
          [](Machine* self, const std::vector<double>& speeds, int nodes, Cache first, Cache second,
             Cache shared, const std::string& isa) {
            system::Topology topology{{}, first, second, shared};
            for (int i = 0; i < speeds.size(); ++i)
              topology.cores.push_back(
                  {{i}, speeds[i], i * nodes / static_cast<int>(speeds.size())});
            new (self) Machine(std::move(topology), system::rates_of(isa));
          },
          "speeds"_a, "nodes"_a, "first"_a, "second"_a, "shared"_a, "isa"_a)
      .def_prop_ro("speeds",
                   [](const Machine& self) {
                     std::vector<double> speeds;
                     for (const system::Core& core : self.topology.cores)
                       speeds.push_back(core.speed);
                     return speeds;
                   })
      .def_prop_ro("first", [](const Machine& self) { return self.topology.first; })
      .def_prop_ro("second", [](const Machine& self) { return self.topology.second; })
      .def_prop_ro("shared", [](const Machine& self) { return self.topology.shared; })
      .def_ro("rates", &Machine::rates)
      .def_prop_ro("least_cycles_a_thread", &Machine::least_cycles_a_thread)
      .def("memory_bytes_a_cycle", &Machine::memory_bytes_a_cycle)
      .def("barrier_cycles", &Machine::barrier_cycles);
  m.def("machine", [] { return system::machine(); });
}

}  // namespace

void bind_plan_overrides(nb::module_& m) {
  bind_cache(m);
  bind_machine(m);
  m.def(
      "begin",
      [](std::int64_t cache_bytes, bool skips_runs, bool unplanned, double cycles_per_part,
         bool lists_uses, const system::Machine* machine) {
        if (cache_bytes < 0) throw ValueError("plan_overrides: cache_bytes must not be negative");
        runtime::set_plan_overrides(runtime::PlanOverrides{
            .cache_bytes = cache_bytes,
            .skips_runs = skips_runs,
            .cycles_per_part = cycles_per_part,
            .unplanned = unplanned,
            .lists_uses = lists_uses,
            .machine = machine != nullptr ? std::optional(*machine) : std::nullopt});
      },
      "cache_bytes"_a = 0, "skips_runs"_a = false, "unplanned"_a = false, "cycles_per_part"_a = 0,
      "lists_uses"_a = false, "machine"_a = nb::none());
  m.def("end", [] { runtime::set_plan_overrides(std::nullopt); });
  m.def("take_planned_peak", &runtime::take_planned_peak);
}

}  // namespace steppe::python
