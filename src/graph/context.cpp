#include "graph/context.h"

#include "steppe/function.h"

namespace steppe {
namespace graph {

Context& context() {
  thread_local Context current;
  return current;
}

const std::string*& current_label() {
  thread_local const std::string* label = nullptr;
  return label;
}

}  // namespace graph

struct InitScope::Suspended : graph::ContextScope {
  using ContextScope::ContextScope;
};

InitScope::InitScope() : suspended_(std::make_unique<Suspended>(graph::Context{})) {}
InitScope::~InitScope() = default;

bool is_tracing() { return graph::context().frame != nullptr; }

}  // namespace steppe
