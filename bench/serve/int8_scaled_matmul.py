"""The per-channel INT8 matmul, beside SGLang's block kernel and cuBLAS with a compiled epilogue."""

import functools
from dataclasses import dataclass

import torch

import tilewright
from fp8.cases import SCALE_BLOCK
from serve.int8_cases import Operands, Size, case, sizes, triton_variants
from serve.section import AGAINST_SGLANG, Case, Config, Launcher, Section, Setup

FEWEST_CUBLAS_ROWS = 17


@dataclass(frozen=True)
class ChannelOperands(Operands):
    token_scale: torch.Tensor
    channel_scale: torch.Tensor


def _operands(setup: Setup, size: Size) -> ChannelOperands:
    """The scales can be written in both ways, so that the block kernel computes the same product."""
    o = size.operands(setup)
    token_scale, block_scale = o.a_scale[:, :1].clone(), o.b_scale[:, :1].clone()
    o.a_scale.copy_(token_scale)
    o.b_scale.copy_(block_scale)
    return ChannelOperands(
        **vars(o), token_scale=token_scale, channel_scale=block_scale.repeat_interleave(SCALE_BLOCK)
    )


def _ours(o: ChannelOperands, config: Config | None) -> None:
    tilewright.int8_scaled_matmul(o.a, o.b, o.token_scale, o.channel_scale, o.out, config=config)


def _product(a: torch.Tensor, b: torch.Tensor, rows: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    return (torch._int_mm(a, b.T) * rows * columns).bfloat16()


def _case(setup: Setup, size: Size) -> Case[ChannelOperands]:
    peers: dict[str, dict[str, Launcher[ChannelOperands]]] = {"SGLang": {**triton_variants(setup, size.m)}}
    if size.m >= FEWEST_CUBLAS_ROWS:
        peers["torch.compile"] = {
            "": lambda o: [setup.compiled(_product)(o.a, o.b, o.token_scale, o.channel_scale)]
        }
    return case(size, functools.partial(_operands, setup, size), _ours, peers)


def section(setup: Setup) -> Section:
    return Section([_case(setup, size) for size in sizes(setup)], AGAINST_SGLANG)
