#include "export/container.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>

#include "export/checksum.h"
#include "export/input_file.h"
#include "export/op_codes.h"
#include "graph/state_lock.h"
#include "runtime/atomic_file.h"
#include "steppe/config.h"

namespace steppe::exporting {
namespace {

static_assert(std::endian::native == std::endian::little, "the files are little-endian");

using Bytes = std::span<const std::byte>;

constexpr std::array<char, 8> kMagic = {'\x89', 's', 't', 'e', 'p', 'p', 'e', '\n'};
constexpr std::int64_t kArrayAlignment = 64;
constexpr std::int64_t kChecksumBytes = 4;
constexpr std::uint64_t kMaxSectionBytes = std::uint64_t{64} << 20;
// What an array takes in memory besides its elements, roughly.
constexpr std::int64_t kBytesPerArray = 1024;
constexpr std::int64_t kChunkBytes = std::int64_t{1} << 20;

// The index gives the arrays' dtypes and shapes. It follows the header, and the description it.
struct Header {
  std::array<char, 8> magic = kMagic;
  std::uint32_t version = 0;
  std::uint32_t kind = 0;
  std::uint64_t file_bytes = 0;
  std::uint32_t index_bytes = 0;
  std::uint32_t description_bytes = 0;

  std::int64_t sections_end() const { return sizeof(Header) + index_bytes + description_bytes; }
};
static_assert(sizeof(Header) == 32);

std::int64_t aligned(std::int64_t offset) {
  return (offset + kArrayAlignment - 1) / kArrayAlignment * kArrayAlignment;
}

template <class T>
std::span<std::byte> memory_of(T& object) {
  return std::as_writable_bytes(std::span(&object, 1));
}

std::span<std::byte> elements_of(const graph::Array& array) {
  return {array.data(), static_cast<std::size_t>(array.spec.bytes())};
}

// Gives `write` all the parts of the file at once.
void emit(const Container& container,
          const std::function<void(std::span<const std::string_view>)>& write) {
  Encoder index;
  index.count(container.arrays.size());
  for (const graph::Array& array : container.arrays) index.spec(array.spec);
  if (container.arrays.size() > kMaxItems) refuse("there are over ", kMaxItems, " arrays");
  if (std::max(index.bytes().size(), container.description.size()) > kMaxSectionBytes) {
    refuse("the description takes over 64 MiB");
  }
  // Later versions only add ops, which a file of variables does not have.
  Header header{.version = container.kind == FileKind::Function ? format_version() : 1,
                .kind = static_cast<std::uint32_t>(container.kind),
                .index_bytes = static_cast<std::uint32_t>(index.bytes().size()),
                .description_bytes = static_cast<std::uint32_t>(container.description.size())};
  std::int64_t end = header.sections_end();
  for (const graph::Array& array : container.arrays) end = aligned(end) + array.spec.bytes();
  header.file_bytes = end + kChecksumBytes;

  std::uint32_t checksum = 0;
  std::int64_t offset = 0;
  std::vector<std::string_view> parts;
  const auto put = [&](Bytes bytes) {
    graph::check_interrupt();
    parts.emplace_back(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    checksum = crc32(bytes, checksum);
    offset += static_cast<std::int64_t>(bytes.size());
  };
  put(memory_of(header));
  put(std::as_bytes(std::span(index.bytes())));
  put(std::as_bytes(std::span(container.description)));
  for (const graph::Array& array : container.arrays) {
    static constexpr std::array<std::byte, kArrayAlignment> kZeros{};
    put(std::span(kZeros).first(aligned(offset) - offset));
    put(elements_of(array));
  }
  parts.emplace_back(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  write(parts);
}

// A file, or the bytes of one.
struct Source {
  std::int64_t size;
  std::function<void(std::int64_t offset, std::span<std::byte> out)> read;
};

std::string_view describe(std::uint32_t kind) {
  if (kind == static_cast<std::uint32_t>(FileKind::Function)) return "an exported function";
  return kind == static_cast<std::uint32_t>(FileKind::Variables) ? "saved variables"
                                                                 : "something unknown";
}

void check_fits_in_memory(std::int64_t bytes) {
  if (bytes <= config::memory_limit()) return;
  throw MemoryError(graph::message("it needs ", bytes, " bytes, but steppe.config.memory_limit is ",
                                   config::memory_limit()));
}

// All that can be checked without reading the whole file.
Header checked_header(const Source& source, FileKind kind) {
  if (source.size == 0) refuse("it is empty");
  Header header;
  source.read(0, memory_of(header).first(std::min<std::size_t>(source.size, sizeof header)));
  if (header.magic[0] == 'P' && header.magic[1] == 'K') {
    refuse("it is a zip archive, such as a .keras file, and not in steppe's format");
  }
  if (header.magic != kMagic) refuse("it is not in steppe's format, or was transferred as text");
  if (source.size < sizeof header + kChecksumBytes) {
    refuse("it is truncated: it has only ", source.size, " bytes");
  }
  if (header.version == 0) refuse("it is damaged: its version is 0");
  if (header.version > format_version()) {
    refuse("it has format version ", header.version, ", and this steppe reads versions up to ",
           format_version(), ": upgrade steppe");
  }
  if (header.file_bytes != source.size) {
    refuse(header.file_bytes > source.size ? "it is truncated" : "it is too long", ": it has ",
           source.size, " bytes, but its header says ", header.file_bytes);
  }
  if (const auto wanted = static_cast<std::uint32_t>(kind); header.kind != wanted) {
    refuse("it holds ", describe(header.kind), ", not ", describe(wanted));
  }
  if (std::max(header.index_bytes, header.description_bytes) > kMaxSectionBytes ||
      header.sections_end() > source.size - kChecksumBytes) {
    refuse("it is damaged: its description takes over 64 MiB, or more than the file");
  }
  check_fits_in_memory(source.size);
  return header;
}

void check_checksum(const Source& source) {
  const std::int64_t end = source.size - kChecksumBytes;
  std::vector<std::byte> chunk;
  std::uint32_t found = 0;
  for (std::int64_t offset = 0; offset < end; offset += kChunkBytes) {
    graph::check_interrupt();
    chunk.resize(std::min(kChunkBytes, end - offset));
    source.read(offset, chunk);
    found = crc32(chunk, found);
  }
  std::uint32_t stored = 0;
  source.read(end, memory_of(stored));
  if (found != stored) refuse("it is damaged: its checksum does not match its contents");
}

graph::Arrays read_arrays(const Source& source, std::string_view index_bytes, std::int64_t offset) {
  Decoder index(index_bytes);
  const auto count = static_cast<std::int64_t>(index.count("the number of arrays"));
  check_fits_in_memory(source.size + count * kBytesPerArray);
  const std::int64_t end = source.size - kChecksumBytes;
  graph::Arrays arrays;
  for (std::int64_t i = 0; i < count; ++i) {
    graph::check_interrupt();
    const TensorSpec spec = index.spec();
    offset = aligned(offset);
    if (spec.bytes() > end - offset) refuse("array ", i, ", of ", spec, ", ends after the file");
    const std::span<std::byte> elements =
        elements_of(arrays.emplace_back(graph::Array::uninitialised(spec)));
    source.read(offset, elements);
    offset += spec.bytes();
    const auto is_no_flag = [](std::byte byte) { return byte > std::byte{1}; };
    if (spec.dtype == DType::Bool && std::ranges::any_of(elements, is_no_flag)) {
      refuse("array ", i, " is bool, but holds more than 0 and 1");
    }
  }
  index.expect_end();
  if (offset != end) refuse("there are ", end - offset, " bytes after its last array");
  return arrays;
}

Container parse(const Source& source, FileKind kind) {
  Container container{kind};
  graph::run_unlocked([&] {
    const Header header = checked_header(source, kind);
    check_checksum(source);
    const auto section = [&](std::int64_t offset, std::size_t size) {
      std::string bytes(size, '\0');
      source.read(offset, std::as_writable_bytes(std::span(bytes)));
      return bytes;
    };
    container.description = section(sizeof header + header.index_bytes, header.description_bytes);
    container.arrays =
        read_arrays(source, section(sizeof header, header.index_bytes), header.sections_end());
  });
  return container;
}

}  // namespace

void write_container(const Container& container, const std::filesystem::path& path) {
  graph::run_unlocked([&] { emit(container, std::bind_front(runtime::replace_file, path)); });
}

std::vector<std::byte> container_bytes(const Container& container) {
  std::vector<std::byte> all;
  emit(container, [&](std::span<const std::string_view> parts) {
    for (const std::string_view part : parts) {
      const Bytes bytes = std::as_bytes(std::span(part));
      all.insert(all.end(), bytes.begin(), bytes.end());
    }
  });
  return all;
}

Container read_container(const std::filesystem::path& path, FileKind kind) {
  const InputFile file(path);
  return parse({file.size(), std::bind_front(&InputFile::read, &file)}, kind);
}

Container read_container(Bytes bytes, FileKind kind) {
  const auto read = [&](std::int64_t offset, std::span<std::byte> out) {
    std::ranges::copy(bytes.subspan(offset, out.size()), out.begin());
  };
  return parse({static_cast<std::int64_t>(bytes.size()), read}, kind);
}

void reseal(std::span<std::byte> bytes) {
  if (bytes.size() < sizeof(Header) + kChecksumBytes) return;
  const std::uint64_t size = bytes.size();
  Header header;
  std::memcpy(&header, bytes.data(), sizeof header);
  header.file_bytes = size;
  // With no arrays, the description is all that remains.
  if (header.index_bytes == 1) header.description_bytes = size - sizeof header - 1 - kChecksumBytes;
  std::memcpy(bytes.data(), &header, sizeof header);
  const std::uint32_t checksum = crc32(bytes.first(size - kChecksumBytes));
  std::memcpy(bytes.data() + size - kChecksumBytes, &checksum, sizeof checksum);
}

}  // namespace steppe::exporting
