"""Switched models against themselves as transformers runs them."""

import copy
import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")
pytest.importorskip("transformers", "5.27")
pytestmark = pytest.mark.usefixtures("torch")

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, DynamicCache, FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import replace_with_fp8_linear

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
        "moe_intermediate_size": 128,
        "mlp_only_layers": [0],
    },
}


def tiny(kind, device, **options):
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(kind, **SIZES, **MODELS[kind], **options), dtype=torch.float16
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
    outputs = {"output_logits": True, "output_scores": True, "return_dict_in_generate": True}
    got, wanted = (each.generate(**options, **outputs) for each in (ours, theirs))
    assert len(layers_run) == (6 if (device, beams) == ("cuda", 1) else 8)  # The last is a replay.
    assert torch.equal(got.sequences, wanted.sequences)
    if beams > 1:  # Rounding decides which of two beams that all but tie lives on, so only the best counts.
        assert_near(got.sequences_scores, wanted.sequences_scores)
    else:
        assert_near(torch.stack(got.logits), torch.stack(wanted.logits))


@torch.no_grad()
def test_one_switched_model_after_another_is_compiled(device, layers_run):
    torch.compiler.reset()
    for kind in MODELS:
        model, given = switch(tiny(kind, device)), prompts(device)
        assert_near(torch.compile(model, backend="aot_eager")(**given).logits, model(**given).logits)
    assert len(layers_run) == 4 * len(MODELS)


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


