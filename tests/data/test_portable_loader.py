"""PortableDataLoader: items, collators and resuming, alone and under the training libraries."""

import itertools
import pickle
import random

import numpy as np
import pytest
import torch
from support import same, slow
from support.ranks import as_under_torchrun, of_all_ranks, run
from torch.utils.data import Dataset, IterableDataset, get_worker_info

import paddle_rng as pr
from data.test_data import order
from paddle_rng.data import PortableDataLoader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


class Noisy(Dataset):
    """An item is its index, and a draw from each global generator."""

    name = "noisy"

    def __init__(self, length=22):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        assert type(index) is int
        draws = [
            torch.rand(()),
            pr.uniform(()),
            np.random.rand(),
            np.random.randn(),
            random.random(),
        ]
        return torch.tensor([index, *map(float, draws)], dtype=torch.float64)


def items(loader):
    return torch.cat([batch.view(-1, 6) for batch in loader])


def by_index(rows):
    return rows[rows[:, 0].argsort()]


@pytest.mark.parametrize("source", ["torch", "taken over", "pr.seed", "use"])
def test_an_item_depends_on_the_seed_the_epoch_and_the_index(source):
    def epochs(*arguments, **options):
        random.seed(next(seeds)), np.random.seed(next(seeds)), torch.manual_seed(next(seeds))
        loader = PortableDataLoader(Noisy(), *arguments, **options)
        with pr.use(pr.Generator(next(seeds))) if source == "use" else torch.no_grad():
            return torch.stack([items(loader) for _ in range(2)])

    seeds = itertools.count()
    if source == "taken over":
        pr.take_over_torch()
    elif source == "pr.seed":
        pr.seed(4)
    expected = epochs(4, 5)
    assert expected[..., 0].tolist() == [order(22, 5, epoch) for epoch in range(2)]
    same(epochs(7, 5, num_workers=2), expected)
    same(epochs(None, 5, num_workers=1, persistent_workers=True), expected)
    same(epochs(3, 5, rank=1, world_size=2), expected[:, 1::2])
    same(epochs(3, 5, shuffle=False)[1], by_index(expected[1]))
    both = torch.cat([expected, epochs(4, 6)])[..., 1:]
    assert both.unique().numel() == both.numel()


@pytest.mark.slow
@pytest.mark.parametrize("context", ["spawn", "forkserver"])
def test_workers_that_are_not_forked(context):
    pr.take_over_torch()
    loader = PortableDataLoader(Noisy(), 4, num_workers=2, multiprocessing_context=context)
    same(items(loader), items(PortableDataLoader(Noisy(), 5)))


@pytest.mark.parametrize("taken_over", [False, True])
@pytest.mark.parametrize("workers", [0, 1])
def test_the_global_generators_are_as_they_were(taken_over, workers, device):
    class Failing(Noisy):
        def __getitem__(self, index):
            on_device = torch.rand((), device="cpu" if workers else device)
            return (super().__getitem__(index), on_device) if index != 9 else 1 / 0

    def next_draws(fetches):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        random.gauss(0, 1), np.random.randn()  # Each keeps a second normal in hand.
        if fetches:
            with pytest.raises(ZeroDivisionError):
                list(PortableDataLoader(Failing(), 2, shuffle=False, num_workers=workers))
        own = torch.rand(2, device=device).tolist(), pr.uniform(2, device=device).tolist()
        return random.gauss(0, 1), np.random.randn(2).tolist(), own

    if taken_over:
        pr.take_over_torch()
    assert next_draws(True) == next_draws(False)


def _replaying(indices):
    """As code does that gives an image and its mask one crop."""
    state = torch.get_rng_state()
    first = torch.rand(len(indices))
    torch.set_rng_state(state)
    assert torch.equal(first, torch.rand(len(indices)))
    shared = [float(torch.rand(())), float(torch.rand(7)[0]), np.random.rand(), random.random()]
    return dict(zip(indices, first.tolist(), strict=True)), shared


@pytest.mark.parametrize("taken_over", [False, True])
def test_a_collator_has_noise_for_each_sample_and_new_noise_for_each_batch(taken_over):
    def epoch(batch_size, **options):
        loader = PortableDataLoader(range(20), batch_size, **options)
        loader.collate_fn = _replaying
        own, shared = zip(*loader, strict=True)
        return {index: value for batch in own for index, value in batch.items()}, [
            *itertools.chain(*shared)
        ]

    if taken_over:
        pr.take_over_torch()
    own, shared = epoch(4)
    assert len(set(own.values())) == 20 and len(set(shared)) == 5 * 4
    assert epoch(4, num_workers=2) == (own, shared) and epoch(6)[0] == own


