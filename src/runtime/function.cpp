#include "steppe/function.h"

#include <algorithm>
#include <list>

#include "graph/message.h"
#include "graph/no_backstop.h"
#include "graph/pending.h"
#include "graph/traverse.h"
#include "runtime/evaluation.h"
#include "runtime/memory_limit.h"
#include "runtime/profiler/host.h"
#include "runtime/replay.h"

namespace steppe {

using graph::message;

Trace::Trace(const TensorFunction& fn, const std::vector<TensorSpec>& arguments,
             const std::string& name)
    : replay_(std::make_shared<runtime::Replay>(fn, arguments, name)) {}

Tensors Trace::operator()(const Tensors& arguments) const {
  const std::vector<TensorSpec>& specs = replay_->arguments();
  if (arguments.size() != specs.size()) {
    throw ValueError(message("trace: takes ", specs.size(), " arguments, not ", arguments.size()));
  }
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (arguments[i].spec() == specs[i]) continue;
    const std::string text =
        message("trace: argument ", i, " is ", arguments[i].spec(), ", not ", specs[i]);
    if (arguments[i].shape() != specs[i].shape) throw ShapeError(text);
    throw DTypeError(text);
  }
  const auto is_symbolic = [](const Tensor& argument) { return argument.is_symbolic(); };
  if (!graph::context().is_top_level() ||
      std::any_of(arguments.begin(), arguments.end(), is_symbolic)) {
    return replay_->record(arguments);
  }
  if (!replay_->is_too_long()) return replay_->run_on(arguments);
  graph::flush(arguments);
  const graph::NoBackstopScope one_program;
  Tensors results;
  atomically([&] {
    results = replay_->record(arguments);
    evaluate(results);
  });
  return results;
}

const std::vector<TensorSpec>& Trace::arguments() const { return replay_->arguments(); }

std::vector<TensorSpec> Trace::results() const { return replay_->results(); }

const std::vector<Variable>& Trace::variables() const { return replay_->variables(); }
bool Trace::made_variables() const { return replay_->made_variables(); }

std::int64_t Trace::peak_bytes() const {
  return runtime::memory_need(replay_->program(), *replay_->executable());
}

std::string Trace::dump() const { return replay_->executable()->dump(); }

TensorFunction function(TensorFunction fn, std::string name) {
  constexpr std::size_t kMaxTraces = 256;
  // Most recently used first. Guarded by the StateLock.
  const auto traces = std::make_shared<std::list<Trace>>();
  return [fn = std::move(fn), name = std::move(name), traces](const Tensors& arguments) {
    if (is_tracing()) return fn(arguments);
    const std::vector<TensorSpec> specs = graph::specs_of(arguments);
    graph::StateLock lock;
    const auto found = std::ranges::find(*traces, specs, &Trace::arguments);
    if (found != traces->end()) {
      traces->splice(traces->begin(), *traces, found);
    } else {
      // `fn` may wait for other threads.
      lock.release();
      runtime::profiler::note(runtime::profiler::Note::Retraced, name,
                              "the shapes of its arguments change",
                              "Pad or bucket the inputs to a few shapes.");
      const Trace fresh(fn, specs, name);
      if (fresh.made_variables()) return fresh(arguments);
      lock.acquire();
      traces->push_front(fresh);
      if (traces->size() > kMaxTraces) traces->pop_back();
    }
    const Trace trace = traces->front();
    lock.release();
    return trace(arguments);
  };
}

}  // namespace steppe
