"""Switched models against themselves as transformers runs them."""

import copy
import os
import subprocess
import sys

import pytest

pytest.importorskip("torch")
pytest.importorskip("transformers", "5.27")
pytestmark = pytest.mark.usefixtures("torch")

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.integrations.finegrained_fp8 import FP8Linear

import tilewright as tw
from tilewright.transformers import _decoder, _graph, _layer, switch

SIZES = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "num_hidden_layers": 2,
    "vocab_size": 300,
    "initializer_range": 0.1,
}
MODELS = {
    "llama": {"attention_bias": True, "mlp_bias": True},
    "qwen3": {},
    "qwen3_moe": {
        "num_experts": 4,
        "num_experts_per_tok": 4,
        "moe_intermediate_size": 64,
        "mlp_only_layers": [0],
    },
}


def tiny(kind, device):
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(kind, **SIZES, **MODELS[kind]), dtype=torch.float16
    )
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.data += torch.randn_like(parameter) / 4
    return model.to(device).eval()


@pytest.fixture
def layers_run(monkeypatch):
    """So that a call that is handed back cannot pass for ours."""
    calls, run = [], _layer.Layer.__call__
    monkeypatch.setattr(_layer.Layer, "__call__", lambda *arguments: calls.append(1) or run(*arguments))
    return calls


def prompts(device):
    mask = torch.tensor([[1] * 9, [0] * 4 + [1] * 5], device=device)
    return {"input_ids": torch.randint(3, 300, (2, 9), device=device), "attention_mask": mask}


def assert_near(actual, expected, share=0.01):
    torch.testing.assert_close(
        actual.float(), expected.float(), rtol=0, atol=share * expected.abs().max().item()
    )


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("beams", [1, 3])
def test_generating_from_padded_prompts_gives_the_same_logits(device, layers_run, kind, beams):
    theirs = tiny(kind, device)
    ours = switch(copy.deepcopy(theirs))
    options = prompts(device) | {
        "max_new_tokens": 4,
        "min_new_tokens": 4,
        "num_beams": beams,
        "pad_token_id": 0,
    }
    got, wanted = (
        each.generate(**options, output_logits=True, return_dict_in_generate=True) for each in (ours, theirs)
    )
    assert len(layers_run) == (6 if (device, beams) == ("cuda", 1) else 8)  # The last is a replay.
    assert torch.equal(got.sequences, wanted.sequences)
    # Beams whose scores all but tie may change places.
    assert_near(*(torch.stack(each.logits).unflatten(1, (2, beams)).sort(2).values for each in (got, wanted)))


@torch.no_grad()
def test_a_cache_passes_between_the_two_and_outgrows_its_pool(device, layers_run):
    theirs = tiny("qwen3", device)
    ours = switch(copy.deepcopy(theirs))
    tokens = torch.randint(300, (1, 300), device=device)
    cache = theirs(tokens[:, :5]).cache
    ours(tokens[:, 5:20], cache=cache)
    cache.crop(-3)
    ours(tokens[:, 17:290], cache=cache)
    assert len(layers_run) == 4
    assert ours(tokens[:, 290:299], cache=cache, output_hidden_states=True).hidden_states
    assert len(layers_run) == 4
    assert_near(ours(tokens[:, 299:], cache=cache).logits, theirs(tokens).logits[:, 299:])


@pytest.fixture
def captures(monkeypatch):
    calls, capture = [], _graph._capture
    monkeypatch.setattr(_graph, "_capture", lambda *arguments: calls.append(1) or capture(*arguments))
    return calls


def assert_decodes(ours, theirs, tokens, cache, steps):
    got = [ours(tokens[:, i : i + 1], cache=cache).logits for i in steps]
    assert_near(torch.cat(got, 1), theirs(tokens).logits[:, steps])


@pytest.mark.parametrize("kind", MODELS)
@torch.no_grad()
def test_decoding_is_captured_once_for_each_pool(device, captures, kind):
    theirs = tiny(kind, device)
    ours = switch(copy.deepcopy(theirs))
    tokens = torch.randint(300, (2, 262), device=device)
    cache = ours(tokens[:, :200]).cache
    ours(tokens[:, 200:250], cache=cache)
    assert_decodes(ours, theirs, tokens, cache, range(250, 262))
    assert len(captures) == 2
    held = len(_decoder._GRAPHS)
    del cache
    assert len(_decoder._GRAPHS) == held - 1


@torch.no_grad()
def test_a_graph_does_not_outlast_what_it_was_made_for(device):
    theirs, other = tiny("qwen3", device), tiny("qwen3", device)
    ours = switch(copy.deepcopy(theirs))
    tokens = torch.randint(300, (1, 24), device=device)
    cache = ours(tokens[:, :4]).cache
    with torch.inference_mode():
        assert_decodes(ours, theirs, tokens, cache, range(4, 8))
    assert_decodes(ours, theirs, tokens, cache, range(8, 10))
    cache.crop(-2)
    assert_decodes(ours, theirs, tokens, cache, range(8, 12))
    # A copy that shares the pools takes the next slot.
    fork = copy.copy(cache)
    fork.layers = [copy.copy(layer) for layer in cache.layers]
    ours(tokens[:, :1], cache=fork)
    taken = fork.layers[0].keys.clone()
    assert_decodes(ours, theirs, tokens, cache, range(12, 16))
    assert torch.equal(fork.layers[0].keys, taken)
    for each in (ours, theirs):
        each.model.norm = copy.deepcopy(other.model.norm)
    assert_decodes(ours, theirs, tokens, cache, range(16, 20))
    assert_decodes(copy.deepcopy(ours), theirs, tokens, copy.deepcopy(cache), range(20, 24))