class Images(Dataset):
    def __init__(self, library):
        from PIL import Image

        self.image = Image.fromarray(np.random.RandomState(0).randint(0, 256, (40, 40, 3), "uint8"))
        if library == "timm":
            from timm.data import create_transform

            self.augment = create_transform(16, True, auto_augment="rand-m9", re_prob=0.5)
        else:
            from torchvision.transforms import v2

            steps = v2.RandomResizedCrop(16), v2.RandAugment(), v2.ColorJitter(0.3), v2.ToImage()
            self.augment = v2.Compose([*steps, v2.RandomErasing()])

    def __len__(self):
        return 24

    def __getitem__(self, index):
        return self.augment(self.image)


@pytest.mark.parametrize("taken_over", [False, True])
@pytest.mark.parametrize("library", ["torchvision", "timm"])
def test_a_librarys_augmentations_for_any_workers(library, taken_over):
    pytest.importorskip(library)
    if taken_over:
        pr.take_over_torch()
    dataset = Images(library)
    expected = torch.cat(list(PortableDataLoader(dataset, 8)))
    assert len(expected.flatten(1).unique(dim=0)) == 24
    for workers in 1, 3:
        same(torch.cat(list(PortableDataLoader(dataset, 5, num_workers=workers))), expected)


def test_use_gives_each_image_its_own_augmentation():
    pytest.importorskip("torchvision")
    pr.take_over_torch()
    dataset, found = Images("torchvision"), []
    for key in *pr.split(pr.key(0), 8), pr.split(pr.key(0), 1)[0]:
        with pr.use(key):
            found.append(dataset[0])
    assert len(torch.stack(found).flatten(1).unique(dim=0)) == 8 and torch.equal(
        found[0], found[-1]
    )


@pytest.mark.parametrize("taken_over", [False, True])
def test_a_masked_lm_collator_for_any_workers_and_padding(taken_over):
    transformers = pytest.importorskip("transformers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *map(str, range(95))]
    tokenizer = transformers.BertTokenizer({word: n for n, word in enumerate(words)})
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.5)
    texts = [{"input_ids": [2, *range(5, 12 + 3 * n), 3]} for n in range(12)]

    def epoch(*arguments, **options):
        loader = PortableDataLoader(texts, *arguments, collate_fn=collator, **options)
        return [
            (tokens[mask > 0].tolist(), labels[mask > 0].tolist())
            for b in loader
            for tokens, labels, mask in zip(
                b["input_ids"], b["labels"], b["attention_mask"], strict=True
            )
        ]

    if taken_over:
        pr.take_over_torch()
    expected = epoch(12)
    assert all(4 in tokens for tokens, _ in expected[:3]) and epoch(12, 1) != expected
    assert epoch(5, num_workers=2) == epoch(1) == expected


def noise_of(loader, in_block=None):
    """For each batch: its items, each with its noise from the model's block."""
    for batch in loader:
        with (in_block or loader).per_sample():
            yield torch.cat([batch, pr.uniform((len(batch), 2), dtype=batch.dtype)], dim=1)


