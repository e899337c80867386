"""Threads, forks and DataLoader workers."""

import hashlib
import multiprocessing
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import STATEFUL_SOURCES, Source, new_name, run_python, same, slow, slow_except
from torch.utils.data import DataLoader, get_worker_info

import paddle_rng as pr

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*", "ignore:This DataLoader will create")
both_starts = pytest.mark.parametrize("start", ["fork", slow("spawn")])


def sorted_rows(rows):
    return sorted(row.tolist() for row in rows)


@pytest.mark.parametrize("kind", [*STATEFUL_SOURCES, "paddle_cpu"])
def test_eight_threads_lose_and_repeat_nothing(kind, device):
    r = Source("Generator" if kind == "paddle_cpu" else kind, device)
    if kind == "paddle_cpu":
        r.generator = pr.Generator(7, kind, device=device)

    def draws(count):
        return [pr.uniform(150_000, device=device, **r.kwargs())[-4:].clone() for _ in range(count)]

    def on_own_stream(count):
        if device == "cpu":
            return draws(count)
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            rows = draws(count)
        stream.synchronize()
        return rows

    with ThreadPoolExecutor(8) as pool:
        together = [row for rows in pool.map(on_own_stream, [25] * 8) for row in rows]
    r.reseed()
    assert sorted_rows(together) == sorted_rows(draws(200))


def test_a_long_draw_releases_the_gil():
    """Another thread sees the output half written, which it could not if the GIL were held."""
    out = torch.zeros(2**24)
    values, seen = out.numpy(), False
    drawing = threading.Thread(target=lambda: pr.exponential(out.shape, seed=1, out=out))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # This thread then keeps the GIL until it lets go.
    try:
        drawing.start()
        while not seen and values[-1] == 0:
            threading.Event().wait(1e-4)
            seen = values[0] != 0 and values[-1] == 0
    finally:
        sys.setswitchinterval(interval)
        drawing.join()
    assert seen


def test_forking_while_another_thread_draws():
    generator, stop = pr.Generator(1, "portable"), threading.Event()
    pr.seed(1, "portable")

    def draw_both():
        pr.gaussian(2**20), pr.gaussian(2**20, generator=generator)

    def keep_drawing():
        while not stop.is_set():
            draw_both()

    draw_both()
    (busy := threading.Thread(target=keep_drawing)).start()
    try:
        for _ in range(5):
            child = multiprocessing.get_context("fork").Process(target=draw_both, daemon=True)
            child.start()
            child.join(60)
            assert child.exitcode == 0
    finally:
        stop.set()
        busy.join()


class Noise(torch.utils.data.Dataset):
    def __init__(self, generator=None, name=None):
        self.generator, self.name = generator, name

    def __len__(self):
        return 4

    def __getitem__(self, _):
        if self.generator is not None:
            return [pr.randint(0, 2**60, (), generator=self.generator)]
        seeds = [pr.seed_tensor(0, True, self.name)[0]] if self.name else []
        return [pr.randint(0, 2**60, ()), torch.ops.paddle_rng.randint(0, 2**60, []), *seeds]


def two_epochs(dataset, start, **options):
    loader = DataLoader(dataset, None, num_workers=2, multiprocessing_context=start, **options)
    try:
        return [value.item() for _ in range(2) for item in loader for value in item]
    except Exception as error:
        # If the garbage collector frees the loader's iterator, it waits 5 s for each worker.
        traceback.clear_frames(error.__traceback__)
        raise


@pytest.mark.parametrize(
    ("kind", "start"),
    [("torch", "fork"), ("pr.seed", "fork"), slow("torch", "spawn"), ("pr.seed", "spawn")],
)
def test_workers_differ_and_repeat(kind, start):
    named = pr.set_random_seed_generator(name := new_name(), 0)

    def run(start):
        Source(kind), named.manual_seed(1)
        return [*two_epochs(Noise(name=name), start), pr.randint(0, 2**60, ()).item()]

    values = run(start)
    assert len(set(values)) == len(values) == 25
    if kind == "pr.seed":
        assert run("fork") == values
    else:  # The named generator's count of children goes on, as only pr.seed resets it.
        again = run("fork")
        assert again[0::3] == values[0::3] and again[1::3] == values[1::3]


def test_workers_keep_the_stream():
    pr.seed(1, "paddle_gpu", "A100")
    with pytest.raises(ValueError, match="fit int32"):
        two_epochs(Noise(), "fork")


MADE_AT_IMPORT = pr.Generator(1)


