"""The manual's tables of operands, flags and knobs, held to the library's descriptions.

A table counts if its first column is "Kernel". A row is for every kernel that its first cell names, and an
empty cell repeats the one above.
"""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tilewright import _native

HERE = Path(__file__).parent
# tools/test-package puts them beside the tests.
DOCS = next(path for path in (HERE / "docs", HERE.parents[1] / "docs") if path.exists())
COMMAND = Path(_native.__file__).parent / "bin" / "tilewright"
FP8 = "e4m3fn, e5m2, e4m3fnuz, e5m2fnuz"


def run(*arguments):
    done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, timeout=60)
    return done.stdout + done.stderr


FLAGS = {kernel["name"]: kernel["parameters"] for kernel in json.loads(run("kernels", "--json"))}
# Python has no description of the kernels whose functions are written by hand.
OPERATIONS = {operation.name: operation for operation in _native.library}


def names_in(cell):
    return re.findall(r"`(\w+)`", cell)


def tables():
    for page in sorted(DOCS.glob("*.md")):
        for table in re.findall(r"(?:^\|.*\n)+", page.read_text(), re.MULTILINE):
            table = re.sub(r"\[([^][]*)\]\([^)]*\)", r"\1", table)
            header, _, *rows = ([cell.strip() for cell in row.split("|")[1:-1]] for row in table.splitlines())
            yield header, rows


def rows_of(heading):
    """Each kernel with the other cells of each of its rows, in the tables whose second column is this."""
    for header, rows in tables():
        if header[:2] != ["Kernel", heading]:
            continue
        kernels = []
        for first, *cells in rows:
            if first:
                named = names_in(first)
                kernels = sorted(FLAGS.keys() - named) if first.startswith("All") else named
                assert named or first == "All", f'"{first}" names no kernel'
                assert set(named) <= FLAGS.keys() | OPERATIONS.keys(), f'"{first}" names an unknown kernel'
            yield from ((kernel, cells) for kernel in kernels)


def cells_of(kernel, heading):
    return [cells for name, cells in rows_of(heading) if name == kernel]


def once_each(pairs):
    found = dict(pairs)
    assert len(found) == len(pairs), f"a name has two rows among {[name for name, _ in pairs]}"
    return found


def with_shared_types(operands):
    """Which of two operands is said to be like the other makes no difference."""
    source = {name: like or name for name, (_, _, like, _) in operands.items()}
    return {
        name: {
            "extents": extents,
            "types": sorted(operands[source[name]][1]),
            "of one type": sorted(other for other in source if source[other] == source[name]),
            "is optional": is_optional,
        }
        for name, (extents, _, _, is_optional) in operands.items()
    }


@pytest.mark.parametrize("kernel", OPERATIONS)
def test_operands(kernel):
    described = {
        name: ("bytes" if role == "scratch" else ", ".join(extents), types, like, is_optional)
        for name, role, extents, types, like, is_optional, *_ in OPERATIONS[kernel].operands
    }
    written = []
    for names, extents, types in cells_of(kernel, "Operand"):
        like = names_in(types)[0] if types.startswith("As ") else ""
        operand = (extents.strip("[]"), types.replace("FP8", FP8).split(", "), like, "optional" in names)
        written += [(name, operand) for name in names_in(names)]
    assert with_shared_types(once_each(written)) == with_shared_types(described)


def test_no_table_of_operands_goes_unchecked():
    assert {kernel for kernel, _ in rows_of("Operand")} == OPERATIONS.keys()


@pytest.mark.parametrize("kernel", FLAGS)
def test_flags_and_their_defaults(kernel):
    text = " ".join(flags for (flags,) in cells_of(kernel, "Flags"))
    assert once_each(re.findall(r"--([\w-]+) (\w+)", text)) == FLAGS[kernel]


def refusal(kernel, config):
    """On an AMD target, where no knob is ignored."""
    return run("compile", kernel, "--target", "gfx942", "--emit", "tile", "--config", json.dumps(config))


def written_knobs(kernel):
    return once_each(
        [
            (name, {"range": limits.lower(), "is needed": f"**`{name}`**" in names})
            for names, limits, *_ in cells_of(kernel, "Knob")
            for name in names_in(names)
        ]
    )


@pytest.mark.parametrize("kernel", FLAGS)
def test_knobs_and_their_ranges(kernel):
    listed = re.search(r"Its knobs are (.*)\.", refusal(kernel, {"no_such_knob": 1}))[1]
    described = {}
    for name in listed.split(", ") if listed != "none" else ():
        limits = re.search(r"but must be (.*)", refusal(kernel, {name: -1}))[1]
        described[name] = limits.removeprefix("from ").replace(" from ", ", ")
    assert {name: knob["range"] for name, knob in written_knobs(kernel).items()} == described


@pytest.mark.parametrize("kernel", FLAGS)
def test_an_entry_needs_the_knobs_in_bold_and_no_others(kernel, tmp_path):
    knobs = written_knobs(kernel)
    if not knobs:
        return
    planned = run("tune", kernel, "--dry-run", "--device", "cpu", "--save-path", tmp_path)
    file = tmp_path / re.search(r"[^/\n]*\.json", planned)[0]
    least = {name: int(re.search(r"\d+", knob["range"])[0]) for name, knob in knobs.items()}
    needed = {name: least[name] for name, knob in knobs.items() if knob["is needed"]}

    def check(entry):
        file.write_text(json.dumps({"16": entry}))
        return run("config", "check", file)

    assert "1 entries" in check(needed)
    for name in needed:
        others = {other: value for other, value in least.items() if other != name}
        assert f'"{name}" is missing' in check(others)
