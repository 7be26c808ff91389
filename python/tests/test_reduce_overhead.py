"""Every op under `torch.compile(mode="reduce-overhead")`, whose CUDA graphs move the inputs."""

import pytest

pytest.importorskip("torch")

import torch
from torch._dynamo.utils import counters

import tilewright as tw
from calls import NAMES, assert_same, call, caller, operands


@pytest.fixture(autouse=True)
def fresh_compiler(torch, device):
    if device == "cpu":
        pytest.skip("needs a GPU, and TILEWRIGHT_TEST_DEVICE=cuda")
    torch.compiler.reset()
    counters.clear()


def assert_replays_agree(function, batches):
    """For each size, the first call warms up, the second records, and the third replays."""
    compiled = torch.compile(function, mode="reduce-overhead", fullgraph=True)
    for tensors in batches:
        torch.compiler.cudagraph_mark_step_begin()
        results = [each.clone() for each in compiled(*tensors)]
        assert_same(results, function(*tensors))
    assert counters["inductor"]["cudagraph_skips"] == 0


@pytest.mark.parametrize("name", NAMES)
def test_replays_agree_with_eager_calls_for_a_dynamic_batch(device, name):
    def batch(m):
        tensors = operands(name, device, m)
        for each, larger in zip(tensors, operands(name, device, m + 1), strict=True):
            if each.shape != larger.shape:
                torch._dynamo.mark_dynamic(each, 0)
        return tensors

    assert_replays_agree(caller(name), map(batch, (5, 5, 5, 19, 19, 19, 5)))
    assert counters["stats"]["unique_graphs"] == 1


@pytest.mark.parametrize("form", ["on the GPU", "on the CPU", "computed", "listed"])
def test_a_lora_layer_follows_its_offsets(device, form):
    def layer(x, a, b, base, offsets, *tables):
        (narrow,) = call("lora_shrink", x, a, *tables)
        edges = [0, 16, 24] if form == "listed" else offsets.abs() if form == "computed" else offsets
        return (-call("lora_expand", narrow, b, *tables, edges, base)[0],)

    def batch(edge):
        x, a, *tables = operands("lora_shrink", device)
        _, b, *_, base = operands("lora_expand", device)
        offsets = torch.tensor([0, edge, 24], dtype=torch.int32, device="cpu" if "CPU" in form else device)
        return x, a, b, base, offsets, *tables

    assert_replays_agree(layer, map(batch, (16, 16, 16, 8, 16, 8)))


def test_offsets_that_share_a_buffer_of_the_compiled_code_are_told_apart(device):
    def layers(*tensors):
        *others, offsets, out = tensors
        for step in (0, 8):
            edges = offsets - step * (offsets == 16) + (out[0, 0] > 1e4)
            (out,) = call("lora_expand", *others, edges.int(), out)
        return (out,)

    tensors = operands("lora_expand", device)
    assert_same(torch.compile(layers, fullgraph=True)(*tensors), layers(*tensors))


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_capture_needs_offsets_that_were_read_before(device, record):
    tensors = operands("lora_expand", device)
    with (
        pytest.raises(tw.InputError, match="cannot be read in a capture"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        call("lora_expand", *tensors)
    assert_same(record(lambda: call("lora_expand", *tensors))(), call("lora_expand", *tensors))
