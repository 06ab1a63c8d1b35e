#include "graph/effects.h"

#include <algorithm>
#include <atomic>
#include <iostream>
#include <map>
#include <numeric>
#include <optional>

#include "graph/context.h"
#include "graph/invalid_argument.h"
#include "graph/message.h"
#include "graph/node.h"
#include "graph/prim.h"
#include "graph/state_lock.h"
#include "graph/variable_state.h"
#include "steppe/effects.h"
#include "steppe/function.h"

namespace steppe {
namespace graph {
namespace {

void write_line(const std::string& text, const Tensors& values) {
  std::string line = text;
  for (const Tensor& value : values) {
    for (const double element : value.to_vector<double>()) line += message(" ", element);
  }
  std::cerr << line + '\n';
}

// A print logs an entry for each of its values, and last one for its text.
struct LogEntry {
  std::int64_t previous;
  bool is_text;
  Array value;
};

// Guarded by the BriefLock.
struct PrintLog {
  std::map<std::int64_t, LogEntry> entries;
  std::int64_t last = 0;
  Printer printer = write_line;
};

PrintLog& print_log() {
  static auto* const log = new PrintLog;
  return *log;
}
std::atomic<bool> has_entries = false;

void call_printer(const std::string& text, const Tensors& values) {
  const Printer printer = [] {
    const BriefLock lock;
    return print_log().printer;
  }();
  printer(text, values);
}

// Empties the log up to `token`, by default the last one, and shows the chain that ends there.
void show_chain(std::optional<std::int64_t> token) {
  std::map<std::int64_t, LogEntry> taken;
  {
    const BriefLock lock;
    auto& entries = print_log().entries;
    if (!token) token = print_log().last;
    while (!entries.empty() && entries.begin()->first <= *token)
      taken.insert(entries.extract(entries.begin()));
    has_entries = !entries.empty();
  }
  std::vector<LogEntry> chain;
  while (auto entry = taken.extract(*token)) {
    token = entry.mapped().previous;
    chain.push_back(std::move(entry.mapped()));
  }
  Tensors values;
  for (auto entry = chain.rbegin(); entry != chain.rend(); ++entry) {
    if (entry->is_text) {
      const char* const text = entry->value.as<char>();
      call_printer({text, text + entry->value.spec.bytes()}, std::exchange(values, {}));
    } else {
      const InternalScope internal;
      values.push_back(data(entry->value));
    }
  }
}

// Computes `wanted`, and first shows the effects of any loop or branch that is still pending.
void finish_earlier_effects(const Tensors& wanted) {
  StateLock lock;
  const bool is_done = !effect_token().state()->pending && std::ranges::all_of(wanted, is_known);
  lock.release();
  if (!is_done) evaluate(wanted);
}

}  // namespace

const Variable& effect_token() {
  // The usual constructor would make an open trace think that its function had made a variable.
  static const auto* const token = [] {
    const auto state = std::make_shared<VariableState>(TensorSpec{DType::Int64, {}}, false);
    const InternalScope internal;
    state->stored = data(Array::zeros(state->spec));
    return new Variable(state);
  }();
  return *token;
}

std::int64_t log_print(std::int64_t token, bool is_text, const TensorSpec& spec,
                       const std::byte* value) {
  Array copy = Array::copy_of(spec, value);
  const BriefLock lock;
  PrintLog& log = print_log();
  log.entries.emplace(++log.last, LogEntry{token, is_text, std::move(copy)});
  has_entries = true;
  return log.last;
}

void show_prints() {
  if (!has_entries) return;
  StateLock lock;
  const VariableState& state = *effect_token().state();
  // Another thread's run is adding to the chain, and will show it.
  if (state.updates > 0) return;
  const auto token = state.stored.item<std::int64_t>();
  lock.release();
  show_chain(token);
}

void show_prints_before_failure() {
  if (has_entries) show_chain(std::nullopt);
}

}  // namespace graph

void assert_all(const Tensor& holds, const std::string& message) {
  // The failures are counted by a sum, which does not end a region of row blocks as other
  // reductions over rows do.
  const Tensor failures =
      prim::cast(graph::record(graph::Op::Not, {prim::cast(holds, DType::Bool)}), DType::Float32);
  std::vector<int> axes(holds.rank());
  std::iota(axes.begin(), axes.end(), 0);
  const Tensor count = axes.empty() ? failures : prim::reduce(graph::Op::Add, failures, axes);
  const Tensor failed = prim::cast(prim::reshape(count, {}), DType::Bool);
  if (!is_tracing()) {
    graph::finish_earlier_effects({failed});
    if (failed.item<bool>()) throw graph::InvalidArgumentError(message + '.');
    return;
  }
  // The token is looked up by an index that is bad if the check fails, so every device and every
  // exported file treats it as any bad index.
  const Variable& token = graph::effect_token();
  token.assign(prim::gather(prim::reshape(token.value(), {1}), prim::cast(failed, DType::Int32),
                            {0, false, message + '.'}));
}

void print(const std::string& text, const Tensors& values) {
  if (!is_tracing()) {
    graph::finish_earlier_effects(values);
    return graph::call_printer(text, values);
  }
  Tensor token = graph::effect_token().value();
  for (const Tensor& value : values) token = graph::record(graph::Op::Print, {token, value});
  // The text is data and not an attribute, so that loops which differ only in their text share a
  // program.
  const Tensor bytes = Tensor::copy_of({text.data(), DType::UInt8, {std::ssize(text)}, {}});
  graph::effect_token().assign(graph::record(graph::Op::Print, {token, bytes}, {.index = 1}));
}

void set_printer(Printer printer) {
  const graph::BriefLock lock;
  graph::print_log().printer.swap(printer);
}

}  // namespace steppe
