// Living in a Python process: the GIL, signals, forks and the interpreter's exit.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <string>

namespace steppe::python {

// Installs the engine's host hooks. Call it after registering all exception translators.
void join_interpreter();

// The user's current line, for the engine's host hooks. It is defined in profiler.cpp.
std::string source_line();

// At exit, Python ends a daemon thread that asks for the GIL by unwinding its stack, which C++
// frames do not survive. Such a thread sleeps here instead, until the process ends.
[[noreturn]] void sleep_until_exit();

// Calls `fn`, which may release the GIL. If Python ends the thread meanwhile, it sleeps here,
// before any destructor can touch Python without the GIL.
template <class Fn>
auto surviving_exit(const Fn& fn) {
  try {
    return fn();
  } catch (...) {
    if (!std::current_exception()) sleep_until_exit();
    throw;
  }
}

// Calls Python from a thread that may have let go of the GIL.
template <class Fn>
auto with_gil(const Fn& fn) {
  struct Held {
    PyGILState_STATE state;
    ~Held() { PyGILState_Release(state); }
  };
  const Held held{surviving_exit(PyGILState_Ensure)};
  return surviving_exit(fn);
}

}  // namespace steppe::python
