"""The one-line errors of a file that cannot be read."""

from __future__ import annotations

from circlecheck.oracle.errors import InputError


def damaged(cause: str) -> InputError:
    return InputError(f"the .onnx model is truncated or damaged ({cause}); copy or export it again")


def unsupported(what: str) -> InputError:
    return InputError(f"not supported in .onnx files: {what}; export the model without them")


def text(value: str | bytes) -> str:
    """A name. The protobuf library gives bytes for one that is not UTF-8."""
    if not isinstance(value, str):
        raise damaged("a name is not UTF-8")
    return value


def domain_of(name: str) -> str:
    """A domain's name, which is empty for the standard one."""
    if not text(name).isprintable():
        raise damaged("a domain's name is not printable")
    return "" if name == "ai.onnx" else name
