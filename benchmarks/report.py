"""Print all the stored results, or rewrite the manual's tables and the README's chart from them.

python benchmarks/report.py
python benchmarks/report.py --write
"""

import argparse
from collections.abc import Iterator

import summary
from figures import RESULTS, Row, figure, markdown, ratio, results


def duration(seconds: float) -> str:
    return f"{figure(seconds * 1e3)} ms" if seconds >= 1e-3 else f"{figure(seconds * 1e6)} µs"


def cells_of(row: Row) -> list[str]:
    peers = [f"{peer} {figure(ratio(row, peer))}x" for peer in row["seconds"] if peer != "ours"]
    if (peaks := row.get("bytes")) and peaks["torch"]:
        peers.append(f"in {figure(peaks['ours'] / peaks['torch'])}x torch's memory")
    time = duration(row["seconds"]["ours"])
    return [row["section"], row["stream"], row["work"], time, ", ".join(peers)]


def table(rows: list[Row]) -> str:
    return markdown(["Section", "Stream", "Work", "Time", "Speed against"], *map(cells_of, rows))


def missed_targets(rows: list[Row]) -> Iterator[str]:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="rewrite the tables and the chart")
    if parser.parse_args().write:
        summary.PAGE.write_text(summary.page_with_tables())
        summary.draw_chart()
        return
    for path in sorted(RESULTS.glob("*.json")):
        stored = results(path.stem)
        print(f"## {path.stem}: {stored['device']}, torch {stored['build']['torch']}\n")
        print(table(stored["rows"]), "", *missed_targets(stored["rows"]), "", sep="\n")


if __name__ == "__main__":
    main()
