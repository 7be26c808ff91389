"""A switched engine does all that it did alone, and keeps its promise of determinism."""

import functools
import importlib
import importlib.metadata
import inspect
import json
import sys
from types import SimpleNamespace

import pytest

import tilewright as tw
from engines import command, lora_batch, releases
from test_sglang import assert_near, engine, whole_numbers  # noqa: F401
from tilewright_tuner.engine_files import Stub

# ruff: noqa: F811


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"spare_columns": 64},
        {"edges": [0, 64, 128, 160, 192]},
        {"edges": [0, 128]},
        {"edges": [0, 192], "rank": 512},
        {"dtype": "float32"},
        {"index_type": "int64"},
    ],
    ids=str,
)
def test_sglangs_lora_gives_the_same(engine, torch, device, case):
    usual = {
        "edges": [0, 128, 192],
        "rank": 16,
        "spare_columns": 0,
        "dtype": "float16",
        "index_type": "int32",
    }
    edges, rank, spare_columns, dtype, index_type = (usual | case).values()
    slices = len(edges) - 1
    source = inspect.getsource(sys.modules[engine.lora.chunked_sgmv_lora_expand_forward.__module__])
    if slices > 3 and "NUM_SLICES <= 3" in source:
        pytest.skip("this release takes three slices at most")
    batch = lora_batch(torch, device, [1, 0, 1], rank, chunk=16)
    batch.permutation = batch.permutation.to(getattr(torch, index_type))
    x, a, b, base = (
        torch.randn(shape, device=device).to(getattr(torch, dtype)) / 4
        for shape in ((3, 64), (2, slices * rank, 64), (2, 192, rank), (3, 192 + spare_columns))
    )
    offsets = torch.tensor(edges, dtype=torch.int32, device=device)

    def layer(out):
        narrow = engine.lora.chunked_sgmv_lora_shrink_forward(
            x=x, weights=a, batch_info=batch, num_slices=slices
        )
        return engine.lora.chunked_sgmv_lora_expand_forward(narrow, b, batch, offsets, 192, base_output=out)

    expected = torch.cat([layer(base[:, :192].clone()), base[:, 192:]], 1)
    engine.switch()
    out = base.clone()
    assert_near(layer(out), expected, 2e-3)
    assert_near(out, expected, 2e-3)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float16"])
def test_sglangs_linear_functions_give_the_same(engine, torch, device, dtype):
    """Its Triton matmul takes operands of any type."""
    x, weight = (
        whole_numbers(torch, device, 3, 256),
        torch.randn(128, 256, device=device).to(getattr(torch, dtype)),
    )
    scale = torch.rand(1, 2, device=device)

    def layer():
        q, scales = engine.linear.per_token_group_quant_fp8(x, 128, column_major_scales=True)
        return engine.linear.w8a8_block_fp8_matmul_triton(
            q.to(weight.dtype), weight, scales, scale, [128, 128]
        )

    expected = layer()
    engine.switch()
    assert_near(layer(), expected, 2e-3)


@pytest.mark.parametrize("release", releases("vllm"))
@pytest.mark.parametrize("scale_type", ["float8_e8m0fnu", "float16", "float32"])
def test_vllms_matmul_gives_the_same(release, torch, device, scale_type):
    from tilewright import vllm

    a, b = (torch.randn(rows, 256, device=device).to(torch.float8_e4m3fn) for rows in (3, 128))
    scales = [
        (2.0 ** torch.randint(-3, 3, (rows, 2), device=device)).to(getattr(torch, scale_type))
        for rows in (3, 1)
    ]
    theirs = release.load("w8a8_triton_block_scaled_mm").w8a8_triton_block_scaled_mm
    expected = theirs(a, b, *scales, [128, 128])
    assert_near(vllm.w8a8_triton_block_scaled_mm(a, b, *scales, [128, 128]), expected, 2e-3)


@pytest.mark.usefixtures("torch")
def test_a_forbidden_compile_is_not_handed_back(monkeypatch):
    from tilewright import sglang
    from tilewright.sglang import _patches

    def missing():
        raise tw.CacheMissError("in no cache")

    module = SimpleNamespace(enable=lambda: None)
    monkeypatch.setattr(sglang, "enable", missing)
    _patches._patch(module, "enable")
    with pytest.raises(tw.CacheMissError):
        module.enable()


@pytest.mark.parametrize("group", ["sglang.srt.plugins", "vllm.general_plugins"])
@pytest.mark.parametrize(("setting", "registers"), [("", False), ("0", False), ("1", True), ("all", True)])
def test_a_plugin_acts_only_if_asked(monkeypatch, group, setting, registers):
    (plugin,) = importlib.metadata.entry_points(group=group, name="tilewright")
    calls = []
    stand_in = SimpleNamespace(register=lambda: calls.append(group))
    monkeypatch.setitem(sys.modules, f"tilewright.{group.partition('.')[0]}._plugin", stand_in)
    monkeypatch.setenv("TILEWRIGHT_IN_ENGINES", setting)
    plugin.load()()
    assert bool(calls) == registers


@pytest.fixture
def choice(torch, caplog):
    module = importlib.import_module("tilewright._engines.choice")
    module.report.cache_clear()
    caplog.set_level("INFO", "tilewright")
    return module


