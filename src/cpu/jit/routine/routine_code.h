// A Routine as machine code, for the System V calling convention.
#pragma once

#include <memory>

#include "cpu/jit/code.h"
#include "cpu/jit/routine/routine.h"

namespace steppe::cpu::jit {

class RoutineCode {
 public:
  // Runs the callback of that number, and returns 0 unless the routine must end. Exceptions cannot
  // pass through generated code.
  using Dispatch = std::int64_t (*)(void* context, std::int64_t callback) noexcept;

  // The routine must be finished. Its loops call Routine::kPoll about every `cycles_between_polls`.
  RoutineCode(const Routine& routine, Dispatch dispatch, double cycles_between_polls);

  bool is_ready() const { return code_->is_ready(); }
  // The routine's own frame, plus the spill slots.
  int frame_bytes() const { return frame_bytes_; }
  void run(std::byte* frame, void* context) const { code_->call(frame, context); }

 private:
  struct alignas(64) Constant {
    Words words;
  };

  std::vector<Constant> constants_;
  int frame_bytes_;
  std::unique_ptr<Code> code_;
};

}  // namespace steppe::cpu::jit
