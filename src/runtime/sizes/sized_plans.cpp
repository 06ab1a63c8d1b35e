#include "runtime/sizes/sized_plans.h"

#include <algorithm>
#include <cmath>

#include "compile/listing.h"
#include "compile/observer.h"
#include "graph/size_log.h"
#include "runtime/launch.h"
#include "steppe/config.h"

namespace steppe::runtime {
namespace {

using compile::Program;
using Fitted = SizedPlans::Fitted;

// A neighbourhood reaches this factor above and below its centre. Row blocks keep their number
// within it, so their bytes vary by as much. It is an estimate: a wider reach shares more plans,
// but fits the cache worse.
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

// The centre, and all corners of its neighbourhood. Where sums and products of the sizes compare
// alike at all corners, they do so in between too.
std::vector<Shape> corners_around(const Shape& centre) {
  std::vector<Shape> samples{centre};
  for (unsigned corner = 0; corner < 1U << centre.size(); ++corner) {
    Shape& sample = samples.emplace_back();
    for (std::size_t i = 0; i < centre.size(); ++i)
      sample.push_back(scaled_size(centre[i], (corner >> i & 1) != 0 ? kReach : 1 / kReach));
  }
  return samples;
}

// `first`, a sample in which all sizes are a little larger, and one for each size alone, so that
// none seems to follow from another. Each size is odd in one sample and even in another.
std::vector<Shape> samples_near(const Shape& first) {
  std::vector<Shape> samples(first.size() + 2, first);
  for (std::size_t i = 0; i < first.size(); ++i) {
    const std::int64_t step = scaled_size(first[i], 0.02) | 1;
    samples[1][i] += 2 * (step + static_cast<std::int64_t>(i));
    samples[2 + i][i] += step;
  }
  return samples;
}

// The passes and rules whose results are right at all lengths that the shape rules accept. In them
// a length decides only whether a change pays, unless they note otherwise in the SizeLog.
bool is_right_at_any_length(std::string_view name) {
  constexpr std::string_view kNames[] = {"broadcast_last",
                                         "contract_broadcasts",
                                         "drop_trivial_reduce",
                                         "find_slices",
                                         "fold_before_reshaping",
                                         "fold_constants",
                                         "fold_unrepeated",
                                         "fold_without_stacking",
                                         "fuse_addends",
                                         "fuse_masks",
                                         "fuse_rows",
                                         "hoist",
                                         "join_in_stored_order",
                                         "join_pads",
                                         "join_views",
                                         "move_transposes",
                                         "multiply_unrepeated",
                                         "negate_after_summing",
                                         "pack_alike",
                                         "prune",
                                         "recompute",
                                         "regroup_products",
                                         "rejoin_slices",
                                         "sink_broadcasts",
                                         "sum_long_axes_first",
                                         "tidy_concat",
                                         "undo_join",
                                         "use_identities"};
  return std::ranges::count(kNames, name) > 0;
}

// Notes whether a pass or a rule that is not in that list changes a graph while the audit lives.
class PassAudit final : compile::Observer {
 public:
  PassAudit() : outer_(std::exchange(compile::observer, static_cast<compile::Observer*>(this))) {}
  ~PassAudit() override { compile::observer = outer_; }
  PassAudit(const PassAudit&) = delete;
  PassAudit& operator=(const PassAudit&) = delete;

  bool holds_at_any_length() const { return holds_; }

 private:
  void before_passes(const graph::Graph& graph) override { last_ = graph; }
  void after_pass(std::string_view name, const graph::Graph& graph) override {
    if (!is_right_at_any_length(name) && !compile::is_same(graph, last_)) holds_ = false;
    last_ = graph;
  }
  void after_rule(std::string_view name) override {
    if (!is_right_at_any_length(name)) holds_ = false;
  }

  compile::Observer* outer_;
  graph::Graph last_;
  bool holds_ = true;
};

bool conclude_alike(const graph::SizeLog& a, const graph::SizeLog& b) {
  const auto is_negative = [](std::int64_t value) { return value < 0; };
  return a.values == b.values && std::ranges::equal(a.signs, b.signs, {}, is_negative, is_negative);
}

std::optional<Fitted> fit_passes(const SizedPlans::Source& source,
                                 const std::vector<Shape>& samples,
                                 const std::vector<compile::Pass>& passes) {
  std::vector<graph::Graph> graphs;
  std::vector<graph::SizeLog> logs;
  try {
    for (const Shape& sizes : samples) {
      const graph::SizeLogScope scope(logs.emplace_back());
      graphs.push_back(compile::run_passes(source(sizes), passes).graph);
      if (!conclude_alike(logs[0], logs.back())) return std::nullopt;
    }
  } catch (const Error&) {
    return std::nullopt;  // The program makes no sense at one of those sizes.
  }
  Formulas formulas(samples);
  std::optional<SizedGraph> sized = SizedGraph::fit(graphs, formulas);
  if (!sized) return std::nullopt;
  return Fitted{std::move(formulas), *std::move(sized)};
}

// The common passes compare lengths, so they must give the same graph at all corners of the
// neighbourhood. A device's passes make equal choices only for sizes that are very close, so they
// are sampled near one point, and what they choose must be right for any length.
std::optional<Fitted> plan_around(const SizedPlans::Source& source, const Shape& centre,
                                  const std::vector<int>& updates, const Device& device) {
  const std::optional<Fitted> common =
      fit_passes(source, corners_around(centre), compile::common_passes());
  if (!common) return std::nullopt;
  const auto simplified = [&](const Shape& sizes) { return Program{common->at(sizes), updates}; };
  // The device's passes may change a choice between two close samples, so up to five points are
  // tried.
  for (const double shift : {1.0, 0.92, 1.08, 0.84, 1.16}) {
    Shape first;
    for (const std::int64_t size : centre) first.push_back(scaled_size(size, shift));
    PassAudit audit;
    std::optional<Fitted> plan = fit_passes(simplified, samples_near(first), device.passes(0));
    if (!audit.holds_at_any_length()) break;
    if (plan) return plan;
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
    // A shared plan costs several compilations. Once sizes have spread beyond one neighbourhood
    // they may never come back to this one, so it is planned only on its second visit.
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
  return compile_program([&] { return source(sizes); }, device);
}

}  // namespace steppe::runtime
