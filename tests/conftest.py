"""Importing steppe.tf changes tensors and Keras for the whole process: only its tests see that."""

import sys

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if amendments := sys.modules.get("steppe.tf._amendments"):
        amendments.set_enabled(
            item.path.parent.name == "tf" or item.path.name.startswith("test_tf")
        )
