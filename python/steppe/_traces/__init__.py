"""The trace cache, which `function`, `tf.function` and Keras's steps share.

docs/traces.md gives the rules that users see. A call goes through these modules:

- `cache` looks for a trace whose guards pass, and otherwise decides whether to make one.
- `recording` makes one trace. `observation` watches its Python code run, with the help of
  `bytecode`, `snapshots` and `origins`.
- `guard_builder` then makes guards on all that the code may have read, and `changes` decides which
  of its writes a replay can repeat. `template` rebuilds the results.
- `numbers` lets one trace serve many values of a Python number, and `sizes` and `lengths` let it
  serve many shapes.
- `shortcuts`, `speculation`, `strictness` and `padding` make the automatic replays of code that
  nobody asked to trace.

The terms that they share:

- The *kind* of a call is its cache key: its nesting, shapes, dtypes and constant arguments.
- A *guard* tests that one Python value is still what the traced code saw. The guards of a trace
  form a tree. It starts at the *roots*, which are the function and the objects among its arguments,
  and a *holder* is an inner node: an object or container out of which other guards take their
  values.
- A *label* is a name by which code reaches a value. See `bytecode`.
- A *store* is a plain assignment to Python state, which a replay repeats. An *effect* is any other
  change, which only running the Python code can repeat.
- A *stand-in* takes the place of a Python number while tracing, and notes how the code uses it.
- *Set-up* is work that only the first call does, such as making variables. It runs in an
  `init_scope`, outside the trace.
"""
