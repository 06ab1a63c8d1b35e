"""A finished profile."""

import json
import os
from dataclasses import dataclass

from steppe.profiler._format import Document, read
from steppe.profiler._output import printable, write_text

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Finding:
    """One way in which the run lost time. `kind` is a fixed word, such as "input"."""

    kind: str
    seconds: float
    cause: str
    remedy: str


class Profile:
    """Comes from `steppe.profile` or from `load`."""

    def __init__(self, data: Document) -> None:
        self._data = data

    @property
    def data(self) -> Document:
        """All of it, as the JSON file has it."""
        return self._data

    @property
    def seconds(self) -> float:
        return float(self.data["seconds"])

    @property
    def phases(self) -> dict[str, float]:
        """The seconds of each, which add up to `seconds`."""
        return dict(self.data["phases"])

    @property
    def findings(self) -> list[Finding]:
        """The costliest first. A healthy run has none."""
        return [
            Finding(item["kind"], item["seconds"], item["cause"], item["remedy"])
            for item in self.data["findings"]
        ]

    def summary(self) -> str:
        """A screenful for a terminal."""
        return "\n".join(map(printable, self.data["summary"].split("\n")))

    def save(self, path: Path) -> None:
        """As JSON, which `load` and the `steppe` command read."""
        write_text(path, json.dumps(self.data) + "\n")

    def save_html(self, path: Path) -> None:
        """As one page that needs no other file."""
        from steppe.profiler._page import profile_page

        write_text(path, profile_page(self.data))

    def save_trace(self, path: Path) -> None:
        """As a trace that Perfetto opens."""
        from steppe.profiler._trace import trace_events

        write_text(path, json.dumps(trace_events([self.data])))


def load(path: Path) -> Profile:
    """Raises ProfileFileError for a file that is damaged, foreign or from a later release."""
    return Profile(read(path))
