"""Runs a script under a profile that is saved however the script ends."""

import atexit
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence

from steppe._script import runner, status_of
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
    run = runner(script, arguments, is_module)
    os.environ.setdefault("KERAS_BACKEND", "steppe")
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

    def run_noting_outcome() -> None:
        nonlocal outcome
        try:
            run()
        except SystemExit as error:
            if error.code:
                outcome = f"exit status {error.code if isinstance(error.code, int) else 1}"
            raise
        except BaseException as error:
            outcome = type(error).__name__
            raise

    return status_of(run_noting_outcome)


def _restorer(number: int, handler: object) -> Callable[[], None]:
    def restore() -> None:
        if signal.getsignal(number) is handler:
            signal.signal(number, signal.SIG_DFL)

    return restore


def _process_age() -> float:
    """The seconds since the process began, which count as the script's start-up."""
    try:
        with open("/proc/self/stat") as file:
            ticks = int(file.read().rpartition(")")[2].split()[19])
    except (OSError, ValueError, IndexError):
        return 0.0
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    # A process that a shell became by `exec` is as old as the shell.
    return min(max(age, 0.0), 3 * time.process_time())
