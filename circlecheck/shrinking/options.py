"""Tells plain options from unusual ones, and proposes plainer values."""

from __future__ import annotations

from typing import Any

from circlecheck.oracle.ir import DType, Node
from circlecheck.oracle.ops.registry import record_of, traits_of
from circlecheck.shrinking.editing import Editor, Proposals


def unusual_options(node: Node) -> dict[str, Any]:
    """The usual value of each option that has neither that, nor the 1 that strides and factors start from."""
    record, traits = record_of(node), traits_of(node.op)
    if record is None:
        return {}
    usual = dict(record.defaults)
    if traits.usual_options:
        usual.update(traits.usual_options(node))
    unusual = {}
    for name, usual_value in usual.items():
        value = node.options[name]
        is_unit = type(value) is int and value == 1 and name not in traits.flag_options
        if not (is_unit or value == usual_value or isinstance(usual_value, DType)):
            unusual[name] = usual_value
    return unusual


def plainer_options(editor: Editor) -> Proposals:
    """Set one option at a time to its usual value, or to a small number."""
    for node in editor.graph.nodes:
        for name, usual in unusual_options(node).items():
            for value in dict.fromkeys(_plainer_values(node, name, usual)):
                if editor.untried(node.name, name, value):
                    yield editor.with_option(node, name, value)


def _plainer_values(node: Node, name: str, usual: Any) -> list[Any]:
    if type(usual) is float:
        return [usual, 1.0]
    if type(usual) is int:
        return [usual, 1, 2] if node.options[name] > 2 else [usual, 1]
    record = record_of(node)
    assert record
    is_free_text = isinstance(usual, str | bytes) and not hasattr(record.options[name], "members")
    return [] if is_free_text else [usual]
