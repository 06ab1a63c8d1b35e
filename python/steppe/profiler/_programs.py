"""Why two runs' programs took different times: their work, their data or their setting."""

import re
from dataclasses import dataclass

from steppe.profiler import _noise
from steppe.profiler._differences import (
    LayerCost,
    differs,
    layer_costs,
    main_precision,
    setting_differences,
    steady_compute,
    steady_functions,
    work_ratio,
)
from steppe.profiler._format import Document
from steppe.profiler._output import time_text
from steppe.profiler._work import compare_work

# With more noise than this, the seconds of a change come from the counted work, not from the clock.
_STEADY_CLOCK = 0.15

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


class ProgramComparison:
    """`scale` brings the later run's times to the earlier one's amount of data."""

    def __init__(self, before: Document, after: Document) -> None:
        self._before, self._after = before, after
        self.pairs = _pair_functions(before, after)
        self.scale = _scale(*self.pairs[0]) if self.pairs else 1.0
        self.work = compare_work(before, after, self.scale)
        old, new = layer_costs(before, 1.0), layer_costs(after, self.scale)
        self.layers = {
            name: (old.get(name, LayerCost()), new.get(name, LayerCost())) for name in old | new
        }

    def changes(self) -> list[Change]:
        if not self.pairs:
            return []
        old, new = steady_compute(self._before), steady_compute(self._after) * self.scale
        if self._goes_by_work(old, new):
            new = old * self.work.ratio
        causes = self._known_causes(new - old)
        # With a cause in hand, the times need only agree with it. Without one they must stand out.
        if causes and abs(new - old) > 0.03 * old:
            return causes
        # A changed precision or setting is listed even at no cost: it may explain the memory.
        changes = [Change(cause.kind, 0.0, cause.text) for cause in causes]
        for first, second in self.pairs:
            ratio = _noise.step_time(second) / max(_noise.step_time(first), 1e-12)
            noise = _noise.step_noise(self._before, self._after, first, second)
            seconds = first["seconds"] * (ratio - 1)
            if (
                max(ratio, 1 / max(ratio, 1e-12)) > 1 + noise
                and abs(seconds) > 0.03 * old
                and seconds * (new - old) > 0
            ):
                changes.append(Change("step", seconds, self._unexplained(first, second, seconds)))
        return changes

    def _goes_by_work(self, old: float, new: float) -> bool:
        """Whether to trust the counted work over the measured times, `old` and `new`."""
        if not differs(self.work.ratio) or self._setting_causes():
            return False
        noise = _noise.step_noise(self._before, self._after, *self.pairs[0])
        counted = old * self.work.ratio
        # The clock is trusted if, beyond its noise, it shows a change that the work does not.
        if new > max(old, counted) * (1 + noise) or new * (1 + noise) < min(old, counted):
            return False
        return noise > _STEADY_CLOCK or (counted > old and new <= 1.03 * old)

    def _setting_causes(self) -> list[tuple[str, str]]:
        """The kind and the text of each change that alters the speed of the same work."""
        precisions = main_precision(self._before), main_precision(self._after)
        settings = {each.name: each for each in setting_differences(self._before, self._after)}
        causes = [
            (
                kind,
                went(_SETTING_NAMES.get(name, name), settings[name].before, settings[name].after),
            )
            for name, kind in _SPEED_SETTINGS.items()
            if name in settings
        ]
        if all(precisions) and precisions[0] != precisions[1]:
            causes.append(
                ("precision", f"products run in {precisions[1]} instead of {precisions[0]}")
            )
        return causes

    def _known_causes(self, seconds: float) -> list[Change]:
        """Shares the change in compute time between the work and the setting."""
        old, new = self.pairs[0]
        step = _step_text(old, new)
        causes = self._setting_causes()
        changed = self.changed_layers()
        for_work = sum(extra_seconds(self.layers[name]) for name in changed) if causes else seconds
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
        elif (changed or differs(new["runs"] / old["runs"])) and _have_other_shapes(old, new):
            text = f"The arguments went from {old['arguments']} to {new['arguments']}: {step}."
            changes.append(Change("data", for_work, text))
        elif changed or (differs(self.work.ratio) and not causes):
            listed = "; ".join(self._layer_text(name) for name in changed[:3])
            text = f"The program does {self.work.ratio:.2f}x the work{listed and ': '}{listed}."
            changes.append(Change("layer", for_work, f"{text} By the clock, {step}."))
        return [change for change in changes if change.seconds != 0]

    def changed_layers(self) -> list[str]:
        """The layers whose work changed. None if the total is the same, as when a line moved."""
        if not differs(self.work.ratio):
            return []
        same_precision = main_precision(self._before) == main_precision(self._after)
        least = 0.01 * steady_compute(self._before)
        names = [
            name
            for name, (old, new) in self.layers.items()
            if differs(work_ratio(old, new))
            and max(old.seconds, new.seconds) > least
            and (same_precision or differs(max(new.flops, 1.0) / max(old.flops, 1.0)))
        ]
        sign, speed = 1 if self.work.ratio > 1 else -1, self.work.to_earlier_speed
        extra = {
            name: new.seconds * speed - old.seconds for name, (old, new) in self.layers.items()
        }
        return sorted(names, key=lambda name: -sign * extra[name])

    def _layer_text(self, name: str) -> str:
        old, new = self.layers[name]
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
        if self.layers:
            worst = max(self.layers, key=lambda name: extra_seconds(self.layers[name]) * seconds)
            text += f" Most of the change is in {worst}."
        for each in setting_differences(self._before, self._after):
            if each.name in _VERSIONS:
                text += f" {each.name} went from {each.before} to {each.after}."
        return text


def _pair_functions(before: Document, after: Document) -> list[tuple[Document, Document]]:
    """The two runs' main steps, and then the other functions that both have."""
    old, new = steady_functions(before), steady_functions(after)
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
    """The ratio of the two runs' rows, so that more epochs are no slowdown.

    A sampler is not scaled, since needing more gradients for its draws is a slowdown.
    """
    if old["repeated"] or old["runs"] == new["runs"]:
        return 1.0
    unit = "rows" if old["rows"] and new["rows"] else "runs"
    return float(old[unit] / new[unit])


def went(subject: str, before: str, after: str) -> str:
    return f"{subject} went from {before} to {after}"


def _step_text(old: Document, new: Document) -> str:
    return went(new["name"], *(time_text(_noise.step_time(f)) for f in (old, new))) + " a run"


def _have_other_shapes(old: Document, new: Document) -> bool:
    before, after = (re.findall(r"\(.*?\)", function["arguments"]) for function in (old, new))
    return old["traced"] and new["traced"] and before != after


def extra_seconds(pair: tuple[LayerCost, LayerCost]) -> float:
    return pair[1].seconds - pair[0].seconds
