"""One record per operator. Importing this package registers every module of ``families``."""

import importlib
import pkgutil

from circlecheck.oracle.ops import families
from circlecheck.oracle.ops.call import Call, Settings
from circlecheck.oracle.ops.record import OPS, Op, define

__all__ = ["OPS", "Call", "Op", "Settings", "define"]

for _family in pkgutil.iter_modules(families.__path__):
    importlib.import_module(f"{families.__name__}.{_family.name}")
