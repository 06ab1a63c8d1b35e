"""Brings the assignments made in a loop's or a branch's body out to a stateless scope.

Such a scope keeps assigned values in a dict that the engine does not see, and a tensor made in a
body is not valid outside it. So the assigned values have to become results of the body.
"""

from collections.abc import Callable, Sequence
from typing import Any

from keras.src.backend.common.stateless_scope import StatelessScope, get_stateless_scope

from steppe import Tensor


class Bodies:
    """Calls the bodies of one loop or branch. Outside a stateless scope it adds nothing."""

    def __init__(self) -> None:
        self._outer = get_stateless_scope()
        self._assigned: dict[int, Any] = {}
        self._carried: list[Any] = []

    @property
    def have_assigned(self) -> bool:
        return bool(self._assigned)

    def values(self) -> list[Tensor]:
        """The current values of the carried variables."""
        current = [get_stateless_scope().get_current_value(v) for v in self._carried]
        return [v._value if x is None else x for v, x in zip(self._carried, current, strict=True)]

    def call(self, body: Callable[[], Any], values: Sequence[Tensor] = ()) -> tuple[Any, Any]:
        """Returns the body's result and the carried variables' values after it."""
        if self._outer is None:
            return body(), []
        with _NotingScope(self._outer, self._assigned) as scope:
            scope.state_mapping.update(zip(map(id, self._carried), values, strict=False))
            return body(), self.values()

    def record(self, control_flow: Callable[[], tuple[Any, Sequence[Tensor]]]) -> Any:
        """Records the loop or branch, and does so again with carries if its body assigns."""
        result, values = control_flow()
        if self._assigned:
            self._carried = list(self._assigned.values())
            result, values = control_flow()
        for variable, value in zip(self._carried, values, strict=True):
            variable.assign(value)
        return result


class _NotingScope(StatelessScope):  # type: ignore[misc]
    """A copy of the outer scope for one body, which notes the variables that are assigned."""

    def __init__(self, outer: StatelessScope, assigned: dict[int, Any]) -> None:
        super().__init__(collect_losses=outer.collect_losses)
        self.state_mapping = dict(outer.state_mapping)
        self._assigned = assigned

    def add_update(self, update: tuple[Any, Tensor]) -> None:
        super().add_update(update)
        self._assigned[id(update[0])] = update[0]
