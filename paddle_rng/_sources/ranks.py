import torch


def rank_and_world_size() -> tuple[int, int]:
    """Those of torch.distributed, or (0, 1) until its ranks have met."""
    distributed = torch.distributed
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1
