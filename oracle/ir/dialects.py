"""Tells the dialects apart by their operators' names."""

DIALECTS = ("circle", "onnx")


def dialect_of(op: str) -> str:
    """ONNX operators carry their domain, as in ``onnx.Conv``; Circle's names are bare."""
    return "onnx" if "." in op else "circle"
