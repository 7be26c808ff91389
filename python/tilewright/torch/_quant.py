"""Quantising, by groups and by tokens."""

import torch
from torch import Tensor

from tilewright import _native
from tilewright.torch._ops import product_like, register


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
    x: Tensor, group_size: int, dtype: torch.dtype, column_padding: int
) -> tuple[Tensor, Tensor]:
    if group_size < 1 or x.dim() < (2 if column_padding else 1):
        raise _native.InputError(f"x of shape {tuple(x.shape)} cannot be quantised in groups of {group_size}")
    q = x.new_empty(x.shape, dtype=dtype)
    groups = x.shape[-1] // group_size
    if not column_padding:
        return q, product_like(x, groups, torch.float32)
    rows = x.shape[-2]
    padded = (rows + column_padding - 1) // column_padding * column_padding
    return q, x.new_empty((*x.shape[:-2], groups, padded), dtype=torch.float32).mT[..., :rows, :]


def _group_quant(
    x: Tensor, group_size: int, dtype: torch.dtype, column_padding: int
) -> tuple[Tensor, Tensor]:
    q, scales = quantised_like(x, group_size, dtype, column_padding)
    if column_padding and x.dim() > 2:  # No one stride steps through the rows of all these scales.
        q, by_row = _group_quant(x, group_size, dtype, 0)
        return q, scales.copy_(by_row)
    _native.group_quant(x, q, scales, group_size=group_size)
    return q, scales


register(
    "group_quant",
    "(Tensor x, int group_size, ScalarType dtype, int column_padding) -> (Tensor, Tensor)",
    _group_quant,
    quantised_like,
)


def group_quant(
    x: Tensor, group_size: int = 128, dtype: torch.dtype = torch.float8_e4m3fn, column_padding: int = 0
) -> tuple[Tensor, Tensor]:
    """The values and the scales of x[..., K].

    With a `column_padding` the scales are column-major, and their columns start a multiple of it apart.
    """
    run = torch.ops.tilewright.group_quant if torch.compiler.is_compiling() else _group_quant
    q, scales = run(x, group_size, dtype, column_padding)
    return q, scales


def _tokens_like(x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape, dtype=dtype), product_like(x, 1, torch.float32)


def _token_quant(x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    q, scales = _tokens_like(x, dtype)
    _native.token_quant(x, q, scales)
    return q, scales


register("token_quant", "(Tensor x, ScalarType dtype) -> (Tensor, Tensor)", _token_quant, _tokens_like)


def token_quant(x: Tensor, dtype: torch.dtype = torch.int8) -> tuple[Tensor, Tensor]:
    """The values of x[..., K], and their scales[..., 1]."""
    run = torch.ops.tilewright.token_quant if torch.compiler.is_compiling() else _token_quant
    q, scales = run(x, dtype)
    return q, scales
