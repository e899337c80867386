"""The format of the vector files, which the "about" text of paddle_cpu.json describes."""

import argparse
import hashlib
import json
from pathlib import Path

import numpy as np

# How many threads Paddle runs at once on a card: its SMs times the threads on each.
THREADS = {"V100": 80 * 2048, "A100": 108 * 2048, "H100": 132 * 2048, "H800": 132 * 2048}
THREADS |= {"MI250": 104 * 2048, "MI300X": 304 * 2048, "W7900": 48 * 2048}
RECORDED_CARDS = ["V100", "A100", "H100"]


def call(op, dtype, **args):
    return {"op": op, "dtype": dtype, "args": args}


def ramp(n, mod, den, add=0, mul=37):
    """Describe an input, which make_input computes."""
    return {"n": n, "mul": mul, "mod": mod, "add": add, "den": den}


def make_input(r):
    i = np.arange(r["n"], dtype=np.int64)
    return ((i * r["mul"]) % r["mod"] + r["add"]) / r["den"]


def summarize(y, dtype, short_decimals=True):
    """The ends and the hash of an output. A bfloat16 one is passed as its 16 bits.

    With short_decimals, a narrow float gets only the digits that float32 needs.
    """
    y = np.ascontiguousarray(y).reshape(-1)
    assert y.dtype == np.dtype("uint16" if dtype == "bfloat16" else dtype), (y.dtype, dtype)
    digest = hashlib.sha256(y.astype(y.dtype.newbyteorder("<")).tobytes()).hexdigest()

    def plain(v):
        if dtype == "bfloat16":
            v = (v.astype(np.uint32) << 16).view(np.float32)
        if v.dtype.kind != "f" or dtype == "float64" or not short_decimals:
            return v.tolist()
        short = [float(str(e)) for e in v.astype(np.float32)]
        assert np.array(short, v.dtype).tobytes() == v.tobytes()
        return short

    return {"first": plain(y[:8]), "last": plain(y[-8:]), "sha256": digest}


def argument_parser(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, nargs="+", required=True)
    parser.add_argument("--out", required=True)
    return parser


def read(name):
    """The contents of a committed file."""
    return json.loads(Path(__file__).with_name(f"{name}.json").read_text())


def write(path, cases, **header):
    """Write JSON with a line for each call, so that a diff shows which calls changed."""

    def dump(value):
        return json.dumps(value, separators=(",", ":"), allow_nan=False)

    def lines(items):
        return "[\n" + ",\n".join(items) + "\n]"

    def dump_case(case):
        fields = "".join(f'"{key}":{dump(value)},' for key, value in case.items() if key != "calls")
        return "{" + fields + '"calls":' + lines(map(dump, case["calls"])) + "}"

    fields = "".join(f'"{key}":{dump(value)},\n' for key, value in header.items())
    Path(path).write_text("{" + fields + '"cases":' + lines(map(dump_case, cases)) + "}\n")
