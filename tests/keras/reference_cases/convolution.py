"""Convolution and pooling layers. A case holds several, so that JAX compiles them together."""

from functools import partial

import numpy as np
from keras import layers

from .common import normal, results_and_gradients, with_fixed_weights

LINE, IMAGE, VOLUME = (2, 9, 4), (2, 7, 6, 4), (2, 4, 5, 4, 4)
FIRST = {"data_format": "channels_first"}


def differentiate(shape, variants, ties):
    made = [make() for make in variants]
    for layer in made:
        layer.build(shape)
        with_fixed_weights(layer)
    x = np.round(normal(*shape)) if ties else normal(*shape)
    return results_and_gradients(
        lambda *copies: [layer(copy) for layer, copy in zip(made, copies, strict=True)],
        [x] * len(made),
        [variable for layer in made for variable in layer.trainable_variables],
    )


def case(shape, *variants, ties=False):
    return partial(differentiate, shape, variants, ties)


CASES = {
    "conv_1d": case(
        LINE,
        partial(layers.Conv1D, 3, 3, padding="causal", dilation_rate=2),
        partial(layers.Conv1D, 1, 4, 2, "same"),
        partial(layers.Conv1D, 5, 1, **FIRST),
    ),
    "conv_2d": case(
        IMAGE,
        partial(layers.Conv2D, 5, 3, activation="relu"),
        partial(layers.Conv2D, 3, (2, 3), (3, 2), "same", **FIRST),
        partial(layers.Conv2D, 3, 2, padding="same", dilation_rate=(3, 2)),
        partial(layers.Conv2D, 6, 3, 2, "same", groups=2),
        partial(layers.Conv2D, 2, 1, 2),
    ),
    "conv_3d": case(
        VOLUME,
        partial(layers.Conv3D, 3, (2, 3, 2), (1, 2, 1), "same"),
        partial(layers.Conv3D, 4, 2, groups=2, dilation_rate=(2, 1, 1), **FIRST),
    ),
    "depthwise_and_separable_1d": case(
        LINE,
        partial(layers.DepthwiseConv1D, 3, 2, "same", depth_multiplier=3),
        partial(layers.SeparableConv1D, 3, 2, dilation_rate=2, **FIRST),
    ),
    "depthwise_and_separable_2d": case(
        IMAGE,
        partial(layers.DepthwiseConv2D, 3, padding="same", dilation_rate=(2, 1)),
        partial(layers.DepthwiseConv2D, (2, 3), 2, depth_multiplier=2, **FIRST),
        partial(layers.SeparableConv2D, 5, 3, 2, "same", depth_multiplier=2),
    ),
    "transposed_1d": case(
        LINE,
        partial(layers.Conv1DTranspose, 2, 2, 3),
        partial(layers.Conv1DTranspose, 2, 2, 3, "same"),
        partial(layers.Conv1DTranspose, 2, 3, 2, output_padding=1),
        partial(layers.Conv1DTranspose, 2, 3, padding="same", dilation_rate=2, **FIRST),
    ),
    "transposed_2d": case(
        IMAGE,
        partial(layers.Conv2DTranspose, 3, (3, 4), 2, "same"),
        partial(layers.Conv2DTranspose, 1, (3, 4), 3, "same", output_padding=(2, 1)),
    ),
    "transposed_3d": case(VOLUME, partial(layers.Conv3DTranspose, 2, 2, (2, 1, 2), **FIRST)),
    "pooling_1d": case(
        LINE,
        partial(layers.MaxPooling1D, 3, 1, "same"),
        partial(layers.AveragePooling1D, 4, 3, "same"),
        partial(layers.AdaptiveMaxPooling1D, 5),
        partial(layers.AdaptiveAveragePooling1D, 3, **FIRST),
        ties=True,
    ),
    "pooling_2d": case(
        IMAGE,
        layers.MaxPooling2D,
        partial(layers.MaxPooling2D, 3, 2, "same", **FIRST),
        partial(layers.AveragePooling2D, (2, 3)),
        partial(layers.AveragePooling2D, 3, 2, "same", **FIRST),
        partial(layers.AdaptiveMaxPooling2D, (3, 4)),
        partial(layers.AdaptiveAveragePooling2D, (4, 2)),
        ties=True,
    ),
    "pooling_3d": case(
        VOLUME,
        partial(layers.MaxPooling3D, 2, (1, 2, 3), "same"),
        partial(layers.AveragePooling3D, 3, 2, "same"),
        ties=True,
    ),
    "conv_lstm": case((2, 3, 5, 2), partial(layers.ConvLSTM1D, 2, 3, padding="same")),
}
