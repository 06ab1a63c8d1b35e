// What all of steppe's files have in common: a header, a description, arrays and a checksum.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "export/coding.h"
#include "graph/array.h"

namespace steppe::exporting {

// The numbers are part of the format.
enum class FileKind : std::uint8_t { Function = 1, Variables = 2 };

struct Container {
  FileKind kind = FileKind::Function;
  std::string description;
  graph::Arrays arrays;
};

void write_container(const Container& container, const std::filesystem::path& path);
std::vector<std::byte> container_bytes(const Container& container);

// These check everything except the contents of the description. They throw FormatError or
// MemoryError.
Container read_container(const std::filesystem::path& path, FileKind kind);
Container read_container(std::span<const std::byte> bytes, FileKind kind);

// Rewrites the header's sizes and the checksum to fit the bytes. Tests and the fuzzer use it so
// that their corruptions reach the checks that come after those.
void reseal(std::span<std::byte> bytes);

// Calls `work`, and puts `subject` before the message of a FormatError or a MemoryError.
template <class Work>
auto explained(const std::string& subject, const Work& work) {
  try {
    return work();
  } catch (const FormatError& error) {
    refuse(subject, ": ", error.what());
  } catch (const MemoryError& error) {
    throw MemoryError(graph::message(subject, ": ", error.what()));
  }
}

}  // namespace steppe::exporting
