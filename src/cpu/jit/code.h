// Machine code in executable memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace steppe::cpu::jit {

class Code {
 public:
  // The code starts on a cache line. Construct it under the graph::StateLock.
  explicit Code(const std::vector<std::uint8_t>& bytes);
  ~Code();
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;

  // False if the system gave no executable memory.
  bool is_ready() const { return entry_ != nullptr; }

  template <class... Arguments>
  void call(Arguments... arguments) const {
    reinterpret_cast<void (*)(Arguments...)>(entry_)(arguments...);
  }

 private:
  void* pages_;
  std::size_t bytes_;
  void* entry_ = nullptr;
};

// The bytes of a vector in generated code: 32 for AVX2 and 64 for AVX-512. It is 0 for any other
// instruction set, or if the system lets no generated code run.
int vector_bytes();

}  // namespace steppe::cpu::jit
