// Machine code in memory that can run it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace steppe::cpu::jit {

class Code {
 public:
  // The first byte starts a cache line. Made under the graph::StateLock.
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

// Whether code is generated for the instruction set in use, and the system lets it run.
bool is_available();

}  // namespace steppe::cpu::jit
