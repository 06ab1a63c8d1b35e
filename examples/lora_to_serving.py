"""Fine-tunes DistilBERT with LoRA, quantises it, and serves it from ONNX Runtime and from C++.

    pip install 'steppe[hub,onnx]' onnxruntime
    python examples/lora_to_serving.py FOLDER [--server PATH]

FOLDER gets the exported files. PATH is the program that examples/cpp/serve.cpp builds. The reviews
are those of bert.py, and the held-out ones have adjectives that training never shows.
"""

import argparse
import os
import subprocess
import warnings
from pathlib import Path

os.environ.setdefault("KERAS_BACKEND", "steppe")

import keras
import keras_hub
import numpy as np
import onnxruntime
from bert import HELD_OUT_ADJECTIVES, TRAINING_ADJECTIVES, reviews

LENGTH = 20


def load(preset: str) -> keras.Model:
    model = keras_hub.models.TextClassifier.from_preset(preset, num_classes=2)
    model.preprocessor.sequence_length = LENGTH
    return model


def fine_tuned(preset: str, folder: Path) -> keras.Model:
    model = load(preset)
    model.backbone.enable_lora(rank=4)
    model.compile(optimizer=keras.optimizers.Adam(1e-3))
    texts, labels = reviews(TRAINING_ADJECTIVES, 160)
    model.fit(texts, labels, batch_size=8, epochs=2, verbose=2)

    # A float model without LoRA loads each adapter merged into its kernel, which is quicker to run.
    model.save_weights(folder / "tuned.weights.h5")
    merged = load(preset)
    merged.load_weights(folder / "tuned.weights.h5")
    return merged


def on_token_ids(model: keras.Model) -> keras.Model:
    """Servers get token ids, in which 0 is padding, and answer with probabilities."""
    ids = keras.Input((None,), dtype="int32", name="token_ids")
    mask = keras.ops.cast(keras.ops.not_equal(ids, 0), "int32")
    return keras.Model(ids, keras.ops.softmax(model({"token_ids": ids, "padding_mask": mask})))


def from_onnx_runtime(path: Path, ids: np.ndarray) -> np.ndarray:
    return onnxruntime.InferenceSession(path).run(None, {"token_ids": ids})[0]


def from_cpp(server: Path, path: Path, ids: np.ndarray) -> np.ndarray:
    line = " ".join(map(str, ids.ravel()))
    answer = subprocess.check_output([server.absolute(), path], input=line, text=True)
    return np.array(answer.split(), "float32").reshape(len(ids), -1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--server", type=Path)
    parser.add_argument("--preset", default="hf://distilbert/distilbert-base-uncased")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    keras.utils.set_random_seed(0)

    model = fine_tuned(args.preset, args.folder)
    texts, labels = reviews(HELD_OUT_ADJECTIVES, 32)
    ids = np.asarray(model.preprocessor(texts)["token_ids"])
    answers = {"float32": on_token_ids(model).predict_on_batch(ids)}

    with warnings.catch_warnings(action="ignore"):  # Keras warns of each layer that it skips.
        model.quantize("int8")
    served = on_token_ids(model)
    answers["int8"] = served.predict_on_batch(ids)

    served.export(path := args.folder / "reviews.onnx", format="onnx")
    answers["ONNX Runtime"] = from_onnx_runtime(path, ids)
    signature = [keras.InputSpec("int32", (None, LENGTH))]
    served.export(path := args.folder / "reviews.steppe", input_signature=signature)
    if args.server:
        answers["C++"] = from_cpp(args.server, path, ids)

    for name, probabilities in answers.items():
        accuracy = np.mean(probabilities.argmax(1) == labels)
        apart = np.abs(probabilities - answers["int8"]).max()
        print(f"{name}: accuracy {accuracy:.2f}, from int8 by {apart:.4f}")


if __name__ == "__main__":
    main()
