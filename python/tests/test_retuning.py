"""A second tune must not lose what the first one found, or what the engine has."""

import json
from pathlib import Path

import test_cluster
import test_subjects
from engines import command
from test_subjects import entries, tune_stand_in

cluster = test_cluster.cluster
stand_in = test_subjects.stand_in

# The stand-in is fastest with this group size, which the search would never come upon.
GOOD = {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 8, "num_stages": 3}
POOR_SPACE = {"BLOCK_SIZE_M": 128}


def ship(folder: Path, tmp_path: Path, rows: dict[str, dict[str, int]]) -> Path:
    folder.mkdir()
    file = folder / Path(tune_stand_in(tmp_path, dry_run=True)["files"][0]["file"]).name
    file.write_text(json.dumps(rows))
    return file


def test_an_earlier_result_for_an_engine_stays_unless_it_is_beaten(stand_in, tmp_path):
    file = tune_stand_in(tmp_path)["file"]
    found = entries(file)
    tune_stand_in(tmp_path, space=POOR_SPACE)
    assert entries(file) == found


def test_the_engines_default_is_timed_although_it_has_a_file(stand_in, tmp_path):
    untuned = tune_stand_in(tmp_path / "first", batch_sizes=[64], budget=0)["winners"][0]["default"]["config"]
    ship(stand_in["sglang"], tmp_path, {"64": untuned | {"BLOCK_SIZE_M": 16}})
    assert entries(tune_stand_in(tmp_path, batch_sizes=[64], space=POOR_SPACE)["file"]) == {"64": untuned}


def test_the_engines_entries_survive_a_tune_and_its_installation(stand_in, tmp_path):
    rows = {"16": GOOD | {"num_warps": 2, "USE_TMA": True}, "4096": GOOD | {"BLOCK_SIZE_M": 128}}
    installed = ship(stand_in["sglang"], tmp_path, rows)
    tuned = tune_stand_in(tmp_path, batch_sizes=[16], space=POOR_SPACE)["file"]
    command("config", "export", tuned, "--engine", "sglang", "--install", "--force")
    assert entries(installed) == rows


def test_a_share_on_ray_times_what_is_stored_here(cluster, tmp_path):
    def screened() -> list[int]:
        document, _ = test_cluster.finish(test_cluster.tune(cluster[0], tmp_path, "--device=cpu"))
        return [share["screened"] for share in document["files"]]

    before = screened()
    (file,) = tmp_path.glob("*.json")
    file.write_text(json.dumps({"1": GOOD | {"GROUP_SIZE_M": 7}}))
    # One more config at each of a share's two batch sizes.
    assert screened() == [count + 2 for count in before]
