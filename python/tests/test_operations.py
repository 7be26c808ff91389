"""Users' operations: the lesson, from its source to a tuned and prebuilt op."""

import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from test_cluster import cluster  # noqa: F401

HERE = Path(__file__).parent
# tools/test-package puts it beside the tests.
LESSON = next(
    path for path in (HERE / "07_swiglu.cpp", HERE.parents[1] / "examples/07_swiglu.cpp") if path.exists()
)
MIXED = HERE / "mixed_operations.cpp"

SERVER = """
import sys, numpy as np, tilewright as tw
swiglu = tw.load(sys.argv[1]).swiglu
random = np.random.default_rng(0)
w = random.normal(0, 0.2, (2, 40, 72)).astype(np.float16)
for m in (1, 5, 16):
    x, out = random.normal(0, 1, (m, 72)).astype(np.float16), np.empty((m, 40), np.float16)
    swiglu(x, w, out)
    gate, up = x.astype(float) @ w.astype(float).transpose(0, 2, 1)
    np.testing.assert_allclose(out, gate / (1 + np.exp(-gate)) * up, rtol=2e-3, atol=5e-3)
print(tw.cache_counters()["compiles"])
"""
COMPILED_SERVER = """
import sys, torch, tilewright as tw, tilewright.torch
swiglu = tilewright.torch.load(sys.argv[1]).swiglu
torch.manual_seed(0)
w = (torch.randn(2, 40, 72) / 5).half()
compiled = torch.compile(lambda x: swiglu(x, w), fullgraph=True, dynamic=True)
for m in (5, 16):
    x = torch.randn(m, 72).half()
    gate, up = x.double() @ w.double().mT
    torch.testing.assert_close(compiled(x).double(), gate * gate.sigmoid() * up, rtol=2e-3, atol=5e-3)
print(tw.cache_counters()["compiles"])
"""


