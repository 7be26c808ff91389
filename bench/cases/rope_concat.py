"""rope_concat on slices of the projections' outputs, as the engines have them, against torch.compile."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

import tilewright
from harness.case import AGAINST_TORCH_COMPILE, Benchmark, Case, Operands, Setup, Work
from harness.checking import Expected

POSITIONS = 8192
CONFIGS = [
    {"BLOCK_SIZE_M": rows, "num_warps": warps}
    for rows, warps in ((4, 1), (4, 4), (8, 2), (8, 4), (16, 4), (32, 4), (32, 8), (64, 8))
]

PARTS = ("q_nope", "q_pe", "k_nope", "k_pe")
Parts = tuple["Tensor | None", Tensor, "Tensor | None", Tensor]


def _absorbed(setup: Setup, tokens: int, heads: int) -> Parts:
    """DeepSeek's decode: q_nope comes from a product batched by head, and the keys have one head."""
    q, latent = setup.normal(tokens, heads, 192), setup.normal(tokens, 1, 576)
    return (
        setup.normal(heads, tokens, 512).transpose(0, 1),
        q[..., 128:],
        latent[..., :512],
        latent[..., 512:],
    )


def _expanded(setup: Setup, tokens: int, heads: int) -> Parts:
    """DeepSeek's prefill: k_nope lies beside the values, and all heads share k_pe."""
    q, kv = setup.normal(tokens, heads, 192), setup.normal(tokens, heads, 256)
    return q[..., :128], q[..., 128:], kv[..., :128], setup.normal(tokens, 1, 576)[..., 512:]


def _llama(setup: Setup, tokens: int, heads: int) -> Parts:
    qkv = setup.normal(tokens, heads + 16, 128)
    return None, qkv[:, :heads], None, qkv[:, heads : heads + 8]


@dataclass(frozen=True)
class Layer:
    title: str
    make_parts: Callable[[Setup, int, int], Parts]
    heads: int
    k_heads: int
    k_pe_heads: int
    nope_width: int
    pe_width: int
    interleaved: bool
    tokens: tuple[int, ...]


LAYERS = (
    Layer("DeepSeek-V3 decode", _absorbed, 128, 1, 1, 512, 64, True, (1, 32, 256)),
    Layer("DeepSeek-V3 prefill", _expanded, 128, 128, 1, 128, 64, True, (512, 4096)),
    Layer("Llama-3-8B", _llama, 32, 8, 8, 0, 128, False, (1, 32, 256, 4096)),
)


def _plain(positions: Tensor, cos_sin: Tensor, parts: Parts, interleaved: bool) -> list[Tensor]:
    cos, sin = cos_sin[positions].unsqueeze(1).chunk(2, -1)

    def joined(nope: Tensor | None, pe: Tensor) -> Tensor:
        x, y = (pe[..., ::2], pe[..., 1::2]) if interleaved else pe.chunk(2, -1)
        halves = [(x * cos - y * sin).to(pe.dtype), (y * cos + x * sin).to(pe.dtype)]
        rotated = torch.stack(halves, -1).flatten(-2) if interleaved else torch.cat(halves, -1)
        return rotated if nope is None else torch.cat([nope, rotated.expand(-1, nope.shape[1], -1)], -1)

    return [joined(parts[0], parts[1]), joined(parts[2], parts[3])]


def _case(setup: Setup, layer: Layer, tokens: int) -> Case:
    width = layer.nope_width + layer.pe_width

    def make_operands() -> Operands:
        return Operands(
            positions=torch.randint(POSITIONS, (tokens,), device=setup.device),
            cos_sin=setup.uniform(POSITIONS, layer.pe_width, low=-1, high=1),
            **dict(zip(PARTS, layer.make_parts(setup, tokens, layer.heads), strict=True)),
            q_out=setup.empty(tokens, layer.heads, width),
            k_out=setup.empty(tokens, layer.k_heads, width),
            interleaved=layer.interleaved,
        )

    def reference(o: Operands) -> Expected:
        parts = (o.q_nope, o.q_pe.float(), o.k_nope, o.k_pe.float())
        exact = _plain(o.positions, o.cos_sin, parts, layer.interleaved)
        return [(each, each.abs() * 2**-8 + 1e-5) for each in exact]

    def peer(o: Operands) -> list[Tensor]:
        parts = (o.q_nope, o.q_pe, o.k_nope, o.k_pe)
        return list(setup.compiled(_plain)(o.positions, o.cos_sin, parts, layer.interleaved))

    written = (layer.heads + layer.k_heads) * width
    read = written - (layer.k_heads - layer.k_pe_heads) * layer.pe_width
    return Case(
        title=f"{layer.title}, {tokens} tokens",
        make_operands=make_operands,
        outputs=lambda o: [o.q_out, o.k_out],
        reference=reference,
        ours=tilewright.rope_concat,
        configs=CONFIGS,
        peers={"torch.compile": peer},
        work=Work(tokens * (2 * (read + written) + 4 * layer.pe_width + 8)),
    )


def benchmark(setup: Setup) -> Benchmark:
    cases = [_case(setup, layer, n) for layer in LAYERS for n in ((3,) if setup.rehearsal else layer.tokens)]
    return Benchmark(cases, AGAINST_TORCH_COMPILE)
