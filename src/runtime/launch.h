// Compiling programs and running them, under the process-wide settings.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "graph/array.h"
#include "graph/state_lock.h"
#include "runtime/device.h"

namespace steppe::runtime {

// Records the program anew at each call. Compiling may need it more than once, and this saves
// keeping the original graph in memory through all the passes.
using ProgramMaker = std::function<compile::Program()>;

// Compiles for the device or, in reference mode, wraps the reference interpreter.
std::shared_ptr<const Executable> compile_program(const ProgramMaker& make, const Device& device);
// Loads a program that has already been through all passes. Null if `plan` gives no program, or one
// that does not fit in memory.
std::shared_ptr<const Executable> load_planned(
    const std::function<std::optional<compile::Program>()>& plan, const Device& device);

// Changes whenever a setting makes earlier executables stale.
std::uint64_t settings_version();
void invalidate_programs();

// Runs with the host's lock released, and counts the work.
void launch(const std::shared_ptr<const Executable>& executable, const Storages& parameters,
            const Storages& results, Errors errors = Errors::Now);

void count_runs(const std::shared_ptr<const Executable>& executable, std::int64_t runs);
// Counts the launch of a GPU kernel that belongs to no program.
void count_launch();
void count_trace();

}  // namespace steppe::runtime
