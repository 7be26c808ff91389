"""The block INT8 matmul, beside SGLang's Triton kernel."""

import functools

import tilewright
from serve.int8_cases import Operands, case, sizes, triton_variants
from serve.section import AGAINST_SGLANG, Config, Section, Setup


def _ours(o: Operands, config: Config | None) -> None:
    tilewright.block_int8_matmul(o.a, o.b, o.a_scale, o.b_scale, o.out, config=config)


def section(setup: Setup) -> Section:
    cases = [
        case(size, functools.partial(size.operands, setup), _ours, {"SGLang": triton_variants(setup, size.m)})
        for size in sizes(setup)
    ]
    return Section(cases, AGAINST_SGLANG)
