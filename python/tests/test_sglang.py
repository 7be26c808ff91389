"""The drop-ins beside SGLang's own functions, and in their place in a release that has no plugins.

Only the files below are run: the rest of the engine is stubbed. On the CPU its kernels run in Triton's
interpreter.
"""

import functools
import importlib.abc
import importlib.machinery
import importlib.util
import inspect
import re
import sys
from types import SimpleNamespace

import pytest

from engines import lora_batch, releases
from tilewright_tuner.engine_files import Stub

REAL = re.compile(
    r".*\.(layers\.quantization\.fp8_utils|fp8_kernel|(chunked|base)_backend|lmhead_mixing|lora\.utils"
    r"|chunked_sgmv_(shrink|expand)|lora_tuning_config)"
)


def stubbed(name):
    if name.startswith("__"):
        raise AttributeError(name)
    if name == "cached_triton_kernel":
        return lambda key: lambda kernel: kernel
    if match := re.fullmatch(r"chunked_sgmv_lora_(\w+)_forward", name):
        return getattr(importlib.import_module(f"sglang.srt.lora.triton_ops.chunked_sgmv_{match[1]}"), name)
    return Stub()


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, wheel):
        self.wheel = wheel

    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] not in ("sglang", "sgl_kernel") or name == "sglang.srt.plugins":
            return None
        file = self.wheel / (name.replace(".", "/") + ".py")
        if REAL.fullmatch(name) and file.exists():
            return importlib.util.spec_from_file_location(name, file)
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def exec_module(self, module):
        module.__getattr__ = stubbed


@pytest.fixture(params=releases("sglang"))
def engine(request, monkeypatch, torch, device):
    def unpinned(make, *arguments, pin_memory=False, **keywords):
        return make(*arguments, **keywords)

    def switch():
        if (request.param.package / "srt" / "plugins").exists():
            pytest.skip("a release with plugins gets the back ends, which in_engines tests")
        importlib.import_module("tilewright.sglang").enable()
        assert linear.w8a8_block_fp8_matmul_triton.__module__ == "tilewright.sglang"

    if device == "cpu":
        for name in ("tensor", "empty", "zeros", "arange"):
            monkeypatch.setattr(torch, name, functools.partial(unpinned, getattr(torch, name)))
    monkeypatch.setattr(sys, "meta_path", [Finder(request.param.package.parent), *sys.meta_path])
    linear = importlib.import_module("sglang.srt.layers.quantization.fp8_utils")
    lora = importlib.import_module("sglang.srt.lora.backend.chunked_backend")
    yield SimpleNamespace(linear=linear, lora=lora, switch=switch)
    for name in [name for name in sys.modules if name.partition(".")[0] in ("sglang", "sgl_kernel")]:
        del sys.modules[name]


def assert_near(actual, expected, bound):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert expected.any()
    assert (actual.double() - expected.double()).norm() <= bound * expected.double().norm()


def whole_numbers(torch, device, *shape):
    """Groups of small ones with a 7 quantise exactly, however the two round."""
    values = torch.randint(-7, 8, shape, device=device).half()
    values[..., ::128] = 7
    return values


def test_the_drop_ins_have_its_signatures(engine):
    from tilewright import sglang

    for module, name in (
        (engine.linear, "w8a8_block_fp8_matmul_triton"),
        (engine.lora, "chunked_sgmv_lora_shrink_forward"),
        (engine.lora, "chunked_sgmv_lora_expand_forward"),
    ):
        theirs, ours = (
            [
                (each.name, each.default)
                for each in inspect.signature(getattr(owner, name)).parameters.values()
            ]
            for owner in (module, sglang)
        )
        assert ours[: len(theirs)] == theirs


@pytest.mark.parametrize("shape", [(83,), (2, 3), (0,)], ids=str)
def test_the_drop_ins_agree_with_its_kernels_on_strided_and_empty_inputs(engine, torch, device, shape):
    """Its own functions need contiguous copies."""
    from tilewright import sglang

    x = whole_numbers(torch, device, *shape, 768)[..., 128:640]
    weight = torch.randn(200, 640, device=device).to(torch.float8_e4m3fn)[:, 128:]
    scale = torch.rand(4, 2, device=device).T

    their_q, their_scales = engine.linear.per_token_group_quant_fp8(x.contiguous(), 128)
    q, scales = sglang.per_token_group_quant_fp8(x, 128)
    torch.testing.assert_close(scales, their_scales)
    assert torch.equal(q.float(), their_q.float())

    expected = engine.linear.w8a8_block_fp8_matmul_triton(q, weight.contiguous(), scales, scale, [128, 128])
    strided = torch.cat([q.view(torch.uint8)] * 2, -1).view(q.dtype)[..., 512:]
    actual = sglang.w8a8_block_fp8_matmul_triton(strided, weight, scales, scale, [128, 128])
    if x.numel() > 0:
        assert_near(actual, expected, 2e-3)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)


