"""keras-hub's `generate` is one program, and a preset's weights are made only once."""

import inspect

import keras
import keras_hub
import numpy as np
import pytest
from hub_models import texts, tiny
from keras_hub import samplers

import steppe
from keras_steppe.src import prefill
from onnx_runs import OnnxFile
from steppe.config import counters

pytestmark = pytest.mark.filterwarnings("error::steppe.UntracedWarning")


class Onlooker(samplers.Sampler):
    def __call__(self, next, prompt, cache, index, hidden_states, **_):
        self.seen = np.asarray(cache), np.asarray(hidden_states)
        return prompt


@pytest.mark.parametrize("name", sorted(prefill.MODELS))
def test_a_prompt_fills_the_cache_in_chunks_as_in_one_piece(name):
    model = tiny(name, {"use_sliding_window_attention": True} if "Gemma" in name else {})
    model.compile(sampler=(sampler := Onlooker()), run_eagerly=True)
    for length, total in [(70, 150), (70, 75)]:
        inputs = keras.tree.map_structure(steppe.numpy.array, texts(length, total, total=total))
        model.generate(inputs, stop_token_ids=None)
        cache, hidden = sampler.seen
        inspect.unwrap(type(model).generate_step)(model, inputs)
        whole_cache, whole_hidden = sampler.seen
        np.testing.assert_allclose(
            cache[:, :, :, :length], whole_cache[:, :, :, :length], atol=1e-4
        )
        np.testing.assert_allclose(hidden[:, :length], whole_hidden[:, :length], atol=1e-4)
        assert not cache[:, :, :, length + prefill.CHUNK :].any()


SAMPLERS = {
    "greedy": samplers.GreedySampler,
    "beam": lambda: samplers.BeamSampler(3),
    "contrastive": samplers.ContrastiveSampler,
    "random": lambda: samplers.RandomSampler(seed=1),
    "top_k": lambda: samplers.TopKSampler(seed=1),
    "top_p": lambda: samplers.TopPSampler(0.9, seed=1),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_one_program_serves_every_prompt(name):
    model, prompts = tiny("GPT2CausalLM"), [texts(n, 50, total=140) for n in (3, 3, 45)]
    model.compile(sampler=SAMPLERS[name](), run_eagerly=True)
    expected = [model.generate(x, stop_token_ids=None) for x in prompts]

    model.compile(sampler=SAMPLERS[name]())
    found = [model.generate(prompts[0], stop_token_ids=None)]
    before = counters()
    found += [model.generate(x, stop_token_ids=None) for x in prompts[1:]]
    assert (counters().traces, counters().programs_compiled) == (
        before.traces,
        before.programs_compiled,
    )
    np.testing.assert_equal(found, expected)
    draws = hasattr(model.sampler, "seed")
    assert np.array_equal(found[0]["token_ids"], found[1]["token_ids"]) != draws


def test_speculative_sampling_gives_the_greedy_text():
    model, draft = tiny("GPT2CausalLM"), tiny("GPT2CausalLM", {"num_layers": 1})
    inputs = texts(4, total=20)

    def next_of(lm):
        def next(prompt, cache, index):
            token = keras.ops.slice(prompt, (0, index - 1), (1, 1))
            logits, hidden, cache = lm.call_with_cache(token, cache, index - 1)
            return logits[:, 0], hidden[:, 0], cache

        return next

    @steppe.function
    def generate(ids, mask):
        caches = {"cache": model._build_cache(ids)[1], "draft_cache": draft._build_cache(ids)[1]}
        return sampler(next_of(model), ids, index=4, mask=mask, draft_next=next_of(draft), **caches)

    sampler = samplers.SpeculativeSampler(3)
    model.compile(sampler="greedy")
    expected = model.generate(inputs, stop_token_ids=None)["token_ids"]
    np.testing.assert_array_equal(np.asarray(generate(*inputs.values()))[:, :17], expected[:, :17])


def test_generation_follows_new_weights_settings_and_lora():
    model, inputs = tiny("LlamaCausalLM"), texts(5, total=20)
    model.compile(sampler=samplers.TopKSampler(k=1))

    def check():
        found = model.generate(inputs, stop_token_ids=None)["token_ids"]
        logits = model({"token_ids": found, "padding_mask": np.ones_like(found)})
        np.testing.assert_array_equal(found[:, 5:], np.argmax(logits, -1)[:, 4:-1])
        return tuple(found[0])

    seen = {check()}
    model.weights[0].assign(model.weights[0][::-1])
    seen.add(check())
    model.backbone.enable_lora(2)
    for weight in model.trainable_weights:
        weight.assign(np.random.default_rng(0).standard_normal(weight.shape))
    seen.add(check())
    model.sampler.k, model.sampler.temperature = 20, 5.0
    seen.add(tuple(model.generate(inputs, stop_token_ids=None)["token_ids"][0]))
    assert len(seen) == 4


@pytest.mark.filterwarnings("ignore:.*quantiz")
def test_the_whole_loop_is_exported(tmp_path):
    model = tiny("LlamaCausalLM")
    model.quantize("int4")
    model.compile(sampler="greedy")

    def generate(ids, mask):
        return model.generate_step({"token_ids": ids, "padding_mask": mask}, (3,))["token_ids"]

    specs = [steppe.TensorSpec((None, None), dtype) for dtype in ("int32", "bool")]
    steppe.export(generate, tmp_path / "lm.onnx", *specs)
    steppe.export(generate, tmp_path / "lm.steppe", *texts(1, total=140).values())
    in_onnx = OnnxFile(tmp_path / "lm.onnx")
    # Only attention is left in floats: two products in each of two layers and two loops.
    assert in_onnx.ops["MatMul"] == 8
    for inputs in (texts(3, 5, total=20), texts(70, total=140)):
        expected = model.generate(inputs, stop_token_ids=(3,))["token_ids"]
        np.testing.assert_array_equal(in_onnx(*inputs.values())[0], expected)
    np.testing.assert_array_equal(steppe.load(tmp_path / "lm.steppe")(*inputs.values()), expected)


@pytest.mark.filterwarnings("ignore:.*quantiz")
def test_a_model_is_quantised_before_its_tokenizer_has_run():
    words = ["<|endoftext|>", "Ġ", "a", "b", "ab", *map(str, range(35))]
    tokenizer = keras_hub.models.GPT2Tokenizer(dict(map(reversed, enumerate(words))), ["a b"])
    model = tiny("GPT2CausalLM", preprocessor=keras_hub.models.GPT2CausalLMPreprocessor(tokenizer))
    model.quantize("int8")
    assert model.backbone.token_embedding.quantization_mode == "int8"
    assert model.generate("ab a", max_length=12, stop_token_ids=None).startswith("ab a")


def test_a_preset_draws_only_the_weights_that_it_lacks(tmp_path):
    backbone = tiny("BertTextClassifier", {"vocabulary_size": 50_000}, num_classes=2).backbone
    backbone.save_to_preset(tmp_path)

    def load(**options):
        keras.utils.set_random_seed(0)
        before = counters().elements
        model = keras_hub.models.TextClassifier.from_preset(
            str(tmp_path), num_classes=2, preprocessor=None, **options
        )
        return model, counters().elements - before

    (model, work), (drawn, more_work) = load(), load(load_weights=False)
    assert work < 50_000 < more_work
    np.testing.assert_equal(model.backbone.get_weights(), backbone.get_weights())
    np.testing.assert_equal(model.output_dense.get_weights(), drawn.output_dense.get_weights())
    assert model.output_dense.get_weights()[0].std() > 0
