"""A pytest plug-in that gives Keras's own tests what its repository would, on any backend."""

import importlib.util
import socket
import sys
import types

import pytest

_TRAINER_TESTS = "keras.src.trainers.trainer_test"


def _backend():
    import keras

    return keras.backend.backend()


def _skip_if_backend(name, reason):
    return pytest.mark.skipif(_backend() == name, reason=reason)


def _refuse_network(event, arguments):
    looks_up = event in ("socket.getaddrinfo", "socket.gethostbyname")
    sends = event in ("socket.connect", "socket.sendto") and arguments[0].family != socket.AF_UNIX
    if looks_up or sends:
        raise ConnectionRefusedError("Keras's tests may not use the network.")


def pytest_configure(config):
    sys.addaudithook(_refuse_network)
    config.addinivalue_line("markers", "requires_trainable_backend: needs `fit`")
    config.addinivalue_line("markers", "multi_device: needs several devices")
    # Some tests import this from a file at the repository's root, which is not shipped.
    conftest = sys.modules["conftest"] = types.ModuleType("conftest")
    conftest.skip_if_backend = _skip_if_backend


def pytest_pycollect_makemodule(module_path):
    if module_path.parts[-2:] == ("trainers", "trainer_test.py") and _backend() == "steppe":
        _import_trainer_tests(module_path)


def _import_trainer_tests(path):
    """The file picks a Trainer class by the backend's name, as Keras 3.15 itself does."""
    from _steppe_keras_hook import _amended

    if _TRAINER_TESTS not in sys.modules:
        branch = "from keras_steppe.src.trainer import Trainer"
        spec = _amended(_TRAINER_TESTS, [str(path.parent)], last_branch=branch)
        module = sys.modules[_TRAINER_TESTS] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("multi_device"):
            item.add_marker(pytest.mark.skip(reason="needs several devices"))
