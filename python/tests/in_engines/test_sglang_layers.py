"""SGLang's own layers and loaders, with our plugin loaded as SGLang loads it."""

import copy
import os
import tempfile
from types import SimpleNamespace
from unittest import mock

import pytest
import sglang_alone
import torch
from checkpoints import DEVICE, FORMATS, assert_near, load_experts, load_fused, rows_of
from sglang.srt.distributed import init_distributed_environment, initialize_model_parallel
from sglang.srt.layers.linear import QKVParallelLinear
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.layers.moe.topk import StandardTopKOutput
from sglang.srt.layers.quantization import get_quantization_config, marlin_utils, unquant
from sglang.srt.lora.backend.lora_registry import get_backend_from_name
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import SpawnRanks, publish
from sglang.srt.server_args import ServerArgs

from engines import lora_batch
from tilewright.sglang import _attention

# What SGLang turns these into on a GPU that has Marlin.
METHODS = {"gptq": "gptq_marlin", "awq": "awq_marlin"}
TAKEN = [
    *("fp8-block", "fp8-block-ue8m0", "fp8-block-compressed", "fp8-tensor", "fp8-static", "fp8-channel"),
    *("int8-channel", "int8-w8a8", "int8-block"),
    *("gptq", "gptq-channel", "gptq-reordered", "awq", "int4", "int4-zeros", "mxfp4"),
]
SLOWER = ["gptq-8", "fp8-weights", "fp8-weights-tensor", "nvfp4-weights"]


@pytest.fixture(scope="module", autouse=True)
def _started():
    with (
        mock.patch.dict(os.environ, TILEWRIGHT_IN_ENGINES="1"),
        mock.patch.object(marlin_utils, "_check_marlin_supported", lambda *_, **__: (True, None)),
        tempfile.TemporaryDirectory() as folder,
    ):
        load_plugins()
        publish(ServerArgs(model_path="dummy", device=DEVICE), role="test", ranks=SpawnRanks(world_rank=0))
        init_distributed_environment(1, 0, f"file://{folder}/store", 0, backend="gloo")
        initialize_model_parallel(backend="gloo")
        yield


def build(kind, name, *arguments, **options):
    config = copy.deepcopy(FORMATS[name].config)
    if config:
        method = config["quant_method"]
        config = get_quantization_config(METHODS.get(method, method)).from_config(config)
    with torch.device(DEVICE), mock.patch("torch.cuda.get_device_capability", lambda *_: (9, 0)):
        return kind(*arguments, params_dtype=torch.bfloat16, quant_config=config, prefix="layer", **options)


def qkv(name, has_bias=False):
    layer = build(QKVParallelLinear, name, 256, 128, 2, 1, bias=has_bias)
    exact = load_fused(layer, name, {"q": 256, "k": 128, "v": 128}, 256, has_bias)
    if name in ("fp8-tensor", "fp8-static"):  # As on Hopper, where the parts keep their scales.
        layer.quant_method.cutlass_fp8_supported = True
    layer.quant_method.process_weights_after_loading(layer)
    return layer, exact


@pytest.mark.parametrize("name", TAKEN + SLOWER)
def test_its_linear_layer_gets_the_product_from_us(name, monkeypatch, record, launches):
    if name in SLOWER:
        monkeypatch.setenv("TILEWRIGHT_IN_ENGINES", "all")
    (layer, exact), x = qkv(name, has_bias=True), rows_of(5, 256)
    replay = record(lambda: layer(x)[0])
    x.copy_(rows_of(5, 256))
    assert_near(replay(), exact(x), FORMATS[name].error)
    assert launches or hasattr(layer, "tilewright_operands")
    assert layer(x[:0])[0].shape == (0, 512)


@pytest.mark.parametrize("name", ["bf16", "fp8-block", "fp8-static", "awq"])
def test_it_compiles_whole(name, launches):
    (layer, exact), x = qkv(name), rows_of(3, 256)
    torch.compiler.reset()
    compiled = torch.compile(lambda: layer.quant_method.apply(layer, x), fullgraph=True, backend="aot_eager")
    assert_near(compiled(), exact(x), FORMATS[name].error)
    assert launches or hasattr(layer, "tilewright_operands")


