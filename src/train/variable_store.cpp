#include "steppe/variable_store.h"

#include <map>

#include "export/container.h"
#include "graph/context.h"
#include "graph/node.h"
#include "graph/state_lock.h"
#include "runtime/evaluation.h"
#include "steppe/function.h"
#include "steppe/random.h"

namespace steppe {
namespace {

using exporting::FileKind;
using graph::message;

std::map<std::string, Variable> by_name(const std::vector<VariableStore>& stores) {
  if (is_tracing()) throw TraceError("variables cannot be saved or loaded inside a trace");
  std::map<std::string, Variable> variables;
  for (const VariableStore& store : stores) {
    for (const NamedVariable& entry : store.all()) {
      if (variables.emplace(entry.name, entry.variable).second) continue;
      throw ValueError(message("two of the stores have a variable named ", entry.name));
    }
  }
  return variables;
}

// The description is the arrays' names.
std::map<std::string, graph::Array> read_variables(const std::filesystem::path& path) {
  const exporting::Container file = exporting::read_container(path, FileKind::Variables);
  exporting::Decoder names(file.description);
  std::map<std::string, graph::Array> arrays;
  for (const graph::Array& array : file.arrays) {
    const std::string& name = names.name();
    if (!arrays.emplace(name, array).second) exporting::refuse("two variables are named ", name);
  }
  names.expect_end();
  return arrays;
}

}  // namespace

struct VariableStore::Entries {
  std::uint64_t seed;
  DType dtype;
  std::int64_t keys_drawn = 0;
  std::vector<NamedVariable> variables;
  std::map<std::string, std::size_t> positions;
};

VariableStore::VariableStore(std::uint64_t seed, DType dtype)
    : entries_(std::make_shared<Entries>(Entries{seed, dtype})) {
  if (!is_float(dtype))
    throw DTypeError(message("VariableStore: needs a float dtype, not ", dtype));
}

Variable VariableStore::add(const std::string& name, const Tensor& initial, bool trainable) {
  if (!exporting::is_name(name)) {
    throw ValueError(
        "VariableStore: a name must be UTF-8 of at most 1,024 bytes, with no control character");
  }
  if (entries_->positions.contains(name)) {
    throw ValueError(message("VariableStore: there is a variable named ", name, " already"));
  }
  entries_->variables.push_back({name, Variable(initial, trainable)});
  entries_->positions.emplace(name, entries_->variables.size() - 1);
  return entries_->variables.back().variable;
}

Tensor VariableStore::next_key() {
  return random::fold_in(random::key(entries_->seed), entries_->keys_drawn++);
}

DType VariableStore::dtype() const { return entries_->dtype; }

const std::vector<NamedVariable>& VariableStore::all() const { return entries_->variables; }

Variable VariableStore::at(const std::string& name) const {
  const auto found = entries_->positions.find(name);
  if (found == entries_->positions.end()) {
    throw ValueError(message("VariableStore: there is no variable named ", name));
  }
  return entries_->variables[found->second].variable;
}

void save_variables(const std::filesystem::path& path, const std::vector<VariableStore>& stores) {
  const std::map<std::string, Variable> variables = by_name(stores);
  const InitScope outside_tapes;
  exporting::Encoder names;
  graph::Arrays arrays;
  graph::StateLock lock;
  for (const auto& [name, variable] : variables) {
    const Tensor value = variable.value();
    evaluate({value});
    names.name(name);
    arrays.push_back({value.spec(), runtime::storage_of(value)});
  }
  lock.release();
  exporting::explained("cannot write " + path.string(), [&] {
    exporting::write_container({FileKind::Variables, names.bytes(), arrays}, path);
  });
}

void load_variables(const std::filesystem::path& path, const std::vector<VariableStore>& stores,
                    bool ignore_others) {
  const std::map<std::string, Variable> variables = by_name(stores);
  const std::string subject = "cannot load " + path.string();
  const auto arrays = exporting::explained(subject, [&] { return read_variables(path); });
  for (const auto& [name, variable] : variables) {
    const auto found = arrays.find(name);
    if (found == arrays.end()) throw ValueError(message(subject, ": it has no variable ", name));
    if (found->second.spec == variable.spec()) continue;
    throw ValueError(
        message(subject, ": its ", name, " is ", found->second.spec, ", not ", variable.spec()));
  }
  for (const auto& entry : arrays) {
    if (ignore_others || variables.contains(entry.first)) continue;
    throw ValueError(
        message(subject, ": no store has its ", entry.first, "; pass ignore_others to skip it"));
  }
  const InitScope outside_tapes;
  Tensors values;
  for (const auto& entry : variables) {
    const graph::InternalScope internal;
    values.push_back(graph::data(arrays.at(entry.first)));
  }
  const graph::StateLock lock;
  evaluate();
  auto value = values.begin();
  for (const auto& entry : variables) entry.second.assign(*value++);
  evaluate();
}

}  // namespace steppe
