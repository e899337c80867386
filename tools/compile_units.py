"""The texts that the compilers are given.

Headers take most of a file's time: about 10 s in nvcc, and 20 s if they are torch's. So a *unit*
joins many *pieces*, each of which includes one source file or instantiates one distribution.
"""

from pathlib import Path

CSRC = Path(__file__).parents[1] / "csrc"


def sources_in(folder: str, suffix: str) -> list[str]:
    """A piece for each file of that kind under csrc/FOLDER."""
    paths = sorted((CSRC / folder).rglob(f"*{suffix}"))
    return [f'#include "{path.relative_to(CSRC).as_posix()}"\n' for path in paths]


def _distributions() -> dict[str, str]:
    """By header. The header log_normal.h defines the struct LogNormal."""
    paths = sorted(CSRC.glob("core/distributions/*.h"))
    return {f"distributions/{path.name}": path.stem.title().replace("_", "") for path in paths}


def _piece(headers: list[str], *lines: str) -> str:
    includes = [f'#include "core/{header}"' for header in headers]
    return "\n".join([*includes, "namespace paddle_rng::portable {", *lines, "}", ""])


def core_for_cpu() -> list[str]:
    return sources_in("core", ".cpp") + [
        _piece(
            [header, "portable/on_cpu.h"],
            f"template void draw_on_cpu<{struct}>(const Draw&, const Ticket&, Origin);",
            f"template void check_elements<{struct}>(const Draw&);",
        )
        for header, struct in _distributions().items()
    ]


def core_for_cuda() -> list[str]:
    return sources_in("core", ".cu") + [
        _piece(
            [header, "portable/on_cuda.cuh"],
            f"template void draw_on_cuda<{struct}>(const Draw&, const Ticket&, Origin);",
        )
        for header, struct in _distributions().items()
    ]


def distribution_table() -> str:
    """The one piece of the core that differs between builds with and without CUDA kernels."""
    headers, structs = zip(*_distributions().items(), strict=True)
    return _piece(
        [*headers, "portable/describe.h"],
        *(f"constexpr Distribution k{struct} = describe<{struct}>();" for struct in structs),
        f"constexpr const Distribution* kListed[] = {{{', '.join(f'&k{s}' for s in structs)}}};",
        "constinit const std::span<const Distribution* const> kDistributions = kListed;",
    )


def dealt(pieces: list[str], units: int) -> list[str]:
    """The pieces, dealt in turn to at most that many units."""
    return ["".join(pieces[first::units]) for first in range(min(units, len(pieces)))]
