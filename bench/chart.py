#!/usr/bin/env python3
"""Draws the README's chart from the JSON that `run.py block_fp8_matmul --draw` writes."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

RIVALS = ("DeepGEMM", "cuBLAS")


def ratios_by_batch_size(results: Path) -> list[tuple[int, float]]:
    ratios = []
    for case in json.loads(results.read_text())["kernels"].get("block_fp8_matmul", {}).get("cases", []):
        times = case["microseconds"]
        rivals = [time for name in RIVALS if (time := times.get(name))]
        if rivals and times["Ours"]:
            ratios.append((case["M"], min(rivals) / times["Ours"]))
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path, help="an .svg or .png file to write")
    arguments = parser.parse_args()
    ratios = ratios_by_batch_size(arguments.results)
    if not ratios:
        parser.error("no case was timed beside DeepGEMM or cuBLAS")

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart"})
    figure, axes = plt.subplots(figsize=(7, 3.2), layout="constrained")
    axes.axhline(1, color="0.4", linewidth=1)
    axes.scatter(*zip(*ratios, strict=True), s=12, color="#08519c", zorder=3, label="one drawn case")
    axes.set(xlabel="Batch size, M", ylabel="Times as fast", xscale="log")
    axes.xaxis.set_major_formatter("{x:.0f}")
    axes.set_title("Block FP8 matmul against the better of DeepGEMM and cuBLAS", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(arguments.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
