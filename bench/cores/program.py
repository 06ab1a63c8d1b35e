"""Reads a lowered program from its dump, which lists what each step uses."""

import re
from dataclasses import dataclass, field

Shape = tuple[int, ...]
PLACE = re.compile(r"b(\d+)(?:\+\d+)?\(([\d, ]*)\)(?:/\(([-\d, ]*)\))?")


@dataclass(frozen=True)
class Place:
    buffer: int
    shape: Shape
    # Empty for C order.
    strides: Shape


@dataclass(frozen=True)
class Use:
    buffer: int
    bytes: int
    is_written: bool
    is_strided: bool


@dataclass
class Body:
    title: str
    steps: list["Step"]


@dataclass(eq=False)
class Step:
    text: str
    label: str
    uses: list[Use]
    bodies: list[Body] = field(default_factory=list)
    # The buffers that it or its bodies use, and those of them that are written.
    used: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)

    @property
    def kernel(self) -> str:
        return self.text.partition(" ")[0]

    @property
    def threads(self) -> int:
        return self.numbers(r" on (\d+) threads", 1)[0]

    @property
    def places(self) -> list[Place]:
        found = PLACE.findall(self.text)
        return [
            Place(int(b), numbers_in(shape), numbers_in(strides)) for b, shape, strides in found
        ]

    def numbers(self, pattern: str, *otherwise: int) -> Shape:
        found = re.search(pattern, self.text)
        return tuple(map(int, found.groups())) if found else otherwise


@dataclass(frozen=True)
class Window:
    """A buffer that a loop moves through another."""

    whole: int
    depth: int
    is_strided: bool


class Program:
    def __init__(self, dump: str) -> None:
        self.parameters, results = map(
            int, re.match(r"program: (\d+).*?, (\d+) res", dump).groups()
        )
        self.results = range(self.parameters, self.parameters + results)
        self.windows = {
            int(part): Window(int(whole), int(depth), bool(strided))
            for part, whole, depth, strided in re.findall(r" (\d+)<(\d+)/(\d+)(s?)", dump)
        }
        lines = dump.partition("largest at the peak:")[2].splitlines()[1:]
        first = next((i for i, line in enumerate(lines) if line[0] != " "), len(lines))
        self.steps = read_steps(lines[first:])

    def chain_of(self, buffer: int) -> list[int]:
        """The buffer, the one that it is a window on, and so on."""
        window = self.windows.get(buffer)
        return [buffer, *(self.chain_of(window.whole) if window else [])]

    def private_to_teams(self, blocks: Step, depth: int) -> frozenset[int]:
        """The buffers of which no two teams of these row blocks use the same bytes."""
        private = {each for buffer in blocks.written for each in self.chain_of(buffer)}
        private |= {part for part, window in self.windows.items() if window.depth == depth}
        return frozenset(b for b in blocks.used if not private.isdisjoint(self.chain_of(b)))


def numbers_in(text: str) -> Shape:
    return tuple(map(int, re.findall(r"-?\d+", text)))


def read_step(line: str) -> Step:
    line, _, label = line.partition("  # ")
    text, _, listed = line.partition("  @")
    written = set(map(int, re.findall(r"\bb(\d+)", text.partition("->")[2])))
    found = re.findall(r" (\d+):(\d+)(s?)", listed)
    uses = [Use(int(b), int(size), int(b) in written, bool(s)) for b, size, s in found]
    return Step(text, label, uses, used={use.buffer for use in uses}, written=written)


def read_steps(lines: list[str]) -> list[Step]:
    steps = []
    starts = [i for i, line in enumerate(lines) if line[0] != " "]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        step, bodies = read_step(lines[start]), []
        for line in lines[start + 1 : end]:
            if not line.startswith("  | "):
                bodies.append((line.strip(), []))
                continue
            bodies = bodies or [("", [])]
            bodies[-1][1].append(line[4:])
        step.bodies = [
            Body(title, read_steps(inner)) for title, inner in bodies if "fails" not in title
        ]
        for inner in (each for body in step.bodies for each in body.steps):
            step.used |= inner.used
            step.written |= inner.written
        steps.append(step)
    return steps
