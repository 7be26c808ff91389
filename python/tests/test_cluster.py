"""`tune --ray`, on two nodes that are started here, on loopback."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import tilewright as tw

# The second node's command. While there is a file `unlike` beside it, its CPU goes by another name,
# and while there is one called `broken`, it cannot tune.
DISGUISE = """#!{python}
import json, os, pathlib, subprocess, sys
if pathlib.Path(__file__).with_name("broken").exists() and sys.argv[1] == "tune":
    sys.exit("the disk is full")
if not pathlib.Path(__file__).with_name("unlike").exists() or sys.argv[1] == "--version":
    os.execv({program!r}, sys.argv)
document = json.loads(subprocess.check_output([{program!r}, *sys.argv[1:]]))
if sys.argv[1] == "devices":
    document[-1]["name"] = "Other"
else:
    for key in ("file", "companion"):
        path = pathlib.Path(document["files"][0][key])
        document["files"][0][key] = str(path.rename(path.with_name(path.name.replace("name=", "name=Other"))))
print(json.dumps(document))
"""


@pytest.fixture(scope="module")
def cluster():
    """Gives its address, and the folder of the second node's command."""
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        # Even with its statistics off, Ray reports that they are, and asks the clouds' metadata servers
        # where it runs unless it finds this file. The last variable keeps it to loopback.
        Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        for name, value in {
            "HOME": folder,
            "RAY_TMPDIR": folder,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }.items():
            patch.setenv(name, value)
        ray_clusters = pytest.importorskip("ray.cluster_utils")

        program = Path(tw.__file__).parent / "bin" / "tilewright"
        disguise = Path(folder, "bin", "tilewright")
        disguise.parent.mkdir()
        disguise.write_text(DISGUISE.format(python=sys.executable, program=str(program)))
        disguise.chmod(0o755)
        node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80 << 20, "include_dashboard": False}
        nodes = ray_clusters.Cluster()
        try:
            nodes.add_node(**node)
            patch.setenv("PATH", str(disguise.parent), prepend=os.pathsep)
            nodes.add_node(**node)
            yield nodes.address, disguise.parent
        finally:
            nodes.shutdown()


@contextlib.contextmanager
def second_node(cluster, state):
    (cluster[1] / state).touch()
    try:
        yield
    finally:
        (cluster[1] / state).unlink()


def tune(address, folder, *flags):
    shape = ["--N=128", "--K=128", "--batch-sizes=1,2,16,64", '--space={"BLOCK_SIZE_N": [32, 64]}']
    words = ["tune", *shape, f"--ray={address}", f"--save-path={folder}", "--json", *flags]
    return subprocess.Popen(
        [sys.executable, "-m", "tilewright", *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(tuner, status=0):
    out, err = tuner.communicate(timeout=300)
    assert tuner.returncode == status, err
    return json.loads(out or "null"), err


def batch_sizes_by_file(folder):
    return {file.name: list(json.loads(file.read_text())) for file in folder.glob("*.json")}


def test_a_tune_is_completed_although_a_worker_is_killed(cluster, tmp_path):
    tuner = tune(cluster[0], tmp_path, "--device=cpu")
    victim = next(match[1] for line in tuner.stderr if (match := re.search(r"process (\d+): tuning", line)))
    os.kill(int(victim), signal.SIGKILL)
    document, _ = finish(tuner)

    assert sorted(share["attempts"] for share in document["files"]) == [1, 2]
    assert list(batch_sizes_by_file(tmp_path).values()) == [["1", "2", "16", "64"]]
    assert batch_sizes_by_file(tmp_path).keys() == batch_sizes_by_file(tmp_path / "tilewright").keys()
    assert len(list((tmp_path / "tilewright").iterdir())) == 1


def test_unlike_devices_each_tune_everything(cluster, tmp_path):
    with second_node(cluster, "unlike"):
        finish(tune(cluster[0], tmp_path, "--device=cpu"))
    files = batch_sizes_by_file(tmp_path)
    assert sorted("name=Other" in name for name in files) == [False, True]
    assert list(files.values()) == [["1", "2", "16", "64"]] * 2


def test_after_a_failure_the_same_command_does_only_what_is_left(cluster, tmp_path):
    with second_node(cluster, "broken"):
        document, _ = finish(tune(cluster[0], tmp_path, "--device=cpu"), status=1)
    (failure,) = document["failures"]
    assert "the disk is full" in failure
    document, progress = finish(tune(cluster[0], tmp_path, "--device=cpu"))
    assert progress.count(": tuning") == 1
    assert [share["screened"] > 0 for share in document["files"]] == [False, True]
    assert list(batch_sizes_by_file(tmp_path).values()) == [["1", "2", "16", "64"]]


def test_a_cluster_with_no_gpu_says_so(cluster, tmp_path):
    assert "--device cpu" in finish(tune(cluster[0], tmp_path), status=1)[1]