def unbroken(length=22):
    loader = PortableDataLoader(Noisy(length), length, 5, rank=0, world_size=1)
    return torch.stack([torch.cat(list(noise_of(loader))) for _ in range(3)])


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("stop", [1, 4, 6])
def test_it_resumes_with_other_batches_workers_and_ranks(workers, stop):
    expected, loader = unbroken(), PortableDataLoader(Noisy(), 4, 5, num_workers=workers)
    assert len(expected[..., 6:].unique()) == 3 * 22 * 2
    loader.set_epoch(1)
    given = torch.cat(list(itertools.islice(noise_of(loader), stop)))
    same(given, expected[1, : 4 * stop])
    assert loader.epoch == 1 + (stop == 6)
    rest = expected[1, 4 * stop :] if stop < 6 else expected[2]
    for rank in range(2):
        resumed = PortableDataLoader(Noisy(), 3, num_workers=2 - workers, rank=rank, world_size=2)
        resumed.load_state_dict(loader.state_dict())
        assert len(resumed) == -(-len(rest) // 6)
        same(torch.cat(list(noise_of(resumed))), rest[rank::2])
    same(torch.cat(list(noise_of(pickle.loads(pickle.dumps(loader))))), rest)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_look_inside_the_loop_changes_nothing(workers):
    loader, found, states = PortableDataLoader(Noisy(), 4, 5, num_workers=workers), [], []
    for batch in noise_of(loader):
        found.append(batch), states.append(loader.state_dict()["taken"])
        if len(found) in (1, 4):
            next(iter(loader))
    same(torch.cat(found), unbroken()[0])
    assert states == [4, 8, 12, 16, 20, 0] and loader.epoch == 1


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loop_may_pass_over_a_bad_item(workers):
    class Corrupt(Noisy):
        def __getitem__(self, index):
            return super().__getitem__(index) if index != expected[5, 0] else 1 / 0

    expected, loader = unbroken()[0], PortableDataLoader(Corrupt(), 4, 5, num_workers=workers)
    batches = iter(loader)
    with pytest.raises(ZeroDivisionError):
        list(noise_of(batches, loader))
    same(torch.cat(list(noise_of(batches, loader))), expected[8:])


def test_a_dataset_that_fetches_whole_batches():
    class Batched(Dataset):
        def __len__(self):
            return 4

        def __getitems__(self, indices):
            return self.joined([10 * index for index in indices])

    (dataset := Batched()).joined = list
    assert next(iter(PortableDataLoader(dataset, 3, shuffle=False))).tolist() == [0, 10, 20]
    dataset.joined = torch.tensor
    with pytest.raises(TypeError, match=r"__getitems__.*collate_fn"):
        list(PortableDataLoader(dataset, 3))


def _check_items(_, loader, expected):
    same(items(loader), expected)


@pytest.mark.slow
def test_it_can_be_sent_to_a_spawned_process():
    arguments = PortableDataLoader(Noisy(), 4), items(PortableDataLoader(Noisy(), 5))
    torch.multiprocessing.spawn(_check_items, arguments)


def test_a_rank_that_wraps_round_has_the_ids_of_its_items():
    expected = unbroken(5)[0]
    loader = PortableDataLoader(Noisy(5), 2, 5, rank=2, world_size=3)
    same(torch.cat(list(noise_of(loader))), expected[[2, 0]])
    assert len(list(PortableDataLoader(Noisy(5), 2, drop_last=True))) == 2


def test_a_draw_for_the_whole_batch_is_new_at_each_step_and_equal_on_all_ranks():
    def layer_drops(*arguments, **options):
        loader, found = PortableDataLoader(range(16), *arguments, **options), []
        for _ in loader:
            with loader.per_sample(others="shared"):
                found += pr.uniform(()).item(), pr.uniform(3)[0].item(), pr.randperm(99).tolist()
        return found

    expected = layer_drops(4)
    assert len(set(map(str, expected))) == 12 and layer_drops(2, rank=1, world_size=2) == expected


def test_the_dataset_can_be_reached_through_the_loader():
    def start(_):
        get_worker_info().dataset.length = 1000

    class Lengths(Noisy):
        def __getitem__(self, index):
            return self.length

    loader = PortableDataLoader(Lengths(3), 3, num_workers=1, worker_init_fn=start)
    assert (loader.dataset.name, len(loader.dataset), loader.dataset[0]) == ("noisy", 3, 3)
    assert next(iter(loader)).tolist() == [1000] * 3
    assert loader.collate_fn([1, 2]).tolist() == [1, 2]


class Endless(IterableDataset):
    def __iter__(self):
        return itertools.count()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: PortableDataLoader(Endless()), TypeError, "Endless.*by index"),
        (lambda: PortableDataLoader(range(4), sampler=range(4)), ValueError, "no sampler"),
        (lambda: PortableDataLoader(range(4), batch_sampler=[[0]]), ValueError, "no batch_sampler"),
        (lambda: PortableDataLoader(range(4), in_order=False), ValueError, "in_order"),
        (lambda: PortableDataLoader(range(4), 2, True), TypeError, "seed"),
        (lambda: PortableDataLoader(range(4), shuffle="no"), TypeError, "shuffle"),
        (lambda: PortableDataLoader(range(4), 0), ValueError, "batch_size"),
        (lambda: PortableDataLoader(range(4)).per_sample(), RuntimeError, "batch in hand"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def check_accelerate(rank, size):
    import accelerate

    as_under_torchrun(rank, size)
    expected = unbroken()

    def prepared(loader, **options):
        config = accelerate.DataLoaderConfiguration(**options)
        return accelerate.Accelerator(cpu=True, dataloader_config=config).prepare(loader)

    def together(batches):
        rows = [torch.cat(of_all_ranks(batch)) for batch in batches]
        return torch.cat(rows)

    for workers, options in (0, {}), (2, {}), (0, {"split_batches": True}):
        loader = PortableDataLoader(Noisy(), 4, 5, num_workers=workers)
        batches = prepared(loader, **options)
        for epoch in range(2):
            rows = together(noise_of(batches))
            same(rows, expected[epoch].repeat(2, 1)[: len(rows)])
            assert 22 <= len(rows) <= 24
        first = together(itertools.islice(noise_of(batches, loader), 2))
        (resumed := PortableDataLoader(Noisy(), 1)).load_state_dict(loader.state_dict())
        same(torch.cat([first, together(noise_of(prepared(resumed)))]), expected[2])

    skipping = accelerate.skip_first_batches(prepared(PortableDataLoader(Noisy(), 1, 5)), 3)
    same(together(noise_of(skipping)), expected[0, 3 * size :])


@pytest.mark.parametrize("size", [slow(1), 2])
def test_under_accelerate(size, tmp_path):
    pytest.importorskip("accelerate")
    run(check_accelerate, size, tmp_path)
