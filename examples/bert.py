"""Fine-tunes a pretrained BERT to tell praise from complaint, on any Keras backend.

    pip install 'steppe[bert]'
    python examples/bert.py [--model NAME_OR_FOLDER]

The reviews are made from templates. Those held out use adjectives that training never shows, so
only pretraining can tell the model what they mean.
"""

import argparse
import itertools
import json
import os
import re
from pathlib import Path
from typing import Any

os.environ.setdefault("KERAS_BACKEND", "steppe")

import keras
import numpy as np
from huggingface_hub import snapshot_download
from keras import layers, ops
from safetensors.numpy import load_file

DEFAULT_MODEL = "google-bert/bert-base-uncased"
FILES = ["config.json", "model.safetensors", "vocab.txt"]

TEMPLATES = [
    "The {thing} was {adjective}.",
    "We went on Friday, and all of us found the {thing} {adjective}.",
    "Honestly, I have rarely known the {thing} to be so {adjective}.",
]
THINGS = ["film", "soup", "hotel", "concert", "service", "novel"]
# For each label: complaints are 0, and praise is 1.
TRAINING_ADJECTIVES = [
    ["bad", "awful", "boring", "poor", "disappointing", "horrible", "weak", "annoying"],
    ["good", "great", "lovely", "excellent", "enjoyable", "amazing", "charming", "perfect"],
]
HELD_OUT_ADJECTIVES = [
    ["terrible", "dull", "dreadful", "unpleasant"],
    ["wonderful", "superb", "delightful", "brilliant"],
]

Inputs = dict[str, np.ndarray]


def checkpoint_folder(name: str) -> Path:
    """`name` is a folder, or a model on the Hugging Face Hub."""
    folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=FILES))
    if missing := [file for file in FILES if not (folder / file).exists()]:
        raise FileNotFoundError(f"{name} has no {', '.join(missing)}")
    return folder


