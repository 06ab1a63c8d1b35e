"""Starting a process with less of the machine."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.runner.workers import Failed


class Unavailable(Failed):
    """This machine does not allow the setting."""


@contextlib.contextmanager
def confined(setting: str) -> Iterator[Callable[[], object]]:
    """Gives what a new process must call before it starts. It must end inside the block."""
    cores = sorted(os.sched_getaffinity(0))
    if setting == "one core":
        yield lambda: os.sched_setaffinity(0, cores[:1])
    elif len(cores) < 2:
        raise Unavailable("there is only one core")
    elif setting == "two cores":
        yield lambda: os.sched_setaffinity(0, cores[:2])
    else:
        with one_cpu_group() as group:
            yield lambda: (group / "cgroup.procs").write_text(str(os.getpid()))


@contextlib.contextmanager
def one_cpu_group(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> Iterator[Path]:
    """A new control group inside this process's own. No other group is changed."""
    try:
        group = _own_cpu_group(membership, root) / f"steppe-twins-{os.getpid()}"
        group.mkdir()
    except OSError as error:
        raise Unavailable(f"no cgroup could be made: {error.strerror}") from error
    try:
        if (group / "cpu.max").exists():
            (group / "cpu.max").write_text("100000 100000")
        elif (group / "cpu.cfs_quota_us").exists():
            (group / "cpu.cfs_quota_us").write_text((group / "cpu.cfs_period_us").read_text())
        else:
            raise Unavailable("a new cgroup has no CPU controller")
        yield group
    finally:
        _remove(group)


def _own_cpu_group(membership: Path, root: Path) -> Path:
    """Version 1 names the controller, and version 2 names none."""
    lines = [line.split(":", 2) for line in membership.read_text().splitlines()]
    for wanted in ("cpu", ""):
        for _, controllers, path in lines:
            if wanted in controllers.split(","):
                return root / controllers / path.lstrip("/")
    raise Unavailable("this process is in no cgroup")


def _remove(group: Path) -> None:
    """Killed processes take a moment to leave it."""
    for _ in range(100):
        with contextlib.suppress(OSError):
            return group.rmdir()
        time.sleep(0.05)
    return group.rmdir()