def test_the_lesson_is_short():
    assert len(LESSON.read_text().splitlines()) <= 50


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Tunes and prebuilds the lesson. Gives a function that runs a program on the results."""
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    flags = {"library": LESSON, "N": 40, "K": 72, "dtype": "f16"}
    space = {"rows": 16, "columns": [32, 64]}
    tuned = tw.tune(
        "swiglu", **flags, device="cpu", batch_sizes=[8], space=space, save_path=tmp_path / "configs"
    )
    assert Path(tuned["file"]).name.startswith("swiglu,K=72,N=40,device_name=")
    kernels = tmp_path / "kernels"
    tw.prebuild("swiglu", **flags, configs=tmp_path / "configs", target="cpu", max_M=16, cache_dir=kernels)

    [built] = (tmp_path / "cache/operations").glob("*.so")
    settings = {"CACHE_DIR": kernels, "CONFIG_DIR": tmp_path / "configs", "ON_MISS": "fail"}
    variables = os.environ | {f"TILEWRIGHT_{name}": str(value) for name, value in settings.items()}
    return lambda program, **more: subprocess.run(
        [sys.executable, "-c", program, built],
        env=variables | more,
        capture_output=True,
        text=True,
        check=False,
    )


def test_the_lesson_is_tuned_prebuilt_and_then_served_with_no_compiler(serve):
    served = serve(SERVER, CXX="no-such-compiler")
    assert (served.stdout, served.stderr) == ("0\n", "")


def test_the_lesson_is_tuned_prebuilt_and_then_called_under_torch_compile(torch, serve):
    served = serve(COMPILED_SERVER)
    assert served.stdout == "0\n", served.stderr


def test_the_lesson_is_tuned_on_a_cluster(cluster, tmp_path):  # noqa: F811
    flags = {"N": 40, "K": 72, "batch_sizes": [1, 8], "space": {"columns": 64}, "device": "cpu"}
    tw.tune("swiglu", library=LESSON, ray=cluster[0], save_path=tmp_path, **flags)
    [file] = tmp_path.glob("swiglu,K=72,N=40,*.json")
    assert list(json.loads(file.read_text())) == ["1", "8"]


def test_an_operation_takes_any_array_with_options_and_scratch():
    mixed = tw.load(MIXED)
    scaled = mixed.scaled
    assert str(inspect.signature(scaled)) == (
        "(x, y, head, room, *, factor=2.0, parts=2, negate=False, config=None, stream=None)"
    )
    x = np.arange(21, dtype=np.float32).reshape(3, 7)
    y, head = np.empty_like(x), np.empty((3, 2), np.float32)
    assert mixed.scaled_room_bytes(x, y, head, parts=3) == 84
    room = np.empty(84, np.int8)
    scaled(x, y, head, room, factor=0.5, parts=3, negate=True)
    assert (y == -x / 2).all() and (head == x[:, :2]).all()
    for operands, options, error, message in [
        ((x, y, head, room), {}, tw.InputError, r"head is 3x2, but must be \[M, K / parts - 1\] = 3x3"),
        ((x, y, head, room), {"parts": "3"}, TypeError, "parts must be int"),
        ((x, y, head, room), {"negate": 1.0}, TypeError, "negate must be bool"),
        ((x, y, head, room), {"config": {"rows": "8"}}, TypeError, "config must be Mapping"),
        ((x, y, head, room), {"part": 3}, TypeError, "no parameter 'part'"),
        ((x, y, head, room), {"x": x}, TypeError, "x was given twice"),
        ((x, y, head, room, room), {}, TypeError, "5 arguments"),
        ((x,), {"y": y, "room": room}, TypeError, "head is missing"),
    ]:
        with pytest.raises(error, match=message):
            scaled(*operands, **options)


def test_a_mistake_in_the_source_is_shown_as_the_compiler_gave_it(tmp_path):
    (tmp_path / "wrong.cpp").write_text("int f() {\n  return missing;\n}\n")
    with pytest.raises(tw.InputError, match=r"wrong\.cpp:2:\d+: error: .*missing"):
        tw.load(tmp_path / "wrong.cpp")


@pytest.fixture
def load(torch):
    import tilewright.torch

    return tilewright.torch.load


def test_the_lesson_runs_eagerly_compiled_and_in_a_graph(torch, load, device, record):
    swiglu = load(LESSON).swiglu
    assert load(LESSON).swiglu is swiglu
    w = (torch.randn(2, 40, 72, device=device) / 5).bfloat16()

    def check(out, x):
        expected = torch.nn.functional.silu(x.double() @ w[0].double().T) * (x.double() @ w[1].double().T)
        torch.testing.assert_close(out.double(), expected, rtol=1e-2, atol=1e-2)

    compiled = torch.compile(lambda x: swiglu(x, w), fullgraph=True, dynamic=True)
    for shape in [(2, 3, 72), (3, 5, 72), (0, 72)]:
        x = torch.randn(shape, device=device).bfloat16()
        check(swiglu(x, w), x)
        check(compiled(x), x)
    x = torch.randn(7, 72, device=device).bfloat16()
    replay = record(lambda: swiglu(x, w, config={"columns": 64}))
    x.normal_()
    check(replay(), x)
    with pytest.raises(tw.InputError, match="swiglu: w is f32, but must be bf16 as x is"):
        swiglu(x, w.float())
    with pytest.raises(tw.InputError, match=r"w must be \[2, N, K\]"):
        swiglu(x, w[0])
    with pytest.raises(TypeError, match="'w'"):
        swiglu(x)


def test_options_types_scratch_and_updates_pass_through_ops(torch, load, device):
    mixed = load(MIXED)

    def layer(x, total):
        y, head = mixed.scaled(x, torch.float16, factor=0.5, parts=3, negate=True)
        mixed.accumulate(x, total)
        return y, head, mixed.scaled(x)[0]

    x = torch.arange(21.0, device=device).view(3, 7)
    for function in (layer, torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")):
        total = torch.ones_like(x)
        expected = ((-x / 2).half(), x[:, :2].half(), 2 * x)
        torch.testing.assert_close(function(x, total), expected, rtol=0, atol=0)
        assert torch.equal(total, x + 1)
    torch.library.opcheck(getattr(torch.ops.tilewright, mixed.scaled.__name__).default, (x, torch.float16))


def test_no_gradient_passes_through_an_operand_that_is_updated_in_place(torch, load, device):
    total = torch.ones(3, 7, device=device, requires_grad=True).clone()
    load(MIXED).accumulate(torch.ones_like(total), total)
    with pytest.raises(tw.Error, match="has no gradient"):
        total.sum().backward()


def test_a_library_operation_needs_no_python_of_its_own_to_be_an_op(torch, device):
    import tilewright.torch

    [moe] = [each for each in tw._native.library if each.name == "fused_moe"]
    described = tilewright.torch._load.define(moe, "described_moe")
    x, w1, w2 = (
        torch.randn(shape, device=device).half() / 4 for shape in [(3, 32), (2, 32, 32), (2, 32, 16)]
    )
    operands = x, w1, w2, torch.tensor([[0], [1], [0]], device=device), torch.ones(3, 1, device=device)
    expected = tilewright.torch.fused_moe(*operands, activation="gelu")
    for function in (described, torch.compile(described, fullgraph=True, backend="aot_eager")):
        assert torch.equal(function(*operands, activation="gelu"), expected)


@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
def test_an_op_may_update_several_operands_and_have_a_result(torch, load, device, backend):
    twice = load(MIXED).accumulate_twice
    function = torch.compile(twice, fullgraph=True, backend=backend) if backend else twice
    x, first, second = (torch.full((3, 7), value, device=device) for value in (1.0, 2.0, 4.0))
    versions = first._version, second._version
    out = function(x, first, second)
    assert [each.unique().item() for each in (first, second, out)] == [3, 5, 6]
    assert first._version > versions[0] and second._version > versions[1]


def test_no_gradient_passes_through_any_result_of_such_an_op(torch, load, device):
    x, first, second = (torch.ones(3, 7, device=device) for _ in range(3))
    out = load(MIXED).accumulate_twice(x.requires_grad_(), first, second)
    for result in (out, first, second):
        with pytest.raises(tw.Error, match="has no gradient"):
            result.sum().backward(retain_graph=True)


def test_an_output_that_may_be_read_is_never_allocated(torch, load, device):
    with pytest.raises(tw.InputError, match="an op cannot allocate total"):
        load(MIXED).maybe_accumulate(torch.ones(3, 7, device=device))
