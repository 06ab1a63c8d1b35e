#include "trial/trial.h"

#include <algorithm>
#include <cstring>
#include <ostream>

#include "compile/observer.h"
#include "compile/pack/pack_alike.h"
#include "compile/print.h"
#include "generator/program.h"
#include "graph/context.h"
#include "graph/interpreter.h"
#include "graph/message.h"
#include "graph/packed_graph.h"
#include "graph/structure.h"
#include "graph/trace_frame.h"
#include "runtime/replay.h"
#include "runtime/workspace.h"
#include "trial/setup.h"

namespace steppe::testing {
namespace {

using graph::Array;
using graph::Arrays;
using graph::message;

constexpr const char* kLeaner = "compiled again for a memory limit";
constexpr const char* kRefused = "refused for a memory limit";
constexpr const char* kBadIndex = "bad index raised";
constexpr const char* kRepeated = "same bits when repeated";

struct Fault : std::runtime_error {
  using runtime_error::runtime_error;
};

// A copy, since holding a variable's own memory would keep it from being updated in place.
Array contents_of(const Tensor& value) {
  Array copy = Array::uninitialised(value.spec());
  std::memcpy(copy.data(), value.read().get(), copy.spec.bytes());
  return copy;
}

Arrays contents_of(const std::vector<Variable>& variables) {
  Arrays values;
  for (const Variable& variable : variables) values.push_back(contents_of(variable.value()));
  return values;
}

graph::Encoding encoded(const graph::Graph& graph) {
  graph::Encoding encoding;
  graph::encode_graph(graph, encoding);
  return encoding;
}

std::int64_t node_count(const graph::Graph& graph) {
  std::int64_t count = 0;
  for (const Tensor& node : graph::sorted_nodes(graph.results)) {
    ++count;
    for (const auto& body : node->attributes.bodies) count += node_count(*body);
  }
  return count;
}

// So that reading what no step wrote gives NaN, or a wild integer.
void spoil_workspace(std::int64_t bytes, int pattern) {
  std::memset(runtime::Workspace(bytes).data(), pattern, bytes);
}

class Trial final : public compile::Observer {
 public:
  Trial(std::uint64_t seed, Tally& tally, std::ostream* log)
      : random_(~seed), setup_(random_), program_(seed), tally_(tally), log_(log) {
    // Untraced code may already have carried out some assignments when it meets a bad index.
    if (program_.theme().has_bad_indices) setup_.is_traced = true;
    if (log != nullptr) setup_.checks_each_pass = setup_.is_traced;
  }

  void run() {
    setup_.apply();
    for (const std::string& trait : setup_.traits()) note_run(trait);
    for (int step = 0; step < setup_.steps; ++step) {
      if (step == 0 || !setup_.is_traced) prepare(step);
      take_step();
    }
  }

  std::string plan() {
    setup_.is_traced = true;
    setup_.apply();
    prepare(0);
    return trace_.value().dump();
  }

  void after_pass(std::string_view name, const graph::Graph& graph) override {
    graph::Encoding encoding = encoded(graph);
    if (encoding == last_encoding_) return;
    last_encoding_ = std::move(encoding);
    tally_.coverage.note("passes", name);
    stages_.emplace_back(name, graph);
  }
  void before_passes(const graph::Graph& graph) override { last_encoding_ = encoded(graph); }
  void after_rule(std::string_view name) override { tally_.coverage.note("rewrite rules", name); }

 private:
  void note_run(const std::string& trait) {
    tally_.coverage.note("runs", trait);
    if (log_ != nullptr) *log_ << trait << "\n";
  }

  void prepare(int step) {
    // A number that changes becomes a parameter of an untraced program.
    rate_ = 0.3 / (step + 1);
    const auto record = [&](const Tensors& arguments) { return program_.record(arguments, rate_); };
    do {
      source_ = graph::trace_body(record, program_.arguments(), graph::Numbers::Inline);
    } while (step == 0 && node_count(source_.graph) > setup_.max_nodes && program_.shorten());
    tally_.coverage.note_primitives(source_.graph);
    if (log_ != nullptr) *log_ << compile::print(source_.graph);
    if (!setup_.is_traced) return;
    trace_.emplace(record, program_.arguments());
    for (int i = 0; i < setup_.squeezes; ++i) squeeze();
    tally_.coverage.note_steps(trace_->dump());
    if (!stages_.empty()) tally_.coverage.note_primitives(stages_.back().second);
    if (log_ != nullptr && !stages_.empty())
      *log_ << "compiled:\n" << compile::print(stages_.back().second) << trace_->dump();
  }

  void squeeze() {
    const std::int64_t peak = trace_.value().peak_bytes();
    config::set_memory_limit(peak - 1);
    try {
      if (trace_->peak_bytes() >= peak) throw Fault("it exceeds the memory limit");
      note_run(kLeaner);
    } catch (const MemoryError&) {
      note_run(kRefused);
      config::set_memory_limit(peak);
    }
  }

  Tensors call(const Tensors& arguments, int pattern) {
    if (trace_) {
      spoil_workspace(trace_->replay().executable()->workspace_bytes(), pattern);
      return (*trace_)(arguments);
    }
    // Reading a value cuts the program there, and holding one makes it a further result.
    Tensors held;
    Tensors results = program_.record(arguments, rate_, [&](const Tensor& value) {
      // No op gives a user bare windows: a product with them is a convolution to autodiff.
      const bool can_hold = value->op != graph::Op::Windows;
      if (draw(random_, 0, 7) == 0 && can_hold) value.read();
      if (draw(random_, 0, 7) == 0 && can_hold) held.push_back(value);
    });
    if (draw(random_, 0, 3) > 0) evaluate(results);
    return results;
  }