def test_its_moe_runner_compiles_whole():
    (layer, exact), x, routes = moe("fp8-block"), rows_of(9, 256), routing()
    dispatched = layer.dispatcher.dispatch(hidden_states=x.clone(), topk_output=routes)
    info = layer.quant_method.get_triton_quant_info(layer)
    compiled = torch.compile(layer.quant_method.runner.run, fullgraph=True, backend="aot_eager")
    assert_near(
        compiled(dispatched, info).hidden_states, exact(x, routes.topk_ids, routes.topk_weights), 0.08
    )


def test_our_attention_compiles_whole():
    call, ours = decode_call(mla_heads=16), _attention._FlashAttention(None)
    compiled = torch.compile(lambda: ours(**call), fullgraph=True, backend="aot_eager")
    assert_near(compiled(), sglang_alone.flash_attention(**call), 0.01)


def test_deepgemms_function_is_ours_with_activations_that_a_model_has_quantised(launches):
    from sglang.srt.layers.quantization import fp8_utils

    from tilewright import sglang

    (layer, exact), x = qkv("fp8-block"), rows_of(5, 256)
    layer.quant_method.w8a8_block_fp8_linear = fp8_utils.deepgemm_w8a8_block_fp8_linear_with_fallback
    quantised = sglang.per_token_group_quant_fp8(x, 128, column_major_scales=True, scale_tma_aligned=True)
    assert_near(layer.quant_method.apply(layer, quantised), exact(x), 0.04)
    assert launches == ["block_fp8_matmul"]


@pytest.mark.parametrize("method", [unquant.UnquantizedEmbeddingMethod, unquant.UnquantizedLinearMethod])
def test_a_16_bit_output_layer_is_ours(method, launches):
    from sglang.srt.layers.logits_processor import LogitsProcessor

    processor = SimpleNamespace(
        use_fp32_lm_head=False, use_fp32_lm_head_output=False, rl_on_policy_target=None
    )
    head, x = SimpleNamespace(weight=rows_of(320, 256), quant_method=method()), rows_of(3, 256)
    assert_near(LogitsProcessor._compute_lm_head(processor, x, head), x.float() @ head.weight.float().T, 0.01)
    assert launches == ["matmul"]


def test_untimed_formats_are_left_to_marlin(log):
    for _ in range(2):
        # Marlin is absent.
        with pytest.raises((NameError, RuntimeError, AssertionError, TypeError, ValueError, ImportError)):
            qkv("gptq-8")
    assert sum("not been timed" in line for line in log) == 1


def test_a_deterministic_engine_keeps_only_our_invariant_kernels(monkeypatch, log, launches):
    monkeypatch.setenv("SGLANG_ENABLE_DETERMINISTIC_INFERENCE", "1")
    x = rows_of(70, 256)
    qkv("bf16")[0](x)
    assert not launches
    assert "deterministic" in log[0]
    layer = qkv("fp8-block")[0]
    assert torch.equal(layer(x)[0][:1], layer(x[:1])[0])
    assert launches.options["batch_invariant"]
    assert _attention._FlashAttention(lambda **_: "theirs")(**decode_call()) == "theirs"


def moe(name, **options):
    layer = build(FusedMoE, name, 4, 256, 128, 0, top_k=2, **options)
    exact = load_experts(layer, name, 4, 256, 128)
    layer.quant_method.process_weights_after_loading(layer)
    if name == "bf16":  # The path of a GPU.
        layer.quant_method.apply = layer.quant_method.forward_cuda
    return layer, exact


def routing():
    weights, ids = torch.randn(9, 4, device=DEVICE).softmax(-1).topk(2)
    return StandardTopKOutput(weights, ids.int(), None)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bf16", {"activation": "gelu", "inplace": False}),
        ("fp8-block", {"routed_scaling_factor": 2.5}),
        ("fp8-channel", {}),
        ("int8-w8a8", {}),
        ("int8-block", {}),
    ],
    ids=str,
)
def test_its_moe_layer_runs_our_experts(name, options, record, launches):
    (layer, exact), x, routes = moe(name, **options), rows_of(9, 256), routing()
    replay = record(lambda: layer(x.clone(), routes))
    routes.topk_ids.copy_(routing().topk_ids)
    routes.topk_ids[0, 0] = -1  # As for an expert on another GPU.
    activation = getattr(torch.nn.functional, options.get("activation", "silu"))
    expected = exact(x, routes.topk_ids, routes.topk_weights, activation) * options.get(
        "routed_scaling_factor", 1
    )
    assert_near(replay(), expected, 2 * FORMATS[name].error)
    assert set(launches) == {"fused_moe"}


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"swiglu_limit": 10}, "clamped"), ({"apply_router_weight_on_input": True}, "input")],
)
def test_other_experts_stay_tritons(options, reason, log):
    layer, _ = moe("fp8-block", **options)
    layer.quant_method.runner.fused_func = lambda *_: "theirs"
    dispatched = layer.dispatcher.dispatch(hidden_states=rows_of(9, 256), topk_output=routing())
    assert layer.quant_method.apply(layer, dispatched) == "theirs"
    assert reason in log[-1]


