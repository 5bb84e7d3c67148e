"""The dtype and shape rules of the recurrent operators."""

from __future__ import annotations

from circlecheck.oracle.dialects.circle.recurrent_layout import GATES, directions, time_axis
from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Dim, DType, Node, Shape, Tensor, shapes
from circlecheck.oracle.ops.record import OPS
from circlecheck.oracle.ops.rules import REALS, agreed, operand, require


class Sizes:
    """Sizes by name, which every operand that has one must agree on."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self._tensors = tensors
        self._sizes: dict[str, Dim] = {}

    def __getitem__(self, name: str) -> Dim:
        return self._sizes.get(name)

    def learn(self, name: str, size: Dim, source: str) -> None:
        self._sizes[name] = shapes.merge_dim(self[name], size, f"the {name} size and that of {source}")

    def match(self, name: str, axes: str) -> None:
        """Check an operand, if it is there, against the names of its axes."""
        shape = self._tensors[name].shape if name in self._tensors else None
        if shape is not None:
            names = axes.split()
            if len(shape) != len(names):
                raise RuleViolation(
                    f"{name} must have rank {len(names)}, but has shape {shapes.format_shape(shape)}"
                )
            for axis, size in zip(names, shape, strict=True):
                self.learn(axis, size, name)

    def hold(self, name: str, *axes: str) -> None:
        """Check that a state, whatever its shape, has as many elements as those axes."""
        shape = self._tensors[name].shape
        needed = shapes.element_count(self[axis] for axis in axes)
        if shape is not None and needed is not None and shapes.element_count(shape) not in (None, needed):
            raise RuleViolation(
                f"{name} must have {needed} elements, but has shape {shapes.format_shape(shape)}"
            )

    def shape(self, axes: str) -> Shape:
        return tuple(self[axis] for axis in axes.split())


def input_dtype(node: Node) -> DType:
    """The input's type. With floats only the weights may be integers; with integers nothing is a float."""
    dtype = agreed(node, [0], REALS)
    for index, (name, tensor) in enumerate(zip(OPS[node.op].operands, node.inputs, strict=False)):
        if tensor is None or DType.DYNAMIC in (dtype, tensor.dtype):
            continue
        if not (tensor.dtype.is_integer and (dtype.is_integer or "weights" in name)):
            agreed(node, [0, index])
    return dtype


def _leading_axes(node: Node) -> str:
    return {None: "batch", 0: "time batch", 1: "batch time"}[time_axis(node)]


def _match_inputs(node: Node, tensors: dict[str, Tensor]) -> Sizes:
    sizes = Sizes(tensors)
    sizes.match("input", f"{_leading_axes(node)} input")
    sizes.match("aux_input", f"{_leading_axes(node)} auxiliary")
    weighted = any(name.startswith("aux") and name.endswith("weights") for name in tensors)
    require(
        weighted == ("aux_input" in tensors), "needs aux_input and both directions' weights for it together"
    )
    return sizes


def _outputs(node: Node, found: list[Sizes]) -> list[Shape]:
    leading = shapes.merge(found[0].shape(_leading_axes(node)), found[-1].shape(_leading_axes(node)))
    assert leading is not None
    widths = [sizes["output"] for sizes in found]
    if node.options.get("merge_outputs"):
        widths = [None if None in widths else sum(widths)]  # type: ignore[arg-type]
    return [(*leading, width) for width in widths]


def lstm_shapes(node: Node) -> list[Shape]:
    found = []
    for tensors, _ in directions(node):
        sizes = _match_inputs(node, tensors)
        for gate in GATES:
            needed = [f"input_to_{gate}_weights", f"recurrent_to_{gate}_weights", f"{gate}_gate_bias"]
            # Without the input gate's weights, that gate is one minus the forget gate.
            if gate != "input" or needed[0] in tensors or needed[1] in tensors:
                for name in (*needed, "output_state", "cell_state"):
                    require(name in tensors, f"{name} is missing")
            sizes.match(needed[0], "cell input")
            sizes.match(f"aux_input_to_{gate}_weights", "cell auxiliary")
            if needed[1] in tensors and len(tensors[needed[1]].shape or ()) == 1:
                sizes.match(needed[1], "cell")
                sizes.match(needed[1], "output")
            else:
                sizes.match(needed[1], "cell output")
            for name in (needed[2], f"cell_to_{gate}_weights", f"{gate}_layer_norm_coefficients"):
                sizes.match(name, "cell")
        sizes.match("projection_weights", "output cell")
        sizes.match("projection_bias", "output")
        if "projection_weights" not in tensors:
            require("projection_bias" not in tensors, "has projection_bias, but no projection_weights")
            sizes.learn("output", sizes["cell"], "a cell with no projection")
        sizes.hold("output_state", "batch", "output")
        sizes.hold("cell_state", "batch", "cell")
        found.append(sizes)
    return _outputs(node, found)


def basic_lstm_shapes(node: Node) -> list[Shape]:
    """The BASIC kernel has other operands, and two outputs that show its workings."""
    names = ("input", "prev_activation", "weights", "bias", "prev_state")
    require(len(node.inputs) == len(names), f"the BASIC kernel takes 5 operands, not {len(node.inputs)}")
    sizes = Sizes({name: operand(node, index) for index, name in enumerate(names)})
    for name, axes in zip(
        names, ("batch input", "batch output", "gates joined", "gates", "batch output"), strict=True
    ):
        sizes.match(name, axes)
    width, inputs = sizes["output"], sizes["input"]
    if width is not None:
        sizes.learn("gates", 4 * width, "four gates")
        sizes.learn(
            "joined", None if inputs is None else inputs + width, "input and prev_activation together"
        )
    return [sizes.shape(f"batch {axis}") for axis in ("output", "output", "joined", "gates")]


def rnn_shapes(node: Node) -> list[Shape]:
    found = []
    for tensors, _ in directions(node):
        sizes = _match_inputs(node, tensors)
        sizes.match("weights", "output input")
        sizes.match("recurrent_weights", "output output")
        sizes.match("aux_weights", "output auxiliary")
        sizes.match("bias", "output")
        sizes.hold("hidden_state", "batch", "output")
        found.append(sizes)
    return _outputs(node, found)


def svdf_shape(node: Node) -> Shape:
    sizes, rank = Sizes(directions(node)[0].tensors), node.options["rank"]
    sizes.match("input", "batch input")
    sizes.match("weights_feature", "filter input")
    sizes.match("weights_time", "filter memory")
    sizes.match("bias", "output")
    sizes.hold("state", "batch", "filter", "memory")
    filters = sizes["filter"]
    require(rank > 0 and (filters or 0) % rank == 0, f"rank {rank} must divide the {filters} filters")
    require(sizes["memory"] != 0, "weights_time must have at least one time step")
    sizes.learn("output", None if filters is None else filters // rank, "the filters over the rank")
    return sizes.shape("batch output")


def gru_shape(node: Node) -> Shape:
    sizes = Sizes(directions(node)[0].tensors)
    sizes.match("input", "time batch input")
    sizes.match("hidden_hidden", "gates input")
    sizes.match("hidden_input", "gates output")
    sizes.match("hidden_hidden_bias", "gates")
    sizes.match("hidden_input_bias", "gates")
    width = sizes["output"]
    sizes.learn("gates", None if width is None else 3 * width, "three gates")
    sizes.hold("state", "batch", "output")
    return (sizes["time"] if node.options["return_sequences"] else 1, sizes["batch"], width)
