"""Tells the dialects apart by their operators' names."""

DIALECTS = ("circle", "onnx")


def dialect_of(op: str) -> str:
    """ONNX operators carry their domain, as in ``onnx.Conv``; Circle's names are bare."""
    return "onnx" if "." in op else "circle"


def split_name(op: str) -> tuple[str, str]:
    """An ONNX operator's domain as a file spells it, and its type."""
    domain, _, op_type = op.rpartition(".")
    return ("" if domain == "onnx" else domain), op_type
