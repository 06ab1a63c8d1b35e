"""What the cases share. Only `loss_and_gradients` and `traced` depend on the backend."""

import keras
import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def uniform(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.05, 0.95, shape).astype(np.float32)


def integers(limit, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(limit, size=shape, dtype=np.int32)


def with_fixed_weights(model):
    """Backends draw different initial weights from one seed."""
    for i, weight in enumerate(model.trainable_weights):
        weight.assign(0.3 * normal(*weight.shape, seed=i))
    return model


def to_numpy(nested):
    return keras.tree.map_structure(keras.ops.convert_to_numpy, nested)


def loss_and_gradients(function, variables, inputs=()):
    """`function(*inputs)` gives a loss and other results. Gradients: variables', then inputs'."""
    if keras.backend.backend() == "jax":
        import jax

        def pure(values):
            with keras.StatelessScope(list(zip(variables, values, strict=False))):
                return function(*values[len(variables) :])

        values = [v.value for v in variables] + list(inputs)
        results, gradients = jax.jit(jax.value_and_grad(pure, has_aux=True))(values)
    else:
        import steppe

        inputs = [keras.ops.convert_to_tensor(x) for x in inputs]
        with steppe.GradientTape() as tape:
            tape.watch(inputs)
            results = function(*inputs)
        gradients = tape.gradient(results[0], [*variables, *inputs])
    return to_numpy({"loss": results[0], "results": results[1], "gradients": gradients})


def results_and_gradients(function, inputs, variables=()):
    """Differentiates a fixed random mixture of all of `function`'s results."""

    def mixed(*arguments):
        results = function(*arguments)
        terms = [keras.ops.sum(y * uniform(*y.shape)) for y in keras.tree.flatten(results)]
        return sum(terms), results

    found = loss_and_gradients(mixed, variables, inputs)
    return {"results": found["results"], "gradients": found["gradients"]}


def classes_of(module, base):
    """Found, not listed, so that one which a new Keras adds is tested too."""
    return {
        kind.__name__: kind
        for kind in vars(module).values()
        if isinstance(kind, type) and issubclass(kind, base) and kind is not base
    }


def traced(function):
    """JAX compiles one program much sooner than it compiles each op alone."""
    if keras.backend.backend() != "jax":
        import steppe

        return steppe.function(function)
    import jax

    def pure(*arguments):
        with keras.StatelessScope():
            return function(*arguments)

    return jax.jit(pure)
