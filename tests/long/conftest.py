"""Checks that take minutes or many gigabytes: make long-check"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest

os.environ["KERAS_BACKEND"] = "steppe"


@pytest.fixture
def in_own_process():
    """Calls a function in a fork, whose memory is its own and ends with it."""

    def call(function, *arguments):
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            return pool.submit(function, *arguments).result()

    return call
