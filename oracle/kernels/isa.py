"""The instruction sets that kernels are compiled for, and which of them this CPU has."""

from functools import cache

# Float32 lanes in a register. Four suits SSE2 and NEON alike.
LANES = {"avx512": 16, "avx2": 8, "portable": 4}

_NEEDS = {
    "avx512": ("avx512f", "avx512dq", "avx512bw", "avx512vl"),
    "avx2": ("avx2", "fma"),
    "portable": (),
}


@cache
def _host_features() -> dict[str, bool]:
    import llvmlite.binding as llvm

    try:
        return dict(llvm.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot tell on some platforms
        return {}


def available_isas() -> tuple[str, ...]:
    """The instruction sets that this CPU runs, fastest first. The last is always "portable"."""
    features = _host_features()
    return tuple(isa for isa, needs in _NEEDS.items() if all(features.get(need) for need in needs))


def choose_isa(isa: str | None) -> str:
    available = available_isas()
    if isa is None:
        return available[0]
    if isa not in available:
        raise ValueError(f"instruction set {isa!r} is not available; this CPU runs {', '.join(available)}")
    return isa


def cpu_and_features(isa: str) -> tuple[str, str]:
    """What to tell LLVM, so that the code uses nothing beyond `isa` even on a better CPU."""
    import llvmlite.binding as llvm

    if isa == "portable":
        return "generic", ""
    barred = ("avx512", "avx10", "evex512") if isa == "avx2" else ()
    flags = [
        ("+" if present and not name.startswith(barred) else "-") + name
        for name, present in sorted(_host_features().items())
    ]
    return llvm.get_host_cpu_name(), ",".join(flags)
