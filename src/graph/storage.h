// The memory behind values.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace steppe::graph {

// Counts the live bytes and blocks of one kind of memory. It must outlive all that is charged to
// it.
struct Account {
  std::atomic<std::int64_t> bytes = 0;
  std::atomic<std::int64_t> count = 0;

  void add(std::int64_t more_bytes, int more) {
    bytes.fetch_add(more_bytes, std::memory_order_relaxed);
    count.fetch_add(more, std::memory_order_relaxed);
  }
};

// Every Storage, and the current values of all variables.
inline constinit Account all_storage, all_variables;

// Uninitialised memory, aligned to a cache line. Throws std::bad_alloc.
class Storage {
 public:
  // A copy on a GPU.
  class Mirror {
   public:
    virtual ~Mirror() = default;
    // Brings the host's memory up to date.
    virtual void fetch(const Storage& storage) = 0;
  };
  // Which copy holds the current value.
  enum class Newest : std::uint8_t { Host, Both, Mirror };

  explicit Storage(std::int64_t bytes);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  // For reading, and for filling a new one. It fetches the value from a GPU, if that has it.
  std::byte* data() const {
    if (newest_ == Newest::Mirror) mirror_->fetch(*this);
    return data_;
  }
  std::byte* data_to_overwrite() {
    if (mirror_) newest_ = Newest::Host;
    return data_;
  }
  std::int64_t bytes() const { return bytes_; }
  // Charges the bytes to `account`, in place of any earlier one. Call it under the StateLock.
  void charge_to(Account& account);

  // These are for the GPUs. Host memory that is never touched takes no pages.
  std::byte* host_memory() const { return data_; }
  Mirror* mirror() const { return mirror_.get(); }
  void set_mirror(std::unique_ptr<Mirror> mirror) {
    data();
    mirror_ = std::move(mirror);
    newest_ = Newest::Host;
  }
  Newest newest() const { return newest_; }
  void set_newest(Newest newest) const { newest_ = newest; }

 private:
  std::byte* data_;
  std::int64_t bytes_;
  Account* account_ = nullptr;
  std::unique_ptr<Mirror> mirror_;
  mutable std::atomic<Newest> newest_ = Newest::Host;
};

// Whether nothing else holds the object. If so, all accesses by its earlier holders happen before
// this returns.
template <class T>
bool is_unshared(const std::shared_ptr<T>& holder) {
  // use_count is a relaxed load. Copying and dropping the pointer changes the count, which
  // synchronises.
  return holder.use_count() == 1 && std::shared_ptr<T>(holder) != nullptr;
}

// Memory straight from the system, in huge pages where it has them. Throws std::bad_alloc.
std::byte* map_pages(std::int64_t bytes);
void unmap_pages(std::byte* pages, std::int64_t bytes);

}  // namespace steppe::graph
