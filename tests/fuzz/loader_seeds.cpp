// Writes the files from which loader_fuzzer starts:  loader_seeds FOLDER
#include <cstdio>
#include <filesystem>

#include "../cpp/export/samples.h"

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: loader_seeds FOLDER\n", stderr);
    return 2;
  }
  const std::filesystem::path folder = argv[1];
  std::filesystem::create_directories(folder);
  for (const auto& [name, fn] : steppe::testing::export_samples()) {
    const auto ports = steppe::testing::sample_ports();
    steppe::export_function(fn, folder / (name + ".steppe"), ports, {.batch_sizes = {3}});
    if (name != "dense" && name != "add") continue;
    steppe::export_function(fn, folder / (name + "-sizes.steppe"), ports,
                            {.batch_sizes = {1, 2, 40}, .metadata = {{"about", name}}});
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
