"""PaddlePaddle's random operators for PyTorch, and a stream that is the same on every device.

A *stream* says which numbers you get: Paddle's on a CPU ("paddle_cpu"), an NVIDIA card
("paddle_gpu") or an AMD card ("paddle_hip"), or "portable" ones, which are the same everywhere. A
*sampler*, such as ``gaussian``, draws from a *source*:

- a key from ``key``, which gives the same portable values each time;
- a ``Generator``, which advances with each draw;
- a ``seed`` for that call alone;
- or else the *global source*. At first that is the portable stream, seeded by
  ``torch.manual_seed``. After ``seed(s)`` it gives what Paddle gives after ``paddle.seed(s)``.

``take_over_torch()`` makes torch's own random operators draw from the global source too.

Importing this package registers each sampler as an operator in ``torch.ops.paddle_rng``. Examples
take ``import torch`` and ``import paddle_rng as pr`` for granted.
"""

from . import _pickles, data, init, nn, porting
from ._compiler import rules as _compiler_rules
from ._extension import binding as _binding
from ._extension.library import build_info
from ._samplers import vmap as _vmap
from ._samplers.every_stream import (
    bernoulli,
    dropout,
    dropout_mask,
    exponential,
    gaussian,
    gaussian_like,
    log_normal,
    multinomial,
    poisson,
    randint,
    randperm,
    seed_tensor,
    truncated_normal,
    uniform,
    uniform_like,
)
from ._samplers.in_place import bernoulli_, exponential_, normal_, truncated_normal_, uniform_
from ._samplers.keys import fold_in, key, next_key, split
from ._samplers.portable import (
    beta,
    binomial,
    categorical,
    cauchy,
    dirichlet,
    gamma,
    geometric,
    gumbel,
    stochastic_round,
)
from ._sources import wrappers as _wrappers
from ._sources.blocks import use
from ._sources.checkpoint import allow_draws_in_backward, checkpoint
from ._sources.generator import Generator
from ._sources.paddle_state import from_paddle_state
from ._sources.per_sample import per_sample
from ._sources.records import record_draws
from ._sources.seeding import (
    follow_torch,
    get_random_seed_generator,
    seed,
    set_random_seed_generator,
)
from ._sources.states import fork_rng, get_rng_state, set_rng_state
from ._take_over.switch import release_torch, take_over_torch

manual_seed = seed

__version__ = "0.3.0"
__all__ = [
    "Generator",
    "allow_draws_in_backward",
    "bernoulli",
    "bernoulli_",
    "beta",
    "binomial",
    "build_info",
    "categorical",
    "cauchy",
    "checkpoint",
    "data",
    "dirichlet",
    "dropout",
    "dropout_mask",
    "exponential",
    "exponential_",
    "fold_in",
    "follow_torch",
    "fork_rng",
    "from_paddle_state",
    "gamma",
    "gaussian",
    "gaussian_like",
    "geometric",
    "get_random_seed_generator",
    "get_rng_state",
    "gumbel",
    "init",
    "key",
    "log_normal",
    "manual_seed",
    "multinomial",
    "next_key",
    "nn",
    "normal_",
    "per_sample",
    "poisson",
    "porting",
    "randint",
    "randperm",
    "record_draws",
    "release_torch",
    "seed",
    "seed_tensor",
    "set_random_seed_generator",
    "set_rng_state",
    "split",
    "stochastic_round",
    "take_over_torch",
    "truncated_normal",
    "truncated_normal_",
    "uniform",
    "uniform_",
    "uniform_like",
    "use",
]

_binding.register(globals())
_compiler_rules.register()
_vmap.register()
_pickles.register()
_wrappers.register()
