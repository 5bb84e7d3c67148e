"""Reads a .tflite subgraph's ports with no schema package, because repro.py scripts embed this file."""

import struct


def subgraph_ports(model: bytes, subgraph: int) -> tuple[list[int], list[int]]:
    """A subgraph's input and output tensors in order, which runtimes do not always tell."""

    def follow(position: int) -> int:
        return position + struct.unpack_from("<I", model, position)[0]

    def vector(table: int, field: int) -> range:
        vtable = table - struct.unpack_from("<i", model, table)[0]
        size, slot = struct.unpack_from("<H", model, vtable)[0], 4 + 2 * field
        offset = struct.unpack_from("<H", model, vtable + slot)[0] if slot < size else 0
        if not offset:
            return range(0)
        start = follow(table + offset)
        return range(start + 4, start + 4 + 4 * struct.unpack_from("<I", model, start)[0], 4)

    table = follow(vector(follow(0), 2)[subgraph])
    inputs, outputs = ([struct.unpack_from("<i", model, at)[0] for at in vector(table, n)] for n in (1, 2))
    return inputs, outputs
