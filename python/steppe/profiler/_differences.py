"""What differs between two runs in program, data and setting. None of it depends on timing."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from steppe.profiler._format import Document

# Work is counted in only the timed runs and then scaled. A short last batch may or may not be among
# them, so a smaller change in work means nothing.
_LEAST_CHANGE = 0.1


@dataclass(frozen=True)
class Difference:
    area: str
    name: str
    before: str
    after: str


@dataclass
class LayerCost:
    forward: float = 0.0
    backward: float = 0.0
    flops: float = 0.0
    elements: float = 0.0

    @property
    def seconds(self) -> float:
        return self.forward + self.backward


def _computes(function: Document) -> bool:
    return function["phase"] in ("compute", "startup")


def setup_compute(run: Document) -> float:
    """The part of the compute phase that is not the steady state's, such as the initialisers."""
    setup = [f for f in run["functions"] if _computes(f) and not f.get("steady", True)]
    return float(sum(function["seconds"] for function in setup))


def steady_compute(run: Document) -> float:
    return max(float(run["phases"].get("compute", 0.0)) - setup_compute(run), 0.0)


def steady_functions(run: Document) -> list[Document]:
    """The functions that make up the steady state's compute, the costliest first."""
    own = [f for f in run["functions"] if _computes(f) and f["runs"] > 0 and f.get("steady", True)]
    return sorted(own, key=lambda function: -function["seconds"])


def steady_kernels(run: Document) -> list[Document]:
    others = {f["name"] for f in run["functions"]} - {f["name"] for f in steady_functions(run)}
    return [kernel for kernel in run["kernels"] if kernel["function"] not in others]


def layer_costs(run: Document, scale: float) -> dict[str, LayerCost]:
    layers: dict[str, LayerCost] = defaultdict(LayerCost)
    for kernel in steady_kernels(run):
        layer = layers[kernel["layer"] or "(no name)"]
        layer.backward += scale * kernel["seconds"] * kernel["backward"]
        layer.forward += scale * kernel["seconds"] * (not kernel["backward"])
        layer.flops += scale * kernel["flops"]
        layer.elements += scale * kernel["elements"]
    return dict(layers)


def work_ratio(old: LayerCost, new: LayerCost) -> float:
    """By FLOPs if they changed, since fusion moves the other ops between neighbouring layers."""
    ratios = [
        after / before if before else float("inf") if after else 1.0
        for before, after in ((old.flops, new.flops), (old.elements, new.elements))
    ]
    return ratios[0] if differs(ratios[0]) else ratios[1]


def differs(ratio: float) -> bool:
    return not 1 / (1 + _LEAST_CHANGE) <= ratio <= 1 + _LEAST_CHANGE


def main_precision(run: Document) -> str:
    flops: Counter[str] = Counter()
    for kernel in steady_kernels(run):
        flops[kernel["precision"]] += kernel["flops"]
    return max(flops, key=lambda name: flops[name], default="")


def setting_differences(before: Document, after: Document) -> list[Difference]:
    old, new = before["setting"], after["setting"]
    return [
        Difference("setting", name, old.get(name, "unset"), new.get(name, "unset"))
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def function_differences(old: Document, new: Document) -> list[Difference]:
    name = new["name"]
    found = [
        Difference("data", f"arguments of {name}", old["arguments"], new["arguments"]),
        Difference("data", f"runs of {name}", f"{old['runs']:,}", f"{new['runs']:,}"),
        Difference("data", f"rows through {name}", f"{old['rows']:,}", f"{new['rows']:,}"),
        Difference("program", f"traces of {name}", f"{old['traces']:,}", f"{new['traces']:,}"),
    ]
    if old["traced"] != new["traced"]:
        states = ["traced" if function["traced"] else "untraced" for function in (old, new)]
        return [Difference("program", "the step", *states)]
    return [each for each in found if each.before != each.after]


def layer_difference(name: str, old: LayerCost, new: LayerCost) -> Difference:
    def work(cost: LayerCost) -> str:
        if cost.flops and differs(new.flops / max(old.flops, 1.0)):
            return f"{cost.flops / 1e9:.3g} GFLOP"
        return f"{cost.elements / 1e6:.3g}M elements" if cost.elements else "absent"

    return Difference("program", f"work in {name}", work(old), work(new))