class Checkpoint:
    """Makes Keras layers that hold a checkpoint's weights, each applied to its input."""

    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        if (self.config.get("model_type"), self.config.get("hidden_act")) != ("bert", "gelu"):
            raise ValueError(f"{folder} does not hold a BERT with the GELU activation")
        # Older files call a normalisation's weight and bias gamma and beta.
        self._arrays = {
            name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): array
            for name, array in load_file(folder / "model.safetensors").items()
        }

    def embedding(self, name: str, ids: Any) -> Any:
        table = self._arrays[f"embeddings.{name}_embeddings.weight"]
        return self._apply(layers.Embedding(*table.shape), [table], ids)

    def dense(self, name: str, x: Any, activation: str | None = None) -> Any:
        kernel, bias = self._linear(f"{name}.dense")
        return self._apply(layers.Dense(len(bias), activation), [kernel, bias], x)

    def normalization(self, name: str, x: Any) -> Any:
        weights = [self._arrays[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias")]
        layer = layers.LayerNormalization(epsilon=self.config.get("layer_norm_eps", 1e-12))
        return self._apply(layer, weights, x)

    def attention(self, name: str, x: Any, mask: Any, dropout: float) -> Any:
        heads = self.config["num_attention_heads"]
        layer = layers.MultiHeadAttention(heads, x.shape[-1] // heads, dropout=dropout)
        parts = ["self.query", "self.key", "self.value", "output.dense"]
        weights = [array for part in parts for array in self._linear(f"{name}.{part}")]
        return self._apply(layer, weights, x, x, attention_mask=mask)

    def _linear(self, name: str) -> list[np.ndarray]:
        """The file's kernels are (outputs, inputs)."""
        return [self._arrays[f"{name}.weight"].T, self._arrays[f"{name}.bias"]]

    @staticmethod
    def _apply(layer: keras.Layer, weights: list[np.ndarray], *inputs: Any, **options: Any) -> Any:
        output = layer(*inputs, **options)
        layer.set_weights([a.reshape(w.shape) for a, w in zip(weights, layer.weights, strict=True)])
        return output


def load_encoder(folder: Path, length: int, dropout: float) -> keras.Model:
    """Gives the hidden states after the embeddings and after each block, and the pooled one."""
    bert = Checkpoint(folder)
    names = ["word", "position", "token_type", "present"]
    inputs = {name: keras.Input((length,), dtype="int32", name=name) for name in names}
    mask = ops.expand_dims(ops.cast(inputs["present"], "bool"), 1)
    h = layers.Add()([bert.embedding(name, inputs[name]) for name in names[:3]])
    h = layers.Dropout(dropout)(bert.normalization("embeddings", h))
    hidden = [h]
    for i in range(bert.config["num_hidden_layers"]):
        block = f"encoder.layer.{i}"
        attended = bert.attention(f"{block}.attention", h, mask, dropout)
        h = bert.normalization(f"{block}.attention.output", h + layers.Dropout(dropout)(attended))
        update = bert.dense(f"{block}.output", bert.dense(f"{block}.intermediate", h, "gelu"))
        h = bert.normalization(f"{block}.output", h + layers.Dropout(dropout)(update))
        hidden.append(h)
    return keras.Model(inputs, {"hidden": hidden, "pooled": bert.dense("pooler", h[:, 0], "tanh")})


def classifier(encoder: keras.Model) -> keras.Model:
    # A head of zeros gives the same start on every backend, whatever its random numbers.
    logits = layers.Dense(2, kernel_initializer="zeros")(encoder.output["pooled"])
    model = keras.Model(encoder.input, logits)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.AdamW(3e-5, weight_decay=0.01), loss, metrics=["accuracy"])
    return model


def reviews(adjectives: list[list[str]], count: int) -> tuple[list[str], np.ndarray]:
    every = [
        (template.format(thing=thing, adjective=adjective), label)
        for label, words in enumerate(adjectives)
        for template, thing, adjective in itertools.product(TEMPLATES, THINGS, words)
    ]
    chosen = [every[i] for i in np.random.default_rng(0).permutation(len(every))[:count]]
    return [text for text, _ in chosen], np.array([label for _, label in chosen], "int32")


def word_pieces(word: str, vocabulary: dict[str, int]) -> list[int]:
    """Takes the longest known piece each time. All but the first are listed with "##" in front."""
    ids: list[int] = []
    while word:
        mark = "##" if ids else ""
        size = next((n for n in range(len(word), 0, -1) if mark + word[:n] in vocabulary), 0)
        if size == 0:
            return [vocabulary["[UNK]"]]
        ids.append(vocabulary[mark + word[:size]])
        word = word[size:]
    return ids


def tokenize(folder: Path, texts: list[str], length: int) -> Inputs:
    """BERT's tokens, for ASCII text."""
    lines = (folder / "vocab.txt").read_text(encoding="utf-8").split("\n")
    vocabulary = {piece: i for i, piece in enumerate(lines)}
    cased = "The" in vocabulary
    ids = np.full((len(texts), length), vocabulary["[PAD]"], "int32")
    for row, text in zip(ids, texts, strict=True):
        words = re.findall(r"[A-Za-z0-9]+|\S", text if cased else text.lower())
        pieces = [piece for word in words for piece in word_pieces(word, vocabulary)][: length - 2]
        row[: len(pieces) + 2] = [vocabulary["[CLS]"], *pieces, vocabulary["[SEP]"]]
    return {
        "word": ids,
        "position": np.tile(np.arange(length, dtype="int32"), (len(texts), 1)),
        "token_type": np.zeros_like(ids),
        "present": (ids != vocabulary["[PAD]"]).astype("int32"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on the Hub, or a folder")
    parser.add_argument("--epochs", type=int, default=1)
    args = parser.parse_args()
    length, batch_size = 24, 8

    keras.utils.set_random_seed(0)
    folder = checkpoint_folder(args.model)
    model = classifier(load_encoder(folder, length, dropout=0.1))
    texts, labels = reviews(TRAINING_ADJECTIVES, 288)
    model.fit(tokenize(folder, texts, length), labels, batch_size, args.epochs)

    texts, labels = reviews(HELD_OUT_ADJECTIVES, 64)
    _, accuracy = model.evaluate(tokenize(folder, texts, length), labels, batch_size, verbose=0)
    print(f"Accuracy on {len(texts)} reviews with unseen adjectives: {accuracy:.1%}")


if __name__ == "__main__":
    main()
