"""Rewrite the manual's tables and the README's chart from benchmarks/results.

python benchmarks/report.py
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/performance.md"
RESULTS = ROOT / "benchmarks/results"
Row = dict[str, Any]
LEAST = 0.95  # Of stock torch's speed, for any routed call.
PANELS = {"cuda": "An H100", "cpu": "One CPU thread"}
# Each bar's label and stream, and a pattern for the work of its row on either device.
BARS = [
    ("A training step of BERT", "portable", r"BERT-base, (16 x 512|2 layers, 2 x 128)"),
    ("... of ViT", "portable", r"ViT-B, 64 x 197"),
    ("... of GPT-2, compiled", "portable", r"GPT-2, compiled, 8 x 1024"),
    ("... of GPT-2, in per_sample", "portable", r"GPT-2, 8 x 1024, in per_sample, padded"),
    ("... of T5", "portable", r"T5, 16 x 512"),
    ("... of Llama at 8k tokens", "portable", r"Llama, 1 x 8192"),
    ("... of an LSTM", "portable", r"LSTM of .*"),
    ("Normal values", "portable", r"gaussian(?: float32)?, 2\^2[28]"),
    ("A permutation", "portable", r"randperm, 2\^2[24]"),
    ("Poisson counts", "portable", r"poisson, (mixed rates, 2\^26|2\^22)"),
    ("torch.multinomial of tokens", "portable", r"multinomial, \d+ x 128256, 1 without .*"),
    ("Sampling tokens with top-p", "portable", r".*top_p.*"),
    ("Normal values, as Paddle's GPU", "paddle_gpu", r"gaussian(?: float32)?, 2\^2[28]"),
    ("Integers, as Paddle's CPU", "paddle_cpu", r"randint(?: int64)?, 2\^2[28]"),
    ("Poisson counts, as Paddle's CPU", "paddle_cpu", r"poisson, 2\^22"),
    ("Saving and restoring torch's state", "portable", r"get_rng_state .*"),
]
WORST = "The worst draw of the survey"


def ratio(row: Row, peer: str) -> float:
    return float(row["seconds"][peer] / row["seconds"]["ours"])


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def duration(seconds: float) -> str:
    return f"{figure(seconds * 1e3)} ms" if seconds >= 1e-3 else f"{figure(seconds * 1e6)} µs"


def table(rows: list[Row]) -> str:
    lines = ["| Stream | Work | Time | Speed against |", "| --- | --- | --- | --- |"]
    for row in rows:
        peers = [f"{peer} {figure(ratio(row, peer))}x" for peer in row["seconds"] if peer != "ours"]
        if (peaks := row.get("bytes")) and peaks["torch"]:
            peers.append(f"in {figure(peaks['ours'] / peaks['torch'])}x torch's memory")
        cells = row["stream"], row["work"], duration(row["seconds"]["ours"]), ", ".join(peers)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def losses(rows: list[Row]) -> Iterator[str]:
    for row in rows:
        name = f"{row['stream']} {row['work']}"
        for peer, least in row["targets"].items():
            if (reached := ratio(row, peer)) < least:
                yield f"Below {least:.2f}x {peer}: {name}, {figure(reached)}x"
        # The allocator rounds small blocks up.
        peaks = row.get("bytes")
        if peaks and peaks["ours"] > row["most_memory"] * peaks["torch"] + 2**20:
            share = figure(peaks["ours"] / max(peaks["torch"], 1))
            yield f"Above {row['most_memory']:.2f}x torch's memory: {name}, {share}x"


def results(name: str) -> dict[str, Any]:
    stored: dict[str, Any] = json.loads((RESULTS / f"{name}.json").read_text())
    return stored


def rows_in(name: str, section: str) -> list[Row]:
    """The section "all" has every row, and "losses" those below LEAST, from the worst."""
    rows = results(name)["rows"]
    if section == "losses":
        slower = [row for row in rows if ratio(row, "torch") < LEAST]
        return sorted(slower, key=lambda row: ratio(row, "torch"))
    chosen = [row for row in rows if section in ("all", row["section"])]
    return sorted(chosen, key=lambda row: row["stream"])


def page_with_tables() -> str:
    """A table stands between <!-- FILE SECTION --> and <!-- end -->."""

    def filled(marker: re.Match[str]) -> str:
        return f"<!-- {marker[1]} {marker[2]} -->\n{table(rows_in(*marker.groups()))}\n<!-- end -->"

    return re.sub(r"<!-- (\w+) (\w+) -->.*?<!-- end -->", filled, PAGE.read_text(), flags=re.DOTALL)


def bars_of(name: str) -> dict[int, float]:
    """The ratio to torch, by the place of each bar that this device has a row for."""
    bars = {
        place: ratio(row, "torch")
        for place, (_, stream, work) in enumerate(BARS)
        for row in results(name)["rows"] + results(f"{name}_survey")["rows"]
        if row["stream"] == stream and re.fullmatch(work, row["work"]) and "torch" in row["seconds"]
    }
    worst = next(row for row in rows_in(f"{name}_survey", "losses") if row["section"] != "around")
    return bars | {len(BARS): ratio(worst, "torch")}


def draw_chart() -> None:
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.hashsalt": "", "svg.fonttype": "none", "font.size": 11})
    chart, panels = pyplot.subplots(1, 2, figsize=(10, 6), sharey=True, layout="constrained")
    for panel, (name, title) in zip(panels, PANELS.items(), strict=True):
        places, ratios = zip(*bars_of(name).items(), strict=True)
        colours = ["#1f77b4" if each >= LEAST else "#d95f02" for each in ratios]
        bars = panel.barh(places, [each - 1 for each in ratios], left=1, color=colours)
        panel.bar_label(bars, [f"{figure(each)}x" for each in ratios], padding=3)
        panel.set(title=title, xscale="log", xlim=(0.02, 400))
        panel.set_xticks([0.1, 1, 10, 100], ["0.1x", "as fast", "10x", "100x"])
        panel.axvline(1, color="black", linewidth=0.8)
    panels[0].set_yticks(range(len(BARS) + 1), [*(label for label, *_ in BARS), WORST])
    panels[0].invert_yaxis()
    chart.suptitle(
        "Speed against torch's own operators, with portable numbers unless it says Paddle"
    )
    chart.savefig(ROOT / "docs/speed.svg", metadata={"Date": None})


if __name__ == "__main__":
    PAGE.write_text(page_with_tables())
    draw_chart()
