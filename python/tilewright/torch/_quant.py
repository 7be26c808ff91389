"""Quantising, by groups and by tokens."""

import torch
from torch import Tensor

from tilewright._native import InputError
from tilewright.torch._operands import as_rows, native, product_like
from tilewright.torch._ops import op
from tilewright.torch._schema import Config


def fp8_format(device: torch.device) -> torch.dtype:
    """The FP8 with four exponent bits that suits the device."""
    if (
        torch.version.hip
        and device.type == "cuda"
        and "gfx94" in torch.cuda.get_device_properties(device).gcnArchName
    ):
        return torch.float8_e4m3fnuz
    return torch.float8_e4m3fn


def quantised_like(
    x: Tensor, group_size: int, dtype: torch.dtype, column_padding: int, **_: object
) -> tuple[Tensor, Tensor]:
    if group_size < 1 or x.dim() < (2 if column_padding else 1):
        raise InputError(f"x of shape {tuple(x.shape)} cannot be quantised in groups of {group_size}")
    q = x.new_empty(x.shape, dtype=dtype)
    groups = x.shape[-1] // group_size
    if not column_padding:
        return q, product_like(x, groups, torch.float32)
    rows = x.shape[-2]
    padded = (rows + column_padding - 1) // column_padding * column_padding
    return q, x.new_empty((*x.shape[:-2], groups, padded), dtype=torch.float32).mT[..., :rows, :]


@op(quantised_like)
def group_quant(
    x: Tensor,
    group_size: int = 128,
    dtype: torch.dtype = torch.float8_e4m3fn,
    column_padding: int = 0,
    *,
    power_of_two: bool = False,
    config: Config = None,
) -> tuple[Tensor, Tensor]:
    """The values and the scales of x[..., K].

    With a `column_padding` the scales are column-major, and their columns start a multiple of it apart.
    """
    q, scales = quantised_like(x, group_size, dtype, column_padding)
    # No one stride steps through the rows of several column-major matrices.
    written = scales.new_empty(scales.shape) if column_padding and x.dim() > 2 else scales
    native.group_quant(
        as_rows(x), q, written, group_size=group_size, power_of_two=power_of_two, config=config
    )
    return q, scales if written is scales else scales.copy_(written)


def _tokens_like(x: Tensor, dtype: torch.dtype, **_: object) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape, dtype=dtype), product_like(x, 1, torch.float32)


@op(_tokens_like)
def token_quant(
    x: Tensor, dtype: torch.dtype = torch.int8, *, config: Config = None
) -> tuple[Tensor, Tensor]:
    """The values of x[..., K], and their scales[..., 1]."""
    q, scales = _tokens_like(x, dtype)
    native.token_quant(as_rows(x), q, scales, config=config)
    return q, scales