@torch.no_grad()
def test_weights_that_change_after_the_switch_are_used(device):
    ours, other = switch(tiny("llama", device)), tiny("llama", device)
    tokens = prompts(device)["input_ids"]
    ours.load_state_dict(other.state_dict())
    assert_near(ours(tokens).logits, other(tokens).logits)
    assert_near(ours.bfloat16()(tokens).logits, other(tokens).logits, 0.05)
    assert_near(ours.float()(tokens).logits, other(tokens).logits, 0.05)
    with pytest.raises(tw.InputError, match="bfloat16"):
        switch(other.float())


@torch.no_grad()
def test_a_model_that_is_asked_for_something_else_gives_it(device):
    theirs = tiny("llama", device)
    ours, tokens = switch(copy.deepcopy(theirs)), prompts(device)["input_ids"]
    assert_near(*(each(tokens, is_causal=False).logits for each in (ours, theirs)))
    for each in (ours, theirs):
        each.model.layers[0].mlp.act_fn = torch.nn.ReLU()
    assert_near(ours(tokens).logits, theirs(tokens).logits)


@torch.no_grad()
def test_forks_of_a_cache_leave_each_other_alone(device):
    ours, tokens = switch(tiny("llama", device)), prompts(device)["input_ids"]
    cache = ours(tokens[:, :7]).cache
    fork = copy.copy(cache)
    fork.layers = [copy.copy(layer) for layer in cache.layers]
    ours(tokens[:, 7:8], cache=cache)
    ours(tokens[:, :1], cache=fork)
    assert_near(ours(tokens[:, 8:], cache=cache).logits, ours(tokens).logits[:, 8:])
    with pytest.raises(tw.InputError, match="2 requests"):
        ours(tokens[:1, :1], cache=cache)


@torch.no_grad()
def test_block_fp8_layers_are_multiplied_as_they_are(device):
    theirs = tiny("qwen3", device)
    ours = copy.deepcopy(theirs)
    for name, plain in theirs.named_modules():
        if not name.endswith("_proj"):
            continue
        layer = FP8Linear(plain.in_features, plain.out_features, (128, 128)).to(device)
        layer.weight_scale_inv.uniform_(0.01, 0.02)
        scales = layer.weight_scale_inv.repeat_interleave(128, 0).repeat_interleave(128, 1)
        layer.weight.copy_(plain.weight / scales)
        plain.weight.copy_(layer.weight.float() * scales)
        layer.forward = None  # It must not be called.
        ours.set_submodule(name, layer)
    tokens = prompts(device)["input_ids"]
    got, wanted = switch(ours)(tokens).logits.float(), theirs(tokens).logits.float()
    assert (got - wanted).norm() < 0.15 * wanted.norm()


@pytest.mark.parametrize("kind", ["llama", "qwen3_moe"])
def test_one_prebuild_covers_generating(device, tmp_path, kind):
    tiny(kind, "cpu").save_pretrained(tmp_path)
    tw.prebuild(model=tmp_path, tp_size=1, device=device, max_M=16, cache_dir=tmp_path / "kernels")
    program = f"""
import torch, transformers, tilewright.transformers
model = transformers.AutoModelForCausalLM.from_pretrained({str(tmp_path)!r}).to({device!r})
tilewright.transformers.switch(model).generate(torch.ones(2, 5, device={device!r}).long(), max_new_tokens=3)
"""
    settings = {"PREBUILT_DIR": tmp_path / "kernels", "CACHE_DIR": tmp_path / "empty", "ON_MISS": "fail"}
    variables = os.environ | {f"TILEWRIGHT_{name}": str(value) for name, value in settings.items()}
    subprocess.run([sys.executable, "-c", program], env=variables, check=True)


@torch.no_grad()
def test_a_real_model_says_the_same(device, layers_run):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        tokenizer, theirs = (
            AutoTokenizer.from_pretrained(name),
            AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32),
        )
    except OSError as error:
        pytest.skip(f"{name} cannot be loaded: {error}")
    chat = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt").to(device)
    exact = theirs.to(device)(**prompt).logits
    theirs = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16).to(device)
    ours = switch(copy.deepcopy(theirs))
    our_error, their_error = ((each(**prompt).logits - exact).norm() for each in (ours, theirs))
    assert our_error < 1.25 * their_error
    got, wanted = (each.generate(**prompt, max_new_tokens=8, do_sample=False) for each in (ours, theirs))
    assert torch.equal(got, wanted)
    assert "Paris" in tokenizer.decode(got[0])
    assert len(layers_run) == 30 * (1 + got.shape[1] - prompt["input_ids"].shape[1])
