"""A model together with what to feed it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from circlecheck.oracle.ir import Array, Graph, Model
from circlecheck.oracle.ir.text import format_graph, format_values, printable

_LARGE = 2**22


class Invocation(NamedTuple):
    """One call of a loaded model, with arrays in the order of its graph's inputs."""

    inputs: Sequence[Array]
    signature: str | None = None


@dataclass(eq=False, repr=False)
class Case:
    """A model and the calls to make on it in order; state carries over between them."""

    model: Model
    calls: list[Invocation]
    #: Whether the data is independent and continuous, so that the errors' spread and bias are judged too.
    statistical: bool = field(default=False, kw_only=True)
    #: Whether a public strategy made it. Its data is hostile on purpose, so ``Checker`` trusts only bounds on it.
    generated: bool = field(default=False, kw_only=True)
    #: Whether outputs whose intervals are useless are judged by the sampled spread.
    by_spread: bool = field(default=False, kw_only=True)
    #: The cases that a fresh process has to run first, for a fault that shows only in a used one.
    earlier: tuple[Case, ...] = field(default=(), kw_only=True)
    #: The user's own file, if its weights lie in other files, so that its bytes alone would not run.
    file: Path | None = field(default=None, init=False)
    #: What the oracle expects under each of some settings, and the model's bytes by format. Both are kept once
    #: they are worked out, so treat a case as immutable.
    _expectations: list[tuple[Any, Any]] = field(default_factory=list, init=False)
    _results: list[tuple[Any, Any]] = field(default_factory=list, init=False)
    _spreads: list[tuple[Any, Any]] = field(default_factory=list, init=False)
    _encodings: dict[str, bytes] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, subject: Graph | Model, inputs: Sequence[Array]) -> Case:
        """A case with one call of the main graph."""
        return cls(subject if isinstance(subject, Model) else Model(subject), [Invocation(list(inputs))])

    def again(self, **changes: Any) -> Case:
        """A copy with other keyword fields, which shares what has been worked out for the model and its calls."""
        case = replace(self, **changes)
        for kept in "file", "_expectations", "_results", "_spreads", "_encodings":
            setattr(case, kept, getattr(self, kept))
        return case

    @property
    def graph(self) -> Graph:
        """The graph of the first call."""
        return self.model.entry(self.calls[0].signature)

    @property
    def inputs(self) -> list[Array]:
        """The inputs of the first call."""
        return list(self.calls[0].inputs)

    def entries(self) -> list[Graph]:
        """The graphs that the calls run, each once."""
        return list(dict.fromkeys(self.model.entry(call.signature) for call in self.calls))

    @property
    def is_large(self) -> bool:
        """Whether its tensors are so large that threads pay, and that intermediates are not worth keeping."""
        tensors = (tensor for graph in self.entries() for tensor in graph.tensors())
        return sum(math.prod(size or 1 for size in t.shape_hint or t.shape or ()) for t in tensors) > _LARGE

    def __repr__(self) -> str:
        lines = [format_graph(graph) for graph in self.entries()]
        if opsets := [n.version for n in self.model.graph.nodes if n.version and n.op.startswith("onnx.")]:
            lines.insert(0, f"opset {max(opsets)}")
        for call in self.calls:
            tensors = self.model.entry(call.signature).inputs
            arguments = [
                f"{printable(t.name)}={format_values(x)}" for t, x in zip(tensors, call.inputs, strict=False)
            ]
            lines.append(f"call {printable(call.signature or self.model.graph.name)}({', '.join(arguments)})")
        return "\n".join(lines)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis would otherwise print every field of every tensor."""
        printer.text(repr(self))
