"""4-bit weights, beside Humming, PyTorch's int4 kernel, and cuBLAS on the same weights in bf16."""

import functools
import json

import torch

import tilewright
import tilewright.torch
from cases._humming import config_for, four_bit_layer
from harness.case import Benchmark, Case, Comparison, Launcher, Operands, Setup, Size, Target, Work
from harness.checking import within

GROUPS = {"int4": 128, "mxfp4": 32}
E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
AGAINST_4_BITS = Comparison("vs the better of Humming and PyTorch", ["Humming", "PyTorch"])


def nibbles(pairs: torch.Tensor) -> torch.Tensor:
    return torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2).int()


def mxfp4_values(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """The last axis of `codes` is a group."""
    table = torch.tensor([*E2M1, *(-each for each in E2M1)], device=codes.device)
    return table[codes] * (scales[..., None] - 127.0).exp2()


class Layer:
    """Random codes, in each contender's form. Operand sets take copies, so it is packed only once."""

    def __init__(self, setup: Setup, name: str, n: int, k: int) -> None:
        self.name, self.shape = name, (n, k)
        self.words = setup.empty(n, k // 8, dtype=torch.int32).random_(-(2**31), 2**31)
        pairs = self.words.view(torch.uint8)
        codes = nibbles(pairs).view(n, -1, GROUPS[name])
        if name == "int4":
            self.scales = setup.uniform(n, k // GROUPS[name], low=0.002, high=0.01).bfloat16()
            values = (codes - 8) * self.scales[..., None]
            tensors = {"weight_packed": self.words, "weight_shape": torch.tensor([n, k])}
        else:
            self.scales = setup.empty(n, k // GROUPS[name], dtype=torch.uint8).random_(118, 122)
            values = mxfp4_values(codes, self.scales)
            tensors = {"weight_packed": pairs}
        self.values = values.bfloat16().view(n, k)
        self.ours = tilewright.torch.pack_weights(
            "compressed-tensors", {**tensors, "weight_scale": self.scales}
        )


_layer = functools.lru_cache(maxsize=1)(Layer)


def _operands(setup: Setup, name: str, size: Size) -> Operands:
    layer = _layer(setup, name, size.n, size.k)
    copies = {key: each.clone() if torch.is_tensor(each) else each for key, each in layer.ours.items()}
    o = Operands(x=setup.normal(size.m, size.k), **copies, out=setup.empty(size.m, size.n), scratch=None)
    o.layer, o.values = layer, layer.values.clone()
    return o


def _humming(o: Operands) -> None:
    if not hasattr(o, "humming"):
        o.humming = four_bit_layer(o.layer.words, o.layer.scales)
        o.tuning = json.dumps(config_for(o.humming, len(o.x)))
    o.humming(o.x, o.out, tuning_config=o.tuning, use_pdl=False)


def _pytorch(o: Operands) -> torch.Tensor:
    if not hasattr(o, "tiled"):
        pairs, scales = o.layer.words.view(torch.uint8), o.layer.scales.T
        o.tiled = torch._convert_weight_to_int4pack(pairs << 4 | pairs >> 4, 8)
        o.scales_and_offsets = torch.stack([scales, 0 * scales], -1).contiguous()
    return torch._weight_int4pack_mm(o.x, o.tiled, GROUPS["int4"], o.scales_and_offsets)


def _case(setup: Setup, name: str, size: Size) -> Case:
    m, n, k, _ = size
    peers: dict[str, Launcher] = {
        "Humming": _humming,
        "cuBLAS": lambda o: torch.mm(o.x, o.values.T, out=o.out),
    }
    if name == "int4" and m <= 256:  # Beyond that it takes many times as long as the others.
        peers["PyTorch"] = _pytorch
    scale_bytes = n * k // GROUPS[name] * (2 if name == "int4" else 1)
    return Case(
        title=f"{name}, {size}",
        work=Work(n * k // 2 + scale_bytes + 2 * m * (n + k), 2 * m * n * k),
        size=size,
        groups=[name],
        make_operands=lambda: _operands(setup, name, size),
        reference=lambda o: [within(o.x.float() @ o.values.float().T, 2**-6)],
        ours=tilewright.dequant_matmul,
        peers=peers,
    )


def benchmark(setup: Setup) -> Benchmark:
    usual = [Size(m, n, k) for n, k in ((4096, 14336), (6144, 4096)) for m in (1, 16, 64, 1024)]
    sizes = setup.sizes or ([Size(3, 64, 256)] if setup.rehearsal else usual)
    cases = [_case(setup, name, size) for name in GROUPS for size in sizes]
    comparisons = [AGAINST_4_BITS, Comparison("vs cuBLAS on bf16 weights", ["cuBLAS"])]
    return Benchmark(cases, Target(1.1, 0.92, AGAINST_4_BITS), comparisons)
