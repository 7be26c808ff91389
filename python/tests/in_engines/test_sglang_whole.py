"""A whole SGLang generates with the switch on, and then scores those tokens with it off."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from checkpoints import DEVICE, FORMATS
from safetensors.torch import save_file

OPTIONS = {
    "device": DEVICE,
    "dtype": "bfloat16",
    "host": "127.0.0.1",
    "log_level": "info",
    "skip_tokenizer_init": True,
    "sampling_backend": "pytorch",
    "grammar_backend": "none",
    "disable_flashinfer_autotune": True,
    "disable_overlap_schedule": True,
    "disable_prefill_cuda_graph": True,
    "disable_decode_cuda_graph": True,
    "max_total_tokens": 1024,
    "max_running_requests": 4,
    "context_length": 256,
    "mem_fraction_static": 0.5,
}
# Three requests are padded to four.
GRAPHS = {"disable_decode_cuda_graph": False, "cuda_graph_bs_decode": [4]} if DEVICE == "cuda" else {}
TINY = {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "dtype": "bfloat16",
    "vocab_size": 512,
    "hidden_size": 256,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    # With every expert chosen, rounding cannot change the choice.
    "num_experts": 4,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 128,
    "norm_topk_prob": True,
    "max_position_embeddings": 256,
    "tie_word_embeddings": False,
}
ATTENTION = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj")
MLP = ("mlp.gate_proj", "mlp.up_proj", "mlp.down_proj")


def projections(config, width):
    """The rows and columns of each."""
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    size = config.get("head_dim", hidden // heads)
    q, kv = heads * size, config["num_key_value_heads"] * size
    shapes = [(q, hidden), (kv, hidden), (kv, hidden), (hidden, q), (width, hidden), (width, hidden)]
    return dict(zip(ATTENTION + MLP, [*shapes, (hidden, width)], strict=True))


def save(folder, stem, config_name, config, tensors):
    folder.mkdir()
    (folder / config_name).write_text(json.dumps(config))
    save_file({name: each.contiguous() for name, each in tensors.items()}, folder / f"{stem}.safetensors")
    return str(folder)


def tiny_models(folder, name):
    """A random one in that format, and the same values in bf16."""
    make, hidden = FORMATS[name].make, TINY["hidden_size"]
    shared = {
        "model.embed_tokens.weight": torch.randn(512, hidden) / 2,
        "model.norm.weight": torch.ones(hidden),
        "lm_head.weight": torch.randn(512, hidden) / 8,
    }
    quantised, plain = {}, {}
    for layer in (f"model.layers.{i}" for i in range(TINY["num_hidden_layers"])):
        shared[f"{layer}.mlp.gate.weight"] = torch.randn(4, hidden) / 16
        for norm in ("input_layernorm", "post_attention_layernorm", "self_attn.q_norm", "self_attn.k_norm"):
            shared[f"{layer}.{norm}.weight"] = torch.ones(64 if "attn" in norm else hidden)
        for part, shape in projections(TINY, TINY["moe_intermediate_size"]).items():
            for module in sorted({part.replace("mlp.", f"mlp.experts.{expert}.") for expert in range(4)}):
                tensors, plain[f"{layer}.{module}.weight"] = make(*shape)
                quantised |= {f"{layer}.{module}.{key}": each for key, each in tensors.items()}
    shared, plain = ({key: each.bfloat16() for key, each in part.items()} for part in (shared, plain))
    config = TINY | ({"quantization_config": FORMATS[name].config} if FORMATS[name].config else {})
    return (
        save(folder / "quantised", "model", "config.json", config, shared | quantised),
        save(folder / "plain", "model", "config.json", TINY, shared | plain),
    )


def lora_options(folder, config, modules, strength):
    paths = {}
    for name, rank in (("narrow", 8), ("wide", 16)):
        tensors = {}
        for layer in range(config["num_hidden_layers"]):
            for module in modules:
                rows, columns = projections(config, config["intermediate_size"])[module]
                stem = f"base_model.model.model.layers.{layer}.{module}"
                tensors[f"{stem}.lora_A.weight"] = (torch.randn(rank, columns) / columns**0.5).bfloat16()
                tensors[f"{stem}.lora_B.weight"] = (torch.randn(rows, rank) * strength / rank**0.5).bfloat16()
        targets = [each.partition(".")[2] for each in modules]
        adapter = {"peft_type": "LORA", "r": rank, "lora_alpha": 16, "target_modules": targets}
        paths[name] = save(folder / name, "adapter_model", "adapter_config.json", adapter, tensors)
    return {"lora_paths": paths, "max_device_loras": 3}


def run_sglang(folder, switch, options, **job):
    file = folder / f"job-{switch}.json"
    file.write_text(json.dumps({"options": OPTIONS | options, **job}))
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("sglang_generate.py"), file],
        env=os.environ | {"TILEWRIGHT_IN_ENGINES": switch},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    (folder / f"log-{switch}.txt").write_text(done.stdout)
    assert done.returncode == 0, done.stdout[-6000:]
    return results_of(file, done.stdout)


def results_of(file, log):
    steps = [json.loads(each) for each in re.findall("^decode step: (.*})", log, re.MULTILINE)]
    taken = re.findall("Tilewright takes (.*)", log)
    return json.loads(file.read_text()) | {"taken": taken, "steps": steps, "log": log}


def our_share(step):
    ours, theirs = (sum(step[side].values()) for side in ("ours", "theirs"))
    return ours / (ours + theirs)


def assert_we_read_nearly_all(steps):
    share = min(map(our_share, steps))
    print(f"our kernels read {share:.1%} of a decode step's bytes")
    for step in steps:
        assert step["is_replay"] == bool(GRAPHS)
        # In so small a model, the share alone would not miss the cache or the adapters.
        assert [name for name in step["theirs"] if "norm" not in name and "embed_tokens" not in name] == []
    assert share >= 0.9


def compare(folder, models, options, prompts, new_tokens, repeats=False):
    """Two prompts are the same, and only one of them has an adapter."""
    job = {"prompts": [prompts[0], *prompts], "adapters": [None, "narrow", "wide"]}
    ours = run_sglang(folder, "1", options | GRAPHS | {"model_path": models[0]}, new_tokens=new_tokens, **job)
    plain = {"model_path": models[1], "attention_backend": "torch_native", "lora_backend": "torch_native"}
    job |= {"new_tokens": new_tokens * repeats, "continuations": ours["tokens"]}
    theirs = run_sglang(folder, "0", options | plain | {"page_size": 1}, **job)
    assert not theirs["taken"]
    assert len(set(ours["taken"])) == len(ours["taken"])
    assert "Tilewright leaves prefill attention" in ours["log"]
    assert ours["logprobs"][0] != ours["logprobs"][1]
    errors = (torch.tensor(ours["logprobs"]) - torch.tensor(theirs["scores"])).abs()
    print(f"log-probabilities differ by {errors.mean():.3f} on average, and at most {errors.max():.3f}")
    assert_we_read_nearly_all(ours["steps"])
    return ours, theirs, errors


@pytest.mark.parametrize(
    ("name", "options", "bound"),
    [
        ("fp8-block", {"attention_backend": "fa3", "page_size": 4}, 0.12),
        # Triton's interpreter, which runs SGLang's prefill, cannot multiply bf16.
        ("bf16", {"attention_backend": "triton", "dtype": "float16"}, 0.01),
    ],
    ids=["fp8-fa3", "f16-triton"],
)
def test_a_random_moe_model(tmp_path, name, options, bound):
    options = options | lora_options(tmp_path, TINY, ATTENTION, 0.5)
    prompts = [torch.randint(512, (length,)).tolist() for length in (19, 6)]
    ours, _, errors = compare(tmp_path, tiny_models(tmp_path, name), options, prompts, 6)
    expected = {"16-bit linear layers, for up to 255 rows", "MoE layers", "decode attention", "LoRA"}
    assert set(ours["taken"]) == expected | ({"block FP8 linear layers"} if name == "fp8-block" else set())
    assert errors.mean() < bound and errors.max() < 4 * bound


def test_smollm2(tmp_path):
    import huggingface_hub
    import transformers

    model = huggingface_hub.snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"]
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    prompts = tokenizer(["Monday, Tuesday, Wednesday, Thursday,", "1, 2, 3, 4, 5, 6,"])["input_ids"]
    config = json.loads((Path(model) / "config.json").read_text())
    options = {"attention_backend": "torch_native" if DEVICE == "cpu" else "triton"} | lora_options(
        tmp_path, config, ATTENTION + MLP, 0.1
    )
    ours, theirs, errors = compare(tmp_path, (model, model), options, prompts, 6, True)
    assert set(ours["taken"]) == {"16-bit linear layers, for up to 255 rows", "decode attention", "LoRA"}
    assert ours["tokens"] == theirs["tokens"]
    assert set(map(our_share, theirs["steps"])) == {0}
    assert tokenizer.decode(ours["tokens"][0]).startswith(" Friday, Saturday")
    assert errors.max() < 0.15
