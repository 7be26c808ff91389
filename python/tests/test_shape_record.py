"""A program records the shapes that it meets, and `tune` and `prebuild` take them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tilewright

COMMAND = Path(tilewright.__file__).parent / "bin" / "tilewright"
TWO_MATMULS = """
import numpy, tilewright
for m, n in ((1, 48), (7, 48), (3, 80)):
    tilewright.matmul(*(numpy.zeros(shape, "float16") for shape in ((m, 32), (32, n), (m, n))))
"""
EVERY_FUNCTION = """
import calls
for name in calls.NAMES:
    calls.call(name, *calls.operands(name, "cpu"))
"""


def run(*words, succeeds=True, **variables):
    environment = os.environ | {f"TILEWRIGHT_{name}": str(value) for name, value in variables.items()}
    done = subprocess.run(
        words, env=environment, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=300
    )
    assert (done.returncode == 0) == succeeds, done.stderr
    return done


@pytest.fixture
def shapes(tmp_path):
    run(sys.executable, "-c", TWO_MATMULS, RECORD_SHAPES=tmp_path / "shapes")
    return tmp_path / "shapes"


def test_a_tune_and_a_prebuild_of_the_record_serve_the_program(shapes, tmp_path):
    assert len(list(shapes.iterdir())) == 2
    folders = {"CONFIG_DIR": tmp_path / "tuned", "CACHE_DIR": tmp_path / "cache"}
    quickly = "--batch-sizes", "1", "--budget", "1", "--save-path", folders["CONFIG_DIR"]
    run(COMMAND, "tune", "--shapes", shapes, "--device", "cpu", *quickly)
    assert sorted(file.name.split(",")[1] for file in folders["CONFIG_DIR"].glob("*.json")) == [
        "N=48",
        "N=80",
    ]
    run(sys.executable, "-c", TWO_MATMULS, succeeds=False, ON_MISS="fail", **folders)
    run(COMMAND, "prebuild", "--shapes", shapes, "--device", "cpu", "--max-M", "8", **folders)
    assert "no config file" not in run(sys.executable, "-c", TWO_MATMULS, ON_MISS="fail", **folders).stderr


def test_a_wrong_record_is_named(shapes, tmp_path):
    def complaint(folder):
        return run(COMMAND, "tune", "--shapes", folder, "--dry-run", succeeds=False).stderr

    assert "holds no shapes" in complaint(tmp_path)
    file = next(shapes.iterdir())
    record = json.loads(file.read_text())
    file.write_text(json.dumps(record | {"kernel": "mine"}, indent=2), encoding="utf-8-sig", newline="\r\n")
    assert 'no kernel "mine"' in run(COMMAND, "tune", "--shapes", shapes, "--dry-run").stderr
    file.write_text(json.dumps(record)[:-5])
    assert file.name in complaint(shapes)


def test_a_folder_that_cannot_be_written_stops_no_call():
    assert "not being recorded" in run(sys.executable, "-c", TWO_MATMULS, RECORD_SHAPES=__file__).stderr


@pytest.mark.usefixtures("torch")
def test_every_function_records_flags_that_the_command_takes(tmp_path):
    run(sys.executable, "-c", EVERY_FUNCTION, RECORD_SHAPES=tmp_path)
    assert len(list(tmp_path.iterdir())) > 25
    planned = run(COMMAND, "prebuild", "--shapes", tmp_path, "--device", "cpu", "--max-M", "1", "--dry-run")
    assert "leaving out" not in planned.stderr
    with_option = *planned.args, "--host-options"
    assert run(*with_option, "batch-invariant").stdout != planned.stdout
    assert "no host option" in run(*with_option, "batch-invarient", succeeds=False).stderr
