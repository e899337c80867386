"""The rows in benchmarks/results, and how their figures are written."""

import json
import re
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parent / "results"
Row = dict[str, Any]


def results(name: str) -> dict[str, Any]:
    stored: dict[str, Any] = json.loads((RESULTS / f"{name}.json").read_text())
    return stored


def rows_of(device: str, pattern: str = "") -> list[Row]:
    """The rows of a device's two files. The pattern is for "section stream work", as in run.py."""
    rows = results(device)["rows"] + results(f"{device}_survey")["rows"]
    return [row for row in rows if re.search(pattern, "{section} {stream} {work}".format(**row))]


def ratio(row: Row, peer: str = "torch") -> float:
    return float(row["seconds"][peer] / row["seconds"]["ours"])


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def markdown(*lines: list[str]) -> str:
    """A table, whose first line is its head."""
    head, *body = lines
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *body])
