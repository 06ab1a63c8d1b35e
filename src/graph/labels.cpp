#include "graph/labels.h"

#include <atomic>

#include "graph/context.h"

namespace steppe {
namespace graph {
namespace {

constexpr std::string_view kBackward = " (backward)";
std::atomic<int> reasons_for_lines = 0;

}  // namespace

const std::string* label_for_new_node() {
  if (const std::string* scope = current_label()) return scope;
  const Context& current = context();
  if (current.internal || (current.frame == nullptr && reasons_for_lines == 0)) return nullptr;
  const std::string line = source_line();
  return line.empty() ? nullptr : intern(line);
}

void want_source_lines(int change) { reasons_for_lines += change; }

const std::string* backward_label(const std::string* label) {
  // Neighbouring nodes mostly share a label.
  thread_local std::pair<const std::string*, const std::string*> last;
  if (last.second == nullptr || last.first != label)
    last = {label, intern(std::string(parts_of_label(label).place).append(kBackward))};
  return last.second;
}

LabelParts parts_of_label(const std::string* label) {
  if (label == nullptr) return {};
  const std::string_view text = *label;
  if (!text.ends_with(kBackward)) return {text};
  return {text.substr(0, text.size() - kBackward.size()), true};
}

}  // namespace graph

NameScope::NameScope(const std::string& label) : outer_(graph::current_label()) {
  const graph::LabelParts outer = graph::parts_of_label(outer_);
  const std::string* path =
      graph::intern(outer.place.empty() ? label : std::string(outer.place) + "/" + label);
  graph::current_label() = outer.is_backward ? graph::backward_label(path) : path;
}

NameScope::~NameScope() { graph::current_label() = outer_; }

}  // namespace steppe
