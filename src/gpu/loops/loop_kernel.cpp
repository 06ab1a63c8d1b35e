#include "gpu/loops/loop_kernel.h"

#include <algorithm>
#include <memory>

#include "gpu/kernels/formulas.h"
#include "gpu/loops/cycles.h"
#include "gpu/loops/product_set_writer.h"
#include "gpu/loops/row_values.h"
#include "gpu/regions.h"
#include "graph/context.h"

namespace steppe::gpu {
namespace {

using graph::key;
using graph::message;
using graph::Op;

struct LoopPlan {
  explicit LoopPlan(RowBody row) : body(std::move(row)), stages(body) {}

  const RowBody body;
  const Stages stages;
  LoopTiling tiling;
};

// Null if the scan is to run as separate launches.
std::unique_ptr<LoopPlan> plan_loop(const graph::Node& scan, const Traits& traits) {
  // The kernel is given a margin, because the estimate for launches is their best case.
  constexpr double kMostTimesSlower = 1.5;
  const graph::InternalScope internal;
  for (const std::int64_t rows : row_counts(scan, traits)) {
    std::optional<RowBody> body = row_body(scan, rows);
    if (!body) continue;
    auto plan = std::make_unique<LoopPlan>(std::move(*body));
    const std::optional<LoopTiling> tiling = fastest_tiling(plan->body, plan->stages, traits);
    const double launches =
        cycles_as_launches(*scan.attributes.bodies[0], plan->stages.phases(), traits);
    if (!tiling || tiling->cycles > kMostTimesSlower * launches) continue;
    plan->tiling = *tiling;
    return plan;
  }
  return nullptr;
}

// An item is one unit of one row, and a thread has several. In the generated code, a value that
// differs by item is an array indexed by `i`.
class LoopWriter {
 public:
  LoopWriter(Builder& builder, const LoopPlan& plan, const Places& operands, const Places& results)
      : builder_(builder),
        body_(plan.body),
        stages_(plan.stages),
        tiling_(plan.tiling),
        operands_(operands),
        results_(results),
        arrays_(builder, stages_, tiling_) {
    for (int i = 0; i < stages_.product_sets().size(); ++i)
      product_sets_.emplace_back(builder, body_, operands, stages_.product_sets()[i], tiling_, i);
  }

  void write(Source& s) {
    s.set_threads(tiling_.threads);
    s.set_groups(tiling_.teams * tiling_.members);
    s.line("const int team = GROUP / ", tiling_.members, ", member = GROUP % ", tiling_.members,
           ";");
    s.line("int side = 0;");
    arrays_.declare(s);
    for (ProductSetWriter& set : product_sets_) set.hold_weights(s);
    s.line("I first_row = (I)team * ", tiling_.rows, ";");
    s.open("do");
    start_rows(s);
    // The length is passed negated, so that it never shares a word with an equal size. The kernel's
    // text is then the same for all lengths.
    const Code first = s.word(-body_.layout.length);
    const auto turn_at = [&](const Code& left) {
      return body_.layout.reverse ? "-1 - " + left : message(left, " - ", first);
    };
    s.line("I turn = ", turn_at(first), ";");
    for (const Stage& stage : stages_.all()) {
      for (std::size_t i = 0; i < stage.inputs.size(); ++i) {
        const DType dtype = stage.inputs[i].dtype();
        declare(s, stored_type_of(dtype), input(stage, i), stage.width);
      }
      if (phase_of_fetching(stage) >= stage.phase) fetch(s, stage, /*is_first=*/true);
    }
    s.line("I left = ", first, ";");
    s.line("#pragma unroll 1");
    s.open("do");
    s.line("const I ahead = left < -1 ? ", turn_at("(left + 1)"), " : turn;");
    write_step(s);
    s.line("turn = ahead;");
    close_loop(s, "++left < 0");
    finish_rows(s);
    close_loop(s, message("(first_row += ", s.word(tiling_.teams * tiling_.rows), ") < ",
                          s.word(body_.rows)));
  }

 private:
  struct Scope {
    Source& s;
    const Stage& stage;
    RowValues values;
    graph::NodeMap<Code> own;
  };

  static Code carry(int position) { return message("carry", position); }
  static Code next(int position) { return message("next", position); }
  Code input(const Stage& stage, std::size_t i) const {
    return message("input", &stage - stages_.all().data(), "_", i);
  }

  void declare(Source& s, const char* type, const Code& name, std::int64_t width) const {
    s.line(type, " ", name, "[", tiling_.items(width), "] = {0};");
  }

  // A workaround for PoCL, which loses threads if a loop with barriers repeats before their paths
  // have joined at a barrier.
  void close_loop(Source& s, const Code& condition) const {
    if (builder_.traits().dialect == Dialect::OpenCl && stages_.phases() > 1) s.line("BARRIER;");
    s.close();
    s.line("while (", condition, ");");
  }

