"""The LRN kernel's largest error in ULP, by window and beta: `python -m benchmarks.lrn_accuracy`."""

import itertools
from collections.abc import Iterator

import numpy as np

from circlecheck.oracle.kernels import LAYOUTS, Lrn, available_isas, reorder
from suites.kernels.reference import lrn_reference, ulp_error

SHAPE = (1, 44, 96, 96)
WINDOWS = [(True, 3), (True, 5), (True, 8), (True, 9), (True, 15), (True, 31), (False, 3), (False, 5)]
BETAS = [0.5, 0.6, 0.75, 0.95, 1.0, -1.0]


def inputs(rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Data whose squares outweigh k, so that the errors of the sum reach the result in full."""
    normal = rng.standard_normal(SHAPE, np.float32)
    yield 1e4 * normal
    yield normal * 10 ** rng.uniform(-9, 15, SHAPE).astype(np.float32)
    yield normal * np.where(rng.random(SHAPE) < 0.1, np.float32(1e5), np.float32(1e3))


def errors(isa: str, betas: list[float], seed: int = 0) -> dict[tuple[bool, int, float], float]:
    rng = np.random.default_rng(seed)
    worst = dict.fromkeys(((across, size, beta) for across, size in WINDOWS for beta in betas), 0.0)
    layouts = itertools.cycle(LAYOUTS)
    for x in inputs(rng):
        for across, size, beta in worst:
            layout = next(layouts)
            options = {
                "size": size,
                "alpha": rng.uniform(1e-4, 1e-3),
                "beta": beta,
                "across_channels": across,
            }
            y = Lrn(SHAPE, layout, isa=isa, **options)(reorder(x, "nchw", layout))
            error = ulp_error(reorder(y, layout, "nchw", channels=SHAPE[1]), lrn_reference(x, **options))
            worst[across, size, beta] = max(worst[across, size, beta], error)
        next(layouts)  # so that a case meets another layout with the next data
    return worst


def worst_error(isa: str) -> float:
    return max(errors(isa, BETAS).values())


def main() -> None:
    betas = [*BETAS, 2.0, 4.0, 8.0, 9.0]
    for isa in available_isas():
        worst = errors(isa, betas)
        print(f"\n{isa + ', beta':16}" + "".join(f"{beta:7g}" for beta in betas))
        for across, size in WINDOWS:
            row = "".join(f"{worst[across, size, beta]:7.1f}" for beta in betas)
            print(f"{'across' if across else 'within'}, size {size:<3}{row}")


if __name__ == "__main__":
    main()
