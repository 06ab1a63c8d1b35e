// Lists NVIDIA's GPUs without making a context, which would take some of their memory.
#include "gpu/drivers/calls.h"
#include "gpu/drivers/cuda_api.h"
#include "steppe/config.h"
#include "steppe/error.h"

namespace steppe {

std::vector<std::string> config::gpus() {
  using gpu::cuda::Status;
  int count = 0;
  try {
    const system::Library driver({"NVIDIA's driver", "", {"libcuda.so.1"}});
    if (driver.function<Status(unsigned)>("cuInit")(0) != 0) return {};
    driver.function<Status(int*)>("cuDeviceGetCount")(&count);
  } catch (const DependencyError&) {
    return {};
  }
  std::vector<std::string> names;
  names.reserve(count);
  for (int i = 0; i < count; ++i) names.push_back("cuda:" + std::to_string(i));
  return names;
}

}  // namespace steppe
