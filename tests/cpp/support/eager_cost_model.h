// A cost model for runtime::PlanOverrides, under which even tiny programs run in row blocks.
#pragma once

#include "compile/rows/cost_model.h"

namespace steppe::testing {

// Every region that is possible pays, and the more members it has the better.
class EagerCostModel final : public compile::CostModel {
 public:
  bool is_worth_seeding(double, const compile::Target&) const override { return true; }
  void estimate(compile::Region& region, const compile::Sharding& sharding,
                const compile::Target& target) const override {
    CostModel::estimate(region, sharding, target);
    region.cycles_saved = static_cast<double>(region.members.size());
  }
  std::int64_t peak_bytes(const graph::Graph&) const override { return 0; }
  bool is_small_update(const Tensor&) const override { return false; }
  bool writes_little_of_a_table(const graph::Graph&) const override { return false; }
  bool is_short_of_memory(const compile::Target&) const override { return true; }
};

inline const EagerCostModel kEagerCostModel{};

}  // namespace steppe::testing
