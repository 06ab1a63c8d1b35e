"""Sets attributes for the length of a `with` block, as for thread-local state."""

from typing import Any


class overriding:
    """Gives `owner` these attributes in the block, and their earlier values back after it."""

    __slots__ = ("_outer", "_owner", "_values")

    def __init__(self, owner: object, /, **values: Any) -> None:
        self._owner, self._values = owner, values

    def __enter__(self) -> None:
        self._outer = {name: getattr(self._owner, name) for name in self._values}
        for name, value in self._values.items():
            setattr(self._owner, name, value)

    def __exit__(self, *exception: object) -> None:
        for name, value in self._outer.items():
            setattr(self._owner, name, value)
