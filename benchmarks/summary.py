"""Which of the stored rows the manual's tables and the README's chart show.

A pattern is searched for in a row's "section stream work".
"""

import re
from pathlib import Path

from figures import Row, figure, markdown, ratio, rows_of

PAGE = Path(__file__).parents[1] / "docs/performance.md"
DEVICES = {"cuda": "An H100", "cpu": "One CPU thread"}
LOSS = 0.9  # Of torch's speed. A row below this is a loss, and needs a cause on the page.

MODELS = {
    "BERT-base": "BERT",
    "ViT-B": "ViT",
    "GPT-2": r"GPT-2, \d",
    "GPT-2, compiled": "GPT-2, compiled",
    "T5": "T5",
    "Llama, at 4096 and 8192 tokens": "Llama",
    "A small encoder": "a small encoder",
    "A small MLP": "a small MLP",
    "Recurrent layers": "(LSTM|GRU|RNN)",
}
OPERATORS = {
    "randint": r"randint( int64)?, 2",
    "gaussian": r"gaussian( float32)?, 2",
    "randperm": r"randperm, 2\^2\d$",
    "poisson": r"poisson, (mixed rates, )?2",
}
STREAMS = ["portable", "paddle_cpu", "paddle_gpu"]
# By the first cell of a line in the page's table of losses.
LOSSES = {
    "Saving and restoring torch's state, and a small checkpoint": "^around",
    "Small calls, and models that wait for the host": r"^small|randperm 10$|small (MLP|layers|enc)",
    "Recurrent layers": "^steps .*(LSTM|GRU|RNN)",
    "Attention whose mask is too large to save": "^attention .* 16384",
    "Dropout of written-out attention weights, with positions": "of weights.* left-padded",
    "A block of packed rows": "^batch .* packed",
    "Odd layouts": r"^layouts|^batch .*(of weights.*, padded|channels_last)",
    "`rrelu`": "^operators .* rrelu",
    "`multinomial`": "^choices .* multinomial",
    "A key for each sample, by vmap": "by vmap",
    "A pass of `PortableDataLoader` over integers": "^loader",
    "`paddle_cpu` randint": "^(large|medium) paddle_cpu randint",
    "`paddle_cpu` poisson and gaussian": "^large paddle_cpu (poisson|gaussian)",
}
BARS = {
    "A training step of BERT": r"BERT-base, (16 x 512|2 layers, 2 x 128)$",
    "... of ViT": r"ViT-B, 64 x 197$",
    "... of GPT-2, compiled": r"GPT-2, compiled, 8 x 1024$",
    "... of GPT-2, in per_sample": r"GPT-2, 8 x 1024, in per_sample, padded",
    "... of T5": r"T5, 16 x 512$",
    "... of Llama at 8k tokens": r"Llama, 1 x 8192$",
    "... of an LSTM": r"^steps portable LSTM",
    "Normal values": f"^large portable {OPERATORS['gaussian']}",
    "A permutation": f"^large portable {OPERATORS['randperm']}",
    "Poisson counts": f"^large portable {OPERATORS['poisson']}",
    "torch.multinomial of tokens": r"multinomial, \d+ x 128256, 1 without",
    "Sampling tokens with top-p": "^distributions .*top_p",
    "Normal values, as Paddle's GPU": f"^large paddle_gpu {OPERATORS['gaussian']}",
    "Integers, as Paddle's CPU": f"^large paddle_cpu {OPERATORS['randint']}",
    "Poisson counts, as Paddle's CPU": f"^large paddle_cpu {OPERATORS['poisson']}",
    "Saving and restoring torch's state": "get_rng_state",
    "The worst routed draw": "^(small|operators|layouts|choices|batch|attention) portable",
}


def against_torch(device: str, pattern: str) -> list[Row]:
    return [row for row in rows_of(device, pattern) if "torch" in row["seconds"]]


def span(values: list[float]) -> str:
    ends = (f"{figure(end(values))}x" for end in (min, max) if values)
    return " to ".join(dict.fromkeys(ends))


def speeds(device: str, pattern: str) -> str:
    return span([ratio(row) for row in against_torch(device, pattern)])


def models() -> str:
    lines = [["Model", "An H100", "An H100, in `per_sample`", "GPU memory", "One CPU thread"]]
    for label, name in MODELS.items():
        steps = f"^steps portable {name}"
        peaks = [row["bytes"] for row in rows_of("cuda", steps)]
        memory = span([each["ours"] / each["torch"] for each in peaks])
        on_cuda = (speeds("cuda", steps + end) for end in ("(?!.*per_sample)", ".*per_sample"))
        lines.append([label, *on_cuda, memory, speeds("cpu", steps)])
    return markdown(*lines)


def operators() -> str:
    lines = [["Device", "Stream", *OPERATORS]]
    for device, title in DEVICES.items():
        for stream in STREAMS:
            cells = (speeds(device, f"^large {stream} {work}") for work in OPERATORS.values())
            lines.append([title, f"`{stream}`", *cells])
    return markdown(*lines)


def losses(device: str, pattern: str) -> list[Row]:
    return [row for row in against_torch(device, pattern) if ratio(row) < LOSS]


def unexplained_losses() -> list[Row]:
    explained = [row for device in DEVICES for row in losses(device, "|".join(LOSSES.values()))]
    return [row for device in DEVICES for row in losses(device, "") if row not in explained]


def page_with_tables() -> str:
    """Two tables stand between <!-- NAME --> and <!-- end -->. That of losses gets its figures."""
    page = PAGE.read_text()
    for table in models, operators:
        start = f"<!-- {table.__name__} -->\n"
        page = re.sub(f"(?s){start}.*?<!-- end", f"{start}{table()}\n<!-- end", page)
    start = page.index("## Where we lose")
    before, after = page[:start], page[start:]
    for label, pattern in LOSSES.items():
        worst = (sorted(map(ratio, losses(device, pattern)))[:1] for device in DEVICES)
        cells = " | ".join([label, *map(span, worst)])
        after, found = re.subn(rf"(?m)^\| {re.escape(label)} \|.*?\|.*?\|", f"| {cells} |", after)
        assert found == 1, f"the page has no line for {label}"
    return before + after


def draw_chart() -> None:
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.hashsalt": "", "svg.fonttype": "none", "font.size": 11})
    chart, panels = pyplot.subplots(1, 2, figsize=(10, 6), sharey=True, layout="constrained")
    for panel, (device, title) in zip(panels, DEVICES.items(), strict=True):
        found = (against_torch(device, pattern) for pattern in BARS.values())
        worst = {place: min(map(ratio, rows)) for place, rows in enumerate(found) if rows}
        ratios = worst.values()
        colours = ["#1f77b4" if each >= LOSS else "#d95f02" for each in ratios]
        bars = panel.barh(list(worst), [each - 1 for each in ratios], left=1, color=colours)
        panel.bar_label(bars, [f"{figure(each)}x" for each in ratios], padding=3)
        panel.set(title=title, xscale="log", xlim=(0.02, 400))
        panel.set_xticks([0.1, 1, 10, 100], ["0.1x", "as fast", "10x", "100x"])
        panel.axvline(1, color="black", linewidth=0.8)
    panels[0].set_yticks(range(len(BARS)), list(BARS))
    panels[0].invert_yaxis()
    chart.suptitle(
        "Speed against torch's own operators, with portable numbers unless it says Paddle"
    )
    chart.savefig(PAGE.with_name("speed.svg"), metadata={"Date": None})
