"""Resident memory of this process, on Linux."""

from pathlib import Path


def _status_mb(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def resident_mb() -> float:
    return _status_mb("VmRSS")


class PeakGrowth:
    """How far the resident set has risen, at its highest, since this object was made."""

    def __init__(self) -> None:
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the earlier high-water mark.
        self._start_mb = resident_mb()

    def mb(self) -> int:
        return round(_status_mb("VmHWM") - self._start_mb)
