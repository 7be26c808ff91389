"""The subjects, by the name of our kernel that does the same job."""

import functools
from collections.abc import Callable

from tilewright_tuner.bench import TritonBench
from tilewright_tuner.block_matmul import BlockMatmul
from tilewright_tuner.engine import Engine
from tilewright_tuner.fused_moe import FusedMoe
from tilewright_tuner.subject import Subject

SUBJECTS: dict[str, Callable[[Engine, dict[str, str]], Subject]] = {
    "block_fp8_matmul": functools.partial(BlockMatmul, "fp8"),
    "block_int8_matmul": functools.partial(BlockMatmul, "int8"),
    "fused_moe": FusedMoe,
}


def make_space(engine: Engine, kernel: str, parameters: dict[str, str]) -> Subject:
    if kernel not in SUBJECTS:
        raise LookupError(f"--subject tunes {', '.join(SUBJECTS)}, and not {kernel}")
    return SUBJECTS[kernel](engine, parameters)


def make_bench(
    engine: Engine, kernel: str, parameters: dict[str, str], device: str, threads: int
) -> TritonBench:
    bench = TritonBench(make_space(engine, kernel, parameters), device, threads)
    bench.try_one_config()
    return bench
