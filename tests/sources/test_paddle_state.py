"""from_paddle_state, on states and files that the real Paddle wheel makes."""

import collections
import pickle
import random
import struct

import numpy as np
import pytest
import torch
from support import run_python, same, through_a_file

import paddle_rng as pr
from paddle_rng._sources import paddle_file

paddle = pytest.importorskip("paddle")


def state_after(seed, draws):
    paddle.seed(seed)
    paddle.rand([draws])
    return paddle.get_rng_state()


def with_fields(*fields):
    kind = type(paddle.get_rng_state()[0])
    state = kind.__new__(kind)
    state.__setstate__(fields)
    return state


def gpu_state(device, seed, offset):
    """The CPU wheel has the class of a GPU's state, but cannot advance one."""
    return with_fields(device, seed, offset, state_after(seed, 0)[0].__getstate__()[3])


def check_goes_on_as_paddle(state):
    pr.set_rng_state(state)
    assert pr.gaussian(700).tolist() == paddle.randn([700]).tolist()


@pytest.mark.parametrize("seed", [0, 2**64 - 5])
@pytest.mark.parametrize("draws", [0, 1, 311, 312, 1000])
def test_a_live_state(seed, draws):
    check_goes_on_as_paddle(through_a_file(pr.from_paddle_state(state_after(seed, draws))))
    check_goes_on_as_paddle(pr.from_paddle_state(paddle.get_rng_state()[0], "paddle_cpu"))


def test_a_generator_takes_it_too():
    state = pr.from_paddle_state(state_after(1, 5), "paddle_cpu")
    generator = pr.Generator(0).set_state(state["generator"])
    assert pr.uniform(9, generator=generator).tolist() == paddle.rand([9]).tolist()


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_a_checkpoint_with_much_else(protocol, tmp_path):
    weights, other = paddle.nn.Linear(2, 2).state_dict(), state_after(9, 1)
    saved = collections.OrderedDict(
        model=weights,
        python=random.getstate(),
        numpy=np.random.get_state(),
        odd={np.int64(1): np.dtype("int8")},
        cuda=state_after(1, 5),
        cpu=paddle.get_rng_state()[0],
    )
    paddle.save(saved, str(path := tmp_path / "run.pdstate"), protocol)
    paddle.save(saved | {"tracker": {"local": other}}, both := str(tmp_path / "both"), protocol)
    with pytest.raises(ValueError, match=r"state\['cuda'\]\[0\] and state\['tracker'\]"):
        pr.from_paddle_state(both)
    chosen = pr.from_paddle_state(both, entries=["cpu", "cuda"])
    same(chosen["generator"], pr.from_paddle_state(path)["generator"])
    check_goes_on_as_paddle(chosen)


def test_a_file_needs_no_paddle(tmp_path):
    paddle.save(state_after(1, 5), path := str(tmp_path / "rng.pdstate"))
    script = "import sys; sys.modules['paddle'] = None; import paddle_rng as pr; "
    script += f"pr.set_rng_state(pr.from_paddle_state({path!r})); print(pr.uniform(3).tolist())"
    assert run_python("-c", script).strip() == str(paddle.rand([3]).tolist())


def test_a_file_runs_no_code(tmp_path):
    marker = tmp_path / "marker"

    class Touches:
        def __reduce__(self):
            return marker.touch, ()

    paddle.save([Touches(), state_after(1, 5)], str(path := tmp_path / "rng.pdstate"))
    check_goes_on_as_paddle(pr.from_paddle_state(path))
    assert not marker.exists()
    pickle.loads(path.read_bytes())
    assert marker.exists()


@pytest.mark.parametrize(("stream", "card"), [("paddle_gpu", "A100"), ("paddle_hip", "MI250")])
def test_a_gpus_state(stream, card, device):
    seed = 2**40 + 3
    reference = pr.Generator(seed, stream, card)
    pr.uniform(9, generator=reference), pr.bernoulli(torch.ones(9), generator=reference)  # 4 + 12.
    expected = pr.uniform(9, generator=reference)
    idle_and_busy = [gpu_state(0, seed, 0), gpu_state(1, seed, 16)]
    pr.set_rng_state(pr.from_paddle_state(idle_and_busy, stream, card))
    same(pr.uniform(9, device=device), expected)

    state = pr.from_paddle_state({"cuda": [gpu_state(0, seed, 16)], "cpu": state_after(1, 5)})
    check_goes_on_as_paddle(state)
    assert pr.get_rng_state()["cuda_offsets"] == [16]
    assert pr.get_rng_state()["generator"][5] == seed
    if device == "cuda":
        same(pr.uniform(9, device=device), expected)
    assert pr.from_paddle_state(idle_and_busy[1])["cuda_offsets"] == [0, 16]


