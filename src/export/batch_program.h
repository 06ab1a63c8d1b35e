// Runs an exported function's graph for one batch size, on the caller's memory.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "export/contents.h"
#include "runtime/replay.h"

namespace steppe::exporting {

// The rows of a call that one run serves. The rest of its batch repeats the last of them, which
// cannot fail where the real rows do not.
struct Piece {
  std::int64_t first_row = 0;
  std::int64_t rows = 0;
};

class BatchProgram {
 public:
  // `contents` must outlive it.
  BatchProgram(const Contents& contents, const Variant& variant, Trace trace)
      : contents_(contents),
        batch_size_(variant.batch_size),
        by_rows_(variant.by_rows),
        trace_(std::move(trace)) {}
  ~BatchProgram();
  BatchProgram(const BatchProgram&) = delete;
  BatchProgram& operator=(const BatchProgram&) = delete;

  std::int64_t batch_size() const { return batch_size_; }
  bool by_rows() const { return by_rows_; }
  const Trace& trace() const { return trace_; }

  // The caller has checked the arrays' shapes and the sinks' sizes.
  void run(std::span<const ArrayView> inputs, const Piece& piece,
           std::span<const ResultSink> outputs) const;
  // The same as recorded ops.
  Tensors record(const Tensors& inputs, const Piece& piece) const;

 private:
  using Buffers = runtime::Replay::Buffers;

  std::unique_ptr<Buffers> take_buffers() const;
  void keep(std::unique_ptr<Buffers> buffers) const;

  const Contents& contents_;
  std::int64_t batch_size_;
  bool by_rows_;
  Trace trace_;
  // Buffers kept from earlier runs, one set for each thread that calls at the same time. They are
  // taken without a lock, because a fork could leave a lock held for ever.
  mutable std::array<std::atomic<Buffers*>, 256> spares_{};
};

}  // namespace steppe::exporting
