#include "cpu/loops.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "graph/message.h"
#include "graph/primitives/elementwise.h"
#include "graph/state_lock.h"
#include "runtime/launch.h"
#include "steppe/config.h"
#include "system/machine.h"

namespace steppe {
namespace cpu {
namespace {

std::atomic<const InstructionSet*> chosen = nullptr;

const InstructionSet& instruction_set() {
  if (chosen == nullptr) {
    const char* setting = std::getenv("STEPPE_ISA");
    chosen = setting != nullptr && *setting != 0 ? instruction_set_named(setting, "STEPPE_ISA")
                                                 : supported_instruction_sets();
  }
  return *chosen;
}

}  // namespace

const InstructionSet* instruction_set_named(std::string_view name, std::string_view setting) {
  std::string names;
  for (const InstructionSet* set = supported_instruction_sets(); set->name != nullptr; ++set) {
    if (name == set->name) return set;
    names += graph::message(names.empty() ? "" : ", ", set->name);
  }
  throw ValueError(graph::message(setting, ": \"", name,
                                  "\" is not among this machine's instruction sets: ", names));
}

const ProductKernels* product_kernels_of(const Kernels& all, DType dtype) {
  switch (dtype) {
    case DType::Float16: return &all.float16;
    case DType::BFloat16: return &all.bfloat16;
    case DType::Float32: return &all.float32;
    case DType::Float64: return &all.float64;
    default: return nullptr;
  }
}

const Kernels& kernels() { return *instruction_set().kernels; }

void use_instruction_set(const InstructionSet& set) {
  const graph::StateLock lock;  // Waits for any compilation in progress.
  if (chosen.exchange(&set) == &set) return;
  system::describe_machine_anew();
  runtime::invalidate_programs();
}

const FoldKernels* fold_kernels(DType dtype) {
  if (dtype == DType::Float32) return &kernels().fold32;
  return dtype == DType::Float64 ? &kernels().fold64 : nullptr;
}

const ProductKernels* product_kernels(DType dtype) { return product_kernels_of(kernels(), dtype); }

DType dtype_of_loop(graph::Op op, DType dtype) {
  if (is_half(dtype)) dtype = DType::Float32;
  if (kernels().elementwise(op, dtype) != nullptr) return dtype;
  const DType wider = is_float(dtype) ? DType::Float64 : DType::Int32;
  return size_of(wider) > size_of(dtype) && kernels().elementwise(op, wider) != nullptr ? wider
                                                                                        : dtype;
}

graph::TileLoop elementwise_loop(graph::Op op, DType dtype) {
  const graph::TileLoop loop = kernels().elementwise(op, dtype);
  return loop != nullptr ? loop : graph::plain_loop(op, dtype);
}

graph::TileLoop cast_loop(DType from, DType to) {
  const graph::TileLoop loop = kernels().cast(from, to);
  return loop != nullptr ? loop : graph::plain_cast(from, to);
}

}  // namespace cpu

std::string config::isa() { return cpu::instruction_set().name; }

std::vector<std::string> config::available_isas() {
  std::vector<std::string> names;
  for (const auto* set = cpu::supported_instruction_sets(); set->name != nullptr; ++set) {
    names.emplace_back(set->name);
  }
  return names;
}

void config::set_isa(const std::string& name) {
  cpu::use_instruction_set(*cpu::instruction_set_named(name, "set_isa"));
}

}  // namespace steppe
