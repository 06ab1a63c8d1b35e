#include "runtime/program_cache.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "graph/calls.h"
#include "graph/context.h"
#include "graph/structure.h"
#include "graph/traverse.h"
#include "runtime/launch.h"

namespace steppe::runtime {
namespace {

using graph::key;
using graph::Op;

constexpr std::size_t kMaxPrograms = 512;

struct Entry {
  std::shared_ptr<const Executable> executable;
  // For each Constant, the bits compiled in, or none if it is a parameter.
  std::vector<std::optional<std::uint64_t>> numbers;
  std::uint64_t last_use = 0;
};

struct Cache {
  std::unordered_map<graph::Encoding, Entry, graph::EncodingHash> entries;
  std::uint64_t clock = 0;
  std::uint64_t settings = 0;

  Entry& find(graph::Encoding encoding) {
    if (std::exchange(settings, settings_version()) != settings_version()) entries.clear();
    if (entries.size() >= kMaxPrograms && !entries.contains(encoding)) {
      entries.erase(std::min_element(entries.begin(), entries.end(), [](auto& a, auto& b) {
        return a.second.last_use < b.second.last_use;
      }));
    }
    Entry& entry = entries[std::move(encoding)];
    entry.last_use = ++clock;
    return entry;
  }
};

graph::Encoding encode(const PendingProgram& pending) {
  graph::Encoding out;
  graph::NodeMap<std::int64_t> numbers;
  numbers.reserve(pending.nodes.size());
  for (const Tensor& node : pending.nodes) {
    numbers.emplace(key(node), numbers.size());
    if (node->op == Op::Data || node->op == Op::Constant) {
      out.push_back(static_cast<std::int64_t>(node->op));
      graph::encode_spec(node.spec(), out);
      continue;
    }
    graph::encode_op(node->op, node->attributes, out);
    out.push_back(reinterpret_cast<std::intptr_t>(node->label));
    out.push_back(static_cast<std::int64_t>(node->inputs.size()));
    for (const Tensor& input : node->inputs) out.push_back(numbers.at(key(input)));
  }
  out.push_back(-1);
  out.push_back(reinterpret_cast<std::intptr_t>(pending.device));
  for (std::size_t i = 0; i < pending.results.size(); ++i) {
    const auto updated = numbers.find(key(pending.updates[i]));
    out.push_back(numbers.at(key(pending.results[i])));
    out.push_back(updated == numbers.end() ? -1 : updated->second);
  }
  return out;
}

compile::Program close(const PendingProgram& pending, const Tensors& parameters) {
  const graph::InternalScope internal;
  compile::Program program{{graph::parameters_like(parameters)}};
  program.graph.results =
      graph::Substitution(parameters, program.graph.parameters).rebuild_all(pending.results);
  program.graph = graph::inline_calls(std::move(program.graph));
  graph::NodeMap<int> positions;
  for (const Tensor& parameter : parameters) positions.emplace(key(parameter), positions.size());
  for (const Tensor& updated : pending.updates) {
    const auto found = positions.find(key(updated));
    program.updates.push_back(found == positions.end() ? compile::kNoParameter : found->second);
  }
  return program;
}

}  // namespace

CachedProgram find_or_compile(const PendingProgram& pending) {
  static auto* const cache = new Cache;
  Entry& entry = cache->find(encode(pending));
  Tensors parameters;
  std::size_t count = 0;
  for (const Tensor& node : pending.nodes) {
    if (node->op == Op::Data) parameters.push_back(node);
    if (node->op != Op::Constant) continue;
    if (count == entry.numbers.size()) entry.numbers.emplace_back(node->attributes.bits);
    std::optional<std::uint64_t>& number = entry.numbers[count++];
    if (number && *number != node->attributes.bits) {
      number.reset();
      entry.executable = nullptr;
    }
    if (!number) parameters.push_back(node);
  }
  if (!entry.executable)
    entry.executable = compile_program(close(pending, parameters), *pending.device);
  return {entry.executable, std::move(parameters)};
}

}  // namespace steppe::runtime