def decode_call(page_size=4, mla_heads=0, **options):
    """As SGLang's FlashAttention back end makes it. Its page table is part of a wider one."""
    pages = 96 // page_size
    table = torch.randperm(3 * pages, device=DEVICE, dtype=torch.int32).view(3, pages)[:, : pages // 2]
    call = {"q": rows_of(3, 4, 64), "k_cache": rows_of(3 * pages, page_size, 2, 64)}
    call["v_cache"] = torch.randn_like(call["k_cache"])
    if mla_heads:
        call["v_cache"], call["k_cache"] = rows_of(3 * pages, page_size, 1, 576).split([512, 64], -1)
        call["qv"], call["q"] = (rows_of(3, mla_heads, 576) / 3).split([512, 64], -1)
    lengths, edges = (
        torch.tensor(each, dtype=torch.int32, device=DEVICE) for each in ([41, 1, 18], range(4))
    )
    usual = {
        "max_seqlen_q": 1,
        "softmax_scale": 0.125,
        "causal": True,
        "window_size": (-1, -1),
        "softcap": 0.0,
    }
    usual |= {"return_softmax_lse": False, "num_splits": 0, "out": None, "scheduler_metadata": None, "ver": 3}
    return call | {"page_table": table, "cache_seqlens": lengths, "cu_seqlens_q": edges} | usual | options


@pytest.mark.parametrize(
    "options",
    [{}, {"page_size": 1}, {"window_size": (7, 0)}, {"softcap": 1.5}, {"sinks": True}, {"mla_heads": 16}],
    ids=str,
)
def test_we_decode_as_flash_attention_does(options, record):
    call, ours = decode_call(**options), _attention._FlashAttention(None)
    if "sinks" in options:
        call["sinks"] = rows_of(4) + 2
    replay = record(lambda: ours(**call))
    ours(**decode_call(page_size=2))  # It must not free what the graph reads.
    call["cache_seqlens"].copy_(torch.tensor([3, 48, 19]))
    assert_near(replay(), sglang_alone.flash_attention(**call), 0.01)


@pytest.mark.parametrize(
    "options",
    [{"max_seqlen_q": 2}, {"return_softmax_lse": True}, {"score_mod": abs}, {"mla_heads": 32}],
    ids=str,
)
def test_other_attention_is_left(options):
    assert _attention._FlashAttention(lambda **_: "theirs")(**decode_call(**options)) == "theirs"


@pytest.mark.parametrize("slices", [2, 3, 4])
def test_its_lora_back_end_is_ours_up_to_three_slices(slices, record, launches):
    backend = get_backend_from_name("csgmv")(2, torch.device(DEVICE), SimpleNamespace())
    slots, rows = [1, 0, 1], 64 * slices
    backend.batch_info = lora_batch(torch, DEVICE, slots, rank=16, chunk=16)
    x, a, b, base = (
        rows_of(*shape).half() / 4 for shape in ((3, 64), (2, slices * 16, 64), (2, rows, 16), (3, rows))
    )
    offsets = torch.arange(0, rows + 1, 64, dtype=torch.int32, device=DEVICE)

    def layer():
        return backend.run_qkv_lora(x, a, b, offsets, 64, base.clone(), slices, output_offset_cpu=on_host)

    on_host = offsets.cpu()
    if slices > 3:
        with mock.patch.object(type(backend).__base__, "run_qkv_lora", return_value="theirs"):
            assert layer() == "theirs"
        return
    narrow = torch.einsum("tk,trk->tr", x.float(), a[slots].float()).view(3, slices, 16)
    added = torch.einsum("tsr,tsnr->tsn", narrow, b[slots].float().view(3, slices, 64, 16)).flatten(1)
    assert_near(record(layer)(), base + added, 0.01)
    assert set(launches) == {"lora_shrink", "lora_expand"}
