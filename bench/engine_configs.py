"""Times an engine's block matmul with a file from `tune --subject`, beside the file that the engine ships."""

import argparse
import functools
import re
import statistics
from pathlib import Path

import torch

from harness.timing import Method, Recording, time_interleaved
from tilewright_tuner.block_matmul import BlockMatmul
from tilewright_tuner.engine import Engine
from tilewright_tuner.problem import Problem, Weights
from tilewright_tuner.space import read_entries
from tilewright_tuner.timing import use_capturable_stream

METHOD = Method(min_launches=12, warm_up_replays=2, timed_replays=15)
NAME = re.compile(r"N=(?P<N>\d+),K=(?P<K>\d+),.*dtype=(?P<kind>\w+)_w8a8,block_shape=\[(\d+), ?(\d+)\]\.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--engine", choices=("sglang", "vllm"), default="sglang")
    parser.add_argument("--wheel", type=Path, help="an unpacked wheel; default: the installed package")
    arguments = parser.parse_args()
    engine = Engine(arguments.engine, arguments.wheel)
    name = NAME.fullmatch(arguments.file.name)
    shipped = engine.find_config_file(arguments.file.name) if name else None
    if name is None or shipped is None:
        parser.error(f"{engine} ships no block matmul file of that name")

    flags = name.groupdict() | {
        "block-n": name[4],
        "block-k": name[5],
        "dtype": "e4m3fn",
        "out-dtype": "bf16",
    }
    subject = BlockMatmul(name["kind"], engine, flags)
    device = torch.device("cuda")
    use_capturable_stream()
    weights, theirs = Weights(subject, device), read_entries(shipped)
    print(
        f"{torch.cuda.get_device_name()}, {engine}\n{'M':>6}{'shipped us':>12}{'ours us':>10}{'speed-up':>10}"
    )
    speed_ups = []
    for m, ours in read_entries(arguments.file).items():
        problem = Problem(subject, weights, m, device)
        recordings = []
        for config in (theirs[min(theirs, key=lambda key: abs(key - m))], ours):
            recordings.append(
                Recording(functools.partial(subject.launch, config=config), problem.sets, METHOD)
            )
            problem.poison_outputs()
            recordings[-1].replay()
            if mistake := problem.find_mistake():
                raise SystemExit(f"{config} at M={m}: {mistake}")
        before, after = time_interleaved(recordings, METHOD)
        speed_ups.append(before / after)
        print(f"{m:6}{before:12.2f}{after:10.2f}{speed_ups[-1]:9.3f}x")
    print(f"geometric mean: {statistics.geometric_mean(speed_ups):.3f}x")


if __name__ == "__main__":
    main()
