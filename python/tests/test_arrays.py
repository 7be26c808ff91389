"""The package on NumPy's arrays, with no PyTorch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw


def random(*shape):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float16)


def test_matmul_writes_in_place_through_any_strides():
    a, b = random(7, 80)[:, 1:65], random(40, 64).T
    whole = np.full((7, 82), -1, np.float32)
    tw.matmul(a, b, whole[:, 2::2])
    np.testing.assert_array_equal(whole[:, 2::2], a.astype(np.float32) @ b)
    assert (whole[:, 1::2] == -1).all()
    tw.matmul(a[:0], b, whole[:0, 2::2])


def test_a_buffer_serves_as_an_array():
    a, b, out = random(3, 16)[:, ::2], random(8, 5), np.empty((3, 5), np.float32)
    tw.matmul(memoryview(a).toreadonly(), b.__dlpack__(), memoryview(out))
    np.testing.assert_array_equal(out, a @ b)
    with pytest.raises(tw.InputError, match="out: it is read-only"):
        tw.matmul(a, b, memoryview(out).toreadonly())


def test_a_call_keeps_no_reference():
    a, out, config = random(8, 8), random(8, 8), {"BLOCK_SIZE_M": 16}
    before = list(map(sys.getrefcount, (a, out, config)))
    tw.matmul(a, a, out, config=config)
    with pytest.raises(tw.InputError):
        tw.matmul(a, a[1:], memoryview(out), config=config)
    assert list(map(sys.getrefcount, (a, out, config))) == before


def test_python_may_end_while_a_daemon_thread_is_in_a_call():
    program = """
import threading, time, numpy as np, tilewright as tw
a, started = np.ones((8, 8), np.float16), threading.Event()
class Slow:
    def __dlpack__(self, **options):
        time.sleep(0.0002)
        return a.__dlpack__()
def work(x, out):
    while True:
        tw.matmul(x, a, out)
        started.set()
for x in (a, Slow(), Slow()):
    threading.Thread(target=work, args=[x, a.copy()], daemon=True).start()
started.wait()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=300)


def test_a_view_of_freed_storage_is_refused(torch):
    whole, square = torch.ones(9, 8).half(), torch.ones(8, 8).half()
    view = whole[1:]
    whole.untyped_storage().resize_(0)
    with pytest.raises(tw.InputError, match="a: it has no memory"):
        tw.matmul(view, square, square.clone())


def test_group_quant_gives_int8_and_scales():
    x = random(3, 64)
    q, scales = np.empty((3, 64), np.int8), np.empty((3, 2), np.float32)
    tw.group_quant(x, q, scales, group_size=32, config={"BLOCK_SIZE_M": 2})
    np.testing.assert_allclose(
        scales, np.abs(x).reshape(3, 2, 32).max(-1).astype(np.float32) / 127, rtol=1e-6
    )
    np.testing.assert_allclose(q * scales.repeat(32, 1), x, atol=4 / 127)


def test_lora_adds_each_rows_own_adapter():
    def integers(*values):
        return np.array(values, np.int32)

    scalings = np.array([1, 0.5], np.float32)
    batch = tw.LoraBatch(
        integers(1, 0, 2), integers(0, 1, 3), integers(0, 1), integers(2), integers(8, 8), scalings
    )
    x, a, b = random(3, 16), random(2, 8, 16), random(2, 24, 8)
    narrow, out = np.empty((3, 8), np.float16), np.zeros((3, 24), np.float16)
    tw.lora_shrink(x, a, batch, 1, narrow)
    tw.lora_expand(narrow, b, batch, [0, 24], out)
    for row, slot in enumerate((1, 0, 1)):
        np.testing.assert_allclose(
            out[row], x[row].astype(float) @ a[slot].T @ b[slot].T * scalings[slot], rtol=1e-3
        )


def test_grouped_gemm_follows_addresses():
    a, b, c = random(3, 16), random(5, 16), np.empty((3, 5), np.float16)
    addresses = np.array([[each.ctypes.data for each in (a, b, c)]])
    tw.grouped_gemm(np.array([[3, 5, 16]], np.int32), addresses, np.array([[16, 16, 5]]), "float16")
    np.testing.assert_array_equal(c, a @ b.T)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"b": [[1.0]]}, "b: it is a list"),
        ({"b": np.ones((8, 8))}, "b: no kernel takes its element type"),
        ({"b": np.ones((8, 8), np.float32)}, "b is f32, but must be f16"),
        ({"b": random(9, 8)}, "b is 9x8"),
        ({"a": random(8, 8)[::-1]}, "a: .*negative"),
        ({"a": random(1, 1, 1, 1, 8, 8)}, "a: .*5"),
        ({"out": np.frombuffer(bytes(128), np.float16).reshape(8, 8)}, "out: it is read-only"),
        ({"config": {"BLOCK": 1}}, "BLOCK"),
        ({"stream": 1}, "CPU has no native streams"),
    ],
)
def test_wrong_arguments_are_named(change, message):
    with pytest.raises(tw.InputError, match=message) as raised:
        tw.matmul(**{"a": random(8, 8), "b": random(8, 8), "out": random(8, 8)} | change)
    assert isinstance(raised.value, ValueError)


def test_tuning_writes_a_file_that_this_process_then_uses(tmp_path):
    def compiles_in_a_launch():
        before = tw.cache_counters()
        tw.matmul(random(1, 64), random(32, 64).T, random(1, 32))
        return sum(tw.cache_counters().values()) - sum(before.values())

    folder = tmp_path / "my configs"
    tw.set_config_directories([folder])
    try:
        assert [compiles_in_a_launch(), compiles_in_a_launch()] == [1, 0]
        tw.tune(
            "matmul", N=32, K=64, dtype="f16", out_dtype="f16", batch_sizes=[1, 2], budget=1, device="cpu"
        )
        (file,) = folder.glob("*.json")
        assert list(json.loads(file.read_text())) == ["1", "2"]
        file.write_text("[]")
        with pytest.raises(tw.InputError, match="my configs"):
            compiles_in_a_launch()
    finally:
        tw.set_config_directories([])
    with pytest.raises(tw.InputError, match="--N"):
        tw.tune(N="many")


def test_a_prebuilt_cache_serves_a_process_that_may_not_compile(tmp_path):
    built = tw.prebuild(
        "matmul", N=8, K=8, dtype="f16", out_dtype="f16", max_M=1, target=["cpu"], cache_dir=tmp_path
    )
    program = f"""
import numpy as np, pytest, sys, tilewright as tw
assert tw.preload_kernels("cpu") == {len(built["variants"])}
a, b = np.ones((1, 8), np.float16), np.ones((8, 8), np.float16)
tw.matmul(a, b, np.empty_like(a))
with pytest.raises(tw.CacheMissError, match="f32"):
    tw.matmul(a, b, np.empty((1, 8), np.float32))
assert "torch" not in sys.modules
"""
    variables = {"TILEWRIGHT_CACHE_DIR": str(tmp_path), "TILEWRIGHT_ON_MISS": "fail"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | variables, check=True)


def test_the_package_has_its_command_and_configs_and_types():
    package = Path(tw.__file__).parent
    assert (package / "py.typed").exists()
    assert tw.config_directories()[-1].is_relative_to(package.resolve())
    assert any(tw.config_directories()[-1].glob("*H100*.json"))
    assert (
        subprocess.run([sys.executable, "-m", "tilewright", "nonsense"], capture_output=True).returncode == 2
    )
