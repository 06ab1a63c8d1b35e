// A module's CUDA C++, compiled as host code whose every access to memory calls the emulator.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "device/calls.h"

namespace emulator {

class Module {
 public:
  // Throws std::runtime_error with the compiler's message.
  explicit Module(const std::string& source);

  // Null if there is none of that name.
  const Entry* entry(const std::string& kernel) const;
  // Whether the address is that of one of the module's own constants.
  bool holds(const void* at) const;

  // The line that an instruction came from, given the low bits of its address. This is slow.
  std::string describe_code(std::uint32_t code) const;
  std::string describe_line(int line) const;

 private:
  void compile(const std::string& options, const std::string& library) const;

  std::string source_;
  // The path of its files in the cache, without an extension.
  std::string stem_;
  void* library_ = nullptr;
  const char* first_ = nullptr;
  const char* end_ = nullptr;
};

}  // namespace emulator