  // What the step returns, and then the variables that it assigns.
  Arrays outcome(const Tensors& arguments, const Arrays& before, int pattern) {
    Arrays found;
    for (const Tensor& result : call(arguments, pattern)) found.push_back(contents_of(result));
    const Arrays after = contents_of(source_.variables);
    for (std::size_t i = 0; i < after.size(); ++i) {
      if (std::binary_search(source_.written.begin(), source_.written.end(), i)) {
        found.push_back(after[i]);
      } else if (!have_same_bits(after[i], before[i])) {
        throw Fault(message("variable ", i, " changed, which is only read"));
      }
    }
    return found;
  }

  void take_step() {
    Arrays inputs;
    Tensors arguments;
    for (const TensorSpec& spec : program_.arguments()) {
      inputs.push_back(themed_array(program_.theme(), random_, spec));
      arguments.push_back(Tensor::copy_of({inputs.back().data(), spec.dtype, spec.shape}));
    }
    const Arrays before = contents_of(source_.variables);
    inputs = graph::joined(inputs, before);
    for (const Tensor& capture : source_.captures) inputs.push_back(contents_of(capture));
    Oracle oracle(source_.graph, inputs);

    // A value that someone holds stays as it is, so its variable cannot be updated in place.
    std::vector<std::pair<Tensor, Array>> held{{arguments[0], inputs[0]},
                                               {arguments[1], inputs[1]}};
    for (const std::size_t i : source_.written) {
      if (draw(random_, 0, 7) == 0) held.emplace_back(source_.variables[i].value(), before[i]);
    }
    try {
      const Arrays found = outcome(arguments, before, 0xFF);
      // A bad index whose result nothing uses need not be met.
      if (!oracle.expects_error()) judge(oracle, inputs, found);
      if (!oracle.expects_error() && setup_.squeezes == 0) judge_packed(oracle, inputs);
      if (trace_ && draw(random_, 0, 3) == 0) repeat(arguments, before, found);
    } catch (const IndexError&) {
      if (!oracle.allows_error()) throw;
      note_run(kBadIndex);
      check_same_bits(contents_of(source_.variables), before, "a failed step changed variable ");
    }
    for (const auto& [value, contents] : held) {
      if (!have_same_bits(contents_of(value), contents))
        throw Fault("a value that is held changed");
    }
  }

  void judge(Oracle& oracle, const Arrays& inputs, const Arrays& found) {
    for (const auto& [pass, graph] : std::exchange(stages_, {})) {
      if (!setup_.checks_each_pass) break;
      const graph::Graph unpacked = graph::PackedGraph(graph).unpack();
      if (const auto fault = oracle.fault_in(graph::interpret(unpacked, inputs)))
        throw Fault(message("after ", pass, ", ", *fault));
    }
    if (const auto fault = oracle.fault_in(found)) throw Fault(*fault);
    const Theme& theme = program_.theme();
    Strictness& total = tally_.strictness[theme.has_other_dtypes ? "mixed" : message(theme.real)];
    for (std::size_t i = 0; i < found.size(); ++i) {
      const Strictness counts = oracle.strictness(i, found[i]);
      total = {total.elements + counts.elements, total.equal + counts.equal,
               total.loose + counts.loose};
    }
  }

  // Only samplers use this pass.
  void judge_packed(Oracle& oracle, const Arrays& inputs) {
    const graph::InternalScope internal;
    Tensors arguments;
    for (const Array& input : inputs) arguments.push_back(graph::data(input));
    const Tensors plain = graph::inline_graph(source_.graph, arguments);
    const Tensors packed = compile::pack_with_tables(plain);
    if (std::ranges::equal(plain, packed, &Tensor::is)) return;
    tally_.coverage.note("passes", "pack_with_tables");
    evaluate(packed);
    stages_.clear();
    Arrays found;
    for (const Tensor& result : packed) found.push_back(contents_of(result));
    if (const auto fault = oracle.fault_in(found)) throw Fault("after pack_with_tables, " + *fault);
  }

  void repeat(const Tensors& arguments, const Arrays& before, const Arrays& first) {
    for (const std::size_t i : source_.written) {
      const TensorSpec& spec = before[i].spec;
      source_.variables[i].assign(Tensor::copy_of({before[i].data(), spec.dtype, spec.shape}));
    }
    check_same_bits(outcome(arguments, before, 0x3C), first,
                    "a second run has other bits in result ");
    note_run(kRepeated);
  }

  static void check_same_bits(const Arrays& found, const Arrays& expected, std::string_view fault) {
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (!have_same_bits(found[i], expected[i])) throw Fault(message(fault, i));
    }
  }

  Random random_;
  Setup setup_;
  RandomProgram program_;
  Tally& tally_;
  std::ostream* log_;
  double rate_ = 0;
  graph::TracedBody source_;
  std::optional<Trace> trace_;
  // The graph after each pass that changed it.
  std::vector<std::pair<std::string_view, graph::Graph>> stages_;
  graph::Encoding last_encoding_;
};

}  // namespace

Tally::Tally() {
  for (const std::string& trait : Setup::all_traits()) coverage.expect("runs", trait);
  for (const char* event : {kLeaner, kRefused, kBadIndex, kRepeated})
    coverage.expect("runs", event);
}

std::optional<std::string> run_trial(std::uint64_t seed, Tally& tally, std::ostream* log) {
  std::optional<std::string> fault;
  Trial trial(seed, tally, log);
  compile::observer = &trial;
  try {
    trial.run();
  } catch (const std::exception& error) {
    fault = error.what();
  }
  compile::observer = nullptr;
  tally.coverage.end_program();
  return fault;
}

std::string plan_of(std::uint64_t seed, Tally& tally) { return Trial(seed, tally, nullptr).plan(); }

}  // namespace steppe::testing
