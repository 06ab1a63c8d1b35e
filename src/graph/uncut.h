// Recording that the backstop must leave in one piece.
#pragma once

#include <memory>

#include "graph/context.h"

namespace steppe::graph {

// While it lives, this thread evaluates nothing unasked, as under a tape.
class UncutScope {
 public:
  UncutScope() { context().tapes.push_back(observer_); }
  ~UncutScope() { std::erase(context().tapes, observer_); }
  UncutScope(const UncutScope&) = delete;
  UncutScope& operator=(const UncutScope&) = delete;

 private:
  struct Idle final : Observer {
    void on_node(const Tensor& /*node*/) override {}
    void on_read(const Variable& /*variable*/, const Tensor& /*value*/) override {}
  };

  std::shared_ptr<Observer> observer_ = std::make_shared<Idle>();
};

}  // namespace steppe::graph
