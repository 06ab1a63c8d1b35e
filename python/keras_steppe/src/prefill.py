"""Has keras-hub's language models prefill their key-value cache only as far as the prompt goes.

keras-hub runs them on all `max_length` positions first, although decoding overwrites each entry
after the prompt before it reads it. Here a loop runs over chunks of the prompt, so that one program
serves every prompt length.
"""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import steppe.numpy as xp
from keras_steppe.src.conversion import convert_to_tensor
from keras_steppe.src.ops.control import fori_loop
from steppe import Tensor

Method = Callable[..., Any]

# The models whose `call_with_cache` gives the same results in chunks. GPT-NeoX and Phi-3 do not.
MODELS = frozenset(
    f"{name}CausalLM"
    for name in """
    Bloom Falcon Gemma GPT2 GptOss Llama Mistral Mixtral OPT Qwen Qwen3 Qwen3Moe QwenMoe
    """.split()
)
# Tokens in a chunk. Measured on a long prompt, chunks of 64 took a seventh longer than one pass,
# and chunks of 32 half as long again.
CHUNK = 64

# The length of the batch's shortest prompt, while `generate_step` runs.
_prompt_length: ContextVar[Tensor | None] = ContextVar("prompt_length", default=None)


def _noting_prompt_length(original: Method) -> Method:
    @functools.wraps(original)
    def generate_step(self: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        lengths = xp.sum(convert_to_tensor(inputs["padding_mask"], "int32"), axis=-1, dtype="int32")
        token = _prompt_length.set(xp.min(lengths))
        try:
            return original(self, inputs, *args, **kwargs)
        finally:
            _prompt_length.reset(token)

    return generate_step


def _in_chunks(original: Method) -> Method:
    @functools.wraps(original)
    def call_with_cache(self: Any, token_ids: Any, cache: Any, cache_update_index: Any) -> Any:
        wanted = _prompt_length.get()
        if wanted is None or type(cache_update_index) is not int or cache_update_index != 0:
            return original(self, token_ids, cache, cache_update_index)
        ids = convert_to_tensor(token_ids)
        batch, length = ids.shape
        chunk = min(CHUNK, length)

        def step(i: Tensor, state: Any) -> Any:
            # The last chunk may overlap the one before it.
            start = xp.minimum(i * chunk, length - chunk)
            part = xp.slice(ids, (0, start), (batch, chunk))
            *found, cache = original(self, part, state[-1], start)
            pairs = zip(state[:-1], found, strict=True)
            return *(xp.slice_update(x, (0, start, 0), y.astype(x.dtype)) for x, y in pairs), cache

        # The logits and the hidden states. The compiler drops those that nothing reads.
        widths = self.backbone.vocabulary_size, self.backbone.hidden_dim
        outputs = [xp.zeros((batch, length, width), self.compute_dtype) for width in widths]
        return fori_loop(0, (wanted + chunk - 1) // chunk, step, (*outputs, cache))

    return call_with_cache


CHANGES = {"generate_step": _noting_prompt_length, "call_with_cache": _in_chunks}
