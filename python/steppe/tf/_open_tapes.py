"""The tapes of steppe.tf that this thread has open."""

import threading
from typing import Any


class _OpenTapes(threading.local):
    count = 0
    # For `tf.gradients`: the innermost `tf.function`'s `Taping`, and the innermost implicit tape.
    taping: Any = None
    implicit: Any = None
    # A function that is being saved reads plain tensors in place of its variables.
    is_saving = False


OPEN_TAPES = _OpenTapes()
