// Queues the steps of one run.
#pragma once

#include "gpu/device_context.h"
#include "gpu/plan.h"
#include "gpu/recordings.h"

namespace steppe::gpu {

class Executor {
 public:
  // With `times`, it waits for each step and adds up its time. With a `recording`, each stretch of
  // steps in which the host reads nothing is recorded and then replayed.
  Executor(DeviceContext& context, DeviceContext::Lock& lock, const Plan& plan,
           std::span<const Handle> kernels, std::span<const Address> slots,
           runtime::StepTimes times, Recording* recording)
      : context_(context),
        lock_(lock),
        plan_(plan),
        kernels_(kernels),
        slots_(slots),
        times_(times),
        recording_(recording) {}

  // The host can interrupt it before the first write to a variable, but not during a replay.
  void run() { run(plan_.steps); }

 private:
  // One more than the nesting depth that trace_body allows.
  static constexpr int kMostDepth = 65;

  Address address_of(const Operand& operand) const;
  void read_control(const Operand& operand, std::span<std::byte> value);
  bool read_flag(const Operand& flag);
  void let_host_interrupt();

  void run(std::span<const Step> steps);
  void run_stretch(std::span<const Step> steps);
  void run(const Step& step);
  void perform(const Launch& launch);
  void perform(const CallOfLibrary& step);
  void perform(const Loop& loop);
  void perform(const Branch& branch);
  void perform(const OnHost& step);

  DeviceContext& context_;
  DeviceContext::Lock& lock_;
  const Plan& plan_;
  std::span<const Handle> kernels_;
  std::span<const Address> slots_;
  runtime::StepTimes times_;
  // Null while steps must not be recorded.
  Recording* recording_;
  bool is_recording_ = false;
  bool is_writing_ = false;
  std::array<std::int64_t, kMostDepth + 1> steps_taken_{};
  std::vector<Address> addresses_;
};

}  // namespace steppe::gpu
