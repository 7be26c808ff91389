"""The host time of a call from Python: our drop-in beside SGLang's Triton function, on a tiny FP8 matmul."""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch

import harness  # noqa: F401 - It puts tilewright_tuner on the path.
import tilewright
from tilewright.sglang import w8a8_block_fp8_matmul_triton
from tilewright_tuner.engine import Engine

ROUNDS, CALLS_IN_ROUND = 30, 200


def microseconds(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Rounds take turns, and are short enough that the driver's queue never fills."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            call()
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS_IN_ROUND):
                call()
            samples[name].append((time.perf_counter() - start) / CALLS_IN_ROUND * 1e6)
    return {name: statistics.median(each) for name, each in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sglang", type=Path, help="an unpacked wheel; default: the installed package")
    sglang = Engine("sglang", parser.parse_args().sglang).load("w8a8_block_fp8_matmul_triton")

    a, b = (torch.ones(rows, 128, device="cuda").to(torch.float8_e4m3fn) for rows in (1, 128))
    scale, out = torch.ones(1, 1, device="cuda"), torch.empty(1, 128, device="cuda", dtype=torch.float16)
    strides = (128, 1, 1, 128, 128, 1, 1, 1, 1, 1)
    tiles = {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 32}
    kernel = sglang._w8a8_block_fp8_matmul
    flags = {name: False for name in ("needs_masking", "USE_INT64_OFFSETS") if name in kernel.arg_names}
    times = microseconds(
        {
            "tilewright.block_fp8_matmul": lambda: tilewright.block_fp8_matmul(a, b, scale, scale, out),
            "Triton's launch alone": lambda: kernel[(1,)](
                a, b, out, scale, scale, 1, 128, 128, 128, 128, *strides, **tiles, **flags
            ),
            "our drop-in, which allocates": lambda: w8a8_block_fp8_matmul_triton(
                a, b, scale, scale, [128, 128]
            ),
            "SGLang's function": lambda: sglang.w8a8_block_fp8_matmul_triton(a, b, scale, scale, [128, 128]),
        }
    )
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for name, each in times.items():
        print(f"{name:32}{each:7.2f} us")
    call, launch, drop_in, function = times.values()
    print(f"our call takes {call / launch:.2f} of Triton's launch")
    print(f"our drop-in takes {drop_in / function:.2f} of SGLang's function")


if __name__ == "__main__":
    main()
