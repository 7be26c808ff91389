"""Our config files, exported into each engine: its own loaders read them, and its kernels are right."""

import json
import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

import tilewright as tw
from engines import command, copy_of, lora_batch, releases, require, subject_and_bench
from tilewright_tuner import engine_files

SHIPPED = Path(tw.config_directories()[-1])
DEVICE_NAME = "NVIDIA H100 80GB HBM3"


def shipped(prefix, dtype=""):
    files = sorted(SHIPPED.glob(f"{prefix}*={DEVICE_NAME.replace(' ', '_')}*{dtype}?*json"))
    assert files
    return files


def sizes(file):
    return {field: int(value) for field, value in re.findall(r"\b([A-Z])=(\d+)", file.name)}


def entries(file):
    return {int(m): entry for m, entry in json.loads(file.read_text()).items()}


def on_an_h100(engine):
    """What the engine's loaders learn of the device."""
    if engine.name == "sglang":
        return {"get_device_name": lambda: DEVICE_NAME}
    platform = engine_files.Stub({"get_device_name": lambda *_: DEVICE_NAME})
    settings = SimpleNamespace(VLLM_BATCH_INVARIANT=False, VLLM_TUNED_CONFIG_FOLDER=None)
    function = "get_device_name_as_file_name"
    names = engine_files.load_module(
        engine.package, function, ["utils/platform_utils.py"], {"current_platform": platform}
    )
    return {function: getattr(names, function), "envs": settings}


@pytest.fixture
def export(tmp_path, monkeypatch, torch):
    """Gives a function that installs files into a copy of the engine, and returns its loader's module."""

    def install(engine, loader, files=SHIPPED):
        copy = copy_of(engine, tmp_path, monkeypatch)
        require(copy, loader)
        command("config", "export", files, "--engine", engine.name, "--install")
        return copy.load(loader, on_an_h100(engine))

    return install


@pytest.mark.parametrize("engine", releases("sglang", "vllm"))
def test_its_loader_reads_the_block_matmul_files(engine, export):
    module = export(engine, "get_w8a8_block_fp8_configs")
    for file in shipped("N=", "fp8_w8a8"):
        assert module.get_w8a8_block_fp8_configs(*sizes(file).values(), 128, 128) == entries(file)
    assert module.get_w8a8_block_fp8_configs(7168, 384, 128, 128) is None


@pytest.mark.parametrize("engine", releases("sglang", "vllm"))
def test_its_loader_reads_a_block_int8_file(engine, export, tmp_path):
    source = shipped("N=", "fp8_w8a8")[0]
    file = tmp_path / source.name.replace("fp8", "int8")
    file.write_text(source.read_text())
    module = export(engine, "get_w8a8_block_int8_configs", file)
    assert module.get_w8a8_block_int8_configs(*sizes(file).values(), 128, 128) == entries(file)


@pytest.mark.parametrize("engine", releases("sglang"))
def test_its_loader_reads_the_lora_files(engine, export):
    module = export(engine, "get_lora_configs")
    for step in ("shrink", "expand"):
        for file in shipped(f"lora_{step},"):
            assert module.get_lora_configs(step, *sizes(file).values()) == entries(file)


@pytest.mark.parametrize("engine", releases("sglang", "vllm"))
def test_its_loader_reads_moe_files(engine, export, tmp_path):
    entry = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1}
    kinds = {
        "": (None,),
        ",dtype=fp8_w8a8,block_shape=[128, 128]": ("fp8_w8a8", 128, 128),
        ",dtype=int8_w8a8,block_shape=[128, 128]": ("int8_w8a8", 128, 128),
    }
    (ours := tmp_path / "ours").mkdir()
    for m, suffix in enumerate(kinds, 1):
        name = f"E=256,N=256,device_name={DEVICE_NAME.replace(' ', '_')}{suffix}.json"
        (ours / name).write_text(json.dumps({m: entry}))
    module = export(engine, "get_moe_configs", ours)
    for m, (dtype, *block) in enumerate(kinds.values(), 1):
        # vLLM's `_get_config_dtype_str` has no word for INT8.
        asked = None if (engine.name, dtype) == ("vllm", "int8_w8a8") else dtype
        assert module.get_moe_configs(256, 256, asked, *block) == {m: entry}


@pytest.mark.parametrize("engine", releases("sglang"))
def test_its_block_matmul_is_right_with_every_entry(engine, export, device):
    """On a GPU each distinct one, at a shape and batch size of its own. The interpreter runs each tiling."""
    module = export(engine, "get_w8a8_block_fp8_configs")
    distinct = {}
    for file in shipped("N=", "fp8_w8a8"):
        n, k = sizes(file).values()
        for m, entry in module.get_w8a8_block_fp8_configs(n, k, 128, 128).items():
            if device == "cuda":
                distinct[tuple(entry.values())] = (n, k, m, entry)
            else:
                distinct[tuple(entry.values())[:4]] = (160, 256, 70, entry)

    cores = len(os.sched_getaffinity(0))
    benches = {
        (n, k): subject_and_bench(engine, "block_fp8_matmul", device, cores, N=n, K=k)[1]
        for n, k in {case[:2] for case in distinct.values()}
    }
    for compiled in [benches[n, k].compile(m, entry) for n, k, m, entry in distinct.values()]:
        compiled.result()
    for n, k, m, entry in distinct.values():
        benches[n, k].verify(m, entry)


@pytest.mark.parametrize("engine", releases("sglang"))
@pytest.mark.parametrize("step", ["shrink", "expand"])
def test_its_lora_kernels_are_right_with_every_entry(engine, step, export, torch, device):
    choosers = export(engine, "get_lora_configs")
    chooser, function = f"get_lora_{step}_config", f"chunked_sgmv_lora_{step}_forward"
    folder = engine.file_of("get_lora_configs").parent.relative_to(engine.package)
    provided = {
        "cached_triton_kernel": lambda key: lambda kernel: kernel,
        "csgmv_segment_grid_size": lambda batch, num_tokens: batch.num_segments,
    }
    module = engine_files.load_module(
        engine.package, function, [f"{folder}/chunked_sgmv_{step}.py"], provided
    )

    seen = []
    for file in shipped(f"lora_{step},"):
        k, rank, slices = sizes(file).values()
        for chunk in entries(file):
            entry = getattr(choosers, chooser)(k, rank, slices, chunk)
            assert entry == entries(file)[chunk]
            if (chunk, rank, entry) in seen:
                continue
            seen.append((chunk, rank, entry))
            setattr(module, chooser, lambda entry=entry, **_: entry)
            width = k if device == "cuda" else 384
            slots = [1] + [0] * (chunk + 1)
            batch = lora_batch(torch, device, slots, rank, chunk)
            if step == "shrink":
                x, a = (
                    torch.randn(shape, device=device).half()
                    for shape in ((len(slots), width), (2, slices * rank, width))
                )
                actual = getattr(module, function)(x, a, batch, slices)
                both = x.float() @ a.float().mT
            else:
                x, b = (
                    torch.randn(shape, device=device).half()
                    for shape in ((len(slots), slices * rank), (2, width, rank))
                )
                offsets = torch.arange(slices + 1, dtype=torch.int32, device=device) * (width // slices)
                actual = getattr(module, function)(x, b, batch, offsets, width // slices, None)
                parts = zip(x.float().chunk(slices, 1), b.float().chunk(slices, 1), strict=True)
                both = torch.cat([left @ right.mT for left, right in parts], -1)
            expected = both[slots, range(len(slots))]
            assert (actual - expected).norm() <= 2e-3 * expected.norm(), (file.name, chunk)
