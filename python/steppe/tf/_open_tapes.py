"""How many of steppe.tf's tapes this thread has open."""

import threading


class _OpenTapes(threading.local):
    count = 0


OPEN_TAPES = _OpenTapes()
