"""The graph representation. It knows no file format and no operator."""

from circlecheck.oracle.ir.dtypes import DType, DTypeLike
from circlecheck.oracle.ir.graph import Array, Graph, Model, Node, Signature, Tensor
from circlecheck.oracle.ir.quantization import Quantization
from circlecheck.oracle.ir.shapes import Dim, Dims, Shape

__all__ = [
    "Array",
    "DType",
    "DTypeLike",
    "Dim",
    "Dims",
    "Graph",
    "Model",
    "Node",
    "Quantization",
    "Shape",
    "Signature",
    "Tensor",
]
