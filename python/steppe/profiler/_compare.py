"""Finds what really got slower or larger between two runs, and its cause."""

from dataclasses import asdict

from steppe.profiler import _noise
from steppe.profiler._differences import (
    Difference,
    differs,
    function_differences,
    layer_difference,
    main_precision,
    setting_differences,
    setup_compute,
)
from steppe.profiler._format import Document
from steppe.profiler._output import size_text, time_text
from steppe.profiler._programs import Change, ProgramComparison, extra_seconds, went

VERSION = 1

# Each part of a run but compute: its phases, and the kinds of finding that explain it.
_PARTS = {
    "input": (["input"], ["input"]),
    "callbacks": (["callbacks"], ["callback"]),
    "validation": (["validation"], ["validation"]),
    "python": (["python", "host"], ["untraced", "python", "small_calls", "host"]),
    "tracing": (["tracing", "compiling"], ["retracing", "recompiling", "long_trace"]),
    "startup": (["startup"], ["startup"]),
}
_TITLES = {
    "python": "Code outside the engine",
    "tracing": "Tracing and compiling",
    "startup": "Start-up",
}


class Comparison:
    def __init__(self, before: Document, after: Document) -> None:
        self._before, self._after = before, after
        self._programs = ProgramComparison(before, after)
        self._pairs, self._scale = self._programs.pairs, self._programs.scale
        # The earlier run's time without what it paid only once.
        self._recurring = max(
            before["seconds"] - sum(self._part(before, p) for p in ("startup", "tracing")), 1e-6
        )
        self._noise = _noise.step_noise(before, after, *self._pairs[0]) if self._pairs else 0.0
        self._real_parts: set[str] = set()

    def document(self) -> Document:
        parts = [change for part in _PARTS if (change := self._part_change(part))]
        changes = self._programs.changes()
        if any(change.seconds for change in changes):
            self._real_parts.add("compute")
        changes += parts
        # What happens once weighs less in a longer run, so it is measured against the whole run.
        slowdown = sum(
            c.seconds / (self._before["seconds"] if c.kind == "startup" else self._recurring)
            for c in changes
        )
        growth, changes = self._with_memory(changes)
        changes.sort(key=lambda change: (change.kind == "memory", -change.seconds))
        return {
            "format": "steppe-diff",
            "version": VERSION,
            "incomparable": "" if self._pairs else "no steppe program ran in one of the profiles",
            "scale": self._scale,
            "noise": self._noise,
            "slowdown": slowdown,
            "work_growth": self._programs.work.ratio - 1
            if differs(self._programs.work.ratio)
            else 0.0,
            "memory_growth": growth,
            "changes": [asdict(change) for change in changes],
            "differences": [asdict(each) for each in self._differences()],
            "steps": [
                {
                    "name": new["name"],
                    "before": _noise.step_time(old),
                    "after": _noise.step_time(new),
                }
                for old, new in self._pairs
            ],
            "phases": [
                {
                    "name": part,
                    "before": self._part(self._before, part),
                    "after": self._scaled_part(part),
                    "real": part in self._real_parts,
                }
                for part in ("compute", *_PARTS)
            ],
            "layers": [
                {"name": name, "before": asdict(old), "after": asdict(new)}
                for name, (old, new) in sorted(
                    self._programs.layers.items(), key=lambda item: -abs(extra_seconds(item[1]))
                )
            ],
        }

    @staticmethod
    def _part(run: Document, part: str) -> float:
        """The part's seconds. Programs that are set-up count as start-up, not as compute."""
        phases = _PARTS[part][0] if part in _PARTS else [part]
        moved = {"startup": 1, "compute": -1}.get(part, 0) * setup_compute(run)
        return max(float(sum(run["phases"].get(phase, 0.0) for phase in phases)) + moved, 0.0)

    def _scaled_part(self, part: str) -> float:
        # In a shorter run, what happens only once must not be magnified.
        scale = (
            1.0
            if part in ("startup", "tracing")
            else self._scale
            if part == "compute"
            else min(self._scale, 1.0)
        )
        return self._part(self._after, part) * scale

    def _finding(self, run: Document, kinds: list[str]) -> Document | None:
        return next((finding for finding in run["findings"] if finding["kind"] in kinds), None)

    def _part_change(self, part: str) -> Change | None:
        """None if the part changed by no more than its noise."""
        old, new = self._part(self._before, part), self._scaled_part(part)
        less, more = sorted([old, new])
        # Python's speed varies more than a kernel's, and start-up varies with what the disk has
        # cached. The ratios are estimates, which tests/profiler/check_findings.py tests on noise.
        ratio = 1.5 + 2 * _noise.machine_noise(self._before, self._after)
        least = max(0.03 * self._recurring, 0.05)
        if part == "startup":
            ratio, least = 2 * ratio, max(least, 1.0)
        elif part == "tracing" and _setups(self._before) == _setups(self._after):
            ratio, least = 1.5 * ratio, max(least, 0.25)
        if more < ratio * less or more - less < least:
            return None
        self._real_parts.add(part)
        text = went(_TITLES.get(part, part.capitalize()), time_text(old), time_text(new)) + "."
        finding = self._finding(self._after, _PARTS[part][1]) if new > old else None
        if finding:
            return Change(finding["kind"], new - old, f"{text} {finding['cause']}")
        if name := self._most_changed(part, 1 if new > old else -1):
            text += f" Most of the change is in {name}."
        return Change(_PARTS[part][1][0] if part != "python" else part, new - old, text)

    def _most_changed(self, part: str, sign: int) -> str:
        changes: dict[str, float] = {}
        for run, factor in ((self._before, -sign), (self._after, sign)):
            rows = run["lines"] if part in ("python", "startup") else run["activities"]
            for row in rows:
                if row["phase"] in _PARTS[part][0]:
                    name = row.get("site") or row.get("name")
                    changes[name] = changes.get(name, 0.0) + factor * row["seconds"]
        return (
            max(changes, key=lambda name: changes[name], default="") if part != "validation" else ""
        )

    def _with_memory(self, changes: list[Change]) -> tuple[float, list[Change]]:
        """Returns the share by which memory really grew, and `changes` with that change added."""
        old, new = self._before["memory"], self._after["memory"]
        engine = new["engine_peak"] - old["engine_peak"]
        resident = new["resident_peak"] - old["resident_peak"]
        # The engine's own figure is exact, and the process's varies with its allocator.
        shares = [
            engine / max(old["engine_peak"], 1)
            if abs(engine) > max(1e6, 0.02 * old["engine_peak"])
            else 0.0,
            resident / max(old["resident_peak"], 1)
            if abs(resident) > max(16e6, 0.05 * old["resident_peak"])
            else 0.0,
        ]
        growth = max(shares) if max(shares) > 0 else min(shares)
        if growth == 0:
            return 0.0, changes
        text = " ".join(
            went(title, size_text(old[peak]), size_text(new[peak])) + "."
            for title, peak in (("Peak memory", "resident_peak"), ("The engine's", "engine_peak"))
        )
        kept = self._finding(self._after, ["kept_outputs"])
        if kept is None or growth < 0:
            return growth, [*changes, Change("memory", 0.0, text + _most_grown(old, new, growth))]
        # Page faults slow whatever touches fresh memory first, so the leak explains those changes.
        paging = [
            change for change in changes if change.kind in ("step", "python") and change.seconds > 0
        ]
        seconds = max(kept["seconds"], sum(change.seconds for change in paging))
        others = [change for change in changes if change not in paging]
        return growth, [Change("kept_outputs", seconds, f"{kept['cause']} {text}"), *others]

    def _differences(self) -> list[Difference]:
        found = [
            layer_difference(name, *self._programs.layers[name])
            for name in self._programs.changed_layers()
        ]
        precisions = main_precision(self._before), main_precision(self._after)
        if precisions[0] != precisions[1]:
            found.append(
                Difference("program", "precision of products", *(p or "none" for p in precisions))
            )
        later = {function["name"]: function for function in self._after["functions"]}
        pairs = self._pairs[:1] + [
            (old, later[old["name"]])
            for old in self._before["functions"]
            if old["traced"]
            and old["name"] in later
            and (old, later[old["name"]]) not in self._pairs[:1]
        ]
        found += [each for pair in pairs for each in function_differences(*pair)]
        found += setting_differences(self._before, self._after)
        waits = [_noise.waiting_share(run) for run in (self._before, self._after)]
        if abs(waits[0] - waits[1]) > 0.1:
            found.append(Difference("setting", "waiting for a CPU", *(f"{w:.0%}" for w in waits)))
        commands = [" ".join(run["command"]) for run in (self._before, self._after)]
        if commands[0] != commands[1]:
            found.append(Difference("setting", "command", *commands))
        return sorted(found, key=lambda each: ["program", "data", "setting"].index(each.area))


def _setups(run: Document) -> int:
    return sum(f["traces"] + f["compilations"] for f in run["functions"] if f["phase"] != "startup")


def _most_grown(old: Document, new: Document, sign: float) -> str:
    sizes: dict[str, float] = {}
    for memory, factor in ((old, -sign), (new, sign)):
        for holding in memory["alive"]:
            sizes[holding["name"]] = sizes.get(holding["name"], 0.0) + factor * holding["bytes"]
    name = max(sizes, key=lambda name: sizes[name], default="")
    return (
        f" Most of the engine's change is in {name}."
        if name and sizes[name] > abs(sign) * 1e5
        else ""
    )
