"""Per-token quantisation, beside torch.compile."""

import torch

import tilewright
from harness.case import AGAINST_TORCH_COMPILE, Benchmark, Case, Operands, Setup, Work
from harness.checking import Expected

FP8 = torch.float8_e4m3fn
CASES = (
    ("DeepSeek-V3", 1, 7168, torch.int8),
    ("DeepSeek-V3", 256, 7168, torch.int8),
    ("DeepSeek-V3", 4096, 7168, torch.int8),
    ("DeepSeek-V3", 4096, 7168, FP8),
    ("Llama-3-8B", 32, 14336, torch.int8),
    ("Llama-3-8B", 4096, 4096, torch.int8),
)


def _unrounded(x: torch.Tensor, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    largest = 448 if dtype == FP8 else 127
    magnitudes = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-10)
    return x * (largest / magnitudes), magnitudes / largest


def _quantise(x: torch.Tensor, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    values, scales = _unrounded(x, dtype)
    return (values if dtype == FP8 else values.round()).to(dtype), scales


def _reference(o: Operands) -> Expected:
    """Half a step, since the peer rounds a tie to even."""
    values, scales = _unrounded(o.x, o.q.dtype)
    half_step = values.abs().clamp(min=2**-6) * 2**-4 if o.q.dtype == FP8 else 0.5
    return [(values, half_step * 1.001), (scales, scales * 1e-6)]


def _case(setup: Setup, model: str, m: int, k: int, dtype: torch.dtype) -> Case:
    return Case(
        title=f"{model}, {m} x {k} to {'FP8' if dtype == FP8 else 'INT8'}",
        make_operands=lambda: Operands(
            x=setup.normal(m, k),
            q=setup.empty(m, k, dtype=dtype),
            scales=setup.empty(m, 1, dtype=torch.float32),
        ),
        outputs=lambda o: [o.q, o.scales],
        reference=_reference,
        ours=tilewright.token_quant,
        configs=[{"num_warps": warps} for warps in (8, 16)],
        peers={"torch.compile": lambda o: setup.compiled(_quantise)(o.x, dtype)},
        work=Work(3 * m * k + 4 * m),
    )


def benchmark(setup: Setup) -> Benchmark:
    cases = [("tiny", 3, 200, dtype) for dtype in (torch.int8, FP8)] if setup.rehearsal else CASES
    return Benchmark([_case(setup, *each) for each in cases], AGAINST_TORCH_COMPILE)
