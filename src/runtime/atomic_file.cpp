#include "runtime/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "graph/message.h"

namespace steppe::runtime {
namespace {

namespace fs = std::filesystem;

// Errors name the file that the user asked for.
class OutputFile {
 public:
  OutputFile(const fs::path& opened, int flags, const fs::path& named)
      : named_(named), descriptor_(open(opened.c_str(), flags | O_WRONLY | O_CLOEXEC, 0666)) {
    check(descriptor_);
  }
  ~OutputFile() { close(descriptor_); }
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write_all(std::span<const std::string_view> parts) const {
    for (std::string_view left : parts) {
      while (!left.empty()) {
        const ssize_t written = write(descriptor_, left.data(), left.size());
        if (written < 0 && errno == EINTR) continue;
        check(written);
        left.remove_prefix(written);
      }
    }
  }

  void check(ssize_t outcome) const {
    if (outcome < 0)
      throw fs::filesystem_error("cannot write", named_, {errno, std::generic_category()});
  }
  int descriptor() const { return descriptor_; }

 private:
  const fs::path& named_;
  int descriptor_;
};

// Makes the rename durable. Not every file system can, so failures are ignored.
void sync_folder_of(const fs::path& file) {
  const int folder = open(file.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace

void replace_file(const fs::path& path, std::span<const std::string_view> parts) {
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) return OutputFile(path, 0, path).write_all(parts);

  static std::atomic<int> files_begun = 0;
  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  const fs::path partial =
      target.parent_path() / graph::message(".steppe-", getpid(), "-", files_begun++, ".partial");
  const OutputFile file(partial, O_CREAT | O_TRUNC | O_NOFOLLOW, path);
  try {
    if (exists) fchmod(file.descriptor(), old.st_mode & 0777);
    file.write_all(parts);
    file.check(fsync(file.descriptor()));
    file.check(rename(partial.c_str(), target.c_str()));
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
  sync_folder_of(target);
}

}  // namespace steppe::runtime
