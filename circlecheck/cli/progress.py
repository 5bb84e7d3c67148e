"""Shows on a terminal that long work on a real model goes on."""

import contextlib
from collections.abc import Iterator

from tqdm import tqdm

from circlecheck.oracle.progress import on_step

_QUIET_SECONDS = 2


@contextlib.contextmanager
def showing_progress(what: str) -> Iterator[None]:
    """How many evaluations a model takes is not known ahead, since the samples stop when they suffice."""
    layout = "{desc}: {n:,} operators evaluated in {elapsed}"
    with tqdm(desc=what, bar_format=layout, disable=None, leave=False, delay=_QUIET_SECONDS) as bar:
        token = on_step.set(bar.update)
        try:
            yield
        finally:
            on_step.reset(token)
