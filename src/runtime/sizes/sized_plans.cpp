#include "runtime/sizes/sized_plans.h"

#include <algorithm>
#include <cmath>

#include "runtime/launch.h"
#include "steppe/config.h"

namespace steppe::runtime {
namespace {

using compile::Program;
using Fitted = SizedPlans::Fitted;

// Blocks keep their number over a neighbourhood, so their bytes vary by this much.
constexpr double kReach = 1.3;
constexpr std::size_t kMostNeighbourhoods = 64;

std::int64_t scaled_size(std::int64_t size, double factor) {
  return std::llround(static_cast<double>(size) * factor);
}

bool is_near(const Shape& centre, const Shape& sizes) {
  return std::ranges::equal(centre, sizes, [](std::int64_t middle, std::int64_t size) {
    return size >= scaled_size(middle, 1 / kReach) && size <= scaled_size(middle, kReach);
  });
}

// The centre and two more samples, which lie at least `factors` from it. Each size moves by its own
// amount, so that none seems to follow from another.
std::vector<Shape> samples_around(const Shape& centre, const std::array<double, 2>& factors) {
  std::vector<Shape> samples{centre};
  for (const double factor : factors) {
    Shape& sample = samples.emplace_back();
    for (std::int64_t i = 0; i < std::ssize(centre); ++i) {
      const std::int64_t further = samples.size() == 2 ? i : 2 * (std::ssize(centre) - i);
      std::int64_t size = scaled_size(centre[i], factor) + (factor > 1 ? further : -further);
      // An odd size and an even one.
      if (samples.size() == 2 && (size - centre[i]) % 2 == 0) size += factor > 1 ? 1 : -1;
      sample.push_back(std::max<std::int64_t>(size, 2));
    }
  }
  return samples;
}

std::optional<Fitted> fit_passes(const SizedPlans::Source& source,
                                 const std::vector<Shape>& samples,
                                 const std::vector<compile::Pass>& passes) {
  std::vector<graph::Graph> graphs;
  try {
    for (const Shape& sizes : samples)
      graphs.push_back(compile::run_passes(source(sizes), passes).graph);
  } catch (const Error&) {
    return std::nullopt;  // The program makes no sense at one of those sizes.
  }
  Formulas formulas(samples);
  std::optional<SizedGraph> sized = SizedGraph::fit(graphs, formulas);
  if (!sized) return std::nullopt;
  return Fitted{std::move(formulas), *std::move(sized)};
}

// The common passes may draw conclusions from a length, so they must agree at both ends of the
// neighbourhood. A device's only choose among plans that are right for any length, and are more
// likely to choose alike for sizes that are close.
std::optional<Fitted> plan_around(const SizedPlans::Source& source, const Shape& centre,
                                  const std::vector<int>& updates, const Device& device) {
  const std::optional<Fitted> common =
      fit_passes(source, samples_around(centre, {1 / kReach, kReach}), compile::common_passes());
  if (!common) return std::nullopt;
  const auto simplified = [&](const Shape& sizes) { return Program{common->at(sizes), updates}; };
  // They may change their choice between one sample and the next, but hardly at all these places.
  for (const double shift : {1.0, 0.92, 1.08, 0.84, 1.16}) {
    Shape first;
    for (const std::int64_t size : centre) first.push_back(scaled_size(size, shift));
    if (auto plan = fit_passes(simplified, samples_around(first, {1.02, 1.04}), device.passes(0)))
      return plan;
  }
  return std::nullopt;
}

}  // namespace

const SizedPlans::Neighbourhood& SizedPlans::visit(const Source& source, const Shape& sizes,
                                                   const Device& device) {
  if (device_ != &device || settings_ != settings_version()) neighbourhoods_.clear();
  device_ = &device;
  settings_ = settings_version();
  auto found = std::ranges::find_if(
      neighbourhoods_, [&](const Neighbourhood& each) { return is_near(each.centre, sizes); });
  if (found == neighbourhoods_.end()) {
    if (neighbourhoods_.size() == kMostNeighbourhoods) neighbourhoods_.pop_front();
    found = neighbourhoods_.insert(neighbourhoods_.end(), Neighbourhood{sizes});
    // A plan costs several compilations. Sizes that have spread beyond one neighbourhood may never
    // come back to this one, so it waits for a second visitor.
    if (neighbourhoods_.size() > 1) return *found;
  }
  if (!found->is_tried) {
    found->updates = source(sizes).updates;
    found->plan = plan_around(source, found->centre, found->updates, device);
    found->is_tried = true;
  }
  return *found;
}

std::shared_ptr<const Executable> SizedPlans::compile(const Source& source, const Shape& sizes,
                                                      const Device& device) {
  // A card's passes choose tiles for exact lengths.
  if (&device == &cpu_device() && !config::reference_mode() && !config::check_numerics()) {
    const auto planned = [&]() -> std::optional<Program> {
      const Neighbourhood& near = visit(source, sizes, device);
      try {
        if (near.plan) return Program{near.plan->at(sizes), near.updates};
      } catch (const Error&) {
        return std::nullopt;  // A slice, say, lies where it could in the samples but not here.
      }
      return std::nullopt;
    };
    if (auto executable = load_planned(planned, device)) return executable;
  }
  return compile_program(source(sizes), device);
}

}  // namespace steppe::runtime
