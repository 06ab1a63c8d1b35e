"""Runs a script as Python itself would, under a profile that is saved however the script ends."""

import atexit
import contextlib
import importlib.util
import os
import runpy
import signal
import sys
import threading
import time
import types
from collections.abc import Callable, Sequence

from steppe._sources import file_names
from steppe.profiler._profile import Profile
from steppe.profiler._session import Profiling

_FATAL_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


def profile_script(
    script: str,
    arguments: Sequence[str],
    is_module: bool,
    output: str,
    conclude: Callable[[Profile], None],
) -> int:
    """Gives the script's exit status."""
    run = _module_runner(script) if is_module else _file_runner(script)
    os.environ.setdefault("KERAS_BACKEND", "steppe")
    # The launcher of this command is not the user's code.
    file_names[sys.argv[0]] = None
    sys.argv = [script, *arguments]
    session = Profiling(output, _command=sys.argv, _earlier_seconds=_process_age())
    process, outcome = os.getpid(), "finished"

    def finish(how: str) -> None:
        atexit.unregister(at_exit)
        if os.getpid() != process:  # A forked child leaves the profile to its parent.
            return
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
        try:
            session._stop(how)
            conclude(session)
        except OSError as error:
            print(f"steppe: the profile was not saved: {error}", file=sys.stderr)

    def die_of(number: int, _: object = None) -> None:
        signal.signal(number, signal.SIG_DFL)
        try:
            finish(signal.Signals(number).name)
        finally:
            os.kill(os.getpid(), number)

    def at_exit() -> None:
        finish(outcome)

    session.__enter__()
    # It runs after the script's threads and its own exit handlers have finished.
    atexit.register(at_exit)
    for number in _FATAL_SIGNALS:
        if (
            signal.getsignal(number) == signal.SIG_DFL
            and threading.current_thread() is threading.main_thread()
        ):
            signal.signal(number, die_of)
            os.register_at_fork(after_in_child=_restorer(number, die_of))
    try:
        run()
    except SystemExit as error:
        outcome = (
            f"exit status {error.code if isinstance(error.code, int) else 1}"
            if error.code
            else outcome
        )
        raise
    except KeyboardInterrupt:
        outcome = "KeyboardInterrupt"
        raise
    except BaseException as error:
        outcome = type(error).__name__
        _report_as_python_would(error)
        return 1
    return 0


def _restorer(number: int, handler: object) -> Callable[[], None]:
    def restore() -> None:
        if signal.getsignal(number) is handler:
            signal.signal(number, signal.SIG_DFL)

    return restore


def _report_as_python_would(error: BaseException) -> None:
    entry = error.__traceback__
    while entry is not None and file_names[entry.tb_frame.f_code.co_filename] is None:
        entry = entry.tb_next
    sys.excepthook(type(error), error.with_traceback(entry), entry)


def _search_first(folder: str) -> None:
    """In place of the folder that Python has put first for this command, if it has."""
    sys.path[: 0 if sys.flags.safe_path else 1] = [folder]


def _file_runner(script: str) -> Callable[[], object]:
    path = os.path.abspath(script)
    with open(script, "rb") as file:
        source = file.read()
    _search_first(os.path.dirname(os.path.realpath(script)))
    file_names.add_own([path])

    def run() -> None:
        # It stays the main module to the end, for pickling, worker processes and exit handlers.
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        main.__file__ = path
        exec(compile(source, path, "exec", dont_inherit=True), vars(main))

    return run


def _module_runner(name: str) -> Callable[[], object]:
    _search_first(os.getcwd())
    spec = importlib.util.find_spec(name.partition(".")[0])
    if spec is None:
        raise ValueError(f"there is no module named {name}")
    file_names.add_own(spec.submodule_search_locations or [spec.origin or name])
    return lambda: runpy.run_module(name, run_name="__main__", alter_sys=True)


def _process_age() -> float:
    """The interpreter's own start is part of the script's start-up."""
    try:
        with open("/proc/self/stat") as file:
            ticks = int(file.read().rpartition(")")[2].split()[19])
    except (OSError, ValueError, IndexError):
        return 0.0
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    # A process that a shell became by `exec` is as old as the shell.
    return min(max(age, 0.0), 3 * time.process_time())
