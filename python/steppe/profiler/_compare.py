"""Finds what really got slower or larger between two runs, and its cause."""

from dataclasses import asdict, dataclass

from steppe.profiler import _noise
from steppe.profiler._differences import (
    Difference,
    LayerCost,
    differs,
    function_differences,
    layer_costs,
    layer_difference,
    main_precision,
    own_functions,
    setting_differences,
    work_ratio,
)
from steppe.profiler._format import Document
from steppe.profiler._output import size_text, time_text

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
# The settings that bear on a kernel's speed, by the kind of change that they make.
_SPEED_SETTINGS = {
    "reference_mode": "reference_mode",
    "check_numerics": "check_numerics",
    "threads": "threads",
    "isa": "instruction_set",
    "usable_cpus": "threads",
    "cpu": "machine",
}
_VERSIONS = ("steppe", "keras", "compiler", "memory_limit", "huge_pages", "system")
_SETTING_NAMES = {
    "isa": "the instruction set",
    "threads": "the number of threads",
    "usable_cpus": "the number of usable CPUs",
    "cpu": "the CPU",
}


@dataclass(frozen=True)
class Change:
    """A real difference in cost. `seconds` is negative for a gain."""

    kind: str
    seconds: float
    text: str


class Comparison:
    """The later run's recurring times are scaled to the earlier one's amount of data."""

    def __init__(self, before: Document, after: Document) -> None:
        self._before, self._after = before, after
        self._pairs = _pair_functions(before, after)
        self._scale = _scale(*self._pairs[0]) if self._pairs else 1.0
        old, new = layer_costs(before, 1.0), layer_costs(after, self._scale)
        self._layers = {
            name: (old.get(name, LayerCost()), new.get(name, LayerCost())) for name in old | new
        }
        self._recurring = max(
            before["seconds"] - sum(self._part(before, p) for p in ("startup", "tracing")), 1e-6
        )
        self._noise = _noise.step_noise(before, after, *self._pairs[0]) if self._pairs else 0.0
        self._real_parts: set[str] = set()

    def document(self) -> Document:
        parts = [change for part in _PARTS if (change := self._part_change(part))]
        changes = self._compute_changes() + parts
        # What happens once weighs less in a longer run, so it is measured against the whole run.
        slowdown = sum(
            c.seconds / (self._before["seconds"] if c.kind == "startup" else self._recurring)
            for c in changes
        )
        growth, changes = self._with_memory(changes)
        changes.sort(key=lambda change: -change.seconds)
        return {
            "format": "steppe-diff",
            "version": VERSION,
            "incomparable": "" if self._pairs else "no steppe program ran in one of the profiles",
            "scale": self._scale,
            "noise": self._noise,
            "slowdown": slowdown,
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
                    self._layers.items(), key=lambda item: -abs(_gain(item[1]))
                )
            ],
        }

    @staticmethod
    def _part(run: Document, part: str) -> float:
        phases = _PARTS[part][0] if part in _PARTS else [part]
        return float(sum(run["phases"].get(phase, 0.0) for phase in phases))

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
        old, new = self._part(self._before, part), self._scaled_part(part)
        less, more = sorted([old, new])
        # Python's speed varies more than a kernel's, and start-up's with what the disk has cached.
        ratio = 1.5 + 2 * _noise.machine_noise(self._before, self._after)
        least = max(0.03 * self._recurring, 0.05)
        if part == "startup":
            ratio, least = 2 * ratio, max(least, 1.0)
        elif part == "tracing" and _setups(self._before) == _setups(self._after):
            ratio, least = 1.5 * ratio, max(least, 0.25)
        if more < ratio * less or more - less < least:
            return None
        self._real_parts.add(part)
        text = _went(_TITLES.get(part, part.capitalize()), time_text(old), time_text(new)) + "."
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

    def _compute_changes(self) -> list[Change]:
        if not self._pairs:
            return []
        old, new = self._part(self._before, "compute"), self._scaled_part("compute")
        causes = self._known_causes(new - old)
        # With a cause in hand, the times need only agree with it. Without one they must stand out.
        if causes and abs(new - old) > 0.03 * old:
            self._real_parts.add("compute")
            return causes
        changes = []
        for first, second in self._pairs:
            ratio = _noise.step_time(second) / max(_noise.step_time(first), 1e-12)
            noise = _noise.step_noise(self._before, self._after, first, second)
            seconds = first["seconds"] * (ratio - 1)
            if (
                max(ratio, 1 / max(ratio, 1e-12)) > 1 + noise
                and abs(seconds) > 0.03 * old
                and seconds * (new - old) > 0
            ):
                self._real_parts.add("compute")
                changes.append(Change("step", seconds, self._unexplained(first, second, seconds)))
        return changes

    def _known_causes(self, seconds: float) -> list[Change]:
        """Shares the change in compute time between the work and the setting."""
        old, new = self._pairs[0]
        step = _step_text(old, new)
        precisions = main_precision(self._before), main_precision(self._after)
        settings = {each.name: each for each in setting_differences(self._before, self._after)}
        causes = [
            (
                kind,
                _went(_SETTING_NAMES.get(name, name), settings[name].before, settings[name].after),
            )
            for name, kind in _SPEED_SETTINGS.items()
            if name in settings
        ]
        if all(precisions) and precisions[0] != precisions[1]:
            causes.append(
                ("precision", f"products run in {precisions[1]} instead of {precisions[0]}")
            )
        changed = self._changed_layers()
        for_work = sum(_gain(self._layers[name]) for name in changed) if causes else seconds
        changes = []
        if causes:
            text = " and ".join(text for _, text in causes)
            changes.append(
                Change(causes[0][0], seconds - for_work, f"{text[0].upper()}{text[1:]}: {step}.")
            )
        if old["repeated"] and differs(new["runs"] / old["runs"]):
            text = (
                f"The sampler ran {new['name']} {new['runs']:,} times instead of {old['runs']:,}."
            )
            changes.append(Change("gradients", for_work, text))
        elif old["traced"] == new["traced"] and _shapes(old) != _shapes(new):
            text = f"The arguments went from {old['arguments']} to {new['arguments']}: {step}."
            changes.append(Change("data", for_work, text))
        elif changed:
            listed = "; ".join(self._layer_text(name) for name in changed[:3])
            changes.append(
                Change("layer", for_work, f"The program's work changed: {listed}. So {step}.")
            )
        return [change for change in changes if change.seconds != 0]

    def _changed_layers(self) -> list[str]:
        """Those whose work changed, if the total did: a line that only moved is no change."""
        totals = [
            LayerCost(
                flops=sum(pair[i].flops for pair in self._layers.values()),
                elements=sum(pair[i].elements for pair in self._layers.values()),
            )
            for i in (0, 1)
        ]
        same_precision = main_precision(self._before) == main_precision(self._after)
        by_elements = same_precision and differs(totals[1].elements / max(totals[0].elements, 1.0))
        if not differs(work_ratio(*totals)) and not by_elements:
            return []
        least = 0.01 * self._part(self._before, "compute")
        names = [
            name
            for name, (old, new) in self._layers.items()
            if differs(work_ratio(old, new))
            and max(old.seconds, new.seconds) > least
            and (same_precision or old.flops or new.flops)
        ]
        sign = 1 if sum(_gain(self._layers[name]) for name in names) > 0 else -1
        return sorted(names, key=lambda name: -sign * _gain(self._layers[name]))

    def _layer_text(self, name: str) -> str:
        old, new = self._layers[name]
        ratio = work_ratio(old, new)
        what = (
            "is new"
            if ratio == float("inf")
            else f"does {ratio:.2f}x the work"
            if ratio
            else "is gone"
        )
        return f"{name} {what} ({time_text(old.seconds)} to {time_text(new.seconds)})"

    def _unexplained(self, old: Document, new: Document, seconds: float) -> str:
        text = f"{_step_text(old, new)}, with the same work."
        if self._layers:
            worst = max(self._layers, key=lambda name: _gain(self._layers[name]) * seconds)
            text += f" Most of the change is in {worst}."
        for each in setting_differences(self._before, self._after):
            if each.name in _VERSIONS:
                text += f" {each.name} went from {each.before} to {each.after}."
        return text

    def _with_memory(self, changes: list[Change]) -> tuple[float, list[Change]]:
        """The share by which memory really grew, and the changes with that among them."""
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
            _went(title, size_text(old[peak]), size_text(new[peak])) + "."
            for title, peak in (("Peak memory", "resident_peak"), ("The engine's", "engine_peak"))
        )
        kept = self._finding(self._after, ["kept_outputs"])
        if kept is None or growth < 0:
            return growth, [*changes, Change("memory", 0.0, text + _most_grown(old, new, growth))]
        # Fresh memory slows whatever touches it first.
        paging = [
            change for change in changes if change.kind in ("step", "python") and change.seconds > 0
        ]
        seconds = max(kept["seconds"], sum(change.seconds for change in paging))
        others = [change for change in changes if change not in paging]
        return growth, [Change("kept_outputs", seconds, f"{kept['cause']} {text}"), *others]

    def _differences(self) -> list[Difference]:
        found = [layer_difference(name, *self._layers[name]) for name in self._changed_layers()]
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
        commands = [" ".join(run["command"]) for run in (self._before, self._after)]
        if commands[0] != commands[1]:
            found.append(Difference("setting", "command", *commands))
        return sorted(found, key=lambda each: ["program", "data", "setting"].index(each.area))


