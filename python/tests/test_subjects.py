"""`tune --subject`, on a stand-in and on the engines' own kernels."""

import json
import math
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import tilewright as tw
from engines import command, copy_of, install, releases, require, subject_and_bench
from tilewright_tuner.engine import LOCATIONS, Engine
from tilewright_tuner.server import Rejected

SHAPE = {"N": 160, "K": 256}


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Gives the folder in which each engine would look."""
    site = tmp_path / "site"
    folders = {}
    for name, locations in LOCATIONS.items():
        kernel_file = site / name / locations[0]
        kernel_file.parent.mkdir(parents=True)
        kernel_file.write_text("def get_w8a8_block_fp8_configs(): ...\n")
        folders[name] = kernel_file.parent / "configs"
        install(name, site, monkeypatch)
    (site / "triton.py").write_text("__version__ = '9.9.9'\n")
    python = tmp_path / "python"
    words = [sys.executable, str(Path(__file__).with_name("stand_in_worker.py"))]
    python.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    python.chmod(0o755)
    monkeypatch.setenv("TILEWRIGHT_PYTHON", str(python))
    return folders


def tune_stand_in(folder, engine="sglang", **flags):
    return tw.tune(
        subject=engine, device="cpu", save_path=folder, **(SHAPE | {"batch_sizes": [16, 64]} | flags)
    )


def entries(file):
    return json.loads(Path(file).read_text())


@pytest.mark.parametrize(("engine", "block"), [("sglang", "[128, 128]"), ("vllm", "[128,128]")])
def test_the_search_finds_the_best_right_config_and_writes_the_engines_file(
    stand_in, tmp_path, engine, block
):
    result = tune_stand_in(tmp_path / "out", engine)
    file = Path(result["file"])
    assert [each for each in (tmp_path / "out").rglob("*") if each.is_file()] == [file]
    assert list((tmp_path / "out" / engine).iterdir()) == [file]
    assert file.name.startswith("N=160,K=256,device_name=")
    assert file.name.endswith(f",dtype=fp8_w8a8,block_shape={block}.json")
    best = {"BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 32, "num_warps": 4, "num_stages": 3}
    assert entries(file) == {str(m): best | {"BLOCK_SIZE_M": m} for m in (16, 64)}
    assert {each["reason"] for each in result["rejections"]} == {
        "wrong_output",
        "crashed",
        "failed_to_compile",
    }

    tune_stand_in(tmp_path / "out", engine, batch_sizes=[32])
    assert list(entries(file)) == ["16", "32", "64"]


def test_the_engines_own_file_is_the_default_to_beat(stand_in, tmp_path):
    name = Path(tune_stand_in(tmp_path, dry_run=True)["files"][0]["file"]).name
    # The search would never come upon this group size.
    shipped = {
        "BLOCK_SIZE_M": 16,
        "BLOCK_SIZE_N": 32,
        "BLOCK_SIZE_K": 128,
        "GROUP_SIZE_M": 8,
        "num_stages": 3,
    }
    stand_in["sglang"].mkdir()
    (stand_in["sglang"] / name).write_text(json.dumps({"1": shipped}))
    small, large = tune_stand_in(tmp_path)["winners"]
    assert small["default"]["config"] == small["best"]["config"] == shipped | {"num_warps": 4}
    assert large["best"]["config"] == shipped | {"num_warps": 4, "BLOCK_SIZE_M": 64}

    (stand_in["sglang"] / name).write_text("{")
    with pytest.raises(tw.Error, match="is not a config file"):
        tune_stand_in(tmp_path)


def test_installing_replaces_nothing_unasked(stand_in, tmp_path):
    tuned = Path(tune_stand_in(tmp_path)["file"])
    command("config", "merge", tuned, "--save-path", tmp_path / "merged")
    export = ("config", "export", tmp_path / "merged", "--engine", "sglang", "--install")
    assert "timed on Tilewright" not in command(*export).stderr
    installed = stand_in["sglang"] / tuned.name
    assert entries(installed) == entries(tuned)

    installed.write_text("{}")
    assert "--force" in command(*export, status=1).stderr
    assert entries(installed) == {}
    command(*export, "--force")
    assert entries(installed) == entries(tuned)
    assert "--install" in command(*export[:-1], status=2).stderr


def test_what_is_missing_or_foreign_is_named(stand_in, tmp_path, monkeypatch):
    with pytest.raises(tw.InputError, match='no knob "unroll"'):
        tune_stand_in(tmp_path, space={"unroll": 2})
    with pytest.raises(tw.InputError, match="sglang reads no config file"):
        tune_stand_in(tmp_path, block_k=48, K=96)
    monkeypatch.setenv("TILEWRIGHT_PYTHON", str(tmp_path / "no such python"))
    with pytest.raises(tw.Error, match=r"no such python.*TILEWRIGHT_PYTHON"):
        tune_stand_in(tmp_path)


def test_an_engine_is_imported_whole_if_it_can_be(tmp_path, monkeypatch, torch):
    pytest.importorskip("triton")
    for name, needed in (("whole", "json"), ("broken", "a_package_that_is_missing")):
        monkeypatch.setitem(LOCATIONS, name, ("kernel.py",))
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text(f"import {needed}\n")
        (tmp_path / name / "kernel.py").write_text("def multiply(): ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert Engine("whole", may_import=True).load("multiply") is sys.modules["whole.kernel"]
    assert Engine("broken", may_import=True).load("multiply").multiply() is None


@pytest.mark.parametrize("engine", releases("sglang")[-1:])
def test_the_command_tunes_a_real_kernel(engine, tmp_path, monkeypatch, torch, device):
    copy_of(engine, tmp_path, monkeypatch)
    space = [{"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64}]
    result = tw.tune(
        subject="sglang", device=device, save_path=tmp_path, batch_sizes=[20], space=space, **SHAPE
    )
    assert (result["rejections"], result["screened"]) == ([], 2)
    assert result["variants_compiled"] == (0 if device == "cpu" else 2)
    assert entries(result["file"]) == {"20": result["winners"][0]["best"]["config"]}


def assert_right_and_timed(subject, bench):
    config = subject.default_config(20)
    config = subject.triton_defaults() | {
        knob: config[knob] for knob in subject.knob_values(20) if knob in config
    }
    bench.compile(20, config).result()
    bench.verify(20, config)
    assert bench.screen(20, config, math.inf) > 0


@pytest.mark.parametrize("engine", releases("sglang", "vllm"))
@pytest.mark.parametrize("kind", ["fp8", "int8"])
def test_its_block_matmul_passes_with_its_default(engine, kind, torch, device):
    require(engine, f"get_w8a8_block_{kind}_configs")
    assert_right_and_timed(*subject_and_bench(engine, f"block_{kind}_matmul", device))


@pytest.mark.parametrize("engine", releases("sglang", "vllm"))
@pytest.mark.parametrize(("scales", "weights"), [("none", "e4m3fn"), ("block", "e4m3fn"), ("channel", "i8")])
def test_its_fused_moe_passes_with_its_default(engine, scales, weights, torch, device):
    shape = {"E": 3, "N": 128, "H": 128, "top_k": 2, "routing": "both", "dtype": "f16"}
    assert_right_and_timed(
        *subject_and_bench(engine, "fused_moe", device, scales=scales, weight_dtype=weights, **shape)
    )


@pytest.mark.parametrize("engine", releases("sglang")[-1:])
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("c_mask = c_mask & (offs_cn[None, :] != 77)", r"\[0, 77\] is nan"),
        ("c_mask = (offs_cm[:, None] <= M) & (offs_cn[None, :] < N)", "wrote beside out"),
        ("tl.store(Bs, 3.0)", "wrote over its input b_scale"),
    ],
    ids=["gap", "overrun", "input"],
)
def test_a_mistake_in_its_kernel_is_found(engine, mistake, message, tmp_path, monkeypatch, torch, device):
    engine = copy_of(engine, tmp_path, monkeypatch)
    file = engine.file_of("get_w8a8_block_fp8_configs")
    store = "\n    tl.store(c_ptrs, c, mask=c_mask)"
    file.write_text(file.read_text().replace(store, f"\n    {mistake}{store}"))
    subject, bench = subject_and_bench(engine, "block_fp8_matmul", device)
    with pytest.raises(Rejected, match=message) as caught:
        bench.verify(20, subject.likely_configs(1)[0])
    assert caught.value.reason == "wrong_output"


@pytest.mark.parametrize("engine", releases("sglang", "vllm"))
@pytest.mark.parametrize("kernel", ["block_fp8_matmul", "fused_moe"])
def test_what_other_processes_compile_is_what_the_launch_needs(
    engine, kernel, tmp_path, monkeypatch, torch, device
):
    if device == "cuda":
        pytest.skip("on a GPU, the tests above use those processes")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    script = Path(__file__).with_name("compile_for_h100.py")
    subprocess.run([sys.executable, script, engine.package, kernel], check=True)
