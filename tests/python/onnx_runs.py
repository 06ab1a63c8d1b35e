"""Checks an ONNX file, and runs it in ONNX Runtime."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime

from steppe import _tree


class OnnxFile:
    def __init__(self, path):
        onnx.checker.check_model(path, full_check=True)
        self.model = onnx.load(path)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(path, options)
        self.inputs = {x.name: x.shape for x in self.session.get_inputs()}
        self.outputs = [x.name for x in self.session.get_outputs()]
        self.ops = Counter(_ops_in(self.model.graph))

    def __call__(self, *arguments):
        arrays = map(np.asarray, _tree.flatten(arguments)[0])
        return self.session.run(None, dict(zip(self.inputs, arrays, strict=True)))

    def assert_matches(self, fn, *arguments, tolerance=1e-4):
        wanted = [np.asarray(x) for x in _tree.flatten(fn(*arguments))[0]]
        for found, expected in zip(self(*arguments), wanted, strict=True):
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)
            else:
                np.testing.assert_array_equal(found, expected, strict=True)


def _ops_in(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from _ops_in(attribute.g)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")