@pytest.mark.parametrize(
    ("state", "options", "message"),
    [
        (list, {}, "holds nothing from"),
        (lambda: state_after(1, 0), {"stream": "portable"}, "got 'portable'"),
        (lambda: state_after(1, 0), {"stream": "paddle_gpu"}, "nothing for that kind"),
        (lambda: gpu_state(0, 1, 4), {"stream": "paddle_cpu"}, "nothing for that kind"),
        (lambda: [gpu_state(0, 1, 4), gpu_state(1, 2, 4)], {}, r"different seeds, \[1, 2\]"),
        (lambda: [gpu_state(0, 1, 4), gpu_state(1, 1, 8)], {"stream": "paddle_gpu"}, "places"),
        (lambda: gpu_state(-1, 1, 4), {}, "plug-in device"),
        (lambda: with_fields(-1, 1, 0, list(b"0 " * 312 + b"5")), {}, "no seed leads"),
        (lambda: {"cpu": state_after(1, 0)}, {"entries": ["gpu"]}, r"\['cpu'\], got \['gpu'\]"),
    ],
)
def test_refused_states(state, options, message):
    with pytest.raises(ValueError, match=message):
        pr.from_paddle_state(state(), **options)


def test_refused_files_and_types(tmp_path):
    paddle.save(state_after(1, 5), str(path := tmp_path / "rng.pdstate"))
    content = path.read_bytes()
    path.write_bytes(content[:-99])
    with pytest.raises(ValueError, match=r"rng\.pdstate', which is damaged"):
        pr.from_paddle_state(path)
    path.write_bytes(content.replace(b"K ", b"K0", 1))  # It joins two words of the engine.
    with pytest.raises(ValueError, match=r"state\[0\] is not what Paddle 3\.3\.1"):
        pr.from_paddle_state(path)
    with pytest.raises(TypeError, match=r"state must .* got 5"):
        pr.from_paddle_state(5)
    with pytest.raises(TypeError, match=r"entries must .* got 'cpu'"):
        pr.from_paddle_state({"cpu": state_after(1, 0)}, entries="cpu")


def doubled(kind, levels):
    value = kind([0])
    for _ in range(levels):
        value = kind([value, value])
    return pickle.dumps(value, 2)


# With Python's own reader, each of these takes gigabytes, takes years, or overflows a stack.
COSTLY = {
    "a far memo": b"\x80\x02]r" + struct.pack("<I", 2**32 - 1) + b".",
    "a long array": b"\x80\x05\x96" + struct.pack("<Q", 2**40) + b".",
    "shared lists": doubled(list, 90),
    "shared tuples as a key": b"}" + doubled(tuple, 90)[:-1] + b"Ns.",
    "deep lists": b"]" * 100_000 + b"a" * 99_999 + b".",
    "a deep key": b"})" + b"\x85" * 100_000 + b"Ns.",
    "shared fields": b"cpaddle\nGeneratorState\n)\x81" + doubled(tuple, 90)[:-1] + b"b.",
}


@pytest.mark.parametrize("name", COSTLY)
def test_a_small_file_that_asks_for_much(name, tmp_path):
    (path := tmp_path / "state").write_bytes(COSTLY[name])
    with pytest.raises(ValueError, match=r"^state"):
        pr.from_paddle_state(path)


def test_the_stated_limits(tmp_path, monkeypatch):
    state = deep = state_after(1, 5)[0]
    for _ in range(100):
        deep = [deep]
    check_goes_on_as_paddle(pr.from_paddle_state(deep))
    with pytest.raises(ValueError, match="more than 100 deep"):
        pr.from_paddle_state([deep])
    with pytest.raises(ValueError, match="more than 1024 states"):
        pr.from_paddle_state([with_fields(*state.__getstate__()) for _ in range(1025)])
    paddle.save([state], str(path := tmp_path / "state"))
    monkeypatch.setattr(paddle_file, "MOST_OPCODES", 1000)
    with pytest.raises(ValueError, match="more than 1,000 opcodes"):
        pr.from_paddle_state(path)
