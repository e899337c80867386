"""Initialise an FSDP2 model. Each rank draws only its shard, yet the weights never change.

torchrun --standalone --nproc-per-node 1 examples/sharded_init.py
torchrun --standalone --nproc-per-node 3 examples/sharded_init.py
"""

import hashlib
import os

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import paddle_rng as pr


def build() -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.Embedding(7, 13), torch.nn.Linear(13, 7))


def initialise(model: torch.nn.Module) -> None:
    pr.init.like_paddle(model, generator=pr.Generator(2024, "portable"))


def fingerprint(weights: list[torch.Tensor]) -> str:
    return hashlib.sha256(repr([weight.tolist() for weight in weights]).encode()).hexdigest()[:16]


if __name__ == "__main__":
    dist.init_process_group("gloo")
    with torch.device("meta"):
        model = build()
    fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
    initialise(model.to_empty(device="cpu"))
    gathered = [parameter.full_tensor() for parameter in model.parameters()]

    if dist.get_rank() == 0:
        initialise(unsharded := build())
        print(f"{dist.get_world_size()} processes: {fingerprint(gathered)}")
        print(f"unsharded: {fingerprint(list(unsharded.parameters()))}", flush=True)
    dist.barrier()  # So that no process closes a connection that another is still using.
    dist.destroy_process_group()
    # Once a DTensor has been used, gloo's threads outlive that call. One that frees a tensor while
    # Python shuts down aborts the process, with or without this library. So skip the shutdown.
    os._exit(0)
