// What each thread is recording into.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "steppe/tensor.h"
#include "steppe/variable.h"

namespace steppe::graph {

class TraceFrame;
class Transaction;

// Receives each node and each read of a variable as it is recorded. Tapes implement it.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void on_node(const Tensor& node) = 0;
  virtual void on_read(const Variable& variable, const Tensor& value) = 0;

  // A tape that is stopped from another thread or context cannot leave its own context's list at
  // once. It clears this flag instead.
  std::atomic<bool> is_open = true;
};

struct Context {
  // The tapes opened inside the innermost frame. Outer ones see a body only as a whole.
  std::vector<std::shared_ptr<Observer>> tapes;
  // The innermost trace, scan body or branch that is being recorded, or null.
  TraceFrame* frame = nullptr;
  // True while the engine builds graphs of its own, which are never evaluated.
  bool internal = false;
  // The innermost `atomically`.
  Transaction* transaction = nullptr;

  // Whether recording is plain eager code: outside all traces, all open tapes and the engine
  // itself.
  bool is_top_level() const {
    return frame == nullptr && !internal &&
           std::ranges::none_of(tapes, [](const auto& tape) { return tape->is_open.load(); });
  }
};

Context& context();

// Replaces this thread's context while it lives.
class ContextScope {
 public:
  explicit ContextScope(Context inner) : outer_(std::exchange(context(), std::move(inner))) {}
  ~ContextScope() { context() = std::move(outer_); }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  Context outer_;
};

// For graphs that the engine builds for itself. The nodes recorded while it lives are hidden from
// all tapes, and never count as pending.
class InternalScope : ContextScope {
 public:
  InternalScope() : ContextScope({.internal = true}) {}
};

const std::string*& current_label();

// Gives new nodes an interned label, unless that is null.
class LabelScope {
 public:
  explicit LabelScope(const std::string* label) : outer_(current_label()) {
    if (label != nullptr) current_label() = label;
  }
  ~LabelScope() { current_label() = outer_; }
  LabelScope(const LabelScope&) = delete;
  LabelScope& operator=(const LabelScope&) = delete;

 private:
  const std::string* outer_;
};

}  // namespace steppe::graph
