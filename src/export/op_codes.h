// The ops that a file may hold. Their names and fields belong to the format, so they stay as they
// are when the engine's own change. Adding an op or a field needs a new format version.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "graph/op.h"

namespace steppe::exporting {

// What follows an op's operands. Those that it has come in this order.
enum Field : std::uint16_t {
  kDType = 1 << 0,
  kBits = 1 << 1,
  kShape = 1 << 2,
  kWindow = 1 << 3,
  kAxes = 1 << 4,
  kAxis = 1 << 5,
  kFold = 1 << 6,
  kProduct = 1 << 7,
  kIndexing = 1 << 8,
  kSliding = 1 << 9,
  kLoop = 1 << 10,
  kSequences = 1 << 11,
  kIndex = 1 << 12,
};

inline constexpr int kAnyNumber = -1;

struct OpCode {
  std::string_view name;
  graph::Op op;
  // A count, or kAnyNumber.
  int operands;
  int fields = 0;
  int bodies = 0;
  // The first version of the format that has it.
  int version = 1;

  bool has(Field field) const { return (fields & field) != 0; }
};

std::span<const OpCode> op_codes();
// Null if a file cannot hold it.
const OpCode* find_code(graph::Op op);
const OpCode* find_code(std::string_view name);

}  // namespace steppe::exporting