@pytest.mark.parametrize("slots", [[1, 0, 1, 1, 0], []], ids=["strided", "empty"])
def test_the_lora_drop_ins_agree_with_its_kernels(engine, torch, device, slots):
    from tilewright import sglang

    tokens = len(slots)
    batch = lora_batch(torch, device, slots, rank=16, chunk=16)
    x, a, b = (
        torch.randn(shape, device=device).half() / 4 for shape in ((tokens, 512), (2, 32, 256), (2, 192, 16))
    )
    x, base = x[:, 256:], torch.randn(tokens, 256, device=device).half()
    offsets = torch.tensor([0, 128, 192], dtype=torch.int32, device=device)

    their_narrow = engine.lora.chunked_sgmv_lora_shrink_forward(x.contiguous(), a, batch, 2)
    narrow = sglang.chunked_sgmv_lora_shrink_forward(x, a, batch, 2)
    expected = engine.lora.chunked_sgmv_lora_expand_forward(
        narrow, b, batch, offsets, 128, base[:, 64:].clone()
    )
    actual = sglang.chunked_sgmv_lora_expand_forward(narrow, b, batch, offsets, 128, base[:, 64:])
    assert (narrow.shape, actual.shape) == (their_narrow.shape, expected.shape)
    if tokens > 0:
        assert_near(narrow, their_narrow, 2e-3)
        assert_near(actual, expected, 2e-3)


def test_its_fp8_linear_gives_the_same(engine, torch, device, record):
    inputs = whole_numbers(torch, device, 2, 2, 3, 256)
    weight = torch.randn(256, 256, device=device).to(torch.float8_e4m3fn)
    scale, bias = torch.rand(2, 2, device=device), torch.randn(256, device=device).half()
    x = inputs[0].clone()

    def layer(operand):
        return engine.linear.triton_w8a8_block_fp8_linear(operand, weight, [128, 128], scale, bias=bias)

    expected = [layer(each) for each in inputs]
    engine.switch()
    replay = record(lambda: layer(x))
    for each, wanted in zip(inputs, expected, strict=True):
        x.copy_(each)
        assert_near(replay(), wanted, 2e-3)


def test_its_lora_backend_gives_the_same_when_replays_change_the_segments(engine, torch, device, record):
    tokens, ranks, scalings = 8, [0, 4, 16, 8], [1.0, 2.0, 0.5, 1.0]
    x, a, b, base = (
        torch.randn(shape, device=device).half() / 4
        for shape in ((tokens, 256), (4, 48, 256), (4, 256, 16), (tokens, 256))
    )
    offsets = torch.tensor([0, 128, 192, 256], dtype=torch.int32, device=device)
    mode = Stub()
    mode.is_decode = lambda: True
    forward_batch = SimpleNamespace(batch_size=tokens, forward_mode=mode)
    backend = engine.lora.ChunkedSgmvLoRABackend(4, torch.device(device), Stub())
    backend.max_chunk_size = 16
    if hasattr(backend, "init_decode_cuda_graph_batch_info"):
        backend.init_decode_cuda_graph_batch_info(tokens, 1)
        eager, graphed = False, True
    else:  # In 0.5.4 the caller owns the graph's tables.
        zeros = functools.partial(torch.zeros, dtype=torch.int32, device=device)
        tables = {
            "seg_indptr": zeros(tokens + 1),
            "weight_indices": zeros(tokens),
            "permutation": zeros(tokens),
        }
        tables |= {"lora_ranks": zeros(4), "scalings": zeros(4).float(), "seg_lens": None}
        eager, graphed = (
            None,
            engine.lora.LoRABatchInfo(use_cuda_graph=True, bs=tokens, num_segments=1, max_len=1, **tables),
        )

    def layer():
        return backend.run_qkv_lora(x, a, b, offsets, 128, base.clone())

    batches = ([2] * 8, [3, 1, 0, 2, 2, 1, 3, 3], [1, 2, 1, 1, 1, 1, 1, 1])
    expected = []
    for slots in batches:
        backend.prepare_lora_batch(forward_batch, slots, ranks, scalings, eager)
        expected.append(layer())
    engine.switch()
    backend.prepare_lora_batch(forward_batch, batches[0], ranks, scalings, graphed)
    replay = record(layer)
    for slots, wanted in zip(batches, expected, strict=True):
        backend.prepare_lora_batch(forward_batch, slots, ranks, scalings, graphed)
        assert_near(replay() - base, wanted - base, 4e-3)
        backend.prepare_lora_batch(forward_batch, slots, ranks, scalings, eager)
        assert_near(layer() - base, wanted - base, 4e-3)