class Recording(TorchDispatchMode):
    """Like a CUDA graph, it repeats operators on the same memory, and none of the Python round them."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        result = operator(*arguments, **(keywords or {}))
        assert not isinstance(result, bool | int | float), "a graph cannot give the host a value"
        self.calls.append((operator, arguments, keywords or {}, result))
        return result

    @torch.inference_mode()  # It may have been recorded so.
    def replay(self):
        for operator, arguments, keywords, result in self.calls:
            if not operator.is_view:
                result.copy_(operator(*arguments, **keywords))


@pytest.fixture
def captures(monkeypatch):
    """Those of the layers. Those of the tables are recorded on the CPU, so that a stale one shows."""
    calls, capture = [], _graph._capture

    def counted(work, device):
        if work.func is _decoder._run:
            calls.append(1)
        elif device.type == "cpu":
            with Recording() as recording:
                work()
            return recording.replay
        return capture(work, device)

    monkeypatch.setattr(_graph, "_capture", counted)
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
    cache.crop(-6)
    assert_decodes(ours, theirs, tokens, cache, range(256, 259))
    cache.reorder_cache(torch.tensor([1, 0], device=device))
    assert_decodes(ours, theirs, tokens.flip(0), cache, range(259, 262))
    held = len(_decoder._GRAPHS)
    del cache
    assert len(_decoder._GRAPHS) == held - 1


def decoding(ours, theirs, device):
    """Gives a function that compares one more step of the two, after five tokens of two requests."""
    tokens = torch.randint(300, (2, 5), device=device)
    models = [(each, each(tokens).cache) for each in (ours, theirs)]

    def step(**given):
        token = torch.randint(300, (2, 1), device=device)
        assert_near(*(each(token, cache=cache, **given).logits for each, cache in models))

    return step


@torch.no_grad()
def test_each_replay_has_its_own_mask_and_positions(device, captures):
    theirs = tiny("qwen3", device)
    step = decoding(switch(copy.deepcopy(theirs)), theirs, device)
    positions = [None, None, [[40], [3]], [[1000]], None, [[2.5], [7.5]], None, [[9], [30]]]
    masks = [None, torch.int64, torch.bool, None, torch.float16, torch.int64, None, torch.int32]
    for length, (places, dtype) in enumerate(zip(positions, masks, strict=True), 6):
        mask = (torch.rand(length, 2, device=device) < 0.5).T
        mask[:, -1] = True
        step(
            attention_mask=dtype and mask.to(dtype),
            position_ids=places and torch.tensor(places, device=device),
        )
    assert len(captures) == 1
    with pytest.raises(tw.InputError, match="attention_mask"):
        step(attention_mask=mask)


ROPES = {
    "linear": {},
    "yarn": {"original_max_position_embeddings": 2},
    "llama3": {"original_max_position_embeddings": 4, "low_freq_factor": 1.0, "high_freq_factor": 4.0},
    "dynamic": {},
    "longrope": {
        "original_max_position_embeddings": 8,
        "short_factor": [1.0] * 32,
        "long_factor": [4.0] * 32,
    },
}


@pytest.mark.parametrize("rope", ROPES)
@torch.no_grad()
def test_only_a_rope_that_never_changes_is_captured(device, captures, rope):
    parameters = {"rope_type": rope, "rope_theta": 100.0, "factor": 4.0, **ROPES[rope]}
    theirs = tiny("llama", device, rope_parameters=parameters, max_position_embeddings=8)
    ours = switch(copy.deepcopy(theirs))
    step = decoding(ours, theirs, device)
    for _ in range(8):
        step()
    assert len(captures) == 1
    assert (_decoder.fixed_rope(ours.model) is None) == (rope in ("dynamic", "longrope"))


def patch_forward(rotary):
    forward = rotary.forward
    rotary.forward = functools.wraps(forward)(lambda x, at: forward(x, at * int(at.max())))


ROTARY_CHANGES = {
    "in place": lambda rotary: rotary.inv_freq.mul_(3),
    "buffer": lambda rotary: setattr(rotary, "inv_freq", rotary.inv_freq * 3),
    "scaling": lambda rotary: setattr(rotary, "attention_scaling", 2.0),
    "hook": lambda rotary: rotary.register_forward_hook(lambda _, given, turns: turns[::-1]),
    "forward": patch_forward,
}


@pytest.mark.parametrize("change", ROTARY_CHANGES)
@pytest.mark.parametrize("steps_before", [1, 3])
@pytest.mark.usefixtures("captures")
@torch.no_grad()
def test_a_rotary_module_that_changes_between_steps_is_used(device, change, steps_before):
    theirs = tiny("qwen3", device)
    ours = switch(copy.deepcopy(theirs))
    step = decoding(ours, theirs, device)
    for _ in range(steps_before):
        step()
    for each in (ours, theirs):
        ROTARY_CHANGES[change](each.model.rotary_emb)
    for _ in range(3):
        step()


@pytest.mark.usefixtures("captures")
@torch.no_grad()
def test_a_hook_on_all_modules_reaches_the_rotary_one(device):
    theirs = tiny("qwen3", device)
    step = decoding(switch(copy.deepcopy(theirs)), theirs, device)
    for _ in range(3):
        step()

    def hook(module, given, result):
        return result[::-1] if hasattr(module, "inv_freq") else None

    with torch.nn.modules.module.register_module_forward_hook(hook):
        for _ in range(3):
            step()


@pytest.mark.parametrize("steps_before", [0, 1, 3])
@torch.no_grad()
def test_a_step_that_fails_leaves_the_cache_as_it_was(device, steps_before):
    ours, tokens = switch(tiny("qwen3", device)), prompts(device)["input_ids"]
    cache = ours(tokens[:, :5]).cache
    for _ in range(steps_before):
        ours(tokens[:, :1], cache=cache)
    with pytest.raises(RuntimeError):
        ours(tokens[:, :1], cache=cache, position_ids=tokens.new_zeros(len(tokens) + 1, 1))
    assert {layer.get_seq_length() for layer in cache.layers} == {5 + steps_before}


@pytest.mark.parametrize("kind", MODELS)
@torch.no_grad()
def test_few_operators_come_before_a_replay(device, kind):
    ours, given = switch(tiny(kind, device)).model, prompts(device)
    token, cache = given["input_ids"][:, :1], ours(given["input_ids"][:, :6]).cache
    for _ in range(2):
        ours(token, cache=cache)
    graph, recording, counts = _decoder._GRAPHS[cache], Recording(), []
    hidden = graph.replay()
    assert graph._write_tables
    graph._write_tables = lambda: None
    graph.replay = lambda: counts.append(len(recording.calls)) or hidden
    with recording:
        ours(token, given["attention_mask"], token, cache)
    assert counts[0] <= 6


@pytest.mark.usefixtures("captures")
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


def in_block_fp8(plain):
    """Rounds `plain`, and gives its twin. transformers' own FP8 kernels are not installed."""
    twin = copy.deepcopy(plain)
    twin.config.quantization_config = FineGrainedFP8Config(modules_to_not_convert=["lm_head"])
    replace_with_fp8_linear(twin, ["lm_head"], twin.config.quantization_config, True)
    names, state = twin.state_dict().keys(), plain.state_dict()
    for name in [each for each in state if f"{each}_scale_inv" in names]:
        weight = state[name]
        scales = torch.empty_like(weight[..., ::128, ::128]).uniform_(0.005, 0.02)
        spread = scales.repeat_interleave(128, -2).repeat_interleave(128, -1)
        state |= {name: (weight / spread).to(torch.float8_e4m3fn), f"{name}_scale_inv": scales}
        weight.copy_(state[name].float() * spread)
    twin.load_state_dict(state, assign=True)
    return twin.eval()


