"""Gives `Model.export` the formats "steppe" and "onnx", and clear errors for the others."""

import functools
from collections.abc import Mapping
from typing import Any

import steppe
from steppe import _tree
from steppe._export import FORMATS, format_of

# For each of Keras's other formats, a backend that can write it.
_BACKENDS = {
    "tf_saved_model": "tensorflow",
    "litert": "tensorflow",
    "openvino": "tensorflow",
    "xla_saved_model": "jax",
    "torch": "torch",
}


def amend(module: Any) -> None:
    export_elsewhere = module.Model.export

    @functools.wraps(export_elsewhere)
    def export(
        self: Any, filepath: Any, format: str | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        format = format or format_of(filepath) or "tf_saved_model"
        if format in FORMATS:
            return _export(self, filepath, format, *args, **kwargs)
        if format in _BACKENDS:
            raise ValueError(
                f'The steppe backend exports format="onnx" and format="steppe". For {format!r}, '
                'call `model.save("model.keras")`, and then with '
                f'KERAS_BACKEND={_BACKENDS[format]} `keras.saving.load_model("model.keras")'
                f'.export(path, format="{format}")`.'
            )
        return export_elsewhere(self, filepath, format, *args, **kwargs)

    module.Model.export = export


def _export(
    model: Any,
    filepath: Any,
    format: Any,
    verbose: bool | None = None,
    input_signature: Any = None,
    *,
    metadata: Mapping[str, str] | None = None,
    **options: Any,
) -> None:
    # Keras is still being imported when this module is.
    from keras.src.utils import io_utils

    from keras_steppe.src import host_layers
    from keras_steppe.src.operators import keras_promotion

    if host_layers.has_any(model):
        raise ValueError(
            "An export cannot hold layers that run with TensorFlow, such as TextVectorization and "
            'the lookups. Export the model that follows them, or use `model.save("model.keras")`.'
        )
    if not model.built:
        raise ValueError("The model has not been built. Call it once before `export`.")
    signature = signature_of(model) if input_signature is None else input_signature
    if not isinstance(signature, list | tuple):
        signature = [signature]
    for spec in _tree.flatten(signature)[0]:
        if getattr(spec, "shape", None) is None or getattr(spec, "dtype", None) is None:
            raise ValueError(f"Each entry of `input_signature` needs a shape and a dtype: {spec}")
        if format == "steppe" and None in tuple(spec.shape)[1:]:
            raise ValueError(
                f"Only the batch size may vary in an exported model, but an input has shape "
                f"{tuple(spec.shape)}. Give its other lengths in `input_signature`, as in "
                "`[keras.InputSpec(shape=(None, 128), dtype='int32')]`."
            )

    if format == "onnx":
        signature = _as_on_other_backends(signature)

    @keras_promotion()
    def infer(*inputs: Any) -> Any:
        return model(*inputs, training=False) if model._call_has_training_arg else model(*inputs)

    steppe.export(
        infer,
        filepath,
        *signature,
        format=format,
        output_names=_output_names(model),
        metadata=metadata,
        **options,
    )
    if verbose is None or verbose:
        io_utils.print_msg(f"Saved artifact at '{filepath}'.")


def _as_on_other_backends(signature: Any) -> Any:
    """As in Keras's ONNX export, a tensor means any batch size, and unnamed inputs get numbers."""
    leaves, structure = _tree.flatten(signature)
    has_keys = any(isinstance(each, dict) for each in signature)
    specs = [
        steppe.TensorSpec(
            (None, *x.shape[1:]) if isinstance(x, steppe.Tensor) and x.shape else x.shape,
            x.dtype,
            getattr(x, "name", None) or (None if has_keys else f"input_{i}"),
        )
        for i, x in enumerate(leaves)
    ]
    return _tree.unflatten(structure, specs)


def signature_of(model: Any) -> list[Any]:
    """The model's input specs. Keras's own function drops a fixed batch size, which may matter."""
    from keras.src.export.export_utils import get_input_signature

    functional = getattr(model, "_functional", None) or model
    inputs = getattr(functional, "_inputs_struct", None)
    if inputs is None:
        return list(get_input_signature(model))
    is_stateful = any(getattr(layer, "stateful", False) for layer in model._flatten_layers())
    if functional is not model and not is_stateful:
        # A Sequential model with no `Input` takes its first batch's size for a fixed one.
        leaves, structure = _tree.flatten(inputs)
        specs = [steppe.TensorSpec((None, *x.shape[1:]), x.dtype, x.name) for x in leaves]
        inputs = _tree.unflatten(structure, specs)
    if isinstance(inputs, dict):
        return [{key: _unnamed(x) for key, x in inputs.items()}]
    return [inputs]


def _unnamed(nest: Any) -> Any:
    """Drops the inputs' own names, so that a dict's keys name them."""
    leaves, structure = _tree.flatten(nest)
    return _tree.unflatten(structure, [steppe.TensorSpec(x.shape, x.dtype) for x in leaves])


def _output_names(model: Any) -> list[str] | None:
    """The layers' names for a flat list of several outputs, and else None for default names."""
    outputs = getattr(model, "_outputs_struct", None)
    names = list(getattr(model, "output_names", ()))
    is_flat = isinstance(outputs, list | tuple) and len(outputs) == len(set(names)) == len(names)
    return names if is_flat and len(names) > 1 else None
