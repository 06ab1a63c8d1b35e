#include "compile/listing.h"

#include <algorithm>
#include <utility>

namespace steppe::compile {
namespace {

thread_local std::shared_ptr<const Listing>* kept_listing = nullptr;

}  // namespace

bool is_same(const graph::Graph& a, const graph::Graph& b) {
  return std::ranges::equal(a.results, b.results, &Tensor::is) &&
         std::ranges::equal(a.parameters, b.parameters, &Tensor::is);
}

int Listing::uses(const Tensor& node) const {
  if (uses_.empty()) uses_ = graph::count_uses(nodes_, graph_.results);
  return uses_.at(graph::key(node));
}

bool Listing::has_bodies() const {
  return std::ranges::any_of(nodes_, [](const Tensor& node) {
    return graph::has_several_results(node->op) && !node->attributes.bodies.empty();
  });
}

std::shared_ptr<const Listing> listing_of(const graph::Graph& graph) {
  if (kept_listing == nullptr) return std::make_shared<Listing>(graph);
  std::shared_ptr<const Listing>& kept = *kept_listing;
  if (kept && is_same(kept->graph(), graph)) return kept;
  // A pass is still using the cached listing, so `graph` is one of that graph's bodies.
  if (kept.use_count() > 1) return std::make_shared<Listing>(graph);
  return kept = std::make_shared<Listing>(graph);
}

KeptListing::KeptListing() : outer_(std::exchange(kept_listing, &latest_)) {}
KeptListing::~KeptListing() { kept_listing = outer_; }

}  // namespace steppe::compile
