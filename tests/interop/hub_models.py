"""Tiny keras-hub models, with the same weights on every backend."""

import inspect

import keras_hub
import numpy as np

WORDS = 40
# Each backbone takes those that it knows. The windows are shorter than the prompts.
SIZES = {
    **dict.fromkeys(["num_heads", "num_query_heads", "num_attention_heads"], 4),
    **dict.fromkeys(["intermediate_dim", "moe_intermediate_dim"], 24),
    **dict.fromkeys(["sliding_window", "sliding_window_size"], 20),
    **dict.fromkeys(["dropout", "attention_dropout"], 0.0),
    **dict.fromkeys(["attention_bias", "mlp_bias"], False),
    **dict.fromkeys(["max_sequence_length", "max_position_embeddings"], 256),
    "vocabulary_size": WORDS,
    "num_layers": 2,
    "hidden_dim": 32,
    "embedding_dim": 8,
    "head_dim": 8,
    "num_key_value_heads": 2,
    "attention_logit_soft_cap": 20.0,
    "num_experts": 3,
    "top_k": 2,
    "shared_expert_intermediate_dim": 8,
    "rope_layer_enabled_list": [True, False],
    "layer_types": ["attention"] * 2,
    "layer_norm_epsilon": 1e-5,
    "rope_theta": 1e4,
    "partial_rotary_factor": 1.0,
}


def tiny(name, backbone=None, **options):
    """`backbone` has further arguments for that."""
    task = getattr(keras_hub.models, name)
    known = inspect.signature(task.backbone_cls.__init__).parameters
    sizes = {key: size for key, size in SIZES.items() if key in known} | (backbone or {})
    model = task(backbone=task.backbone_cls(**sizes), **options)
    fix_weights(model.weights)
    return model


def fix_weights(weights):
    rng = np.random.default_rng(0)
    for weight in sorted(weights, key=lambda weight: weight.path):
        is_scale = weight.name in ("gamma", "scale", "moving_variance")
        weight.assign(is_scale + rng.uniform(-0.4, 0.4, weight.shape))


def texts(*lengths, total, prefix=""):
    mask = np.arange(total) < np.array(lengths)[:, None]
    ids = np.random.default_rng(lengths).integers(1, WORDS, mask.shape, "int32")
    return {f"{prefix}token_ids": ids * mask, f"{prefix}padding_mask": mask}
