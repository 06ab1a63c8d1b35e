// What mpirun or srun has told this process. Reading it loads nothing.
#pragma once

#include <cstdint>

namespace steppe::system {

enum class MpiFamily : std::uint8_t { Unknown, OpenMpi, Mpich };

struct Launch {
  int rank = 0;
  int size = 1;
  // The process's position among the ranks of its host.
  int local_rank = 0;
  MpiFamily family = MpiFamily::Unknown;
};

// A child process of a rank counts as alone, although it inherits the launcher's variables.
Launch launch();
// Marks this process as the rank itself, so that its children can tell that they are not.
void claim_launch();

// Open MPI 4 binds each of two ranks to a single core unless it is told otherwise. This gives such
// a rank all of the launcher's cores.
void undo_default_binding();

}  // namespace steppe::system
