#include "runtime/memory_limit.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "graph/message.h"
#include "graph/traverse.h"
#include "runtime/cgroup.h"
#include "runtime/launch.h"
#include "steppe/config.h"

namespace steppe {
namespace runtime {
namespace {

using graph::message;

constexpr std::size_t kTensorsNamed = 10;
std::atomic<std::int64_t> chosen_limit = 0;
std::atomic<bool> is_users_limit = false;

std::int64_t default_limit() {
  if (const char* setting = std::getenv("STEPPE_MEMORY_LIMIT");
      setting != nullptr && *setting != 0) {
    char* end = nullptr;
    const double bytes = std::strtod(setting, &end);
    if (*end != 0 || !(bytes >= 1 && bytes < 0x1p63)) {
      throw ValueError(message("STEPPE_MEMORY_LIMIT is \"", setting,
                               "\", but must be a number of bytes, such as 4e9"));
    }
    is_users_limit = true;
    return static_cast<std::int64_t>(bytes);
  }
  const std::int64_t installed = std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return std::min(installed, cgroup_memory_limit({}).value_or(installed));
}

// The tensors that exist outside the workspace.
std::vector<TensorUse> arguments_of(const compile::Program& program) {
  static const std::string* const input = graph::intern("a variable or input");
  std::vector<TensorUse> tensors;
  for (const Tensor& parameter : program.graph.parameters)
    tensors.push_back({parameter.spec(), input});
  for (std::size_t i = 0; i < program.updates.size(); ++i) {
    const Tensor& result = program.graph.results[i];
    if (program.updates[i] == compile::kNoParameter)
      tensors.push_back({result.spec(), result->label});
  }
  return tensors;
}

}  // namespace

std::string megabytes(std::int64_t bytes) {
  char text[40];
  std::snprintf(text, sizeof text, "%.1f MB", static_cast<double>(bytes) / 1e6);
  return text;
}

std::int64_t memory_need(const compile::Program& program, const Executable& executable) {
  std::int64_t bytes = executable.workspace_bytes();
  for (const TensorUse& tensor : arguments_of(program)) bytes += tensor.spec.bytes();
  return bytes;
}

std::string list_largest(const std::vector<TensorUse>& tensors) {
  struct Kind {
    std::int64_t bytes = 0;
    std::int64_t count = 0;
  };
  std::map<std::string, Kind> kinds;
  for (const TensorUse& tensor : tensors) {
    Kind& kind = kinds[message(tensor.spec, tensor.label != nullptr ? ", " + *tensor.label : "")];
    kind = {tensor.spec.bytes(), kind.count + tensor.copies};
  }
  std::vector<std::pair<std::int64_t, std::string>> lines;
  for (const auto& [name, kind] : kinds) {
    lines.emplace_back(kind.bytes * kind.count,
                       message("\n  ", kind.count, " x ", megabytes(kind.bytes), ": ", name));
  }
  std::sort(lines.rbegin(), lines.rend());
  std::string text;
  for (std::size_t i = 0; i < std::min(kTensorsNamed, lines.size()); ++i) text += lines[i].second;
  return text;
}

std::int64_t memory_limit_on(const Device& device) {
  const std::int64_t limit = config::memory_limit();
  return is_users_limit || device.model().empty() ? std::min(limit, device.memory_bytes())
                                                  : device.memory_bytes();
}

void refuse_for_memory(const compile::Program& program, const Executable& executable,
                       const Device& device, std::int64_t limit) {
  throw MemoryError(
      message("this step needs ", megabytes(memory_need(program, executable)), ", but ",
              limit == config::memory_limit() ? "steppe.config.memory_limit"
                                              : "the memory that is free on " + device.name(),
              " is ", megabytes(limit), ". Its largest tensors are:",
              list_largest(graph::joined(arguments_of(program), executable.workspace_tensors()))));
}

}  // namespace runtime

std::int64_t config::memory_limit() {
  if (runtime::chosen_limit == 0) runtime::chosen_limit = runtime::default_limit();
  return runtime::chosen_limit;
}

void config::set_memory_limit(std::int64_t bytes) {
  if (bytes < 1)
    throw ValueError(
        graph::message("memory_limit: got ", bytes, ", but it must be a positive number of bytes"));
  runtime::is_users_limit = true;
  if (runtime::chosen_limit.exchange(bytes) != bytes) runtime::invalidate_programs();
}

}  // namespace steppe
