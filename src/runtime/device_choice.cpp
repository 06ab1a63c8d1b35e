// Which device programs run on.
#include <pthread.h>

#include <atomic>
#include <charconv>

#include "graph/message.h"
#include "graph/state_lock.h"
#include "runtime/device.h"
#include "steppe/config.h"
#include "system/library.h"

namespace steppe {
namespace runtime {
namespace {

std::atomic<const Device*> default_device = nullptr;
std::atomic<bool> is_automatic = false;
// Why the automatic choice could not use the card. It is never freed.
std::atomic<const std::string*> refusal = nullptr;
thread_local const Device* scoped_device = nullptr;

// `gpu_kind` is what "gpu" stands for.
const Device& device_named(const std::string& name, const char* setting,
                           const std::string& gpu_kind) {
  const std::size_t colon = std::min(name.find(':'), name.size());
  const std::string kind = name.substr(0, colon);
  int index = -1;
  const char* const end = name.data() + name.size();
  const bool has_bad_index =
      colon < name.size() &&
      (std::from_chars(name.data() + colon + 1, end, index).ptr != end || index < 0);
  if (has_bad_index || (kind != "cpu" && kind != "cuda" && kind != "opencl" && kind != "gpu")) {
    throw ValueError(
        graph::message(setting, " is \"", name,
                       "\", but must be cpu, cuda or opencl, perhaps with a number as in cuda:1"));
  }
  if (kind == "cpu") return cpu_device();
  try {
    return gpu_device(kind == "gpu" ? gpu_kind : kind, index);
  } catch (const DependencyError& error) {
    throw DependencyError(graph::message("The device ", name, " is not available. ", error.what()));
  }
}

const Device& device_named(const std::string& name) {
  const bool prefers_opencl =
      name.starts_with("gpu") && current_device().name().starts_with("opencl");
  return device_named(name, "the device", prefers_opencl ? "opencl" : "cuda");
}

const Device& automatic_device() {
  if (config::gpus().empty()) return cpu_device();
  try {
    const Device& card = gpu_device("cuda", -1);
    // A forked child cannot use the card, so it falls back on the CPU. The values are fetched
    // before the fork.
    pthread_atfork(nullptr, nullptr, [] {
      if (is_automatic) default_device = &cpu_device();
    });
    return card;
  } catch (const Error& error) {
    refusal = new std::string(error.what());
    return cpu_device();
  }
}

}  // namespace

const Device& current_device() {
  if (scoped_device != nullptr) return *scoped_device;
  if (default_device == nullptr) {
    const std::string name = system::environment("STEPPE_DEVICE");
    // The default stays the CPU until `make gpu-check` has passed on a card.
    default_device = name.empty()     ? &cpu_device()
                     : name == "auto" ? &automatic_device()
                                      : &device_named(name, "STEPPE_DEVICE", "cuda");
    is_automatic = name == "auto";
  }
  return *default_device;
}

bool device_is_automatic() {
  current_device();
  return scoped_device == nullptr && is_automatic;
}

std::string why_gpu_is_unused() { return device_is_automatic() && refusal ? *refusal : ""; }

void Executable::run_on(const Storages& parameters, const Storages& results, StepTimes times,
                        Errors /*errors*/) const {
  // Kept between runs so that a steady step allocates nothing, and moved out meanwhile because
  // a signal handler may run another program on this thread.
  thread_local std::vector<std::byte*> spare;
  std::vector<std::byte*> addresses = std::move(spare);
  addresses.clear();
  for (const auto& storage : parameters) addresses.push_back(storage->data());
  for (const auto& storage : results) addresses.push_back(storage->data_to_overwrite());
  run({addresses.data(), parameters.size()}, std::span(addresses).subspan(parameters.size()),
      times);
  spare = std::move(addresses);
}

}  // namespace runtime

std::string config::device() { return runtime::current_device().name(); }

void config::set_device(const std::string& name) {
  runtime::default_device = &runtime::device_named(name);
  runtime::is_automatic = false;
}

void config::wait_for_device() {
  evaluate();
  const runtime::Device& device = runtime::current_device();
  graph::run_unlocked([&] { device.wait(); });
}

DeviceScope::DeviceScope(const std::string& name)
    : outer_(std::exchange(runtime::scoped_device, &runtime::device_named(name))) {}

DeviceScope::~DeviceScope() { runtime::scoped_device = outer_; }

}  // namespace steppe
