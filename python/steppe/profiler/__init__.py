"""Where a run's time and memory went, and what changed between two runs."""

from steppe.profiler._diff import Diff, diff
from steppe.profiler._format import ProfileFileError
from steppe.profiler._profile import Finding, Profile, load
from steppe.profiler._programs import Change
from steppe.profiler._session import Profiling, profile, span

__all__ = [
    "Change",
    "Diff",
    "Finding",
    "Profile",
    "ProfileFileError",
    "Profiling",
    "diff",
    "load",
    "profile",
    "span",
]
