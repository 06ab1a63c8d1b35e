"""Child processes that run an engine's programs on request.

A worker is stopped between orders, so that its idle threads cannot spin on a core that the next
engine needs.
"""

import contextlib
import os
import pkgutil
import signal
import subprocess
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import IO, Any

# A function, or its name as "module:function" where the parent cannot import that module.
Function = Callable[..., Any] | str
# What a prepared worker can be asked to do, by name.
Actions = dict[str, Callable[..., Any]]


class Failed(Exception):
    """A measurement could not be taken."""


class TimedOut(Failed):
    pass


class Worker:
    def __init__(self, engine: str, connection: Connection, group: int, log: IO[bytes]) -> None:
        self.engine, self._connection, self._group = engine, connection, group
        self._log = log
        # The most seconds that an order may take.
        self.patience: float | None = None

    def call(self, function: Function, *arguments: Any) -> Any:
        return self.ask("call", function, *arguments)

    def prepare(self, function: Function, *arguments: Any) -> None:
        """The function gives the `Actions` that `ask` then runs."""
        self.ask("prepare", function, *arguments)

    def ask(self, action: str, *arguments: Any) -> Any:
        self.send(action, *arguments)
        return self.receive()

    def send(self, action: str, *arguments: Any) -> None:
        self._signal(signal.SIGCONT)
        with contextlib.suppress(ConnectionError):  # `receive` reports it.
            self._connection.send((action, arguments))

    def receive(self) -> Any:
        try:
            if not self._connection.poll(self.patience):
                self._signal(signal.SIGKILL)
                raise TimedOut(f"{self.engine} took over {self.patience:g} s")
            error, answer = self._connection.recv()
        except (EOFError, ConnectionError):
            self._log.seek(0)
            last_words = self._log.read()[-2000:].decode(errors="replace")
            raise Failed(f"{last_words}\n{self.engine}'s process died".lstrip()) from None
        self._signal(signal.SIGSTOP)
        if error:
            raise Failed(f"{self.engine} failed:\n{error}")
        return answer

    @contextlib.contextmanager
    def fork(self) -> Iterator["Worker"]:
        """A copy that has this worker's imports, and a peak memory of its own."""
        ours, theirs = Pipe()
        with theirs:
            self.send("fork")
            send_handle(self._connection, theirs.fileno(), None)
        with contextlib.closing(Worker(self.engine, ours, self.receive(), self._log)) as copy:
            yield copy

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self._connection.close()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._group, number)


@contextlib.contextmanager
def started(engine: str, python: str, **options: Any) -> Iterator[Worker]:
    """The options are those of `subprocess.Popen`. Its stderr shows only if it dies."""
    (ours, theirs), log = Pipe(), tempfile.TemporaryFile()  # noqa: SIM115
    with theirs:
        program = f"import {__name__} as workers; workers.serve({theirs.fileno()})"
        options |= {"pass_fds": [theirs.fileno()], "process_group": 0, "stdin": subprocess.DEVNULL}
        process = subprocess.Popen([python, "-u", "-c", program], stderr=log, **options)
    with log, process, contextlib.closing(Worker(engine, ours, process.pid, log)) as worker:
        yield worker


def ask_all(workers: Iterable[Worker], action: str, *arguments: Any) -> list[Any]:
    """Side by side, for work that is not timed."""
    workers = list(workers)
    for worker in workers:
        worker.send(action, *arguments)
    return [worker.receive() for worker in workers]


def serve(descriptor: int) -> None:
    """The worker's side. Each answer is a traceback or None, and a value."""
    warnings.simplefilter("ignore")
    connection, actions = Connection(descriptor), {}

    def call(function: Function, *arguments: Any) -> Any:
        return (pkgutil.resolve_name(function) if isinstance(function, str) else function)(
            *arguments
        )

    def prepare(function: Function, *arguments: Any) -> None:
        actions.update(call(function, *arguments))

    def fork() -> int:
        handle = recv_handle(connection)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Nobody waits for the copies.
        if (copy := os.fork()) == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            connection.close()
            serve(handle)
        os.setpgid(copy, copy)
        os.close(handle)
        return copy

    actions |= {"call": call, "prepare": prepare, "fork": fork}
    while True:
        try:
            action, arguments = connection.recv()
        except (EOFError, ConnectionError):
            os._exit(0)
        try:
            connection.send((None, actions[action](*arguments)))
        except Exception:
            connection.send((traceback.format_exc(), None))