  RowValues values_in(Source& s) const {
    return {builder_, s, body_, operands_, [this](const Tensor& node, const Code& index) {
              const std::optional<int> array = stages_.array_of(node);
              return array ? arrays_.read(*array, index) : "";
            }};
  }

  void for_each_item(Source& s, std::int64_t width, const std::function<void()>& write) const {
    const std::int64_t units = tiling_.units(width);
    s.line("#pragma unroll");
    s.open("for (int i = 0; i < ", tiling_.items(width), "; ++i)");
    // When registers are short, `unforeseen` hides the thread's number from the compiler, so that
    // it recomputes positions in each step and does not hold them through the loop.
    s.line("const u32 item = i * THREADS + ",
           tiling_.prefetches ? "THREAD;" : "unforeseen(THREAD);");
    s.line("const int slot = item / ", units, ", own = item % ", units, ";");
    s.line("const int unit = member * ", units, " + own;");
    s.line("const I row = first_row + slot;");
    s.open("if (slot < ", tiling_.rows, " && unit < ", width, " && row < ", s.word(body_.rows),
           ")");
    write();
    s.close();
    s.close();
  }

  void start_rows(Source& s) const {
    for (int i = 0; i < body_.layout.carries; ++i) {
      const Tensor& value = body_.graph.parameters[i];
      declare(s, type_of(value.dtype()), carry(i), value.size());
      for_each_item(s, value.size(),
                    [&] { s.line(carry(i), "[i] = ", values_in(s).computed(value, "unit"), ";"); });
    }
  }

  void finish_rows(Source& s) const {
    for (int i = 0; i < body_.layout.carries; ++i) {
      for_each_item(s, body_.graph.parameters[i].size(),
                    [&] { store_result(s, i, "unit", carry(i) + "[i]"); });
    }
  }

  void store_result(Source& s, int position, const Code& index, const Code& value) const {
    const RowPlace to{results_[position], body_.split.results[position],
                      position >= body_.layout.carries, body_.rows};
    if (to.axis < 0) s.open("if (row == 0)");
    s.store(to.place, to.offset(s, index), value);
    if (to.axis < 0) s.close();
  }

  bool is_in_memory(const Tensor& value) const {
    return operands_[body_.position_of(under_views(value))].kind == Place::Kind::Memory;
  }

  // The phase at whose end a stage's inputs are loaded. Unless that phase precedes the stage, the
  // load is for the next step.
  int phase_of_fetching(const Stage& stage) const {
    if (tiling_.prefetches) return stage.phase;
    return stage.phase > 0 ? stage.phase - 1 : std::max(stages_.phases() - 2, 0);
  }

  // Loads a stage's inputs. They are not converted yet, since a conversion would wait for the load.
  void fetch(Source& s, const Stage& stage, bool is_first) const {
    std::vector<std::size_t> due;
    for (std::size_t i = 0; i < stage.inputs.size(); ++i) {
      const Tensor& value = stage.inputs[i];
      const bool changes = body_.position_of(under_views(value)) < body_.layout.first_invariant();
      if (is_in_memory(value) && (is_first || changes || !tiling_.prefetches)) due.push_back(i);
    }
    if (due.empty()) return;
    // Without this, the compiler would keep the old values alive for the threads that have no item.
    for (std::int64_t item = 0; !tiling_.prefetches && item < tiling_.items(stage.width); ++item) {
      for (const std::size_t i : due) s.line(input(stage, i), "[", item, "] = 0;");
    }
    for_each_item(s, stage.width, [&] {
      if (!is_first && phase_of_fetching(stage) >= stage.phase) s.line("const I turn = ahead;");
      for (const std::size_t i : due)
        s.line(input(stage, i), "[i] = ", values_in(s).stored(stage.inputs[i], "unit"), ";");
    });
  }

  void write_step(Source& s) {
    for (int i = 0; i < body_.layout.carries; ++i)
      declare(s, type_of(body_.graph.results[i].dtype()), next(i), body_.graph.results[i].size());
    for (const Stage& stage : stages_.all()) {
      for (const Tensor& node : stage.kept) {
        const Code name = message("kept", kept_.size());
        declare(s, type_of(node.dtype()), kept_[key(node)] = name, stage.width);
      }
    }
    for (int phase = 0; phase < stages_.phases(); ++phase) {
      const bool is_last = phase + 1 == stages_.phases();
      for (const Stage& stage : stages_.all()) {
        if (stage.phase == phase) for_each_item(s, stage.width, [&] { write_stage(s, stage); });
      }
      for (const ProductSetWriter& set : product_sets_) {
        if (set.phase() == phase) set.multiply(s, arrays_);
      }
      if (!is_last) arrays_.begin_barrier(s, phase);
      for (const Stage& stage : stages_.all()) {
        if (phase_of_fetching(stage) == phase) fetch(s, stage, /*is_first=*/false);
      }
      if (!is_last) arrays_.end_barrier(s, phase);
    }
    for (int i = 0; i < body_.layout.carries; ++i) {
      s.line("#pragma unroll");
      s.line("for (int i = 0; i < ", tiling_.items(body_.graph.results[i].size()), "; ++i) ",
             carry(i), "[i] = ", next(i), "[i];");
    }
    s.line("side ^= 1;");
  }