@pytest.mark.parametrize(
    ("setting", "is_timed", "objections", "slower", "line"),
    [
        ("1", True, {"odd": False}, "", "takes X"),
        ("1", True, {"odd": False, "wide": True}, "slow", "leaves X: wide"),
        ("1", True, {}, "slow", "leaves X: slow. TILEWRIGHT_IN_ENGINES=all overrides that"),
        (
            "1",
            False,
            {},
            "",
            "leaves X: only Hopper has been timed. TILEWRIGHT_IN_ENGINES=all overrides that",
        ),
        ("all", False, {}, "slow", "takes X"),
        ("all", True, {"wide": True}, "", "leaves X: wide"),
    ],
)
def test_a_choice_is_logged_once(choice, caplog, monkeypatch, setting, is_timed, objections, slower, line):
    monkeypatch.setenv("TILEWRIGHT_IN_ENGINES", setting)
    monkeypatch.setattr(choice, "_is_timed", lambda device_type: is_timed)
    for _ in range(2):
        assert choice.takes("X", "cuda", objections, slower) == line.startswith("takes")
    assert caplog.messages == [f"Tilewright {line}"]


def test_an_unknown_release_is_named_and_left(choice, caplog):
    choice.register_each("tilewright", {"_absent": "X"})
    assert "leaves X: we do not know this release" in caplog.text


SETTINGS = SimpleNamespace(deterministic=SimpleNamespace(enable_deterministic_inference=True))
SWITCHES = [
    ("sglang", "SGLANG_ENABLE_DETERMINISTIC_INFERENCE", "1"),
    ("sglang", "SGLANG_ENABLE_DETERMINISTIC_INFERENCE", "True"),
    ("sglang", "sglang.srt.batch_invariant_ops", {"is_batch_invariant_mode_enabled": lambda: True}),
    (
        "sglang",
        "sglang.srt.runtime_context",
        {
            "get_context": lambda: Stub({"is_config_namespace_published": lambda name: True}),
            "get_exec": lambda: SETTINGS,
        },
    ),
    ("vllm", "VLLM_BATCH_INVARIANT", "1"),
    ("vllm", "vllm.envs", {"VLLM_BATCH_INVARIANT": True}),
]


@pytest.fixture(params=SWITCHES, ids=lambda each: each[1])
def deterministic(request, monkeypatch, torch):
    """Turns one of the engines' switches on, and gives that engine's matmul."""
    from tilewright import sglang, vllm

    name, switch, value = request.param
    if isinstance(value, str):
        monkeypatch.setenv(switch, value)
    else:
        monkeypatch.setitem(sys.modules, switch, SimpleNamespace(**value))
    return sglang.w8a8_block_fp8_matmul_triton if name == "sglang" else vllm.w8a8_triton_block_scaled_mm


@pytest.fixture
def configs(tmp_path, device):
    """On the CPU only a config file makes the order of the sums depend on the batch."""
    devices = json.loads(command("devices", "--json").stdout)
    (name,) = (each["name"].replace(" ", "_").replace("/", "_") for each in devices if each["id"] == "cpu")
    tile = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 32, "GROUP_SIZE_M": 1}
    (tmp_path / f"N=64,K=7168,device_name={name},dtype=fp8_w8a8,block_shape=[128, 128].json").write_text(
        json.dumps({1: tile | {"BLOCK_SIZE_K": 32}, 64: tile | {"BLOCK_SIZE_K": 128}})
    )
    tw.set_config_directories([tmp_path])
    yield
    tw.set_config_directories([])


@pytest.mark.usefixtures("configs")
def test_a_rows_bits_do_not_depend_on_the_batch(deterministic, torch, device):
    from tilewright import torch as kernels

    n, batches = (2112, (1, 16, 64, 512, 2048)) if device == "cuda" else (64, (1, 64))
    a, b = (torch.randn(rows, 7168, device=device).to(torch.float8_e4m3fn) for rows in (batches[-1], n))
    a_scale, b_scale = (torch.rand(rows, 56, device=device) for rows in (batches[-1], -(-n // 128)))

    def distinct_rows(multiply, *block):
        rows = (multiply(a[:m], b, a_scale[:m], b_scale, *block, torch.float32)[0] for m in batches)
        return len({tuple(row.tolist()) for row in rows})

    assert distinct_rows(kernels.block_fp8_matmul, 128, 128) > 1
    assert distinct_rows(deterministic, [128, 128]) == 1


@pytest.mark.parametrize("setting", ["0", "1"])
def test_the_lora_drop_ins_follow_the_switch(torch, device, monkeypatch, setting):
    from tilewright import sglang

    def spy(function, *operands, **options):
        asked.append(options["batch_invariant"])
        function(*operands, **options)

    native, asked = tw._native.for_torch, []
    for name in ("lora_shrink", "lora_expand"):
        monkeypatch.setattr(native, name, functools.partial(spy, getattr(native, name)))
    monkeypatch.setenv("SGLANG_ENABLE_DETERMINISTIC_INFERENCE", setting)
    x, a, b = (
        torch.randn(shape, device=device).half() for shape in ((600, 4096), (2, 64, 4096), (2, 512, 64))
    )

    def first_rows(m):
        batch = lora_batch(torch, device, [0] * m, rank=64, chunk=16 if m < 256 else 128)
        narrow = sglang.chunked_sgmv_lora_shrink_forward(x[:m], a, batch, 1)
        return sglang.chunked_sgmv_lora_expand_forward(narrow, b, batch, torch.tensor([0, 512]), 512, None)[
            :16
        ]

    few, many = first_rows(16), first_rows(600)
    assert asked == [setting == "1"] * 4
    assert_near(few, many, 0 if setting == "1" else 2e-3)
