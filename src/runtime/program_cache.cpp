#include "runtime/program_cache.h"

#include <algorithm>
#include <optional>
#include <string>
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
  std::unordered_map<std::string, Entry> entries;
  std::uint64_t clock = 0;
  std::uint64_t settings = 0;

  Entry& find(const std::string& encoding) {
    if (std::exchange(settings, settings_version()) != settings_version()) entries.clear();
    if (entries.size() >= kMaxPrograms && !entries.contains(encoding)) {
      entries.erase(std::min_element(entries.begin(), entries.end(), [](auto& a, auto& b) {
        return a.second.last_use < b.second.last_use;
      }));
    }
    Entry& entry = entries[encoding];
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

// Packs an encoding into a cache key. Most words are small and take one byte. Any other follows a
// byte that gives its size.
std::string in_few_bytes(const graph::Encoding& words) {
  constexpr std::uint8_t kTwoBytes = 254, kWholeWord = 255;
  const auto bytes_after_mark = [](std::uint64_t word) {
    return word < kTwoBytes ? 0 : word >> 16 == 0 ? 2 : 8;
  };
  std::size_t size = 0;
  for (const std::int64_t word : words) size += 1 + bytes_after_mark(word);
  std::string bytes(size, 0);
  char* next = bytes.data();
  for (const std::uint64_t word : words) {
    const int count = bytes_after_mark(word);
    *next++ = static_cast<char>(count == 0 ? word : count == 2 ? kTwoBytes : kWholeWord);
    for (int i = 0; i < count; ++i) *next++ = static_cast<char>(word >> 8 * i);
  }
  return bytes;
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
  Entry& entry = cache->find(in_few_bytes(encode(pending)));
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
    entry.executable = compile_program([&] { return close(pending, parameters); }, *pending.device);
  return {entry.executable, std::move(parameters)};
}

}  // namespace steppe::runtime