  // All loads are written before all stores, because the compiler must assume that they alias.
  void write_stage(Source& s, const Stage& stage) const {
    Scope scope{s, stage, values_in(s)};
    for (std::size_t i = 0; i < stage.inputs.size(); ++i) {
      const Tensor& value = stage.inputs[i];
      scope.own[key(value)] =
          is_in_memory(value)
              ? s.let(type_of(value.dtype()), from_storage(value.dtype(), input(stage, i) + "[i]"))
              : scope.values.at(value, "unit");
    }
    for (const Tensor& node : stage.kept)
      s.line(kept_.at(key(node)), "[i] = ", own(scope, node), ";");
    for (const Store& store : stage.stores) own(scope, store.value);
    for (const Store& store : stage.stores) {
      const Code value = own(scope, store.value);
      const Code index = position_in(s, store.layout, "unit");
      if (store.to == Store::To::Array) arrays_.write(s, store.position, index, value);
      if (store.to == Store::To::Stack) store_result(s, store.position, index, value);
      if (store.to == Store::To::Carry) s.line(next(store.position), "[i] = ", value, ";");
    }
  }

  // Returns a variable with element `unit` of a value that is as wide as the stage.
  Code own(Scope& scope, const Tensor& value) const {
    const Access how = stages_.access(value);
    const graph::Node* const name = key(how.kind == Access::Kind::Own ? how.node : value);
    if (const auto found = scope.own.find(name); found != scope.own.end()) return found->second;
    Code element;
    if (how.kind == Access::Kind::Indexed) element = scope.values.at(value, "unit");
    if (how.kind == Access::Kind::Own)
      element = scope.s.let(type_of(value.dtype()), own_node(scope, how.node));
    for (std::size_t i = 0; element.empty(); ++i)
      element = product_sets_.at(i).sum(scope.s, how.panel);
    return scope.own[name] = element;
  }

  Code own_node(Scope& scope, const Tensor& node) const {
    if (body_.is_carry(node)) return carry(body_.position_of(node)) + "[i]";
    if (stages_.is_kept_for(node, scope.stage.phase)) return kept_.at(key(node)) + "[i]";
    if (!graph::is_elementwise(node->op)) return scope.values.computed(node, "unit");
    Codes operands;
    for (const Tensor& operand : node->inputs) operands.push_back(own(scope, operand));
    return formula(scope.s, *key(node), operands);
  }

  Builder& builder_;
  const RowBody& body_;
  const Stages& stages_;
  const LoopTiling& tiling_;
  const Places &operands_, &results_;
  LoopArrays arrays_;
  std::vector<ProductSetWriter> product_sets_;
  graph::NodeMap<Code> kept_;
};

std::string text_of(const LoopPlan& plan) {
  const LoopTiling& tiling = plan.tiling;
  std::string text =
      message("loop of ", plan.body.layout.length, " steps in one kernel: ", tiling.teams,
              " teams of ", tiling.members, " x ", tiling.threads, " threads with ", tiling.rows,
              " rows, ", plan.stages.phases(), " phases");
  for (const ProductSetTiling& set : tiling.product_sets) {
    text += message(", weights ", 100 * set.in_registers / set.deep, "% in registers and ",
                    100 * set.in_shared / set.deep, "% shared",
                    set.uses_tensor_cores ? " for tensor cores" : "");
  }
  return text;
}

}  // namespace

bool is_one_kernel(const graph::Node& scan, const Traits& traits) {
  return plan_loop(scan, traits) != nullptr;
}

bool emit_loop_kernel(Builder& builder, const graph::Node& scan, const Places& operands,
                      const Places& results) {
  const std::unique_ptr<LoopPlan> plan = plan_loop(scan, builder.traits());
  if (plan == nullptr) return false;
  // The 2 is for the status and the teams' counters.
  const std::size_t pointers = std::ranges::count(operands, Place::Kind::Memory, &Place::kind) +
                               results.size() + 2 + plan->stages.product_sets().size() +
                               (plan->tiling.members > 1 ? plan->stages.arrays().size() : 0);
  if (pointers > most_pointers(builder.traits())) return false;
  Builder::About about{text_of(*plan)};
  for (const Tensor& node : graph::sorted_nodes(plan->body.graph.results)) {
    if (node->op != Op::Dot) continue;
    about.product_flops += 2 * node->inputs[1].size() * plan->body.rows * plan->body.layout.length;
    about.dtype = node.dtype();
  }
  LoopWriter writer(builder, *plan, operands, results);
  builder.launch(about, [&](Source& source) { writer.write(source); });
  return true;
}

}  // namespace steppe::gpu
