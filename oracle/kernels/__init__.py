"""Memory layouts, and a local response normalisation kernel tuned for them. See docs/lrn.md."""

from .isa import available_isas
from .layouts import LAYOUTS, physical_shape, reorder
from .lrn import Lrn

__all__ = ["LAYOUTS", "Lrn", "available_isas", "physical_shape", "reorder"]
