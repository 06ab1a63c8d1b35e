"""Runs a script or a module as Python itself would."""

import importlib.util
import os
import runpy
import sys
import types
from collections.abc import Callable, Sequence

from steppe._sources import file_names


def runner(script: str, arguments: Sequence[str], is_module: bool) -> Callable[[], object]:
    """Sets `sys.argv` and `sys.path`, and returns a function that runs the script.

    Raises at once if the script cannot be found.
    """
    run = _module_runner(script) if is_module else _file_runner(script)
    # The launcher of this command is not the user's code.
    file_names[sys.argv[0]] = None
    sys.argv = [script, *arguments]
    return run


def status_of(run: Callable[[], object]) -> int:
    """Calls `run` and returns an exit status. A traceback leaves out the launcher's frames."""
    try:
        run()
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException as error:
        entry = error.__traceback__
        while entry is not None and file_names[entry.tb_frame.f_code.co_filename] is None:
            entry = entry.tb_next
        sys.excepthook(type(error), error.with_traceback(entry), entry)
        return 1
    return 0


def _search_first(folder: str) -> None:
    """Puts `folder` first in `sys.path`, in place of the one that Python put there for us."""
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
