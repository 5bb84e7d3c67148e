"""Tensors as raw files. Needs only NumPy, because repro.py scripts embed this file."""

import math
from pathlib import Path
from typing import Any

import numpy as np


def input_files(inputs: list[np.ndarray]) -> dict[str, bytes]:
    files = {}
    for index, array in enumerate(inputs):
        files[f"input_{index}.bin"] = _string_table(array) if array.dtype.kind in "OS" else array.tobytes()
        files[f"input_{index}.shape"] = " ".join(map(str, array.shape)).encode() + b"\n"
    return files


def _string_table(array: np.ndarray) -> bytes:
    """Strings as TF Lite holds them: an int32 count, count + 1 int32 offsets, and then the bytes."""
    strings = list(array.flat)
    offsets = np.cumsum([4 * (len(strings) + 2), *map(len, strings)])
    return np.array([len(strings), *offsets], "<i4").tobytes() + b"".join(strings)


def read_output(stem: Path, dtype: np.dtype, shape: Any) -> np.ndarray:
    """STEM.npy, or the raw STEM.bin in the sizes of STEM.shape, or else in the declared ones."""
    raw, typed, sizes = (stem.with_suffix(suffix) for suffix in (".bin", ".npy", ".shape"))
    if typed.exists():
        return np.load(typed, allow_pickle=False)
    if not raw.exists():
        raise RuntimeError(f"neither {raw.name} nor {typed.name} was written")
    data = raw.read_bytes()
    if sizes.exists():
        shape = tuple(int(word) for word in sizes.read_text().split())
    if shape is None or shape.count(None) > 1:
        raise RuntimeError(f"the model does not fix the shape of {raw.name}; write it to {sizes.name}")
    needed = math.prod(size for size in shape if size is not None) * dtype.itemsize
    if None in shape:
        shape = tuple(len(data) // max(needed, 1) if size is None else size for size in shape)
        needed = math.prod(shape) * dtype.itemsize
    if len(data) != needed:
        raise RuntimeError(f"{raw.name} has {len(data)} bytes, but {dtype}{list(shape)} takes {needed}")
    return np.frombuffer(data, dtype).reshape(shape)
