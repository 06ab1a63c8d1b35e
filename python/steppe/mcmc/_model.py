"""Adapts a model of nested parameters to the engine's sampler, which takes flat lists."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from steppe import _engine, _tree
from steppe._engine import Tensor, TraceError, xp
from steppe._leader import from_leader
from steppe.mcmc import _nests
from steppe.typing import Array

# For each chain, the arrays from which the engine can resume it.
ChainStates = list[list[Array]]
T = TypeVar("T")


@dataclass
class Segment:
    """Consecutive draws of all chains, and the chains' states after them."""

    draws: Any
    stats: dict[str, Array]
    states: ChainStates
    interrupted: bool = False
    warmup_draws: Any = None
    warmup_stats: dict[str, Array] | None = None
    # A parameter whose gradient was not finite although the log density was, or "".
    non_finite_gradient: str = ""

    def __len__(self) -> int:
        return int(self.stats["lp"].shape[1])


class Model:
    """A compiled model, with the settings of its chains."""

    def __init__(
        self,
        log_density: Callable[..., Any],
        init: Any,
        data: Any,
        constraints: Any,
        keep: Any,
        options: dict[str, Any],
        across_ranks: bool,
        starts: Iterable[Any] | None = None,
    ) -> None:
        self.is_shared = across_ranks and _engine.distributed.size() > 1
        # If ranks share a run, rank 0 reports on it and stores it.
        self.leads = not self.is_shared or _engine.distributed.rank() == 0
        if not callable(log_density):
            raise TypeError(f"sample: log_density must be a function, not {log_density!r}")
        init = _nests.with_arrays(init)
        leaves, self._parameters = _tree.flatten(init)
        self._data = () if data is None else (_nests.traced_data(data),)
        self._kept: _tree.Structure = None
        entries = [
            (name, _initial_value(name, leaf), self._flat_rule(name, rule))
            for leaf, (name, rule) in zip(
                leaves, _nests.constraints_by_leaf(init, constraints), strict=True
            )
        ]
        names = [name for name, *_ in entries]
        own = (
            []
            if starts is None
            else _nests.leaves_of_starts(self._parameters, starts, options["chains"])
        )
        flat_starts = [list(map(_initial_value, names, start)) for start in own]
        try:
            self._sampler = _engine.mcmc.Sampler(
                lambda values: self._flat_density(log_density, values),
                entries,
                flat_starts,
                lambda values: self._flat_keep(keep, values),
                options["dtype"],
                options,
                across_ranks,
            )
        except TraceError as error:
            error.add_note(
                "A model is traced once, so it cannot use Python's `if`, `math` or NumPy on a "
                "parameter. Use `steppe.numpy`, and `where` or `cond` to branch."
            )
            raise

    def run(self, draws: int, states: ChainStates, progress: Callable[..., None] | None) -> Segment:
        return self._segment(*self._sampler.run(draws, states, progress))

    def once(self, decide: Callable[[], T]) -> T:
        """Calls `decide`. If ranks share the run, only rank 0 calls it, and all get its result."""
        return from_leader(decide) if self.is_shared else decide()

    def empty_run(self) -> Segment:
        return self._segment(*self._sampler.empty_run())

    def choices(self) -> dict[str, Any]:
        """The options that the engine has chosen.

        They are saved, as the step size suits only them.
        """
        device = {"on_gpu": True} if self._sampler.on_gpu else {}
        return {"integrator": self._sampler.integrator} | device

    def _segment(
        self, drawn: Any, warmup: Any, states: ChainStates, interrupted: bool, non_finite: str
    ) -> Segment:
        def nested(kept: list[Array], stats: dict[str, Array]) -> tuple[Any, Any]:
            return (_tree.unflatten(self._kept, kept), stats) if stats else (None, None)

        return Segment(*nested(*drawn), states, interrupted, *nested(*warmup), non_finite)

    def _flat_density(self, log_density: Callable[..., Any], values: list[Tensor]) -> Any:
        value = log_density(_tree.unflatten(self._parameters, values), *self._data)
        if value is None or isinstance(value, tuple | list | dict):
            raise TypeError(f"sample: the log density must be a scalar, not {type(value).__name__}")
        return value

    def _flat_keep(self, keep: Any, values: list[Tensor]) -> list[Any]:
        if callable(keep):
            kept = self._call(keep, values)
        else:
            kept = _tree.unflatten(self._parameters, values)
            if keep is not None:
                kept = _nests.chosen(kept, [keep] if isinstance(keep, str) else list(keep))
        leaves, self._kept = _tree.flatten(kept)
        return leaves

    def _flat_rule(self, name: str, rule: Any) -> Any:
        if rule is None or hasattr(rule, "constrain"):
            return rule

        if getattr(rule, "__module__", None) == _engine.constraints.__name__:
            raise TypeError(
                f"sample: the constraint of '{name}' must be called: {rule.__name__}(...)"
            )

        def dependent(values: list[Tensor | None]) -> Any:
            try:
                constraint = self._call(rule, values)
            except (TypeError, AttributeError) as error:
                error.add_note(
                    f"The constraint of '{name}' was called as a function of the parameters. "
                    "Among those, one with such a function is None unless it comes earlier in init."
                )
                raise
            if not hasattr(constraint, "constrain"):
                raise TypeError(f"sample: the function for '{name}' must give a constraint")
            return constraint

        return dependent

    def _call(self, fn: Callable[..., Any], values: list[Any]) -> Any:
        """Passes the data too, if there is any and `fn` wants a second argument."""
        parameters = _tree.unflatten(self._parameters, values)
        return fn(parameters, *self._data) if self._data and _needs_two(fn) else fn(parameters)


def _needs_two(fn: Callable[..., Any]) -> bool:
    try:
        inspect.signature(fn).bind(None)
    except TypeError:
        return True
    except ValueError:  # A built-in function may have no signature.
        pass
    return False


def _initial_value(name: str, leaf: Any) -> Tensor:
    try:
        return xp.asarray(leaf, "float64")
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"sample: the initial value of '{name}' is not numbers: {leaf!r}"
        ) from error
