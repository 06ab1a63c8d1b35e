#include "steppe/tape.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "autodiff/backprop.h"
#include "autodiff/invalidate_gradients.h"
#include "graph/context.h"
#include "graph/message.h"
#include "graph/no_backstop.h"
#include "graph/pending.h"
#include "graph/prim.h"
#include "graph/state_lock.h"

namespace steppe {

using graph::message;

namespace autodiff {

// The ops that a tape has seen. Its references count as the graph's own, not as a user's handles,
// so that having been recorded never makes a value be stored.
class OpList {
 public:
  OpList() = default;
  OpList(const OpList& other) : ops_(other.ops_) {
    for (const Recorded& op : ops_) count(op, 1);
  }
  OpList& operator=(const OpList&) = delete;
  ~OpList() { clear(); }

  void add(const Tensor& node, std::shared_ptr<EarlyResiduals> early) {
    count(ops_.emplace_back(Recorded{node->op, node, node->inputs, std::move(early)}), 1);
  }
  void clear() {
    for (const Recorded& op : ops_) count(op, -1);
    ops_.clear();
  }
  // Marks the early residuals as used. No tape has seen the ops behind them, so they are dropped if
  // a tape or a trace is recording this gradient.
  void begin_gradient() {
    const graph::StateLock lock;
    for (Recorded& op : ops_) {
      if (op.early) op.early->has_gradient = true;
      if (!graph::context().is_top_level()) op.early = nullptr;
    }
  }
  const std::vector<Recorded>& ops() const { return ops_; }

 private:
  static void count(const Recorded& op, int change) {
    op.node->uses += change;
    for (const Tensor& input : op.inputs) input->uses += change;
  }

  std::vector<Recorded> ops_;
};

class Tape {
 public:
  Tape(bool persistent, bool watch_accessed)
      : persistent_(persistent), watch_accessed_(watch_accessed) {}

  void start() {
    if (recording()) throw Error("GradientTape: the tape is already recording");
    if (!started_ && graph::context().is_top_level()) graph::begin_step();
    // Inside a trace no gradient is announced: the values there are never pending, and a traceback
    // may keep the tape alive for long.
    if (!started_ && graph::context().frame == nullptr) expectation_ = graph::expect_gradient();
    recorder_ = std::make_shared<Recorder>(*this);
    graph::context().tapes.push_back(recorder_);
    std::erase_if(thread_recorders(), [](const auto& recorder) { return !recorder->is_open; });
    thread_recorders().push_back(recorder_);
    started_ = true;
  }

  void stop() {
    if (recording()) std::exchange(recorder_, nullptr)->is_open = false;
    std::erase_if(graph::context().tapes, [](const auto& tape) { return !tape->is_open; });
  }

  bool recording() const { return recorder_ != nullptr; }

  void reset() {
    ops_.clear();
    tracked_.clear();
    variables_.clear();
    reads_.clear();
    spent_ = false;
    invalidation_.clear();
  }

  // The open tapes of this thread that follow `x`. A traced body hides the outer tapes from its
  // ops, but they still follow the values that it captures.
  static std::vector<Tape*> following(const Tensor& x) {
    const graph::Context& context = graph::context();
    std::vector<Tape*> tapes;
    for (const auto& recorder : thread_recorders()) {
      const bool applies =
          context.frame != nullptr ||
          std::find(context.tapes.begin(), context.tapes.end(), recorder) != context.tapes.end();
      if (applies && recorder->is_open && recorder->tape.tracked_.contains(x->id)) {
        tapes.push_back(&recorder->tape);
      }
    }
    return tapes;
  }

  void invalidate(const std::string& reason) {
    if (invalidation_.empty()) invalidation_ = reason;
  }

  void watch(const Tensor& tensor) {
    if (is_float(tensor.dtype())) tracked_.insert(tensor->id);
  }

  void watch(const Variable& variable) {
    if (is_float(variable.dtype()) && reads_.try_emplace(variable.state().get()).second) {
      variables_.push_back(variable);
    }
  }

  const std::vector<Variable>& variables() const { return variables_; }

  void on_node(const Tensor& node) {
    const auto is_tracked = [&](const Tensor& input) { return tracked_.contains(input->id); };
    if (std::any_of(node->inputs.begin(), node->inputs.end(), is_tracked) &&
        carries_gradient(node)) {
      std::vector<bool> wanted;
      if (node->op == graph::Op::Scan && !node.is_symbolic())
        std::ranges::transform(node->inputs, std::back_inserter(wanted), is_tracked);
      ops_.add(node, wanted.empty() ? nullptr : await_gradient(node, wanted));
      tracked_.insert(node->id);
    }
  }

