"""Lets steppe into those of Keras's tests that know only certain backends by name.

The files are changed as they are imported, in memory. No assertion is touched.
"""

import ast
import importlib.util
import sys

# These tests run only on the backends that they name. steppe takes the branch for JAX.
_TAKE_JAX_BRANCH = {
    "backend/tests/device_scope_test.py": ["test_invalid_jax_device"],
    "layers/attention/grouped_query_attention_test.py": ["test_basics_with_flash_attention"],
    "layers/attention/multi_head_attention_test.py": ["test_basics_with_flash_attention"],
    "ops/core_test.py": ["test_custom_gradient"],
    "ops/numpy_test.py": ["test_divide_no_nan_gradients"],
    "trainers/data_adapters/data_adapter_utils_test.py": [
        "test_class_weight_to_sample_weights_jax_specific"
    ],
    # `__getitem__` looks up the name of the CPU.
    "trainers/trainer_test.py": ["__getitem__", "test_jit_fit_with_out_shardings_logic"],
}
# In these, that branch needs only a `grad` and arrays, and gets steppe's in place of JAX's.
_DIFFERENTIATE = {"test_custom_gradient", "test_divide_no_nan_gradients"}

FILES = frozenset(_TAKE_JAX_BRANCH)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, functions):
        self._functions = functions
        self._inside = None

    def visit_FunctionDef(self, node):
        outer = self._inside
        self._inside = node.name if node.name in self._functions else outer
        self.generic_visit(node)
        self._inside = outer
        return node

    def visit_Call(self, node):
        if self._inside and ast.unparse(node) == "backend.backend()":
            return ast.copy_location(ast.Constant("jax"), node)
        return self.generic_visit(node)

    def visit_alias(self, node):
        if self._inside in _DIFFERENTIATE and node.name in ("jax", "jax.numpy"):
            node.name, node.asname = node.name.replace("jax", "steppe"), node.asname or node.name
        return node

    def visit_Raise(self, node):
        """One file ends its choice of a Trainer class with this."""
        if ast.unparse(node).startswith("raise ImportError(f'Invalid backend"):
            own = ast.parse("from keras_steppe.src.trainer import Trainer").body[0]
            return ast.increment_lineno(own, node.lineno - 1)
        return node


def import_tests(file, path):
    name = "keras.src." + file.removesuffix(".py").replace("/", ".")
    if name in sys.modules:
        return
    tree = _Rewriter(_TAKE_JAX_BRANCH[file]).visit(ast.parse(path.read_bytes()))
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(tree, path, "exec"), vars(module))
