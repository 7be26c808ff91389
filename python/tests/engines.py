"""The releases of SGLang and vLLM to test with, and what several tests do with them.

TILEWRIGHT_TEST_SGLANG and TILEWRIGHT_TEST_VLLM name unpacked wheels, separated by colons. Without them, an
installed engine is taken.
"""

import importlib.util
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tilewright_tuner.engine import LOCATIONS, Engine


def releases(*names):
    parameters = []
    for name in names:
        variable = f"TILEWRIGHT_TEST_{name.upper()}"
        engines = [Engine(name, Path(each)) for each in os.environ.get(variable, "").split(":") if each]
        if not engines and importlib.util.find_spec(name):
            engines = [Engine(name)]
        parameters += [pytest.param(engine, id=str(engine).replace(" ", "-")) for engine in engines]
        if not engines:
            parameters.append(
                pytest.param(None, id=name, marks=pytest.mark.skip(f"needs {name}, or {variable}"))
            )
    return parameters


def copy_of(engine, folder, monkeypatch):
    """Its kernels and loaders, with no config files, as the installed engine."""
    for location in (*LOCATIONS[engine.name], "version.py", "_version.py"):
        if (engine.package / location).exists():
            (folder / engine.name / location).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(engine.package / location, folder / engine.name / location)
    return install(engine.name, folder, monkeypatch)


def install(name, folder, monkeypatch):
    (folder / name / "__init__.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    for variable in ("SGLANG_LORA_CONFIG_DIR", "SGLANG_MOE_CONFIG_DIR", "VLLM_TUNED_CONFIG_FOLDER"):
        monkeypatch.delenv(variable, raising=False)
    return Engine(name, folder)


def command(*words, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "tilewright", *map(str, words)], capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done


def subject_and_bench(engine, kernel, device, compilers=1, **flags):
    """The worker's parts, in this process, which saves starting PyTorch again."""
    from tilewright_tuner import bench, subjects

    usual = {"N": 160, "K": 256, "block-n": 128, "block-k": 128, "dtype": "e4m3fn", "out-dtype": "bf16"}
    flags = {name.replace("_", "-"): str(value) for name, value in (usual | flags).items()}
    subject = subjects.make_space(engine, kernel, flags)
    return subject, bench.TritonBench(subject, "cuda:0" if device == "cuda" else "cpu", compilers)


def require(engine, function):
    try:
        engine.file_of(function)
    except LookupError as missing:
        pytest.skip(str(missing))


def lora_batch(torch, device, slots, rank, chunk):
    """As SGLang's csgmv backend would describe it, for two adapters."""
    order = sorted(range(len(slots)), key=slots.__getitem__)
    lengths, owners = [], []
    for slot in (0, 1):
        for first in range(0, slots.count(slot), chunk):
            lengths.append(min(chunk, slots.count(slot) - first))
            owners.append(slot)
    tables = {
        "permutation": order,
        "seg_indptr": [0, *itertools.accumulate(lengths)],
        "weight_indices": owners,
        "lora_ranks": [rank, rank],
    }
    return SimpleNamespace(
        **{name: torch.tensor(values, dtype=torch.int32, device=device) for name, values in tables.items()},
        scalings=torch.ones(2, device=device),
        bs=len(slots),
        num_segments=len(owners),
        max_len=chunk,
        use_cuda_graph=False,
    )