  void on_read(const Variable& variable, const Tensor& value) {
    if (watch_accessed_ && variable.trainable()) watch(variable);
    if (const auto found = reads_.find(variable.state().get()); found != reads_.end()) {
      found->second.push_back(value->id);
      tracked_.insert(value->id);
    }
  }

  Tensors gradient(const Tensors& targets, const Tensors& seeds,
                   const std::vector<GradientTape::Source>& sources) {
    if (!invalidation_.empty()) throw Error(invalidation_);
    if (spent_) {
      throw Error(
          "GradientTape: a tape that is not persistent gives one set of gradients; make it with "
          "persistent=True");
    }
    std::vector<Source> ids;
    for (const GradientTape::Source& source : sources) ids.push_back(ids_of(source));
    // A persistent tape that is still open records the gradient's ops too, so walk a copy.
    OpList ops = ops_;
    expectation_ = nullptr;
    if (!persistent_) {
      stop();
      ops_.clear();
      spent_ = true;
    }
    ops.begin_gradient();
    // If the backstop cut the gradient in parts, each part would compute the forward pass again.
    const graph::NoBackstopScope one_program;
    const bool is_recorded = std::ranges::any_of(
        thread_recorders(), [](const auto& recorder) { return recorder->is_open.load(); });
    return backpropagate(ops.ops(), targets, seeds, ids, is_recorded);
  }

 private:
  // The tape's entry in the context, from one start to the next stop. It may outlive the tape,
  // closed.
  struct Recorder final : graph::Observer {
    explicit Recorder(Tape& tape) : tape(tape) {}
    void on_node(const Tensor& node) override {
      if (is_open) tape.on_node(node);
    }
    void on_read(const Variable& variable, const Tensor& value) override {
      if (is_open) tape.on_read(variable, value);
    }

    Tape& tape;
  };

  static std::vector<std::shared_ptr<Recorder>>& thread_recorders() {
    thread_local std::vector<std::shared_ptr<Recorder>> recorders;
    return recorders;
  }

  Source ids_of(const GradientTape::Source& source) const {
    if (const auto* variable = std::get_if<Variable>(&source)) {
      const auto found = reads_.find(variable->state().get());
      return found == reads_.end() ? Source{} : found->second;
    }
    const Tensor& tensor = std::get<Tensor>(source);
    return tensor && tracked_.contains(tensor->id) ? Source{tensor->id} : Source{};
  }

  const bool persistent_;
  const bool watch_accessed_;
  bool started_ = false;
  bool spent_ = false;
  std::string invalidation_;  // Why its gradients would be wrong, if they would.
  std::shared_ptr<Recorder> recorder_;
  std::shared_ptr<void> expectation_;
  OpList ops_;
  std::unordered_set<std::uint64_t> tracked_;
  std::vector<Variable> variables_;
  std::unordered_map<const graph::VariableState*, Source> reads_;
};

bool needs_gradient(const Tensor& x) { return !Tape::following(x).empty(); }

void invalidate_gradients(const Tensor& x, const std::string& reason) {
  for (Tape* tape : Tape::following(x)) tape->invalidate(reason);
}

}  // namespace autodiff

GradientTape::GradientTape(bool persistent, bool watch_accessed_variables)
    : tape_(std::make_unique<autodiff::Tape>(persistent, watch_accessed_variables)) {}
GradientTape::~GradientTape() { tape_->stop(); }

void GradientTape::start() { tape_->start(); }
void GradientTape::stop() { tape_->stop(); }
bool GradientTape::recording() const { return tape_->recording(); }
void GradientTape::reset() { tape_->reset(); }

void GradientTape::watch(const Source& source) {
  std::visit([&](const auto& value) { tape_->watch(value); }, source);
}

std::vector<Variable> GradientTape::watched_variables() const { return tape_->variables(); }

Tensors GradientTape::gradient(const Tensors& targets, const std::vector<Source>& sources,
                               const Tensors& output_gradients) {
  if (!output_gradients.empty() && output_gradients.size() != targets.size()) {
    throw ValueError(message("gradient: got ", output_gradients.size(), " output gradients for ",
                             targets.size(), " targets"));
  }
  Tensors seeds;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const Tensor given = output_gradients.empty() ? Tensor() : output_gradients[i];
    if (given && given.shape() != targets[i].shape()) {
      throw ShapeError(message("gradient: output gradient ", i, " has shape ", given.shape(),
                               ", but its target has ", targets[i].shape()));
    }
    seeds.push_back(given ? prim::cast(given, targets[i].dtype()) : prim::full_like(targets[i], 1));
  }
  return tape_->gradient(targets, seeds, sources);
}

}  // namespace steppe
