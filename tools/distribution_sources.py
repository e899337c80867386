"""Source files for each header in csrc/core/distributions, so that they compile in parallel."""

from pathlib import Path

HEADERS = Path(__file__).parents[1] / "csrc/core/distributions"


def _source(includes: list[str], body: str) -> str:
    lines = [f'#include "core/{path}"' for path in includes]
    return "\n".join([*lines, "namespace paddle_rng::portable {", body, "}", ""])


def distribution_sources() -> dict[str, str]:
    """By file name. The header log_normal.h defines the struct LogNormal."""
    structs = {
        path.stem: path.stem.title().replace("_", "") for path in sorted(HEADERS.glob("*.h"))
    }
    sources = {}
    for name, struct in structs.items():
        sources[f"{name}.cpp"] = _source(
            [f"distributions/{name}.h", "portable/on_cpu.h"],
            f"extern constinit const Distribution k{struct} = describe<{struct}>();",
        )
        sources[f"{name}_cuda.cu"] = _source(
            [f"distributions/{name}.h", "portable/on_cuda.cuh"],
            f"template void draw_on_cuda<{struct}>(const Draw&, const Ticket&, Origin);",
        )
    constants = [f"k{struct}" for struct in structs.values()]
    sources["distributions.cpp"] = _source(
        ["portable/distribution.h"],
        f"extern const Distribution {', '.join(constants)};\n"
        f"constexpr const Distribution* kListed[] = {{&{', &'.join(constants)}}};\n"
        "constinit const std::span<const Distribution* const> kDistributions = kListed;",
    )
    return sources
