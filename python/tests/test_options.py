"""The Python functions take every option that the installed C++ headers declare."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import tilewright as tw

PACKAGE = Path(tw.__file__).parent
HEADERS = re.sub(
    r"//.*", "", "".join(file.read_text() for file in (PACKAGE / "include/tilewright").glob("*.h"))
)
STRUCTS = dict(re.findall(r"struct (\w+Options) \{(.*?)\n\};", HEADERS, re.DOTALL))
STRUCTS |= {alias: STRUCTS[name] for alias, name in re.findall(r"using (\w+Options) = (\w+);", HEADERS)}
OPTIONS = {
    function: set(re.findall(r"(\w+)(?: = [^;]*)?;", STRUCTS[struct]))
    for function, struct in re.findall(r"\nvoid (\w+)\(const Stream&[^;{]*const (\w+Options)&", HEADERS)
    if function != "lora_grouped_gemm"
}


def parameters_of(function):
    """Those written by hand have theirs only in their documentation."""
    is_described = inspect.isbuiltin(function)
    return set(
        inspect.signature(function).parameters
        if is_described
        else re.findall(r"(\w+): ", str(function.__doc__))
    )


def test_every_kernel_is_found():
    assert OPTIONS.keys() == {name for name in tw.__all__ if "stream" in parameters_of(getattr(tw, name))}
    assert OPTIONS["lora_expand"] >= {"config", "batch_invariant"}


@pytest.mark.parametrize("name", sorted(OPTIONS))
def test_the_array_function_and_its_types_have_every_option(name):
    bound = parameters_of(getattr(tw, name))
    (typed,) = (
        each
        for stub in ("_native.pyi", "_library.pyi")
        for each in ast.parse((PACKAGE / stub).read_text()).body
        if getattr(each, "name", "") == name
    )
    assert OPTIONS[name] <= bound
    assert {each.arg for each in typed.args.args + typed.args.kwonlyargs} == bound


@pytest.mark.parametrize("name", sorted(OPTIONS.keys() - {"grouped_gemm"}))
def test_the_pytorch_function_passes_every_option_on(torch, device, monkeypatch, name):
    from calls import call, operands
    from tilewright import torch as kernels

    parameters = inspect.signature(getattr(kernels, name)).parameters
    options = OPTIONS[name] - {"scratch", "lse"}  # Which it allocates.
    assert options <= parameters.keys()
    given = {option: True for option in options if parameters[option].default is False}
    given["config"] = {"num_warps": 2}
    seen = []
    described = inspect.getclosurevars(getattr(kernels, name).__wrapped__).nonlocals.get("function")
    launcher = (described, "launch") if described else (tw._native.for_torch, name)
    monkeypatch.setattr(*launcher, lambda *_, **options: seen.append(options))
    call(name, *operands(name, device), **given)
    with torch.device(device):  # A mode, so that the call goes through the op.
        call(name, *operands(name, device), **given)
    assert seen[0].keys() >= OPTIONS[name]
    assert [{option: each[option] for option in given} for each in seen] == [given, given]
