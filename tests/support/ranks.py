"""Runs a check in real gloo processes."""

import multiprocessing
import os

import torch.distributed as dist
from torch.multiprocessing import start_processes


def in_group(rank, check, size, store):
    # A rank's workers come from a server too: a fork can hang on a lock that a gloo thread holds.
    multiprocessing.set_forkserver_preload(["torch"])
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=size)
    check(rank, size)
    dist.barrier()
    dist.destroy_process_group()
    os._exit(0)  # Or torch may abort. examples/sharded_init.py says why.


def run(check, size, tmp_path):
    # A server imports these once. Each process that was spawned would take seconds to.
    multiprocessing.set_forkserver_preload(["torch.distributed.fsdp", "torch._dynamo"])
    start_processes(in_group, (check, size, tmp_path / "store"), size, start_method="forkserver")


def as_under_torchrun(rank, size):
    """Training libraries learn from these that there are several ranks."""
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size}
    place |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 0}
    os.environ.update({name: str(value) for name, value in place.items()})


def of_all_ranks(value):
    dist.all_gather_object(values := [None] * dist.get_world_size(), value)
    return values
