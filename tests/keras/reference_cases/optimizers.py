"""Every optimizer, schedule, regulariser and constraint that Keras has."""

from functools import partial

import keras
import numpy as np
from keras import constraints, optimizers, regularizers
from keras.optimizers import schedules

from .common import classes_of, normal, results_and_gradients, to_numpy, with_fixed_weights


def train(make):
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(4, name="head")])
    with_fixed_weights(model).compile(make(), "mse")
    model.fit(normal(48, 5), normal(48, 4), 8, shuffle=False, verbose=0)
    return model.get_weights()


def multi_optimizer():
    choice = optimizers.OptimizerMap(optimizers.SGD(0.05), {".*bias": optimizers.Adam(0.05)})
    return optimizers.MultiOptimizer(choice)


def loss_scaled(**options):
    return optimizers.LossScaleOptimizer(optimizers.Adam(0.05), **options)


def with_every_option():
    return optimizers.AdamW(
        schedules.CosineDecay(0.05, 8),
        weight_decay=0.1,
        global_clipnorm=0.5,
        gradient_accumulation_steps=2,
        use_ema=True,
        ema_momentum=0.5,
        ema_overwrite_frequency=2,
    )


def overflow():
    """The third step's loss is finite, but not its scaled gradients."""
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(4)])
    with_fixed_weights(model).compile(loss_scaled(dynamic_growth_steps=3), "mse")
    x = normal(48, 5)
    x[16:24] *= 1e18
    model.fit(x, normal(48, 4), 8, shuffle=False, verbose=0)
    return model.get_weights(), to_numpy(list(model.optimizer.variables))


NEED_AN_OPTIMIZER = {
    "LossScaleOptimizer": partial(loss_scaled, dynamic_growth_steps=2),
    "MultiOptimizer": multi_optimizer,
}
OPTIMIZERS = {
    name: NEED_AN_OPTIMIZER.get(name, partial(kind, learning_rate=0.05))
    for name, kind in classes_of(optimizers, optimizers.Optimizer).items()
} | {
    "amsgrad": partial(optimizers.Adam, 0.05, amsgrad=True, weight_decay=0.1),
    "nesterov": partial(optimizers.SGD, 0.05, momentum=0.9, nesterov=True, clipvalue=0.1),
    "centered": partial(optimizers.RMSprop, 0.05, momentum=0.5, centered=True, clipnorm=0.1),
    "global_clipnorm": partial(optimizers.SGD, 0.05, global_clipnorm=0.1),
    "accumulation": partial(optimizers.Adam, 0.05, gradient_accumulation_steps=2),
    "ema": partial(optimizers.SGD, 0.05, use_ema=True, ema_momentum=0.5, ema_overwrite_frequency=4),
    "scheduled": lambda: optimizers.SGD(schedules.ExponentialDecay(0.1, 2, 0.5)),
    "every_option": with_every_option,
    "every_option_loss_scaled": lambda: optimizers.LossScaleOptimizer(
        with_every_option(), dynamic_growth_steps=2
    ),
}

SCHEDULE_ARGUMENTS = {
    "CosineDecay": (0.1, 8, 0.1, "warm", 0.5, 3),
    "CosineDecayRestarts": (0.1, 3),
    "ExponentialDecay": (0.1, 3, 0.5, True),
    "InverseTimeDecay": (0.1, 3, 0.5),
    "PiecewiseConstantDecay": ([2, 6], [0.3, 0.2, 0.1]),
    "PolynomialDecay": (0.1, 4, 0.01, 2.0, True),
}


def rates(name):
    schedule = getattr(schedules, name)(*SCHEDULE_ARGUMENTS[name])
    return np.array([to_numpy(schedule(keras.ops.array(step))) for step in (0, 1, 2, 5, 7, 12)])


def on_a_kernel(kind):
    return results_and_gradients(kind(), [normal(5, 4)])


KERNEL_FUNCTIONS = (
    classes_of(regularizers, regularizers.Regularizer)
    | classes_of(constraints, constraints.Constraint)
    | {"L1L2": partial(regularizers.L1L2, 0.1, 0.2)}
)

CASES = (
    {name: partial(train, make) for name, make in OPTIMIZERS.items()}
    | {"overflow": overflow}
    | {name: partial(rates, name) for name in classes_of(schedules, schedules.LearningRateSchedule)}
    | {name: partial(on_a_kernel, kind) for name, kind in KERNEL_FUNCTIONS.items()}
)
