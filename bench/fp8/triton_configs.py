"""The configs tried for SGLang's Triton kernel, and the file that remembers the winners."""

import itertools
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from fp8.cases import SCALE_BLOCK, Case

# Above this there are enough output tiles to fill the GPU without splitting K.
MAX_SPLIT_K_BATCH_SIZE = 256


@dataclass(frozen=True)
class Config:
    block_m: int
    block_n: int
    group_m: int
    warps: int
    stages: int
    swap_operands: bool = False
    split_k: int = 1

    def to_sglang(self) -> dict[str, int]:
        entry = {
            "BLOCK_SIZE_M": self.block_m,
            "BLOCK_SIZE_N": self.block_n,
            "BLOCK_SIZE_K": SCALE_BLOCK,
            "GROUP_SIZE_M": self.group_m,
            "num_warps": self.warps,
            "num_stages": self.stages,
        }
        # The plain kernel rejects these keys, whatever their values.
        if self.swap_operands or self.split_k > 1:
            entry |= {"SWAP_AB": self.swap_operands, "SPLIT_K": self.split_k}
        return entry


def likely_configs(case: Case) -> list[Config]:
    """The part of SGLang's own search space where its shipped Hopper files have most of their winners."""
    if case.m <= 64:
        # With so few row tiles the group size hardly matters.
        heights = (16, 64) if case.m <= 16 else (16, 32, 64)
        return [
            Config(block_m, block_n, 1, warps, stages)
            for block_m, block_n, warps, stages in itertools.product(
                heights, (32, 64, 128), (4, 8), (2, 3, 4, 5)
            )
            if warps == 4 or block_n >= 64
        ]
    tiles_and_warps = ((64, 32, 4), (64, 64, 4), (64, 128, 4), (128, 64, 4), (128, 128, 8))
    return [
        Config(block_m, block_n, group_m, warps, stages)
        for (block_m, block_n, warps), group_m, stages in itertools.product(
            tiles_and_warps, (1, 16, 64), (2, 3, 4, 5)
        )
    ]


def split_k_configs(case: Case) -> list[Config]:
    """Configs for SGLang's second Hopper kernel, which can swap the operands and split K."""
    if case.m > MAX_SPLIT_K_BATCH_SIZE:
        return []
    swapped_height = 16 if case.m <= 16 else 64
    tiles = ((swapped_height, 64, True), (swapped_height, 128, True), (64, 32, False), (64, 64, False))
    return [
        Config(block_m, block_n, 1, 4, stages, swap_operands, split_k)
        for (block_m, block_n, swap_operands), split_k, stages in itertools.product(
            tiles, (1, 2, 4, 8, 16), (3, 5)
        )
        if (swap_operands or split_k > 1) and split_k <= case.k_blocks
    ]


class Winners:
    """The best config of each search. A file keeps them apart by `setup`: the GPU and the versions."""

    def __init__(self, file: Path | None, setup: str) -> None:
        self._file = file
        self._setups = json.loads(file.read_text()) if file is not None and file.exists() else {}
        self._entries = self._setups.setdefault(setup, {})

    def get(self, search: str, case: Case) -> Config | None:
        entry = self._entries.get(search, {}).get(str(case))
        return None if entry is None else Config(**entry)

    def put(self, search: str, case: Case, config: Config) -> None:
        self._entries.setdefault(search, {})[str(case)] = asdict(config)
        if self._file is not None:
            self._file.write_text(json.dumps(self._setups, indent=2) + "\n")
