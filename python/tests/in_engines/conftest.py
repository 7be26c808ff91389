"""Each engine takes over its process, so only the one that TILEWRIGHT_TEST_IN_ENGINES names is imported."""

import logging
import os

import pytest

import tilewright


class Unasked(pytest.Module):
    def collect(self):
        pytest.skip("python/tests/in_engines/run runs this")


def pytest_pycollect_makemodule(module_path, parent):
    is_asked = module_path.name.split("_")[1] == os.environ.get("TILEWRIGHT_TEST_IN_ENGINES")
    return None if is_asked else Unasked.from_parent(parent, path=module_path)


class Launches(list):
    options = None
    """Those of the latest."""


@pytest.fixture
def launches(monkeypatch):
    """The names of our products and attention kernels as they are called, but for `dequant_matmul`."""

    def spy(owner, name):
        def call(*operands, **options):
            names.append(name)
            names.options = options
            return function(*operands, **options)

        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, call)

    names, native = Launches(), tilewright._native.for_torch
    for name in dir(native):
        if name.endswith(("matmul", "linear", "moe", "attention", "shrink", "expand")):
            spy(native, name)
    return names


@pytest.fixture
def log():
    """Our lines, as if none had been logged before."""
    from tilewright._engines.choice import LOG, report

    lines, handler = [], logging.Handler()
    handler.emit = lambda entry: lines.append(entry.getMessage())
    report.cache_clear()
    LOG.setLevel(logging.INFO)
    LOG.addHandler(handler)
    yield lines
    LOG.removeHandler(handler)


@pytest.fixture(autouse=True)
def _inference(torch):
    with torch.no_grad():
        yield
