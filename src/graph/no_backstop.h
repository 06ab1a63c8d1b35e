// Turns off the backstop of pending.h, for ops that must end up in one program.
#pragma once

#include <memory>

#include "graph/context.h"

namespace steppe::graph {

// While it lives, this thread evaluates nothing unasked. It works by opening a tape that records
// nothing, because the backstop never cuts under a tape.
class NoBackstopScope {
 public:
  NoBackstopScope() { context().tapes.push_back(observer_); }
  ~NoBackstopScope() { std::erase(context().tapes, observer_); }
  NoBackstopScope(const NoBackstopScope&) = delete;
  NoBackstopScope& operator=(const NoBackstopScope&) = delete;

 private:
  struct Idle final : Observer {
    void on_node(const Tensor& /*node*/) override {}
    void on_read(const Variable& /*variable*/, const Tensor& /*value*/) override {}
  };

  std::shared_ptr<Observer> observer_ = std::make_shared<Idle>();
};

}  // namespace steppe::graph
