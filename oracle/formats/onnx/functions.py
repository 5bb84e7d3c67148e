"""A model's local functions, and one call of a function."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import onnx

from circlecheck.oracle import limits
from circlecheck.oracle.dialects.onnx.records import full_name, schema_at
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.formats.onnx.errors import damaged, domain_of

_Key = tuple[str, str, str]


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    opsets = {domain_of(each.domain): each.version for each in imports}
    if not all(0 < version < 2**31 for version in opsets.values()):
        raise damaged("an opset is out of range")
    return opsets


class Functions:
    def __init__(self, protos: Sequence[onnx.FunctionProto] = ()) -> None:
        self._protos = {(domain_of(each.domain), each.name, each.overload): each for each in protos}
        self._sizes: dict[_Key, int] = {}

    def called_by(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        """The function that a node calls. A standard operator is itself, even if the file spells it out too."""
        function = self._protos.get(_key(node)) if self._protos else None
        if function is None or (not domain_of(node.domain) and schema_at(full_name("", node.op_type), None)):
            return None
        return function

    def check_size(self, nodes: Sequence[onnx.NodeProto]) -> None:
        """Refuse, before anything is spelt out, calls that never end or that multiply beyond the limit."""
        if self._protos and self._size(nodes, 0) > limits.MAX_ONNX_NODES:
            raise InputError(
                f"its local functions expand to more than the limit of {limits.MAX_ONNX_NODES:,} nodes; "
                "check a part of the model"
            )

    def _size(self, nodes: Sequence[onnx.NodeProto], depth: int) -> int:
        if depth > limits.MAX_NESTING:
            raise InputError(
                f"its local functions call themselves, or nest deeper than the limit of {limits.MAX_NESTING}; "
                "export it without functions"
            )
        total = len(nodes)
        for node in nodes:
            total += sum(self._size(each.g.node, depth + 1) for each in node.attribute if each.HasField("g"))
            if function := self.called_by(node):
                if _key(node) not in self._sizes:
                    self._sizes[_key(node)] = self._size(function.node, depth + 1)
                total += self._sizes[_key(node)]
        return total


def _key(node: onnx.NodeProto) -> _Key:
    return domain_of(node.domain), node.op_type, node.overload


@dataclass(frozen=True)
class Call:
    """What the nodes of one call of a function share. The main graph counts as a call with no name."""

    opsets: Mapping[str, int]
    #: Put before the names inside, so that they tell which call they belong to.
    prefix: str = ""
    attributes: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)

    def attributes_of(self, node: onnx.NodeProto) -> Iterator[tuple[str, onnx.AttributeProto]]:
        """A node's attributes. One that refers to an attribute of the call is that, or is left out."""
        for attribute in node.attribute:
            if not attribute.ref_attr_name:
                yield attribute.name, attribute
            elif attribute.ref_attr_name in self.attributes:
                yield attribute.name, self.attributes[attribute.ref_attr_name]

    def inner(self, node: onnx.NodeProto, function: onnx.FunctionProto) -> Call:
        """The call that one of this call's nodes makes."""
        defaults = {attribute.name: attribute for attribute in function.attribute_proto}
        label = node.name or next(filter(None, node.output), node.op_type)
        return Call(
            {**self.opsets, **opsets_of(function.opset_import)},
            f"{self.prefix}{label}/",
            defaults | dict(self.attributes_of(node)),
        )
