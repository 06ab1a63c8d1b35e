#include "steppe/variable.h"

#include <cstring>

#include "graph/context.h"
#include "graph/message.h"
#include "graph/node.h"
#include "graph/pending.h"
#include "graph/prim.h"
#include "graph/state_lock.h"
#include "graph/trace_frame.h"
#include "graph/transaction.h"
#include "graph/where_recorded.h"

namespace steppe {
namespace {

using graph::message;
using graph::Op;

// The Data that a tensor stands for if it needs no program, or else an empty Tensor.
Tensor data_without_running(const Tensor& x) {
  Tensor source = x;
  while (source->op == Op::Identity || source->op == Op::Reshape) source = source->inputs[0];
  if (source->failure) std::rethrow_exception(source->failure);
  const graph::InternalScope internal;
  if (source->op == Op::Data) {
    // A profile must no longer count the memory as some function's result.
    static constinit graph::Account taken_by_variables;
    source->storage->charge_to(taken_by_variables);
    return graph::data({x.spec(), source->storage});
  }

  while (graph::is_view(source->op)) source = source->inputs[0];
  if (source->op != Op::Constant) return {};
  graph::Array array = graph::Array::uninitialised(x.spec());
  graph::import_array({&source->attributes.bits, x.dtype(), {x.size()}, {0}}, x.dtype(),
                      array.data());
  return graph::data(std::move(array));
}

void check_fits(std::string_view name, const TensorSpec& variable, const TensorSpec& value) {
  if (value == variable) return;
  const std::string text = message(name, ": a variable of ", variable, " cannot take ", value);
  if (value.shape != variable.shape) throw ShapeError(text);
  throw DTypeError(text);
}

// No other thread assigns the variable between the read and the write.
void change_by(const Variable& variable, Tensor (*op)(const Tensor&, const Tensor&),
               const Tensor& delta) {
  if (graph::context().frame != nullptr) return variable.assign(op(variable.value(), delta));
  const graph::StateLock lock;
  variable.assign(op(variable.value(), delta));
}

}  // namespace

Variable::Variable(const Tensor& initial, bool trainable)
    : state_(std::make_shared<graph::VariableState>(initial.spec(), trainable)) {
  if (initial.is_symbolic()) {
    throw TraceError(
        "Variable: the initial value depends on a traced argument or variable; make the variable "
        "before tracing, or make its value in an init scope");
  }
  const graph::StateLock lock;
  state_->stored = data_without_running(initial);
  if (!state_->stored) {
    const graph::InitialiserScope initialising;
    evaluate({initial});
    state_->stored = data_without_running(initial);
  }
  graph::TraceFrame::note_new_variable();
}

const TensorSpec& Variable::spec() const { return state_->spec; }
bool Variable::trainable() const { return state_->trainable; }
void Variable::set_trainable(bool trainable) const { state_->trainable = trainable; }

Tensor Variable::value() const {
  const graph::Context& context = graph::context();
  Tensor current;
  if (context.frame != nullptr) {
    current = context.frame->read(*this);
    if (context.tapes.empty()) return current;
    current = graph::TraceFrame::relink(current, current);
  } else {
    const graph::StateLock lock;
    graph::claim(*state_);
    graph::note_read(*state_);
    current = graph::record(Op::Identity, {state_->pending ? state_->pending : state_->stored});
  }
  // Each read is a node of its own, so that a tape can tell it from other uses of the same value.
  for (const auto& tape : context.tapes) tape->on_read(*this, current);
  return current;
}

void Variable::assign(const Tensor& value) const {
  check_fits("assign", spec(), value.spec());
  if (graph::TraceFrame* frame = graph::context().frame) return frame->write(*this, value);
  if (value.is_symbolic()) {
    throw TraceError("assign: the value is a placeholder, or belongs to a trace that has ended");
  }
  const graph::StateLock lock;
  graph::claim(*state_);
  if (!state_->pending && graph::context().transaction == nullptr) {
    if (Tensor known = data_without_running(value)) {
      state_->stored = std::move(known);
      return;
    }
  }
  atomically([&] { graph::context().transaction->assign(state_, value); });
}

void Variable::assign_add(const Tensor& delta) const {
  check_fits("assign_add", spec(), delta.spec());
  change_by(*this, prim::add, delta);
}

void Variable::assign_sub(const Tensor& delta) const {
  check_fits("assign_sub", spec(), delta.spec());
  change_by(*this, prim::sub, delta);
}

}  // namespace steppe