def _pair_functions(before: Document, after: Document) -> list[tuple[Document, Document]]:
    """The two runs' main steps, and then the other functions that both have."""
    old, new = own_functions(before), own_functions(after)
    if not old or not new:
        return []
    named = {function["name"]: function for function in new}
    main = named[old[0]["name"]] if old[0]["traced"] and old[0]["name"] in named else new[0]
    return [(old[0], main)] + [
        (f, named[f["name"]])
        for f in old[1:]
        if f["traced"] and named.get(f["name"], main) is not main
    ]


def _scale(old: Document, new: Document) -> float:
    """More epochs are no slowdown. A sampler that needs more gradients is one."""
    if old["repeated"] or old["runs"] == new["runs"]:
        return 1.0
    unit = "rows" if old["rows"] and new["rows"] else "runs"
    return float(old[unit] / new[unit])


def _went(subject: str, before: str, after: str) -> str:
    return f"{subject} went from {before} to {after}"


def _step_text(old: Document, new: Document) -> str:
    return _went(new["name"], *(time_text(_noise.step_time(f)) for f in (old, new))) + " a run"


def _shapes(function: Document) -> list[str]:
    return [part.partition("(")[2] for part in function["arguments"].split(")")]


def _gain(pair: tuple[LayerCost, LayerCost]) -> float:
    return pair[1].seconds - pair[0].seconds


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
