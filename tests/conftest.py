"""Process-wide state that all tests rely on."""

import signal
import sys

import pytest

# A shell's background job starts with Ctrl-C ignored, and the tests that press it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Importing steppe.tf changes tensors and Keras everywhere: only its own tests see that."""
    if amendments := sys.modules.get("steppe.tf._amendments"):
        amendments.set_enabled(
            item.path.parent.name == "tf" or item.path.name.startswith("test_tf")
        )
