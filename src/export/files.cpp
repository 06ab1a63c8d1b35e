#include "export/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <utility>

#include "graph/message.h"
#include "steppe/export.h"

namespace steppe::exporting {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_on(const char* action, const fs::path& path, int number,
                          const char* reason = nullptr) {
  const std::error_code code(number, std::generic_category());
  throw FileError(graph::message("cannot ", action, " ", path.string(), ": ",
                                 reason != nullptr ? reason : code.message()),
                  code);
}

[[noreturn]] void fail_as_irregular(const char* action, const fs::path& path, mode_t mode) {
  if (S_ISDIR(mode)) fail_on(action, path, EISDIR);
  fail_on(action, path, EINVAL, "it is not a regular file");
}

// Writing through a link replaces the file that it leads to, and keeps the link.
fs::path behind_links(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int followed = 0; followed < kMostLinks; ++followed) {
    std::error_code is_no_link;
    const fs::path target = fs::read_symlink(path, is_no_link);
    if (is_no_link) return path;
    path = path.parent_path() / target;
  }
  fail_on("write", path, ELOOP);
}

}  // namespace

InputFile::InputFile(fs::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail_on("read", path_, errno);
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail_as_irregular("read", path_, status.st_mode);
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(std::int64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(descriptor_, out.data(), out.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_on("read", path_, errno);
    if (count == 0) fail_on("read", path_, EIO, "it was shortened meanwhile");
    offset += count;
    out = out.subspan(count);
  }
}

AtomicFile::AtomicFile(const fs::path& path) : path_(behind_links(path)) {
  struct stat earlier {};
  const bool replaces = stat(path_.c_str(), &earlier) == 0;
  if (replaces && !S_ISREG(earlier.st_mode)) fail_as_irregular("write", path_, earlier.st_mode);
  static std::atomic<std::uint64_t> files_made = 0;
  do {
    temporary_ =
        path_.parent_path() / graph::message(".steppe-", getpid(), "-", files_made++, ".tmp");
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail_on("write", path_, errno);
  if (replaces) fchmod(descriptor_, earlier.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_on("write", path_, errno);
    bytes = bytes.subspan(count);
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 || close(std::exchange(descriptor_, -1)) != 0 ||
      rename(temporary_.c_str(), path_.c_str()) != 0) {
    fail_on("write", path_, errno);
  }
  temporary_.clear();
  // This makes the new name outlast a power cut. Not every file system can do it.
  const int folder = open((path_.parent_path() / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace steppe::exporting
