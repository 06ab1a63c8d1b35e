"""Locks that a forked child never finds held."""

import os
import threading

# The engine's fork hooks must be registered first. A fork takes the locks in reverse order, and a
# thread that holds one of these locks may still need the engine's.
import steppe._engine  # noqa: F401


def fork_safe_lock() -> "threading.RLock":
    """A lock that `fork` waits for. It is never freed, so use it only as a module's global."""
    lock = threading.RLock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock
