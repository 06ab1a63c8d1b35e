#include "runtime/numerics_check.h"

#include <atomic>
#include <cstring>
#include <map>

#include "graph/labels.h"
#include "graph/message.h"
#include "graph/state_lock.h"
#include "runtime/launch.h"
#include "runtime/profiler/subject.h"
#include "steppe/config.h"
#include "system/library.h"

namespace steppe {
namespace runtime {
namespace {

using graph::message;

// A float is not finite where all the bits of its exponent are set.
template <class Bits>
Fault fault_in_floats(const graph::Array& array, Bits exponent) {
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max() / 2;
  const Bits* const values = array.as<Bits>();
  const std::int64_t count = element_count(array.spec.shape);
  Bits largest = 0;
  for (std::int64_t i = 0; i < count; ++i)
    largest = std::max<Bits>(largest, values[i] & kMagnitude);
  return largest < exponent ? Fault::None : largest == exponent ? Fault::Infinity : Fault::NaN;
}

// How often each function has run since the check was turned on. Guarded by the StateLock.
std::map<std::string, std::int64_t>& runs_by_name() {
  static auto* const runs = new std::map<std::string, std::int64_t>;
  return *runs;
}

class Checked final : public Executable {
 public:
  Checked(graph::Graph graph, std::shared_ptr<const Executable> compiled, const Device& device)
      : graph_(std::move(graph)), compiled_(std::move(compiled)), device_(device) {}

  void run(std::span<const std::byte* const> parameters, std::span<std::byte* const> results,
           StepTimes times) const override {
    const std::string name(profiler::current_subject().name);
    const std::int64_t step = [&] {
      const graph::StateLock lock;
      return ++runs_by_name()[name];
    }();
    graph::Arrays outputs;
    std::vector<std::byte*> addresses;
    for (const Tensor& result : graph_.results)
      addresses.push_back(outputs.emplace_back(graph::Array::uninitialised(result.spec())).data());
    compiled_->run(parameters, addresses, times);
    const auto is_faulty = [](const graph::Array& array) { return fault_in(array) != Fault::None; };
    if (std::any_of(outputs.begin(), outputs.end(), is_faulty)) {
      if (const std::string cause = explain_fault(graph_, copies_of(parameters), device_);
          !cause.empty())
        throw NumericsError(message("check_numerics: in step ", step, " of ", name, ", ", cause,
                                    ". No variable has been changed by this step."));
    }
    for (std::size_t i = 0; i < results.size(); ++i)
      std::memcpy(results[i], outputs[i].data(), outputs[i].spec.bytes());
  }

  void run_on(const Storages& parameters, const Storages& results, StepTimes times,
              Errors errors) const override {
    if (profiler::current_subject().is_repeated)
      return compiled_->run_on(parameters, results, times, errors);
    Executable::run_on(parameters, results, times, errors);
  }
  void finish() const override { compiled_->finish(); }
  bool is_on_host() const override { return compiled_->is_on_host(); }

  // Samplers call this, and it is not checked: to them a NaN is an ordinary divergence.
  void run_in(std::byte* workspace, std::span<const std::byte* const> parameters,
              std::span<std::byte* const> results, StepTimes times) const override {
    compiled_->run_in(workspace, parameters, results, times);
  }

  std::span<const StepInfo> steps() const override { return compiled_->steps(); }
  int threads() const override { return compiled_->threads(); }
  Work work() const override { return compiled_->work(); }
  std::int64_t workspace_bytes() const override { return compiled_->workspace_bytes(); }
  std::vector<TensorUse> workspace_tensors() const override {
    return compiled_->workspace_tensors();
  }
  std::string dump() const override { return compiled_->dump(); }

 private:
  graph::Arrays copies_of(std::span<const std::byte* const> parameters) const {
    graph::Arrays copies;
    for (std::size_t i = 0; i < parameters.size(); ++i)
      copies.push_back(graph::Array::copy_of(graph_.parameters[i].spec(), parameters[i]));
    return copies;
  }

  graph::Graph graph_;
  std::shared_ptr<const Executable> compiled_;
  const Device& device_;
};

std::atomic<bool>& is_checking() {
  static std::atomic<bool> on = [] {
    const bool is_on = system::is_switched_on("STEPPE_CHECK_NUMERICS");
    graph::want_source_lines(is_on ? 1 : 0);
    return is_on;
  }();
  return on;
}

}  // namespace

Fault fault_in(const graph::Array& array) {
  switch (array.spec.dtype) {
    case DType::Float16: return fault_in_floats<std::uint16_t>(array, 0x7C00);
    case DType::BFloat16: return fault_in_floats<std::uint16_t>(array, 0x7F80);
    case DType::Float32: return fault_in_floats<std::uint32_t>(array, 0x7F80'0000);
    case DType::Float64: return fault_in_floats<std::uint64_t>(array, 0x7FF0'0000'0000'0000);
    default: return Fault::None;
  }
}

std::shared_ptr<const Executable> with_numerics_check(const compile::Program& program,
                                                      std::shared_ptr<const Executable> compiled,
                                                      const Device& device) {
  return std::make_shared<Checked>(program.graph, std::move(compiled), device);
}

}  // namespace runtime

bool config::check_numerics() { return runtime::is_checking(); }

void config::set_check_numerics(bool on) {
  const graph::StateLock lock;
  if (runtime::is_checking().exchange(on) == on) return;
  graph::want_source_lines(on ? 1 : -1);
  runtime::runs_by_name().clear();
  runtime::invalidate_programs();
}

}  // namespace steppe
