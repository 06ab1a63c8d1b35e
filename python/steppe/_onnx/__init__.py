"""Writes a traced function as an ONNX model. docs/export.md tells what it covers.

The engine's shapes are static, and an ONNX model's need not be. So `trials` traces the function at
many input sizes, and `alignment` joins the `graph`s of those traces into one. Each length that
varies becomes a `sizes.Size`, for which `sizes.Formulas` fits a formula of the inputs' sizes.
`translation` turns the joined graph into ONNX `values`, and `model` writes them.

A *rule* (`arranging`, `control`, `elementwise`, `reducing`, `special`, `windows`) translates one
primitive. A *fusion* (`fused_*`) finds a subgraph that is one ONNX operator, and returns None if it
does not match. Both get the `builder.Builder` as `g`.
"""
