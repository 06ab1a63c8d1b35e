"""What joint distributions share. Each runs its model as a generator of distributions."""

import functools
import math
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

import steppe
import steppe.numpy as xp
from steppe import Tensor, random
from steppe.tf import TensorShape
from steppe.tf._conversion import tensor
from steppe.tf._tensor import adopt
from steppe.tfp._arguments import Shape, broadcast_shape, floats, lengths, public, sum_last
from steppe.tfp._validation import unvalidated
from steppe.tfp.distributions._base import Distribution
from steppe.tfp.random import key_of

# Takes a part's position, its distribution and whether it is a root, and returns its value.
Visit = Callable[[int, Any, bool], Any]


class Root(NamedTuple):
    """Marks a part that depends on no other, and so takes the shape of a sample."""

    distribution: Any


class Part(NamedTuple):
    """What a part is like in a single draw."""

    name: str | None
    dtype: Any
    batch_shape: Shape
    event_shape: Shape

    @property
    def rank(self) -> int:
        return len(self.batch_shape) + len(self.event_shape)


class JointDistribution(Distribution):
    """With `batch_ndims`, the parts' further batch axes belong to the event.

    With `use_vectorized_map`, the model is written for one draw, and is mapped over further axes.
    """

    Root = Root
    _is_auto_batched = False

    def __init__(
        self,
        model: Any,
        batch_ndims: int | None = None,
        use_vectorized_map: bool | None = None,
        validate_args: bool = False,
        experimental_use_kahan_sum: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(validate_args=validate_args, name=name)
        self.model = model
        self.batch_ndims = 0 if batch_ndims is None and self._is_auto_batched else batch_ndims
        self.use_vectorized_map = (
            self._is_auto_batched if use_vectorized_map is None else use_vectorized_map
        )

    # A subclass defines these.

    def _steps(self) -> Generator[Any, Any, Any]:
        """Yields each part's distribution, and is sent its value."""
        raise NotImplementedError

    def _nested(self, values: Sequence[Any], names: Sequence[str] | None = None) -> Any:
        """The model's structure, for all its parts or for those with these names."""
        raise NotImplementedError

    def _names(self) -> list[str]:
        return [part.name or f"var{i}" for i, part in enumerate(self._parts)]

    # Running the model.

    def _run(self, visit: Visit) -> list[Any]:
        steps = self._steps()
        values: list[Any] = []
        while True:
            try:
                step = steps.send(values[-1] if values else None)
            except StopIteration:
                return values
            distribution = step.distribution if isinstance(step, Root) else step
            if not isinstance(distribution, Distribution) or isinstance(
                distribution, JointDistribution
            ):
                raise TypeError(
                    f"Part {len(values)} of the model must be a distribution of one tensor, not a "
                    f"{type(distribution).__name__}."
                )
            values.append(adopt(visit(len(values), distribution, isinstance(step, Root))))

    @functools.cached_property
    def _parts(self) -> list[Part]:
        """Describes each part, from a draw whose ops are only recorded and never run."""
        parts, key = [], random.key(0)

        def note(_: int, each: Any, is_root: bool) -> Any:
            parts.append(
                Part(each._name, each.dtype, tuple(each.batch_shape), tuple(each.event_shape))
            )
            return each._draw(key, ())

        with unvalidated():
            self._run(note)
        return parts

    def _mapped(self, fn: Callable[[list[Any]], Any], values: list[Any], ranks: list[int]) -> Any:
        """Calls `fn(values)`. If auto-batched, it maps over all axes before the last `ranks`."""
        pairs = list(zip(values, ranks, strict=True))
        extras = {
            i: x.shape[: x.ndim - rank]
            for i, (x, rank) in enumerate(pairs)
            if x is not None and x.ndim > rank
        }
        if not (self.use_vectorized_map and extras):
            return fn(values)
        batch = broadcast_shape(extras.values())
        cores = {i: values[i].shape[len(extra) :] for i, extra in extras.items()}
        rows = {
            i: xp.reshape(xp.broadcast_to(values[i], batch + core), (math.prod(batch), *core))
            for i, core in cores.items()
        }
        results = steppe.vectorized_map(
            lambda row: fn([row.get(i, x) for i, x in enumerate(values)]), rows
        )
        return [xp.reshape(result, batch + result.shape[1:]) for result in results]

    def _flat(self, args: Sequence[Any], kwargs: dict[str, Any], names: list[str]) -> list[Any]:
        """The value for each name, or None. They come as a structure, or one by one."""
        if "value" in kwargs:
            args, kwargs = [kwargs["value"]], {k: v for k, v in kwargs.items() if k != "value"}
        elif len(args) != 1 or kwargs or not _is_structure(args[0], len(names)):
            args = [args]
        whole: Any = () if args[0] is None else args[0]
        if hasattr(whole, "_asdict") and set(whole._fields) <= set(names):
            whole = whole._asdict()
        if not isinstance(whole, dict):
            if len(whole) > len(names):
                raise ValueError(f"The model has {len(names)} parts, but got {len(whole)} values.")
            whole = dict(zip(names, whole, strict=False))
        given = {**whole, **kwargs}
        if unknown := [name for name in given if name not in names]:
            raise ValueError(f"The model has no parts {unknown}. It has {names}.")
        return [given.get(name) for name in names]

    def _converted(self, values: list[Any]) -> list[Any]:
        def converted(x: Any, part: Part) -> Any:
            return floats(x, part.dtype) if part.dtype.is_floating else tensor(x, part.dtype)

        return [
            x if x is None else converted(x, part)
            for x, part in zip(values, self._parts, strict=True)
        ]

    def _draws(self, key: Tensor, shape: Shape, given: list[Any]) -> list[Any]:
        """The `given` values, and draws in place of each None."""

        def one_run(key: Tensor, shape: Shape, given: list[Any]) -> list[Any]:
            def visit(i: int, each: Any, is_root: bool) -> Any:
                if shape and i == 0 and not is_root:
                    raise ValueError(
                        "To draw several samples, wrap the parts that depend on no other in `Root`."
                    )
                if given[i] is not None:
                    return given[i]
                return each._draw(random.fold_in(key, i), shape if is_root else ())

            return self._run(visit)

        given = self._converted(given)
        if not self.use_vectorized_map:
            return one_run(key, shape, given)
        ranks = [part.rank for part in self._parts]
        extras = (
            x.shape[: max(x.ndim - rank, 0)]
            for x, rank in zip(given, ranks, strict=True)
            if x is not None
        )
        batch = shape + broadcast_shape(extras)
        keys = xp.reshape(random.split(key, math.prod(batch)), (*batch, 2))
        return list(
            self._mapped(lambda row: one_run(row[0], (), row[1:]), [keys, *given], [1, *ranks])
        )

    def _terms(self, values: list[Any], is_summed: bool = False) -> list[Any]:
        """The log density of each part, or their sum alone."""
        if missing := [name for name, x in zip(self._names(), values, strict=True) if x is None]:
            raise ValueError(f"log_prob needs a value for each part, but has none for {missing}.")

        def one_run(values: list[Any]) -> list[Any]:
            terms = []

            def visit(i: int, each: Any, is_root: bool) -> Any:
                terms.append(sum_last(each.log_prob(values[i]), self._summed_axes(self._parts[i])))
                return values[i]

            self._run(visit)
            return [functools.reduce(xp.add, terms)] if is_summed else terms

        return list(
            self._mapped(one_run, self._converted(values), [part.rank for part in self._parts])
        )

    def _summed_axes(self, part: Part) -> int:
        return 0 if self.batch_ndims is None else max(len(part.batch_shape) - self.batch_ndims, 0)

    def _event_of(self, part: Part) -> Any:
        kept = len(part.batch_shape) - self._summed_axes(part)
        return TensorShape(part.batch_shape[kept:] + part.event_shape)

    # TensorFlow Probability's methods.

    @property
    def dtype(self) -> Any:
        return self._nested([part.dtype for part in self._parts])

    @property
    def event_shape(self) -> Any:
        return self._nested([self._event_of(part) for part in self._parts])

    @property
    def batch_shape(self) -> Any:
        shapes = [TensorShape(part.batch_shape[: self.batch_ndims]) for part in self._parts]
        return (
            self._nested(shapes)
            if self.batch_ndims is None
            else TensorShape(broadcast_shape(shapes))
        )

    @public
    def event_shape_tensor(self) -> Any:
        return self._nested([tensor(self._event_of(part)) for part in self._parts])

    @public
    def sample(
        self, sample_shape: Any = (), seed: Any = None, value: Any = None, **kwargs: Any
    ) -> Any:
        given = self._flat((), {"value": value, **kwargs}, self._names())
        return self._nested(self._draws(key_of(seed), lengths(sample_shape), given))

    def sample_distributions(
        self, sample_shape: Any = (), seed: Any = None, value: Any = None, **kwargs: Any
    ) -> Any:
        """The parts' distributions given a draw, and that draw."""
        drawn = self.sample(sample_shape, seed, value, **kwargs)
        values, found = self._flat((), {"value": drawn}, self._names()), []
        pairs = zip(values, self._parts, strict=True)
        if self.use_vectorized_map and any(x.ndim > part.rank for x, part in pairs):
            raise NotImplementedError(
                "An auto-batched model gives its distributions for one draw only."
            )

        def visit(i: int, each: Any, is_root: bool) -> Any:
            found.append(each)
            return values[i]

        self._run(visit)
        return self._nested(found), drawn

    @public
    def log_prob(self, *args: Any, **kwargs: Any) -> Any:
        return self._terms(self._flat(args, kwargs, self._names()), is_summed=True)[0]

    @public
    def log_prob_parts(self, *args: Any, **kwargs: Any) -> Any:
        return self._nested(self._terms(self._flat(args, kwargs, self._names())))

    def experimental_pin(self, *args: Any, **kwargs: Any) -> Any:
        from steppe.tfp.distributions._pinned import JointDistributionPinned

        return JointDistributionPinned(self, *args, **kwargs)

    def experimental_default_event_space_bijector(self, *args: Any, **kwargs: Any) -> Any:
        """The arguments pin parts, which it then leaves out."""
        return self.experimental_pin(*args, **kwargs).experimental_default_event_space_bijector()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} event_shape={self.event_shape}>"


def _is_structure(x: Any, parts: int) -> bool:
    """Whether a lone argument holds all the parts' values, and is not the first one."""
    return isinstance(x, dict) or (isinstance(x, list | tuple) and (parts > 1 or len(x) == 1))
