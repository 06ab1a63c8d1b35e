"""Runs tiny keras-hub tasks on the chosen backend: python hub_tasks.py RESULTS.npz

It hides TensorFlow, which none of this may need.
"""

# ruff: noqa: E402
import sys
import warnings

sys.modules.update(tensorflow=None)

import keras
import numpy as np
from hub_models import WORDS, fix_weights, texts, tiny

LENGTHS = 7, 3, 5, 2, 7, 6, 4, 7
SEGMENTS = {"segment_ids": np.arange(56, dtype="int32").reshape(8, 7) % 2}
LABELS = np.arange(8) % 2
NEXT_WORDS = np.arange(56).reshape(8, 7) % WORDS


def trained(model, x, y):
    outputs = model.predict(x, verbose=0)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer=keras.optimizers.SGD(0.05), loss=loss)
    history = model.fit(x, y, epochs=6, shuffle=False, verbose=0).history
    return {"outputs": outputs, "loss": history["loss"]}


def generated(model, sampler, inputs):
    model.compile(sampler=sampler)
    found = model.generate(inputs, stop_token_ids=(3, 11))
    return {f"{type(model.sampler).__name__} {key}": value for key, value in found.items()}


def text_classifier():
    model = tiny("AlbertTextClassifier", num_classes=2, dropout=0.0)
    return trained(model, texts(*LENGTHS, total=7) | SEGMENTS, LABELS)


def masked_lm():
    positions = {"mask_positions": np.int32([[0, 1]] * 8)}
    x = texts(*LENGTHS, total=7) | SEGMENTS | positions
    return trained(tiny("BertMaskedLM"), x, NEXT_WORDS[:, :2])


def causal_lm():
    model, found = tiny("LlamaCausalLM"), {}
    for sampler in ("greedy", "beam", "contrastive"):
        found |= generated(model, sampler, texts(40, 66, total=150))
    return found | trained(model, texts(*LENGTHS, total=7), NEXT_WORDS)


def sequence_to_sequence():
    model = tiny("BartSeq2SeqLM")
    source = texts(*LENGTHS, total=7, prefix="encoder_")
    found = generated(model, "greedy", source | texts(*[1] * 8, total=12, prefix="decoder_"))
    return found | trained(model, source | texts(*LENGTHS, total=7, prefix="decoder_"), NEXT_WORDS)


def image_classifier():
    sizes = {"image_shape": (8, 8, 3), "patch_size": 4, "mlp_dim": 24}
    images = np.random.default_rng(0).random((8, 8, 8, 3), "float32")
    return trained(tiny("ViTImageClassifier", sizes, num_classes=2), images, LABELS)


def with_lora(mode):
    model = tiny("GPT2CausalLM")
    if mode:
        with warnings.catch_warnings(action="ignore"):  # Of layers that have nothing to quantise.
            model.quantize(mode, filters=lambda layer: layer.name != "token_embedding")
    model.backbone.enable_lora(2)
    fix_weights(model.trainable_weights)
    return trained(model, texts(*LENGTHS, total=7), NEXT_WORDS)


TASKS = {
    "text_classifier": text_classifier,
    "masked_lm": masked_lm,
    "causal_lm": causal_lm,
    "sequence_to_sequence": sequence_to_sequence,
    "image_classifier": image_classifier,
    "lora": lambda: with_lora(None),
    "int8_lora": lambda: with_lora("int8"),
    "int4_lora": lambda: with_lora("int4"),
}

if __name__ == "__main__":
    found = {f"{name}: {key}": x for name, task in TASKS.items() for key, x in task().items()}
    np.savez(sys.argv[1], **found)
