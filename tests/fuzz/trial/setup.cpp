#include "trial/setup.h"

#include <limits>

#include "autodiff/loop_gradient.h"
#include "graph/message.h"
#include "runtime/thread_pool.h"
#include "support/eager_cost_model.h"
#include "trial/watched_kernels.h"

namespace steppe::testing {
namespace {

constexpr int kThreadCounts[] = {1, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 7, 16, 64};

std::string threads_trait(int count) {
  return graph::message(count, count == 1 ? " thread" : " threads");
}

}  // namespace

Setup::Setup(Random& random)
    : isa(draw(random, 0, std::ssize(config::available_isas()) - 1)),
      threads(kThreadCounts[draw(random, 0, std::size(kThreadCounts) - 1)]),
      steps(draw(random, 0, 4) == 0 ? 3 : 1),
      is_traced(draw(random, 0, 5) > 0),
      squeezes(is_traced && draw(random, 0, 23) == 0 ? static_cast<int>(draw(random, 1, 2)) : 0),
      checks_each_pass(is_traced && draw(random, 0, 15) == 0),
      max_nodes(squeezes == 0 && draw(random, 0, 7) == 0 ? 1000 : 200),
      stacked_steps(draw(random, 1, 8)) {
  const std::int64_t kind = draw(random, 0, 5);
  if (kind == 0) return;
  machine.cache_bytes = std::int64_t{32} << draw(random, 0, 7);
  machine.cycles_per_part = static_cast<double>(1 << draw(random, 0, 7));
  if (kind > 2) machine.cost_model = &kEagerCostModel;
}

void Setup::apply() const {
  use_watched_isa(isa);
  config::set_threads(threads);
  // Every seat gets a thread, however few the cores.
  static const runtime::PretendCores cores(64);
  config::set_memory_limit(std::numeric_limits<std::int64_t>::max());
  runtime::set_plan_overrides(machine);
  autodiff::most_stacked_steps = stacked_steps;
}

std::vector<std::string> Setup::traits() const {
  return {config::available_isas()[isa], threads_trait(threads),
          machine.cycles_per_part == 0    ? "full-size machine"
          : machine.cost_model != nullptr ? "forced row blocks"
                                          : "tiny machine",
          steps == 1 ? "one step" : "several steps", is_traced ? "traced" : "untraced"};
}

std::vector<std::string> Setup::all_traits() {
  std::vector<std::string> names = config::available_isas();
  for (const int count : kThreadCounts) names.push_back(threads_trait(count));
  names.insert(names.end(), {"full-size machine", "forced row blocks", "tiny machine", "one step",
                             "several steps", "traced", "untraced"});
  return names;
}

}  // namespace steppe::testing
