"""Writes a traced function as an ONNX model. docs/export.md tells what it covers.

`trials` traces the function at many sizes, `alignment` joins those `graph`s into one whose lengths
are `sizes`, `translation` turns that into a `builder`'s values, and `model` writes them.
"""
