"""Calls of every public op on empty tensors and scalars, made from the ops' signatures."""

import ast
import itertools

import numpy as np

import steppe
import steppe.numpy as xp

MODULES = {
    "xp": (xp, np),
    "linalg": (xp.linalg, np.linalg),
    "fft": (xp.fft, None),
    "nn": (steppe.nn, None),
    "image": (steppe.image, None),
    "random": (steppe.random, None),
    "logp": (steppe.mcmc.logp, None),
}
SHAPES = [(), (0,), (1,), (0, 0), (0, 3), (3, 0), (2, 2), (2, 0, 3), (0, 2, 2)]
IMAGE_SHAPES = [(0, 2, 2, 3), (2, 0, 2, 3), (2, 2, 2, 0), (2, 2, 3, 3)]
# What the first element is. With an integer, so are all the others.
FILLS = [None, np.nan, np.inf, -np.inf, 0]
_INDEX_NAMES = {"indices", "segment_ids", "target_length", "output_length", "sequence_lengths"}
_DEFAULTS_TO_VARY = {"axis": [0, -1], "shape": [(), (0,)]}


def _integers(like, *shape):
    return np.ones((len(like), *shape), "int32")


# For ops whose operands have different shapes. `batch(*shape)` puts an axis of rows in front.
_BY_HAND = {
    "xp.einsum": lambda batch: (("ij,ik->jk", batch(2), batch(3)), {}),
    "xp.slice": lambda batch: ((batch(3), (0, 3), (len(batch()), 0)), {}),
    "xp.slice_update": lambda batch: ((batch(3), (0, 1), batch(2)), {}),
    "nn.ctc_loss": lambda batch: (
        (_integers(batch(), 1), batch(3, 2), _integers(batch()), _integers(batch())),
        {},
    ),
    "nn.fold": lambda batch: ((batch(4, 4), 3, 2), {}),
    "nn.separable_conv": lambda batch: ((batch(3, 2), np.ones((2, 2, 1)), np.ones((1, 2, 3))), {}),
    "image.affine_transform": lambda batch: ((batch(3, 3, 1), batch(8)), {}),
    "image.homography": lambda batch: ((batch(4, 2) ** 3, batch(4, 2) ** 2), {}),
    "image.perspective_transform": lambda batch: (
        (batch(3, 3, 1), batch(4, 2) ** 3, batch(4, 2) ** 2),
        {},
    ),
    "image.resize": lambda batch: ((batch(2, 2, 1), (3, 1)), {}),
    "logp.categorical": lambda batch: ((_integers(batch()),), {"logits": batch(3)}),
    "logp.mixture": lambda batch: ((batch(3),), {"logits": batch(3)}),
    "logp.bernoulli": lambda batch: ((_integers(batch()),), {"logits": batch()}),
    "logp.binomial": lambda batch: ((_integers(batch()), 3), {"logits": batch()}),
    "logp.negative_binomial": lambda batch: ((_integers(batch()), 2.0), {"mean": batch()}),
    "logp.multivariate_normal": lambda batch: ((batch(2),), {"covariance": np.eye(2)}),
    "logp.poisson": lambda batch: ((_integers(batch()),), {"rate": batch()}),
}


def all_ops():
    """Names such as `xp.sum`."""
    return [
        f"{prefix}.{name}"
        for prefix, (module, _) in MODULES.items()
        for name, op in sorted(vars(module).items())
        if hasattr(op, "__nb_signature__")
    ]


def op_and_namesake(name):
    prefix, _, last = name.partition(".")
    ours, numpys = MODULES[prefix]
    return getattr(ours, last), getattr(numpys, last, None)


def calls_of(name):
    """Yields (arguments, keywords). The NumPy arrays among them stand for tensors."""
    if name in _BY_HAND:
        for rows, fill in [(0, None), *((2, fill) for fill in FILLS[:-1])]:
            yield _BY_HAND[name](lambda *shape, n=rows, fill=fill: _array((n, *shape), fill))
    signature = op_and_namesake(name)[0].__nb_signature__[0][0]
    # nanobind leaves a backslash and a number in the place of each default.
    header = ast.parse(signature.replace("\\", "").replace("==", "=") + ": ...").body[0].args
    parameters = header.posonlyargs + header.args
    required = parameters[: len(parameters) - len(header.defaults)]
    optional = [p.arg for p in parameters[len(required) :] if p.arg in _DEFAULTS_TO_VARY]
    options = [{}, *({key: value} for key in optional for value in _DEFAULTS_TO_VARY[key])]
    takes_images = name.startswith(("nn", "image"))
    for shape, fill in itertools.product(SHAPES + IMAGE_SHAPES * takes_images, FILLS):
        if fill in (None, 0) or 0 not in shape:
            choices = [_choices(p.arg, ast.unparse(p.annotation), shape, fill) for p in required]
            yield from itertools.product(itertools.product(*choices), options)


def _array(shape, fill):
    if fill == 0:
        return np.zeros(shape, "int64")
    x = np.linspace(0.3, 0.9, int(np.prod(shape))).reshape(shape)
    if fill is not None:
        x.flat[0] = fill
    return x


def _choices(name, annotation, shape, fill):
    x = _array(shape, fill)
    if name == "key" and annotation.endswith("TensorLike"):
        return [np.array([1, 2], "uint32"), x]
    if name in _INDEX_NAMES:
        return [np.zeros(shape, "int32"), np.zeros(0, "int32")]
    if "Iterable" in annotation:
        return [[x, x], []]
    if annotation.endswith("TensorLike"):
        return [x, x.T] if x.shape != x.T.shape else [x]
    if "DType" in annotation:
        return ["float32", "int64"]
    if "Integers" in annotation:
        return [0, 1, (), shape]
    if annotation == "object":
        return [0, 1, x, (x, x)]
    return {"int": [0, 1, -1], "float": [0.0, np.nan], "str": ["->"]}[annotation]
