"""What the faults share: reading a model's main graph and editing it in place."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

Fault = Callable[[ModelProto], bool]
NodeFault = Callable[["Graph", NodeProto], bool]

FLOATS = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
SIGNED = (TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64)
UNSIGNED = (TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64)
INTEGERS = SIGNED + UNSIGNED
STANDARD_DOMAINS = ("", "ai.onnx")


def registrar(faults: dict[str, Fault]) -> Callable[..., Callable[[NodeFault], Fault]]:
    """Make the decorator that turns an edit of one node into a fault of a model, listed in `faults`.

    The decorator takes the operators to visit (all of them, if none is named) and the first opset to act at.
    """

    def fault(*operators: str, since: int = 7) -> Callable[[NodeFault], Fault]:
        def register(edit: NodeFault) -> Fault:
            def apply(model: ModelProto) -> bool:
                graph = Graph(model)
                if graph.opset < since:
                    return False
                changed = False
                for node in graph.nodes(*operators):
                    changed |= edit(graph, node)
                return changed

            apply.__name__, apply.__doc__ = edit.__name__, edit.__doc__
            faults[edit.__name__] = apply
            return apply

        return register

    return fault


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    """The value of an attribute, with a string decoded."""
    for found in node.attribute:
        if found.name == name:
            value = helper.get_attribute_value(found)
            return value.decode() if isinstance(value, bytes) else value
    return default


def set_attribute(node: NodeProto, name: str, value: Any) -> bool:
    """Set an attribute, or remove it if `value` is None. Like every edit here, it returns True."""
    for index in reversed(range(len(node.attribute))):
        if node.attribute[index].name == name:
            del node.attribute[index]
    if value is not None:
        node.attribute.append(helper.make_attribute(name, value))
    return True


def operand(node: NodeProto, index: int) -> str:
    """The name of an input, or "" if it is left out."""
    return node.input[index] if index < len(node.input) else ""


def set_operand(node: NodeProto, index: int, name: str) -> bool:
    """Set an input, which may have been left out."""
    node.input.extend([""] * (index + 1 - len(node.input)))
    node.input[index] = name
    return True


def become(node: NodeProto, operator: str, *inputs: str, **attributes: Any) -> bool:
    """Turn a node into another one with the same outputs."""
    node.CopyFrom(helper.make_node(operator, inputs, list(node.output), name=node.name, **attributes))
    return True


class Graph:
    """The main graph of a model whose shapes have been inferred. What is not known is None."""

    def __init__(self, model: ModelProto) -> None:
        self.model = model
        self.proto = graph = model.graph
        self.opset = max((o.version for o in model.opset_import if o.domain in STANDARD_DOMAINS), default=0)
        self._types = {t.name: helper.make_tensor_type_proto(t.data_type, t.dims) for t in graph.initializer}
        self._types |= {v.name: v.type for v in (*graph.value_info, *graph.output, *graph.input)}
        self._names = {*self._types, *(name for node in graph.node for name in node.output)}

    def nodes(self, *operators: str) -> list[NodeProto]:
        """The standard nodes of these operators, or of all, in order."""
        standard = [node for node in self.proto.node if node.domain in STANDARD_DOMAINS]
        return [node for node in standard if not operators or node.op_type in operators]

    def producer(self, name: str, *operators: str) -> NodeProto | None:
        """The node that makes a value, if it is of one of these operators."""
        return next((node for node in self.nodes(*operators) if name and name in node.output), None)

    def position(self, node: NodeProto) -> int:
        """Where a node stands in the graph."""
        return next(i for i, other in enumerate(self.proto.node) if other.output == node.output)

    def dtype(self, name: str) -> int | None:
        """The element type of a tensor."""
        return (self._types[name].tensor_type.elem_type or None) if name in self._types else None

    def shape(self, name: str) -> tuple[int, ...] | None:
        """The shape of a tensor, if all of it is known."""
        if name not in self._types or not self._types[name].tensor_type.HasField("shape"):
            return None
        dims = self._types[name].tensor_type.shape.dim
        known = all(dim.HasField("dim_value") and dim.dim_value >= 0 for dim in dims)
        return tuple(dim.dim_value for dim in dims) if known else None

    def alike(self, first: str, second: str) -> bool:
        """Whether one tensor is known to have the type and the shape of the other."""
        kind = (self.dtype(first), self.shape(first))
        return None not in kind and kind == (self.dtype(second), self.shape(second))

    def value(self, name: str) -> np.ndarray | None:
        """The value of an initializer or a Constant, if it holds ordinary numbers."""
        tensor = next((t for t in self.proto.initializer if t.name == name), None)
        if tensor is None and (node := self.producer(name, "Constant")):
            tensor = attribute(node, "value")
        if tensor is None or tensor.data_type not in FLOATS + INTEGERS:
            return None
        return None if tensor.data_location == TensorProto.EXTERNAL else numpy_helper.to_array(tensor)

    def scalar(self, name: str, default: float | None = None) -> float | None:
        """The number in a constant of one element, or `default` for an input that is left out."""
        if not name:
            return default
        value = self.value(name)
        return value.item() if value is not None and value.size == 1 else None

    def integers(self, node: NodeProto, name: str, index: int) -> list[int] | None:
        """A list that is an attribute at old opsets and an input at new ones; empty if it is left out."""
        if not operand(node, index):
            return attribute(node, name, [])
        value = self.value(node.input[index])
        return None if value is None else value.ravel().tolist()

    def constant(self, value: Any, dtype: int | None = TensorProto.INT64) -> str:
        """Add an initializer."""
        assert dtype is not None
        array = np.asarray(value).astype(helper.tensor_dtype_to_np_dtype(dtype))
        name = self._fresh_name()
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        self._types[name] = helper.make_tensor_type_proto(dtype, array.shape)
        if self.model.ir_version < 4:
            self.proto.input.append(helper.make_value_info(name, self._types[name]))
        return name

    def before(self, node: NodeProto, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add a node just ahead of `node`, and return its output."""
        name = self._fresh_name()
        self.proto.node.insert(self.position(node), helper.make_node(operator, inputs, [name], **attributes))
        return name

    def after(self, node: NodeProto, operator: str, *inputs: str, output: int = 0, **attributes: Any) -> bool:
        """Pass an output of `node` through a new node, as its first input."""
        raw = self._fresh_name()
        follower = helper.make_node(operator, [raw, *inputs], [node.output[output]], **attributes)
        node.output[output] = raw
        self.proto.node.insert(self.position(node) + 1, follower)
        return True

    def compute_in(self, node: NodeProto, dtype: int) -> bool:
        """Make a node whose inputs and output are of one type work in another."""
        original = self.dtype(node.input[0])
        for index, name in enumerate(list(node.input)):
            node.input[index] = self.before(node, "Cast", name, to=dtype)
        return self.after(node, "Cast", to=original)

    def bypass(self, node: NodeProto, source: str) -> bool:
        """Make a node yield `source`, if that is known to have the type and the shape of its output."""
        return self.alike(source, node.output[0]) and become(node, "Identity", source)

    def _fresh_name(self) -> str:
        number = len(self._names)
        while (name := f"planted_{number}") in self._names:
            number += 1
        self._names.add(name)
        return name


def both_orders(node: NodeProto) -> Sequence[tuple[str, str]]:
    """The two inputs of a commutative node, either way round."""
    first, second = node.input
    return (first, second), (second, first)
