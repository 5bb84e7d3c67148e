"""Reads and writes .tflite, .circle and .onnx files.

A *format* is a kind of file, and holds the operators of one *dialect*. A model reaches a format of another
dialect only through a *converter*. Each format's package loads on first use.
"""

from typing import TYPE_CHECKING

from circlecheck.oracle._exports import lazy_exports

if TYPE_CHECKING:
    from circlecheck.oracle.formats.detect import detect_format
    from circlecheck.oracle.formats.models import (
        load_model,
        load_with_bytes,
        read_model,
        save_model,
        to_onnx,
        write_model,
    )
    from circlecheck.oracle.formats.registry import Format
    from circlecheck.oracle.formats.tflite.sparsity import is_sparse, mark_sparse

__all__ = [
    "Format",
    "detect_format",
    "is_sparse",
    "load_model",
    "load_with_bytes",
    "mark_sparse",
    "read_model",
    "save_model",
    "to_onnx",
    "write_model",
]
__getattr__ = lazy_exports(
    __name__,
    {
        f"{__name__}.detect": "detect_format",
        f"{__name__}.models": "load_model load_with_bytes read_model save_model to_onnx write_model",
        f"{__name__}.registry": "Format",
        f"{__name__}.tflite.sparsity": "is_sparse mark_sparse",
    },
)
