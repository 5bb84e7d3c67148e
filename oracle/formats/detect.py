"""Tells model files apart, and reads one from the disk."""

from __future__ import annotations

import stat
from pathlib import Path

from circlecheck.oracle.errors import InputError
from circlecheck.oracle.formats.registry import Format, marked_format, suffixes

_CONVERT = f"convert it to {suffixes()} first"
_GIVE = f"give a {suffixes()} file"
_FOREIGN = (
    (b"version https://git-lfs", "a Git LFS pointer; fetch the model with `git lfs pull`"),
    (b"/annex/objects", "a git-annex pointer; fetch the model with `git annex get`"),
    (b"PK\x03\x04", f"a zip archive (.npz, .keras, .pt, .task); give the {suffixes()} file itself"),
    (b"\x1f\x8b", "a gzip archive; unpack it first"),
    (b"\x93NUMPY", f"a NumPy array; {_GIVE}"),
    (b"\x89HDF", f"an HDF5 (Keras) file; {_CONVERT}"),
    (b"GGUF", f"a GGUF file; {_CONVERT}"),
    (b"<", "a web page or XML; download the model file itself"),
)


def detect_format(data: bytes) -> Format:
    """The format that the bytes claim to be in, or an ``InputError`` that says what they look like."""
    if format := marked_format(bytes(data[:64])):
        return format
    if not data:
        raise InputError("the model is empty; copy or convert it again")
    head = bytes(data[:64]).lstrip(b" \r\n")
    for magic, what in _FOREIGN:
        if head.startswith(magic):
            raise InputError(f"not a model but {what}")
    raise InputError(
        f"not a TF Lite, Circle or ONNX model (it has no TFL3 or CIR0 mark, nor ONNX's header); {_GIVE}"
    )


def read_file(path: Path) -> bytes:
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise InputError(f"this is a folder; {_GIVE}")
        with path.open("rb") as file:
            # Refuse a foreign file, or an endless device, before reading all of it.
            head = file.read(64)
            if detect_format(head) == "onnx" and path.stat().st_size >= 2**31:
                raise InputError("an .onnx file cannot exceed 2 GB; save its weights as external data")
            if not stat.S_ISREG(mode):
                return head + file.read()
            file.seek(0)
            return file.read()
    except FileNotFoundError:
        raise InputError("no such file; check the path") from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}); check the path and its permissions") from None
