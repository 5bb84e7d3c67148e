"""Reads and writes .tflite and .circle, and exports to ONNX. Each format's package loads on first use."""

from circlecheck.oracle.ir import Graph


def to_onnx(graph: Graph) -> bytes:
    """The graph as an ONNX model, or ``NotExportable``. Quantized operators become QDQ groups."""
    from circlecheck.oracle.formats.onnx_export import export

    return export(graph)
