"""What a benchmark declares, and what it is given when it runs."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from bench.runner import workers
from bench.runner.peers import FRAMEWORKS, Environment, variables, versions
from bench.runner.workers import Failed, Function, Worker

# One row of results. A "lead" is steppe's speed over that of the "peer", as is any figure whose
# name ends in "lead". A "fault" says which limit was passed, and makes the exit status 1.
Figures = dict[str, Any]
Rows = dict[str, Figures]


@dataclass(frozen=True)
class Benchmark:
    # Yields each row with its name as soon as it is measured.
    measure: Callable[["Run"], Iterator[tuple[str, Figures]]]
    # The manual's Markdown for any non-empty choice of rows.
    report: Callable[[Rows], str]
    # The default cases, and a regular expression for any others.
    cases: Sequence[str]
    other_cases: str = ""
    peers: Sequence[str] = ()
    other_peers: Sequence[str] = ()
    # None if it has no rounds, or chooses their number itself.
    rounds: int | None = 3
    # The default and the help of each further option. The default gives its type.
    options: dict[str, tuple[Any, str]] = field(default_factory=dict)
    environment: Environment = FRAMEWORKS
    # Packages that steppe's side needs as well.
    needs: Sequence[str] = ()
    # What the README says of these rows: a subject, and steppe's lead.
    headline: Callable[[Rows], tuple[str, str]] | None = None
    # Names each limit that these rows pass. The limits are for CPUs, and count as faults there.
    misses: Callable[[Rows], list[str]] = lambda rows: []


def short_leads(rows: Rows, least: dict[str, float] | None = None) -> list[str]:
    """The rows under their least lead. Without `least`, that is 1 for every row."""
    least = dict.fromkeys(rows, 1) if least is None else least
    return [
        f"`{name}` should lead by {least[name]}x"
        for name, row in rows.items()
        if name in least and row.get("lead", least[name]) < least[name]
    ]


@dataclass
class Run:
    benchmark: Benchmark
    cases: list[str]
    peers: list[str]
    rounds: int | None
    isa: str | None
    device: str
    options: SimpleNamespace

    @property
    def engines(self) -> list[str]:
        return ["steppe", *self.peers]

    @property
    def python(self) -> str:
        """The peers' environment if it is needed and installed, and otherwise this Python."""
        theirs = self.benchmark.environment.python
        is_needed = self.peers or self.benchmark.needs
        return str(theirs) if is_needed and theirs.exists() else sys.executable

    def variables(self, engine: str = "steppe") -> dict[str, str]:
        found = variables(engine, self.isa, self.device)
        return found | {"PATH": os.pathsep.join([os.path.dirname(self.python), found["PATH"]])}

    def worker(
        self, engine: str = "steppe", **options: Any
    ) -> contextlib.AbstractContextManager[Worker]:
        return workers.started(engine, self.python, **{"env": self.variables(engine)} | options)

    @contextlib.contextmanager
    def workers(self, engines: Sequence[str] = (), **options: Any) -> Iterator[list[Worker]]:
        """One for each engine, with steppe's first."""
        with contextlib.ExitStack() as stack:
            yield [
                stack.enter_context(self.worker(name, **options))
                for name in engines or self.engines
            ]

    def alone(self, function: Function, *arguments: Any) -> Any:
        """Calls the function in a new process on steppe."""
        with self.worker() as worker:
            return worker.call(function, *arguments)

    def versions(self) -> dict[str, str]:
        """Of the peers and the needed packages, all of which must be installed, and of Keras."""
        needed = [*self.peers, *self.benchmark.needs]
        found = self.alone(versions, [*needed, "keras"])
        if missing := [name for name in needed if not found[name]]:
            raise Failed(
                f"{self.python} lacks {', '.join(missing)}. Add --install, which installs the "
                "peers, or choose others with --peers."
            )
        return {name: version for name, version in found.items() if version}
