"""Pretrained models on steppe and on its peers: decoding, fine-tuning and prediction."""

import gc
import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.runner.memory import PeakGrowth, resident_mb
from bench.runner.timing import seconds_of, turn_of
from bench.runner.workers import Actions
from bench.workloads import inference

DISTILBERT = "distilbert/distilbert-base-uncased"
PROMPT, NEW_TOKENS = "The best way to learn a language is", 120
BATCH, LENGTH, RANK = 8, 128, 4


def preset(task: str, name: str, form: str = "float32", **options: Any) -> Any:
    import keras_hub

    dtype = "float32" if form.startswith("int") else form
    model = getattr(keras_hub.models, task).from_preset(f"hf://{name}", dtype=dtype, **options)
    if form != dtype:
        model.quantize(form)
    return model


def prompt_ids(name: str) -> list[int]:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    return Tokenizer.from_file(hf_hub_download(name, "tokenizer.json")).encode(PROMPT).ids


def decoding(generate: Callable[[int], Any], memory: Callable[[], float]) -> Actions:
    text, first = generate(NEW_TOKENS).tolist(), turn_of(lambda: generate(1))
    return {
        "first token": first,
        "further tokens": lambda: (seconds_of(generate, NEW_TOKENS) - first()) / (NEW_TOKENS - 1),
        "text": lambda: text,
        "memory": memory,
    }


def decode_on_keras(name: str, form: str, folder: Path) -> Actions:
    import keras_hub  # noqa: F401

    gc.freeze()  # Keras collects garbage for each layer that it quantises.
    before = resident_mb()
    model, ids = preset("CausalLM", name, form, preprocessor=None), prompt_ids(name)
    model.compile(sampler="greedy")

    def generate(count: int) -> Any:
        padded = np.pad(np.int32([ids]), [(0, 0), (0, count)])
        mask = np.arange(padded.size)[None] < len(ids)
        inputs = {"token_ids": padded, "padding_mask": mask}
        return model.generate(inputs, stop_token_ids=None)["token_ids"][0]

    return decoding(generate, lambda: resident_mb() - before)


def decode_on_transformers(name: str, form: str, folder: Path) -> Actions:
    import torch
    from transformers import AutoModelForCausalLM

    before = resident_mb()
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    model.generation_config.eos_token_id = None
    ids = torch.tensor([prompt_ids(name)])
    return decoding(
        lambda count: model.generate(ids, max_new_tokens=count, do_sample=False)[0],
        lambda: resident_mb() - before,
    )


def write_gguf(name: str, path: Path) -> None:
    """With no tokenizer, and rotary pairs left in their order: it is only timed."""
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(name)
    is_gpt2, width = config.model_type == "gpt2", config.hidden_size
    writer = gguf.GGUFWriter(path, config.model_type)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(4 * width if is_gpt2 else config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.n_head if is_gpt2 else config.num_key_value_heads)
    (writer.add_layer_norm_eps if is_gpt2 else writer.add_layer_norm_rms_eps)(1e-5)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(
        gguf.MODEL_ARCH[config.model_type.upper()], config.num_hidden_layers
    )
    for key, tensor in load_file(hf_hub_download(name, "model.safetensors")).items():
        if not key.endswith(".attn.bias"):  # GPT-2's causal mask.
            array = tensor.float().numpy()
            array = np.ascontiguousarray(array.T) if ".c_" in key else array
            writer.add_tensor(names.get_name(key, (".weight", ".bias")), array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def decode_on_llama_cpp(name: str, form: str, folder: Path) -> Actions:
    write_gguf(name, path := folder / "float32.gguf")
    if form != "float32":
        kind = {"int8": "Q8_0", "int4": "Q4_0", "bfloat16": "BF16"}[form]
        command = ["llama-quantize", path, path := folder / f"{form}.gguf", kind]
        subprocess.run(command, check=True, capture_output=True)

    length = len(prompt_ids(name))

    def seconds(prompt: int, new: int) -> float:
        options = f"-p {prompt} -n {new} -t {len(os.sched_getaffinity(0))} -r 1 -o json".split()
        done = subprocess.run(
            ["llama-bench", "-m", path, *options], check=True, capture_output=True
        )
        return json.loads(done.stdout)[0]["avg_ns"] / 1e9

    return {
        "first token": lambda: seconds(length, 0),
        "further tokens": lambda: seconds(0, NEW_TOKENS) / NEW_TOKENS,
        "memory": lambda: None,
    }


def token_batch(rows: int) -> dict[str, Any]:
    ids = np.random.default_rng(0).integers(1000, 20000, (rows, LENGTH), "int32")
    return {"token_ids": ids, "padding_mask": np.ones_like(ids)}


def tune_on_keras(name: str, form: str, folder: Path) -> Actions:
    import keras
    import keras_hub  # noqa: F401

    growth, x = PeakGrowth(), token_batch(BATCH)
    if name == DISTILBERT:
        model = preset("TextClassifier", name, num_classes=2, preprocessor=None)
        y = x["token_ids"][:, 0] % 2
    else:
        model, y = preset("CausalLM", name, form, preprocessor=None), x["token_ids"]
        model.backbone.enable_lora(RANK)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    keras.Model.compile(model, keras.optimizers.Adam(1e-5), loss)
    return {"step": turn_of(lambda: model.train_on_batch(x, y)), "memory": growth.mb}


def tune_on_transformers(name: str, form: str, folder: Path) -> Actions:
    import peft
    import torch
    from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

    growth, ids = PeakGrowth(), torch.tensor(token_batch(BATCH)["token_ids"]).long()
    if name == DISTILBERT:
        model, y = AutoModelForSequenceClassification.from_pretrained(name), ids[:, 0] % 2
    else:
        lora = peft.LoraConfig(r=RANK, fan_in_fan_out=True)
        model, y = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(name), lora), ids
    trained = [weight for weight in model.train().parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(trained, 1e-5, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        model(ids, labels=y).loss.backward()
        optimizer.step()

    return {"step": turn_of(step), "memory": growth.mb}


def inputs(name: str, rows: int) -> Any:
    if name == DISTILBERT:
        return token_batch(rows)
    return np.random.default_rng(0).standard_normal((rows, 224, 224, 3), "float32")


def predict_on_keras(name: str, form: str, folder: Path) -> Actions:
    """Leaves the model in the folder, for ONNX Runtime."""
    if name == DISTILBERT:
        model = preset("TextClassifier", name, form, num_classes=2, preprocessor=None)
    else:
        model = preset("ImageClassifier", name, form, preprocessor=None)
    model.export(folder / "model.onnx", format="onnx", verbose=False)
    return inference.on_keras(model, lambda rows: inputs(name, rows))


def predict_on_onnx_runtime(name: str, form: str, folder: Path) -> Actions:
    return inference.on_onnx_runtime(folder / "model.onnx", lambda rows: inputs(name, rows))
