#include "steppe/dtype.h"

#include <array>

#include "graph/message.h"

namespace steppe {
namespace {

struct DTypeFacts {
  std::string_view name;
  std::int64_t bytes;
};

constexpr std::array<DTypeFacts, 13> kFacts = {{{"bool", 1},
                                                {"int8", 1},
                                                {"int16", 2},
                                                {"int32", 4},
                                                {"int64", 8},
                                                {"uint8", 1},
                                                {"uint16", 2},
                                                {"uint32", 4},
                                                {"uint64", 8},
                                                {"float16", 2},
                                                {"bfloat16", 2},
                                                {"float32", 4},
                                                {"float64", 8}}};

}  // namespace

std::string_view name_of(DType dtype) { return kFacts[static_cast<std::size_t>(dtype)].name; }

std::int64_t size_of(DType dtype) { return kFacts[static_cast<std::size_t>(dtype)].bytes; }

DType dtype_named(std::string_view name) {
  for (std::size_t i = 0; i < kFacts.size(); ++i) {
    if (kFacts[i].name == name) return static_cast<DType>(i);
  }
  throw DTypeError(graph::message("dtype ", name,
                                  " is not supported: use bool, an integer or a float of up to "
                                  "64 bits"));
}

}  // namespace steppe
