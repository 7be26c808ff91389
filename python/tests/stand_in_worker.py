"""The real server, with a kernel whose times are made up and that needs neither PyTorch nor Triton."""

import math
import os
import sys
from concurrent.futures import Future
from pathlib import Path

sys.path.insert(0, str(Path(sys.argv[1]).parent))

from tilewright_tuner.server import Rejected, serve

DEFAULT = {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 32}


class StandIn:
    """Tiles as high as the batch and 32 wide are best, and more stages are better, but 4 and 5 misbehave."""

    compiles = 0

    def make_space(self, *_):
        return self

    make_bench = make_space

    def default_config(self, m):
        return DEFAULT

    def triton_defaults(self):
        return {"num_warps": 4, "num_stages": 2}

    def likely_configs(self, m):
        return [
            DEFAULT | {"BLOCK_SIZE_M": 32, "BLOCK_SIZE_N": 64, "num_stages": stages} for stages in (2, 4, 5)
        ]

    def knob_values(self, m):
        values = {knob: [value] for knob, value in DEFAULT.items()}
        sizes = [16, 32, 64, 128]
        return values | {
            "BLOCK_SIZE_M": sizes,
            "BLOCK_SIZE_N": sizes,
            "num_warps": [4, 8],
            "num_stages": [2, 3],
        }

    def load(self, m):
        pass

    def compile(self, m, config):
        done = Future()
        if config["num_warps"] == 8:
            done.set_exception(Rejected("failed_to_compile", "too many warps"))
        else:
            done.set_result(None)
        return done

    def verify(self, m, config):
        if config["num_stages"] == 4:
            raise Rejected("wrong_output", "a stage too many")
        if config["num_stages"] == 5:
            os.abort()

    def screen(self, m, config, hopeless):
        return self.time(m, config)

    def time(self, m, config):
        misfit = abs(math.log2(config["BLOCK_SIZE_M"] / m)) + abs(math.log2(config["BLOCK_SIZE_N"] / 32))
        return 20 + misfit - config["num_stages"] - 5 * (config["GROUP_SIZE_M"] == 8)


serve(StandIn())
