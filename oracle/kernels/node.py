"""The LRN kernel as a node of an inference graph: its edges, descriptors and layout negotiation."""

import math
from dataclasses import asdict, dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .layouts import LAYOUTS, aligned_empty, physical_shape, reorder
from .lrn import Lrn

# "x", "nc" and "any" are plain row-major, with the channels on axis 1 if there is one.
_LAYOUTS_BY_RANK = {1: ("x",), 2: ("nc",), 4: ("nchw", "nChw8c", "nChw16c", "nhwc")}


class NodeError(ValueError):
    """The node is wired or configured in a way that it cannot run."""


@dataclass(frozen=True)
class NormLayer:
    """The parameters of `Lrn`."""

    size: int = 5
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0
    across_channels: bool = True


@dataclass(frozen=True)
class Descriptor:
    """How a tensor lies in memory. The node computes in float32, whatever its edges declare."""

    shape: tuple[int, ...]
    layout: str
    dtype: np.dtype = field(default=np.dtype(np.float32), init=False)

    @property
    def physical_shape(self) -> tuple[int, ...]:
        return physical_shape(self.shape, self.layout) if self.layout in LAYOUTS else self.shape


@dataclass(frozen=True)
class Config:
    """The descriptors of a node's ports; None is one that is still open."""

    inputs: tuple[Descriptor | None, ...] = (None,)
    outputs: tuple[Descriptor | None, ...] = (None,)


@dataclass(eq=False)
class Edge:
    """A tensor between two nodes. `layout` is the one that the other node insists on, if it does."""

    shape: tuple[int, ...]
    dtype: DTypeLike = np.float32
    layout: str | None = None
    memory: np.ndarray | None = None

    def write(self, logical: ArrayLike) -> None:
        """Fills the memory from values in logical order, converting their type and layout."""
        memory, values = self._bound_memory(), np.asarray(logical)
        if values.shape != tuple(self.shape):
            raise NodeError(f"The edge has shape {tuple(self.shape)}, got {values.shape}.")
        memory[...] = reorder(values, "nchw", self.layout) if self.layout in LAYOUTS else values

    def read(self) -> np.ndarray:
        """A float32 copy of the values, in logical order."""
        memory = self._bound_memory()
        if self.layout in LAYOUTS:
            return reorder(memory, self.layout, "nchw", channels=self.shape[1])
        return memory.copy()

    def _bound_memory(self) -> np.ndarray:
        if self.memory is None:
            raise NodeError("The edge has no memory until a node's primitive is created.")
        return self.memory


class LrnNode:
    """Wire `parents` and `children`, then `execute`. Each step runs those before it, and only once."""

    def __init__(self, name: str, layer: NormLayer, *, threads: int = 1, isa: str | None = None) -> None:
        self.name, self.layer, self.threads, self.isa = name, layer, threads, isa
        self.parents: list[Edge] = []
        self.children: list[Edge] = []
        self.config: Config | None = None
        self.primitive: Lrn | None = None
        self._descriptors: tuple[Descriptor, ...] = ()
        self._bound: tuple[np.ndarray, ...] = ()

    def created(self) -> bool:
        """Whether the node stands for an LRN layer."""
        return isinstance(self.layer, NormLayer)

    def supported_descriptors(self) -> tuple[Descriptor, ...]:
        """One for each layout that the input's rank has. Each describes the output as well."""
        if self._descriptors:
            return self._descriptors
        if not self.created():
            raise NodeError("Cannot convert lrn layer.")
        if len(self.parents) != 1:
            raise NodeError("Incorrect number of input edges.")
        if not self.children:
            raise NodeError("Incorrect number of output edges.")
        shape = tuple(self.parents[0].shape)
        layouts = _LAYOUTS_BY_RANK.get(len(shape), ("any",))
        self._descriptors = tuple(Descriptor(shape, layout) for layout in layouts)
        return self._descriptors

    def negotiate(self) -> Descriptor:
        """Closes `config`, giving input and output the same descriptor.

        That is whichever of the two is set; failing that, the layout of the parent, then of a
        child, then the first that is supported.
        """
        supported = self.supported_descriptors()
        config = self.config or Config()
        chosen = {port for port in config.inputs + config.outputs if port is not None}
        if not chosen:
            layouts = [edge.layout for edge in self.parents + self.children if edge.layout]
            chosen = {replace(supported[0], layout=layouts[0]) if layouts else supported[0]}
        descriptor = chosen.pop()
        if len(config.inputs) != 1 or len(config.outputs) != 1 or chosen or descriptor not in supported:
            raise NodeError(f"Layer {self.name} has incorrect selected config!")
        self.config = Config((descriptor,), (descriptor,))
        return descriptor

    def create_primitive(self) -> Lrn:
        """Builds the kernel and binds it to the memory of the parent and the first child.

        An edge without memory is given some; further children share the first one's.
        """
        if self.primitive is not None:
            return self.primitive
        descriptor = self.negotiate()
        edges = self.parents + self.children
        for edge in edges:
            self._check_edge(edge, descriptor)
        primitive = Lrn(
            self._as_nchw(descriptor.shape),
            descriptor.layout if descriptor.layout in LAYOUTS else "nchw",
            **asdict(self.layer),
            threads=self.threads,
            isa=self.isa,
        )
        source, target = (
            aligned_empty(descriptor.physical_shape) if edge.memory is None else edge.memory
            for edge in edges[:2]
        )
        for edge in edges:
            edge.layout, edge.memory = descriptor.layout, source if edge is edges[0] else target
        self._bound = source.reshape(primitive.physical_shape), target.reshape(primitive.physical_shape)
        self.primitive = primitive
        return primitive

    def execute(self) -> None:
        self.create_primitive()(*self._bound)

    def _check_edge(self, edge: Edge, descriptor: Descriptor) -> None:
        memory = edge.memory
        if tuple(edge.shape) != descriptor.shape or edge.layout not in (None, descriptor.layout):
            raise NodeError(
                f"Layer {self.name} works on {descriptor.shape} in {descriptor.layout}, "
                f"but an edge has {tuple(edge.shape)} in {edge.layout or 'any layout'}."
            )
        if memory is not None and not (
            memory.shape == descriptor.physical_shape
            and memory.dtype == descriptor.dtype
            and memory.flags.c_contiguous
        ):
            raise NodeError(
                f"Layer {self.name} needs contiguous float32 memory of shape {descriptor.physical_shape}."
            )

    def _as_nchw(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if len(shape) == 4:
            return shape
        if not self.layer.across_channels:
            raise NodeError(f"Layer {self.name} normalises within channels, which needs rank 4.")
        if len(shape) < 2:
            return 1, math.prod(shape), 1, 1
        return shape[0], shape[1], math.prod(shape[2:]), 1
