"""Rewrite the manual's tables and the README's chart from benchmarks/results.

python benchmarks/report.py
"""

import json
import re
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/performance.md"
RESULTS = ROOT / "benchmarks/results"
Row = dict[str, Any]
COLOURS = {"portable": "#1f77b4", "paddle_gpu": "#2ca02c", "paddle_cpu": "#ff7f0e"}
PANEL_NOTES = {"cuda": "", "cpu": ", one thread"}


def ratio(row: Row, peer: str) -> float:
    return float(row["seconds"][peer] / row["seconds"]["ours"])


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def duration(seconds: float) -> str:
    return f"{figure(seconds * 1e3)} ms" if seconds >= 1e-3 else f"{figure(seconds * 1e6)} µs"


def table(rows: list[Row]) -> str:
    lines = ["| Stream | Work | Time | Speed against | Target |", "| --- | --- | --- | --- | --- |"]
    for row in rows:
        peers = [f"{peer} {figure(ratio(row, peer))}x" for peer in row["seconds"] if peer != "ours"]
        if peaks := row.get("bytes"):
            peers.append(f"in {figure(peaks['ours'] / peaks['torch'])}x torch's memory")
        targets = [
            f"{peer} {round(least, 2):g}x" + ("" if ratio(row, peer) >= least else " **missed**")
            for peer, least in row["targets"].items()
        ]
        cells = row["stream"], row["work"], duration(row["seconds"]["ours"])
        lines.append(f"| {' | '.join(cells)} | {', '.join(peers)} | {', '.join(targets)} |")
    return "\n".join(lines)


def results(name: str) -> dict[str, Any]:
    stored: dict[str, Any] = json.loads((RESULTS / f"{name}.json").read_text())
    return stored


def page_with_tables() -> str:
    """A table stands between <!-- FILE SECTION --> and <!-- end -->."""

    def filled(marker: re.Match[str]) -> str:
        rows = [row for row in results(marker[1])["rows"] if row["section"] == marker[2]]
        rows.sort(key=lambda row: row["stream"])
        return f"<!-- {marker[1]} {marker[2]} -->\n{table(rows)}\n<!-- end -->"

    return re.sub(r"<!-- (\w+) (\w+) -->.*?<!-- end -->", filled, PAGE.read_text(), flags=re.DOTALL)


def draw_chart() -> None:
    """Every large row but the constant Poisson rates, and any other row that torch clearly wins."""
    from matplotlib import pyplot
    from matplotlib.patches import Patch

    pyplot.rcParams.update({"svg.hashsalt": "", "svg.fonttype": "none", "font.size": 9})
    chart, panels = pyplot.subplots(1, len(PANEL_NOTES), figsize=(12, 7), layout="constrained")
    for panel, name in zip(panels, PANEL_NOTES, strict=True):
        rows = [
            row
            for row in sorted(results(name)["rows"], key=lambda row: row["stream"])
            if (row["section"] == "large" and ", rate" not in row["work"])
            or ("torch" in row["seconds"] and ratio(row, "torch") < 0.9)
        ]
        ratios = [ratio(row, "torch") for row in rows]
        colours = [COLOURS[row["stream"]] for row in rows]
        bars = panel.barh(range(len(rows)), [r - 1 for r in ratios], left=1, color=colours)
        panel.bar_label(bars, [f"{figure(r)}x" for r in ratios], padding=2)
        panel.set_yticks(range(len(rows)), [row["work"] for row in rows])
        panel.set(xscale="log", xlim=(min(ratios) / 2.2, max(ratios) * 2), ylim=(len(rows), -1))
        panel.set(title=results(name)["device"] + PANEL_NOTES[name], xlabel="torch's time / ours")
        panel.axvline(1, color="black", linewidth=0.8)
    handles = [Patch(color=colour, label=stream) for stream, colour in COLOURS.items()]
    chart.legend(handles=handles, loc="outside upper center", ncols=3, frameon=False)
    chart.savefig(ROOT / "docs/speed.svg", metadata={"Date": None})


if __name__ == "__main__":
    PAGE.write_text(page_with_tables())
    draw_chart()
