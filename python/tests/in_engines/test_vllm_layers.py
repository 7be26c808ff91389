"""vLLM's own layers, selection code and loaders, with our plugin loaded as vLLM loads it."""

import copy
import logging

import pytest
import torch
import vllm_alone
from checkpoints import DEVICE, FORMATS, assert_near, load_experts, load_fused, rows_of
from vllm import envs
from vllm.forward_context import set_forward_context
from vllm.model_executor.kernels.linear import LinearKernel
from vllm.model_executor.layers.fused_moe.layer import FusedMoEFactory
from vllm.model_executor.layers.linear import QKVParallelLinear, RowParallelLinear
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

TAKEN = {
    "fp8-block": "Fp8Block",
    "fp8-block-ue8m0": "Fp8Block",
    "fp8-block-compressed": "Fp8Block",
    "fp8-tensor": "Fp8",
    "fp8-static": "Fp8",
    "fp8-channel": "Fp8",
    "int8-channel": "Int8",
    "gptq": "WNA16",
    "gptq-channel": "WNA16",
    "awq": "WNA16",
    "int4": "WNA16",
    "int4-zeros": "WNA16",
    "mxfp4": "MxFp4",
}
SLOWER = {
    "gptq-8": "WNA16",
    "fp8-weights": "W8A16Fp8",
    "fp8-weights-tensor": "W8A16Fp8",
    "fp8-weights-block": "W8A16Fp8",
    "nvfp4": "NvFp4",
}


@pytest.fixture(scope="module", autouse=True)
def _started():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_IN_ENGINES", "1")
        vllm_alone.start()
        yield


def qkv(name, has_bias=False, **kernel_options):
    with vllm_alone.building(**kernel_options):
        config = vllm_alone.quantisation(copy.deepcopy(FORMATS[name].config))
        return QKVParallelLinear(256, 128, 2, 1, bias=has_bias, quant_config=config, prefix="qkv_proj")


def loaded(layer, name, shards=None, has_bias=False):
    exact = load_fused(layer, name, shards or {"q": 256, "k": 128, "v": 128}, 256, has_bias)
    with vllm_alone.building():
        layer.quant_method.process_weights_after_loading(layer)
    return exact


def kernel_of(layer):
    method = getattr(layer, "scheme", layer.quant_method)
    return next(type(each).__name__ for each in vars(method).values() if isinstance(each, LinearKernel))


@pytest.mark.parametrize("name", TAKEN | SLOWER)
def test_it_picks_our_kernel_and_gets_the_product(name, monkeypatch, record, launches):
    if name in SLOWER:
        monkeypatch.setenv("TILEWRIGHT_IN_ENGINES", "all")
    layer = qkv(name, has_bias=True)
    assert kernel_of(layer) == f"Tilewright{(TAKEN | SLOWER)[name]}LinearKernel"
    exact, x = loaded(layer, name, has_bias=True), rows_of(5, 256)
    replay = record(lambda: layer(x)[0])
    x.copy_(rows_of(5, 256))
    assert_near(replay(), exact(x), FORMATS[name].error)
    assert launches or hasattr(layer, "tilewright_operands")


@pytest.mark.parametrize("name", ["bf16", "fp8-block", "fp8-channel", "int8-channel", "awq"])
def test_one_compiled_graph_serves_every_batch(name, launches):
    layer = qkv(name)
    exact = loaded(layer, name)
    torch.compiler.reset()
    compiled = torch.compile(lambda x: layer(x)[0], fullgraph=True, dynamic=True, backend="aot_eager")
    for rows, stance in ((300, "default"), (3, "fail_on_recompile")):
        x = rows_of(rows, 256)
        with torch.compiler.set_stance(stance):
            assert_near(compiled(x), exact(x), FORMATS[name].error)
    assert launches or hasattr(layer, "tilewright_operands")


@pytest.mark.parametrize(
    ("rows", "has_bias", "is_ours"), [(255, False, True), (256, False, False), (1, True, False)]
)
def test_16_bit_layers_are_ours_for_small_batches(rows, has_bias, is_ours, launches):
    with vllm_alone.building():
        layer = RowParallelLinear(256, 128, bias=has_bias)
    exact, x = loaded(layer, "bf16", {None: 128}, has_bias), rows_of(rows, 256)
    assert_near(layer(x)[0], exact(x), 0.01)
    assert launches == ["matmul"] * is_ours


def test_the_output_layer_is_ours(launches):
    with vllm_alone.building():
        head = ParallelLMHead(512, 256)
    exact, x = loaded(head, "bf16", {None: 512}), rows_of(2, 256)
    assert_near(head.quant_method.apply(head, x), exact(x), 0.01)
    assert launches == ["matmul"]


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("gptq-8", {}, "has not been timed"),
        ("int8-static", {}, "a static scale"),
        ("gptq", {"linear_backend": "marlin"}, "vLLM chose MarlinLinearKernel"),
        ("nvfp4-weights", {}, "vLLM chose MarlinNvFp4LinearKernel"),
    ],
)
def test_the_rest_is_left_and_logged_once(name, options, reason, log):
    for _ in range(2):
        assert not kernel_of(qkv(name, **options)).startswith("Tilewright")
    assert sum(reason in line for line in log) == 1


