"""Makes a schema from a *signature*, for operators that ``onnx.defs`` does not hold.

A signature is ``operands -> results; attributes; types``::

    X:T bias?:T -> Y:T; alpha=1.0 axis:int! pads:ints; T=float|float16

``?`` marks what is optional and ``*`` what repeats. An attribute has a default, or a type with ``!`` if it is
required. An operand's type is a parameter from the last part, or an element type.
"""

from __future__ import annotations

import ast
from collections.abc import Collection

import onnx
from onnx.defs import OpSchema

_OPTIONS = {"?": OpSchema.FormalParameterOption.Optional, "*": OpSchema.FormalParameterOption.Variadic}


def schema_of(domain: str, op_type: str, signature: str) -> OpSchema:
    ports, attributes, types = signature.split(";")
    operands, results = ports.split("->")
    allowed = dict(each.split("=") for each in types.split())
    return OpSchema(
        op_type,
        domain,
        1,
        inputs=[_port(each, allowed) for each in operands.split()],
        outputs=[_port(each, allowed) for each in results.split()],
        attributes=[_attribute(each) for each in attributes.split()],
        type_constraints=[
            (name, [f"tensor({each})" for each in choices.split("|")], "")
            for name, choices in allowed.items()
        ],
    )


def _port(text: str, parameters: Collection[str]) -> OpSchema.FormalParameter:
    name, kind = text.split(":")
    option = _OPTIONS.get(name[-1], OpSchema.FormalParameterOption.Single)
    return OpSchema.FormalParameter(
        name.rstrip("?*"),
        kind if kind in parameters else f"tensor({kind})",
        param_option=option,
        # What repeats here is a run of different things, such as a tensor with its scale.
        is_homogeneous=not name.endswith("*"),
    )


def _attribute(text: str) -> OpSchema.Attribute:
    if "=" in text:
        name, default = text.split("=")
        return OpSchema.Attribute(name, onnx.helper.make_attribute(name, ast.literal_eval(default)))
    name, kind = text.split(":")
    return OpSchema.Attribute(
        name, getattr(OpSchema.AttrType, kind.rstrip("!").upper()), required=kind.endswith("!")
    )
