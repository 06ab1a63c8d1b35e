"""Stands in for the Keras ops that the backend lacks."""

from collections.abc import Callable
from typing import Any, NoReturn

# For these, Keras 3.16 has a fallback, which it uses only if `hasattr` says that the backend has
# none. Any other op must exist even if it cannot be called: Keras looks many up on import.
_HAVE_FALLBACKS = """
    allclose angle argpartition array_split blackman cbrt copysign corrcoef correlate cov deg2rad
    diagflat dsplit dstack empty_like fabs fliplr flipud float_power fmax fmin fmod gcd geomspace
    hamming hanning histogram hsplit layer_normalization lgamma nanargmax nanargmin nancumprod
    nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar
    rad2deg rms_normalization vsplit
"""


class _AbsentOpError(NotImplementedError, AttributeError):
    """Makes `hasattr` false, and is the usual error where Keras does not ask first."""


def missing_ops(group: str) -> Callable[[str], Callable[..., NoReturn]]:
    """A module's `__getattr__`."""
    absent = frozenset(_HAVE_FALLBACKS.split())

    def look_up(name: str) -> Callable[..., NoReturn]:
        message = f"The steppe backend does not implement `{group}.{name}`."
        if name in absent or name.startswith("_"):
            raise _AbsentOpError(message)

        def refuse(*args: Any, **kwargs: Any) -> NoReturn:
            raise NotImplementedError(message)

        return refuse

    return look_up
