"""A device type that is neither the CPU nor CUDA, made in Python on torch's PrivateUse1 key.

It computes with the CPU's kernels. Its memory is the host's at a shifted address, so code that
reads it directly crashes. Importing this cannot be undone, so it needs a process of its own.
"""

import collections
import contextlib

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("far")
# What torch's checkpoint asks of a device. This one has no generator.
torch.far.get_amp_supported_dtype = lambda: [torch.float16]
torch.far.get_rng_state = lambda device=None: torch.empty(0, dtype=torch.uint8)
torch.far.set_rng_state = lambda state, device=None: None
torch.far.device = contextlib.nullcontext

DEVICE = torch.device("far", 0)
has_float64 = True  # MPS has none.
copies = collections.Counter()  # By the type of the device that they went to.

_SHIFT = 1 << 60
_CPU_KERNELS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_owners = []  # Of the device's memory, which is never freed.
aten = torch.ops.aten


def _is_far(x):
    return isinstance(x, torch.Tensor) and x.device.type == DEVICE.type


def _point(tensor, at, shift):
    """Gives `tensor` the memory and the shape of `at`."""
    memory = at.untyped_storage()
    shifted = torch._C._construct_storage_from_data_pointer(
        memory.data_ptr() + shift, tensor.device, memory.nbytes()
    )
    place = at.storage_offset(), at.shape, at.stride()
    aten.set_.source_Storage_storage_offset.redispatch(_CPU_KERNELS, tensor, shifted, *place)
    return tensor


def _on_device(x, tensor=None):
    if not has_float64 and x.dtype in (torch.float64, torch.complex128):
        raise TypeError(f"this device has no {x.dtype}")
    _owners.append(x)
    if tensor is None:
        tensor = torch._C._acc.create_empty_tensor((0,), x.dtype)
    return _point(tensor, x, _SHIFT)


def _on_host(x):
    if isinstance(x, torch.device):
        return torch.device("cpu")
    if not _is_far(x):
        return x
    if x.numel() == 0:  # An `out` may grow, which borrowed memory cannot.
        return torch.empty(x.shape, dtype=x.dtype)
    return _point(torch.empty(0, dtype=x.dtype), x, -_SHIFT)


def _copy(source, target, non_blocking=False):
    if source.device != target.device:
        copies[target.device.type] += 1
    _on_host(target).copy_(_on_host(source))
    return target


def _resize(x, size, memory_format=None):
    if x.shape != torch.Size(size):
        _on_device(torch.empty(size, dtype=x.dtype), x)
    return x


def _any_operator(op, *args, **kwargs):
    if op.is_view:
        return op.redispatch(_CPU_KERNELS, *args, **kwargs)
    # Or a draw that has no route would reach the CPU's route, and so seem to have one.
    assert torch.Tag.nondeterministic_seeded not in op.tags, f"this device has no {op}"
    given = tree_leaves((args, kwargs))
    tensors = [x for x in given if isinstance(x, torch.Tensor) and x.dim() > 0]
    assert all(map(_is_far, tensors)), f"{op} has tensors on two devices"
    args, kwargs = tree_map(_on_host, (args, kwargs))
    originals = {
        id(near): far for near, far in zip(tree_leaves((args, kwargs)), given, strict=True)
    }

    def returned(x):
        if not isinstance(x, torch.Tensor):
            return x
        original = originals.get(id(x))
        is_unmoved = original is not None and original.shape == x.shape
        return original if is_unmoved else _on_device(x, original)

    # A number that stood for a tensor has become a number again, which needs another overload.
    return tree_map(returned, op.overloadpacket(*args, **kwargs))


_fallback, _kernels = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_fallback.fallback(_any_operator, "PrivateUse1")
_kernels.impl("_copy_from", _copy, "PrivateUse1")
_kernels.impl("resize_", _resize, "PrivateUse1")