@pytest.mark.parametrize("kind", MODELS)
@torch.no_grad()
def test_block_fp8_layers_are_multiplied_as_they_are(device, captures, kind):
    theirs, tokens = tiny(kind, device), prompts(device)["input_ids"]
    ours, cache = switch(in_block_fp8(theirs)), DynamicCache()
    got = torch.cat([ours(part, cache=cache).logits for part in tokens.split([5, 1, 1, 1, 1], 1)], 1)
    wanted = theirs(tokens).logits.float()
    assert ((got - wanted).norm(dim=(0, 2)) < 0.2 * wanted.norm(dim=(0, 2))).all()
    assert len(captures) == 1


INT4 = {"weights": {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 64}}
SCHEMES = {
    "int4": {"Linear": INT4},
    "int4-zeros": {"Linear": {"weights": INT4["weights"] | {"symmetric": False}}},
    "mixed": {"Linear": INT4, "re:.*v_proj": {"weights": {"num_bits": 8, "strategy": "channel"}}},
    "activations": {
        "Linear": INT4 | {"input_activations": {"num_bits": 4, "strategy": "token", "dynamic": True}}
    },
}


def save_compressed(model, scheme, folder):
    package = pytest.importorskip("compressed_tensors.quantization")
    from compressed_tensors import ModelCompressor

    groups = {
        f"group_{i}": {"targets": [key], **each} for i, (key, each) in enumerate(SCHEMES[scheme].items())
    }
    package.apply_quantization_config(
        model, package.QuantizationConfig(config_groups=groups, ignore=["lm_head"])
    )
    for name, parameter in model.named_parameters():
        if name.endswith("weight_scale"):
            parameter.data.uniform_(0.02, 0.05)
        elif name.endswith("weight_zero_point") and scheme == "int4-zeros":
            parameter.data.random_(-2, 3)
    compressor = ModelCompressor.from_pretrained_model(model, quantization_format="pack-quantized")
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    return model


@pytest.mark.parametrize("scheme", ["int4", "int4-zeros", "mixed"])
@torch.no_grad()
def test_integer_weights_stay_packed(device, tmp_path, captures, scheme):
    def model(seed):
        torch.manual_seed(seed)
        made = save_compressed(tiny("llama", "cpu"), scheme, tmp_path / str(seed))
        if scheme == "int4-zeros":  # transformers 5.27 cannot load them.
            return made.to(device)
        return AutoModelForCausalLM.from_pretrained(tmp_path / str(seed)).to(device)

    ours, theirs, other = map(model, (0, 0, 1))
    tokens = prompts(device)["input_ids"]
    assert_decodes(switch(ours), theirs, tokens, ours(tokens[:, :5]).cache, range(5, 9))
    assert len(captures) == 1
    assert_near(ours(tokens, output_hidden_states=True).logits, theirs(tokens).logits)
    ours.load_state_dict(other.state_dict())
    assert_near(ours(tokens).logits, other(tokens).logits)
    assert hasattr(ours.model.layers[0].mlp.up_proj, "weight_packed")


@torch.no_grad()
def test_layers_that_round_their_input_keep_their_forward(device, tmp_path):
    save_compressed(tiny("llama", "cpu"), "activations", tmp_path)
    ours, calls = switch(AutoModelForCausalLM.from_pretrained(tmp_path).to(device)), []
    ours.model.layers[0].mlp.up_proj.register_forward_hook(lambda *_: calls.append(1))
    assert ours(prompts(device)["input_ids"]).logits.isfinite().all()
    assert calls


@pytest.mark.parametrize(
    ("kind", "weights"), [("llama", "f16"), ("qwen3_moe", "f16"), ("qwen3_moe", "fp8"), ("qwen3", "int4")]
)
@torch.no_grad()
def test_one_prebuild_covers_generating(device, tmp_path, kind, weights):
    model = tiny(kind, "cpu")
    load = f"transformers.AutoModelForCausalLM.from_pretrained({str(tmp_path)!r})"
    if weights == "int4":
        save_compressed(model, "int4", tmp_path)
    elif weights == "fp8":  # transformers would widen it as it loads, on a CPU.
        in_block_fp8(model).config.save_pretrained(tmp_path)
        load = f"test_transformers.in_block_fp8(test_transformers.tiny({kind!r}, 'cpu'))"
    else:
        model.save_pretrained(tmp_path)
    tw.prebuild(model=tmp_path, tp_size=1, device=device, max_M=16, cache_dir=tmp_path / "kernels")
    program = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
import test_transformers, torch, transformers, tilewright.transformers
model = {load}.to({device!r})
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
    steps = got.shape[1] - prompt["input_ids"].shape[1]
    assert len(layers_run) == 30 * (1 + (min(steps, 3) if device == "cuda" else steps))