class FromModule(Noise):
    def __getitem__(self, _):
        return [pr.randint(0, 2**60, (), generator=MADE_AT_IMPORT)]


@pytest.mark.slow
def test_a_generator_that_each_worker_imports_anew():
    assert len(set(two_epochs(FromModule(), "spawn"))) == 8


def reseed_generator(_):
    info = get_worker_info()
    info.dataset.generator.manual_seed(info.seed)


@both_starts
@pytest.mark.parametrize("seed", [torch.manual_seed, pr.seed])
@pytest.mark.parametrize("persistent", [False, True])
def test_a_generator_gets_a_seed_of_its_own_in_each_worker(persistent, seed, start):
    def run(global_seed, own_seed):
        seed(global_seed)
        values = two_epochs(
            dataset := Noise(pr.Generator(own_seed)), start, persistent_workers=persistent
        )
        same(dataset.generator.get_state(), pr.Generator(own_seed).get_state())
        return values

    values = run(1, 1)
    assert run(1, 1) == values and len({*values, *run(1, 2), *run(2, 1)}) == 24


@both_starts
def test_a_generator_in_workers_repeats_though_nothing_else_is_seeded(start):
    script = "import paddle_rng as pr; from sources.test_concurrency import Noise, two_epochs; "
    script += f"print(*two_epochs(Noise(pr.Generator(1)), {start!r}))"
    first, second = (run_python("-c", script).split() for _ in range(2))
    assert first == second and len(set(first)) == 8


def test_a_generator_that_is_seeded_in_a_worker_keeps_that_seed():
    options = {"generator": torch.Generator().manual_seed(3), "worker_init_fn": reseed_generator}
    base = torch.empty((), dtype=torch.int64).random_(generator=torch.Generator().manual_seed(3))
    first = two_epochs(Noise(pr.Generator(1)), "fork", **options)[0]
    assert first == one_draw(generator=pr.Generator(base))


def child_generator(seed, label):
    """The rule in the manual."""
    digest = hashlib.blake2b(f"{seed} {label}".encode(), digest_size=8).digest()
    return pr.Generator(int.from_bytes(digest, "little"))


def one_draw(_=None, generator=None):
    return pr.randint(0, 2**60, (), generator=generator).item()


@both_starts
def test_other_children_leave_the_workers_numbers_alone(start):
    loader = DataLoader([0], num_workers=1, collate_fn=one_draw, multiprocessing_context=start)
    pr.seed(7)
    for epoch in 1, 2:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            expected = one_draw(generator=child_generator(7, f"child {2 * epoch - 1}"))
            assert pool.apply(one_draw) == expected
        pr.set_rng_state(pr.get_rng_state())
        assert list(loader) == [one_draw(generator=child_generator(7, epoch))]


def test_a_state_without_a_count_of_workers():
    pr.seed(7)
    state = pr.get_rng_state() | {"children": 4}
    del state["workers"]
    pr.set_rng_state(state)
    loader = DataLoader([0], num_workers=1, collate_fn=one_draw, multiprocessing_context="fork")
    assert list(loader) == [one_draw(generator=child_generator(7, 5))]


@pytest.mark.parametrize("start", slow_except(["forkserver", "spawn"], "forkserver"))
def test_modules_that_seed_when_a_worker_imports_them(start, tmp_path):
    (tmp_path / "seeding.py").write_text("""
import paddle_rng as pr
pr.seed(2)
pr.set_random_seed_generator("name", 3)
def draw(_):
    return [pr.randint(0, 2**60, ()).item(), pr.seed_tensor(0, True, "name").item()]
""")
    (tmp_path / "main.py").write_text(f"""
import torch, paddle_rng as pr
pr.seed(1)
if __name__ == "__main__":
    import seeding
    pr.follow_torch()
    options = dict(num_workers=2, collate_fn=seeding.draw, multiprocessing_context={start!r})
    print(*sum(torch.utils.data.DataLoader([0, 1], **options), []))
""")
    assert len(set(run_python(tmp_path / "main.py").split())) == 4


def forks_rng_without_cuda(_):
    with pr.fork_rng():
        inside = one_draw()
    return inside == one_draw()


def test_fork_rng_does_not_start_cuda_in_a_worker():
    def start_worker(_):
        torch.cuda.is_available = lambda: True
        torch.cuda.init = lambda: 1 / 0

    options = {"multiprocessing_context": "fork", "worker_init_fn": start_worker}
    assert all(DataLoader([0], num_workers=1, collate_fn=forks_rng_without_cuda, **options))
