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

// A tape's view of recording.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void on_node(const Tensor& node) = 0;
  virtual void on_read(const Variable& variable, const Tensor& value) = 0;

  // A tape may be stopped from another thread or context, and then stays in its own list a while.
  std::atomic<bool> is_open = true;
};

struct Context {
  // The tapes opened inside the innermost frame. Outer ones see a body only as a whole.
  std::vector<std::shared_ptr<Observer>> tapes;
  TraceFrame* frame = nullptr;
  // True while the engine builds graphs of its own, which are never evaluated.
  bool internal = false;
  // The innermost `atomically`.
  Transaction* transaction = nullptr;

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

// Hides the nodes built while it lives from all tapes.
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
