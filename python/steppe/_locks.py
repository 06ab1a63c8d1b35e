"""Locks that a forked child never finds held."""

import os
import threading

# Its hooks must come first: a fork takes the locks in the reverse order, and a thread that holds
# one of these may still need the engine's.
import steppe._engine  # noqa: F401


def fork_safe_lock() -> "threading.RLock":
    """For a module's global. A fork waits for the thread that holds it."""
    lock = threading.RLock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock
