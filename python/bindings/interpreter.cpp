#include "interpreter.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "steppe/config.h"

namespace steppe::python {
namespace {

namespace nb = nanobind;

// The thread that runs signal handlers and ends the interpreter.
std::atomic<unsigned long> main_thread = 0;
std::terminate_handler outer_terminate = nullptr;

bool is_main_thread() { return PyThread_get_thread_ident() == main_thread; }

void run_without_gil(const std::function<void()>& work) {
  if (PyGILState_Check() == 0) return work();
  PyThreadState* const state = PyEval_SaveThread();
  std::exception_ptr error;
  try {
    work();
  } catch (...) {
    error = std::current_exception();
  }
  surviving_exit([&] { PyEval_RestoreThread(state); });
  if (error) std::rethrow_exception(error);
}

void check_signals() {
  if (!is_main_thread()) return;
  with_gil([] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
}

// Catches the forced unwinding of a daemon thread at exit, which carries no C++ exception.
void catch_ended_thread(const std::exception_ptr& thrown, void* /*payload*/) {
  if (!thrown) sleep_until_exit();
  std::rethrow_exception(thrown);
}

// The same, for a thread whose forced unwinding has met a noexcept frame.
void terminate_unless_ended() {
  if (!is_main_thread() && Py_IsInitialized() == 0) sleep_until_exit();
  outer_terminate();
}

}  // namespace

void sleep_until_exit() {
  config::retire_thread();
  for (;;) pause();
}

void join_interpreter() {
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  config::set_host({.run_unlocked = run_without_gil,
                    .check_interrupt = check_signals,
                    .source_line = source_line});
  nb::register_exception_translator(catch_ended_thread);
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = nb::cpp_function(config::before_fork),
      nb::arg("after_in_parent") = nb::cpp_function(config::after_fork),
      nb::arg("after_in_child") = nb::cpp_function([] {
        main_thread = PyThread_get_thread_ident();
        config::after_fork();
      }));
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function([] { outer_terminate = std::set_terminate(terminate_unless_ended); }));
}

}  // namespace steppe::python
