"""A pytest plug-in that gives Keras's own tests what its repository would, on any backend."""

import socket
import sys
import types

import backend_names
import pytest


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


def pytest_pycollect_makemodule(module_path, parent):
    file = module_path.relative_to(parent.config.rootpath).as_posix()
    if file in backend_names.FILES and _backend() == "steppe":
        backend_names.import_tests(file, module_path)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("multi_device"):
            item.add_marker(pytest.mark.skip(reason="needs several devices"))
