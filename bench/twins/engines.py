"""Starting programs on steppe or a peer, each in a process of its own, and giving them orders."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

from compare import environment_for, peer_python

from twins.confinement import confined
from twins.pairs import Comparison

# Keras's name for each peer, and its environment from peers.sh.
PEERS = {"tensorflow": "tensorflow", "jax": "jax-torch", "torch": "jax-torch"}


class Stopped(Exception):
    """A program failed, or ran out of time."""


class Worker:
    def __init__(self, orders: Connection, patience: float, spin_seconds: float) -> None:
        """After a turn, its idle threads keep a core busy for `spin_seconds`."""
        self._orders, self._patience, self._spin_seconds = orders, patience, spin_seconds
        self._group = orders.recv()

    def ask(self, order: str) -> Any:
        """See `server.obey`."""
        try:
            with contextlib.suppress(BrokenPipeError):  # Its last words may still be there.
                self._orders.send(order)
            if not self._orders.poll(self._patience):
                self.close()
                raise Stopped(f"over {self._patience:g} s")
            answer = self._orders.recv()
        except (EOFError, ConnectionError) as error:
            raise Stopped("its process died") from error
        if isinstance(answer, str):
            print(answer, file=sys.stderr)
            raise Stopped(answer.strip().splitlines()[-1][:80])
        time.sleep(self._spin_seconds)
        return answer

    def close(self) -> None:
        if not self._orders.closed:
            self._orders.close()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._group, signal.SIGKILL)


class Engine:
    """The client of a `server`. `patience` is the most seconds that one order may take."""

    comparisons: list[Comparison]

    def __init__(self, name: str, patience: float) -> None:
        self.name, self._patience = name, patience

    @contextlib.contextmanager
    def serving(self, confinement: str | None = None) -> Iterator["Engine"]:
        python = peer_python(PEERS[self.name]) if self.name in PEERS else sys.executable
        env = environment_for(self.name) | {"PYTHONPATH": str(Path(__file__).parent.parent)}
        if confinement:
            env.pop("STEPPE_THREADS", None)
        self._requests, theirs = Pipe()
        with confined(confinement) as enter, tempfile.TemporaryFile("w+") as log:
            process = subprocess.Popen(
                [python, "-m", "twins.server", str(theirs.fileno())],
                env=env,
                pass_fds=[theirs.fileno()],
                preexec_fn=enter,
                stdout=log,
                stderr=log,
            )
            theirs.close()
            try:
                try:
                    self.comparisons = self._requests.recv()
                except EOFError:
                    log.seek(0)
                    sys.exit(f"{self.name} did not start:\n{log.read()[-2000:]}")
                yield self
            finally:
                self._requests.close()
                process.kill()
                process.wait()

    @contextlib.contextmanager
    def worker(self, comparison: int, twin: int) -> Iterator[Worker]:
        with contextlib.ExitStack() as stack:
            engine = self
            # Libraries count the cores as they load, so a confined program needs a new server.
            if confinement := self.comparisons[comparison].twins[twin].confinement:
                engine = stack.enter_context(Engine(self.name, self._patience).serving(confinement))
            ours, theirs = Pipe()
            with theirs:
                engine._requests.send((comparison, twin))
                send_handle(engine._requests, theirs.fileno(), None)
            worker = Worker(ours, self._patience, spin_seconds=0.25 * (self.name == "torch"))
            yield stack.enter_context(contextlib.closing(worker))

    def counterpart(self, other: "Engine", index: int) -> int | None:
        """Where this engine has the other's comparison, if it can say it."""
        wanted = other.comparisons[index]

        def alike(engine: Engine) -> list[int]:
            kinds = [(c.row, c.workload) for c in engine.comparisons]
            return [i for i, kind in enumerate(kinds) if kind == (wanted.row, wanted.workload)]

        return dict(zip(alike(other), alike(self), strict=False)).get(index)