def test_the_log_goes_where_vllms_does(log):
    qkv("fp8-block", linear_backend="triton")
    assert log == ["Tilewright takes block FP8 linear layers"]
    assert logging.getLogger("tilewright").parent is logging.getLogger("vllm")


def test_the_switch_is_in_the_key_of_its_compiled_graphs():
    assert envs.compile_factors()["TILEWRIGHT_IN_ENGINES"] == "1"


def test_batch_invariance_is_kept(monkeypatch, log, launches):
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    assert not kernel_of(qkv("fp8-channel")).startswith("Tilewright")
    assert not moe("fp8-block")[0].routed_experts.quant_method.moe_kernel.fused_experts.is_taken
    assert sum("deterministic" in line for line in log) == 2
    layer = qkv("fp8-block")
    loaded(layer, "fp8-block")
    x = rows_of(70, 256)
    assert torch.equal(layer(x)[0][:1], layer(x[:1])[0])
    assert launches.options["batch_invariant"]


def test_weights_that_the_model_reads_itself_are_handed_back(log):
    layer = qkv("fp8-block")
    layer.is_bmm, layer.bmm_batch_size = True, 2
    loaded(layer, "fp8-block")
    assert not type(layer.quant_method.fp8_linear.apply_weights.__self__).__name__.startswith("Tilewright")
    assert "multiplies by the layer's weights itself" in log[-1]


def route(hidden_states, gating_output, topk, renormalize):
    weights, ids = gating_output.float().softmax(-1).topk(topk)
    return weights, ids.int()


def moe(name, top_k=2, moe_backend="triton", **options):
    with vllm_alone.building(moe_backend=moe_backend) as config:
        quantisation = vllm_alone.quantisation(copy.deepcopy(FORMATS[name].config))
        layer = FusedMoEFactory(
            4,
            top_k,
            256,
            128,
            quant_config=quantisation,
            prefix="experts",
            custom_routing_function=route,
            **options,
        )
    exact = load_experts(layer.routed_experts, name, 4, 256, 128)
    with vllm_alone.building():
        layer.routed_experts.quant_method.process_weights_after_loading(layer.routed_experts)
    return layer, exact, config


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("fp8-block", {"moe_backend": "auto"}),
        ("fp8-channel", {}),
        ("int8-channel", {"moe_backend": "auto"}),
        ("bf16", {}),
        ("bf16", {"activation": "gelu"}),
        ("bf16", {"top_k": 1, "apply_router_weight_on_input": True}),
    ],
    ids=str,
)
def test_its_moe_layer_runs_our_experts(name, options, record, launches):
    layer, exact, config = moe(name, **options)
    x, logits = rows_of(9, 256), rows_of(9, 4)
    with set_forward_context(None, config, num_tokens=9):
        replay = record(lambda: layer(x.clone(), logits))
        logits.copy_(rows_of(9, 4))
        out = replay()
    weights, ids = route(x, logits, options.get("top_k", 2), False)
    if options.get("apply_router_weight_on_input"):
        x, weights = x * weights, torch.ones_like(weights)
    activation = getattr(torch.nn.functional, options.get("activation", "silu"))
    assert_near(out, exact(x, ids, weights, activation), 2 * FORMATS[name].error)
    assert set(launches) == {"fused_moe"}


def test_experts_on_other_gpus_add_nothing():
    layer, exact, _ = moe("bf16")
    experts, x = layer.routed_experts, rows_of(3, 256)
    local = torch.tensor([-1, 0, -1, 1, -1, 2, -1, 3], dtype=torch.int32, device=DEVICE)
    ids = torch.tensor([[1, 2], [7, 5], [3, -1]], dtype=torch.int32, device=DEVICE)
    weights = torch.rand(3, 2, device=DEVICE)
    out = experts.quant_method.moe_kernel.apply(
        x, experts.w13_weight, experts.w2_weight, weights, ids, experts.activation, 8, local, False
    )
    assert_near(out, exact(x, torch.tensor([[0, -1], [3, 2], [1, -1]]), weights), 0.01)


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("bf16", {"swiglu_limit": 7.0}, "clamped"),
        ("bf16", {"activation": "gelu_tanh"}, "SiLU or GELU"),
    ],
)
def test_other_experts_stay_tritons(name, options, reason, log):
    experts = moe(name, **options)[0].routed_experts.quant_method.moe_kernel.fused_experts
    assert not experts.is_taken
    assert not experts.expects_unquantized_inputs
    assert reason in log[-1]
