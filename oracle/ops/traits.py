"""What the harness may know of an operator in place of its name.

Each dialect declares its operators' traits beside their records. All are optional: an operator without
them is judged as well as any, but its failures shrink and group less well.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from circlecheck.oracle.ir import Graph, Node, Tensor

#: The shape of each operand of a node.
Shapes = Sequence[tuple[int, ...]]
#: New contents for some operands of a node, by position.
Contents = dict[int, Any]


class Range(NamedTuple):
    """The real values from ``low`` to ``high``, both included."""

    low: float
    high: float

    def overlap(self, other: Range) -> Range | None:
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Range(low, high) if low <= high else None


NON_NEGATIVE = Range(0, math.inf)
#: Clear of zero, so that a quotient or a logarithm stays moderate.
POSITIVE = Range(1 / 64, math.inf)


@dataclass(frozen=True)
class Traits:
    """Operands and options are given by their names in the operator's record."""

    # What kind of operator it is.

    #: Names the operators that runtimes compute with one kernel, so that they fail together.
    kernel_group: str | None = None
    #: Names the operators whose kernels share helpers.
    helper_group: str | None = None
    #: Whether it is among the operators that deployed models mostly consist of.
    mainstream: bool = False
    #: Whether a node has a form that converters never emit, and that a runtime might as well refuse.
    never_emitted: Callable[[Node], bool] | None = None
    #: Whether each element of its result comes from the same element of its broadcast operands.
    elementwise: bool = False
    #: For a convolution or a pool, the axis of its lead operand that counts images.
    batch_axis: int | None = None
    #: Whether it ignores its operand's values, so that a runtime may compute it while it loads the model.
    reads_only_shape: bool = False
    #: Whether a float result can jump at the least change of an operand. Indices and truth values always can.
    jumps: bool = False
    #: The same, for an operator of which only some nodes do.
    jumps_if: Callable[[Node], bool] | None = None
    #: Whether its integer results are sums of products of quantized values, and so no indices.
    gives_accumulators: bool = False
    #: Whether it leaves the resources that it is given as they are.
    only_reads_state: bool = False
    #: Whether a file holds it as several other operators, one of which may be at fault.
    is_expanded: bool = False

    # The roles of its operands and options.

    #: The operand that names axes.
    axis_operand: str | None = None
    #: The operand that picks elements.
    index_operand: str | None = None
    #: The operand that spells out the result's shape.
    shape_operand: str | None = None
    #: Operands with one entry for each term of a slice. Each of ``mask_options`` has a bit for each term.
    slice_operands: tuple[str, ...] = ()
    mask_options: tuple[str, ...] = ()
    #: Options that name one axis.
    axis_options: tuple[str, ...] = ()
    #: Whether axes are counted in the result, which has one more than the lead operand.
    adds_axis: bool = False
    #: Integer options that 1 switches on. Others, such as strides, count as plain at 1.
    flag_options: tuple[str, ...] = ()
    #: Options that only restate a shape or a number of operands.
    redundant_options: tuple[str, ...] = ()
    #: The option that applies an activation to the result.
    activation_option: str | None = None
    #: The values that models usually give to options, where these are not the defaults.
    usual_options: Callable[[Node], Mapping[str, Any]] | None = None
    #: Options that are packed inside another one.
    packed_options: Callable[[Node], Mapping[str, Any]] | None = None

    # How a node stays valid while it is shrunk. These see known contents, fed ones too, as ``Tensor.data``.

    #: ``refit(node, old, new)`` fits sizes and indices to operands that were cut from shapes ``old`` to
    #: ``new``. It raises ``LookupError`` or ``ValueError`` where it cannot help.
    refit: Callable[[Node, Shapes, Shapes], Contents] | None = None
    #: ``refit_for_option(node, name, value)`` fits operands to an option that is about to change.
    refit_for_option: Callable[[Node, str, Any], Contents] | None = None
    #: New values for the options that repeat an operand, after that has changed.
    refit_options: Callable[[Node], Mapping[str, Any]] | None = None

    # Which values it takes. A model's seeded inputs follow these.

    #: By position, ranges of operands within which it is defined and does not merely clip.
    domain: Callable[[Node], Mapping[int, Range]] | None = None
    #: Whether it only gives its first operand another type.
    is_conversion: bool = False
    #: Whether its results lie within the range of its data operands. A record that "moves" data implies it.
    keeps_range: bool = False
    #: Which of the four basic operations it applies to its two operands.
    arithmetic: Literal["add", "subtract", "multiply", "divide"] | None = None

    # Subgraphs and time.

    #: Whether it only hands its operands to subgraphs.
    is_control_flow: bool = False
    #: Whether its first operand chooses one of its subgraphs.
    is_branch: bool = False
    #: Whether it runs a subgraph repeatedly.
    is_loop: bool = False
    #: Whether runtimes may put one of its subgraphs in its place.
    is_inlined: bool = False
    #: The option that holds the subgraph that tells, from the node's operands, whether to loop once more.
    loop_condition: str | None = None
    #: ``subgraph_operands(node, subgraph)`` gives the operands that a subgraph gets when it is first entered.
    subgraph_operands: Callable[[Node, Graph], Sequence[Tensor | None]] | None = None
    #: The time axis of a recurrent operator's input and outputs.
    time_axis: Callable[[Node], int | None] | None = None
    #: ``prefix(node, steps)`` gives the node on its first time steps, or ``None`` unless it has more.
    prefix: Callable[[Node, int], Node | None] | None = None


class Probes(NamedTuple):
    """Simple, unrelated operators of one dialect. If they fail on an operator's data too, it is not to blame."""

    unary: tuple[str, ...] = ()
    binary: tuple[str, ...] = ()


NO_TRAITS = Traits()
TRAITS: dict[str, Traits] = {}
#: By dialect.
PROBES: dict[str, Probes] = {}


def declare(ops: str, **traits: Any) -> None:
    """Give traits to some operators, whose names are separated by spaces."""
    for op in ops.split():
        TRAITS[op] = replace(TRAITS.get(op, NO_TRAITS), **traits)


def trailing_operands(node: Node, subgraph: Graph) -> Sequence[Tensor | None]:
    """The ``subgraph_operands`` of an operator that hands its last operands to each subgraph."""
    return node.inputs[len(node.inputs) - len(subgraph.inputs) :]
