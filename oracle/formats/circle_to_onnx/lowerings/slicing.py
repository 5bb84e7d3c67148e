"""Operators that cut out, overwrite or reverse a part of a tensor."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle.slicing import slice_entry, slice_layout
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.formats.circle_to_onnx.indices import FIRST, LAST, int64, moving, permuted, unsqueeze
from circlecheck.oracle.ir import Dim, DType, Node, Tensor


@lowering("SLICE")
def slice_(b: Emitter, node: Node, x: Tensor, begin: Tensor, size: Tensor) -> str:
    if x.shape == ():
        return b.op("Identity", x)
    starts = int64(b, begin)
    if begin.data is not None and size.data is not None:
        return b.op(
            "Slice", x, starts, b.ints(np.where(size.data < 0, LAST, begin.data + size.data.astype(np.int64)))
        )
    sizes = int64(b, size)
    return b.op(
        "Slice",
        x,
        starts,
        b.op("Where", b.op("Less", sizes, b.ints(0)), b.ints(LAST), b.op("Add", starts, sizes)),
    )


def _span(
    options: Mapping[str, Any], entry: int, size: Dim, begin: int, end: int, stride: int
) -> tuple[int, int]:
    """A constant entry as the start and end of a Slice."""
    shrinks, masked = options["shrink_axis_mask"] >> entry & 1, options["begin_mask"] >> entry & 1
    if size is None and not shrinks and (options["offset"] or (stride < 0 and begin < -1 and not masked)):
        raise NotExportable("the size of a sliced axis must be known")
    index = slice_entry(options, entry, LAST if size is None else size, begin, end, stride)
    if isinstance(index, int):
        return index, index + 1 or LAST
    if stride > 0:
        return index.start or 0, LAST if index.stop is None else index.stop
    if size is not None and (index.start or 0) < -size:
        # Going backwards from before the first element gives nothing; ONNX would start at that element.
        return 0, 0
    return -1 if index.start is None else index.start, FIRST if index.stop is None else index.stop


def _computed_spans(
    b: Emitter, node: Node, entries: list[int], begin: Tensor, end: Tensor
) -> tuple[str, str]:
    def masked(mask: str, then: str, otherwise: str) -> str:
        bits = [bool(node.options[mask] >> entry & 1) for entry in entries]
        return b.op("Where", b.const(bits, DType.BOOL), then, otherwise) if any(bits) else otherwise

    starts, ends = (b.op("Gather", int64(b, tensor), b.ints(entries)) for tensor in (begin, end))
    starts = masked("begin_mask", b.ints(0), starts)
    following = b.op("Where", b.op("Equal", starts, b.ints(-1)), b.ints(LAST), b.op("Add", starts, b.ints(1)))
    return starts, masked("shrink_axis_mask", following, masked("end_mask", b.ints(LAST), ends))


@moving("STRIDED_SLICE")
def strided_slice(b: Emitter, node: Node, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> str:
    options, steps = node.options, b.values(strides).tolist()
    layout = slice_layout(options, len(steps), b.rank(x))
    sliced = {entry: axis for entry, axis in layout if entry is not None and axis is not None}
    shrunk = [axis for entry, axis in sliced.items() if options["shrink_axis_mask"] >> entry & 1]
    if not sliced:
        result = b.op("Identity", x)
    else:
        if begin.data is not None and end.data is not None and x.shape:
            spans = [
                _span(
                    options, entry, x.shape[axis], int(begin.data[entry]), int(end.data[entry]), steps[entry]
                )
                for entry, axis in sliced.items()
            ]
            starts, ends = map(b.ints, zip(*spans, strict=True))
        elif options["offset"] or min(steps) < 0:
            raise NotExportable("with an offset or a negative stride, begin and end must be constants")
        else:
            starts, ends = _computed_spans(b, node, list(sliced), begin, end)
        taken = [1 if axis in shrunk else steps[entry] for entry, axis in sliced.items()]
        result = b.op("Slice", x, starts, ends, b.ints(list(sliced.values())), b.ints(taken))
    if shrunk:
        result = b.op("Squeeze", result, b.ints(shrunk))
    kept = [axis for _, axis in layout if axis not in shrunk]
    return unsqueeze(b, result, *[place for place, axis in enumerate(kept) if axis is None])


@moving("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(b: Emitter, node: Node, x: Tensor, update: Tensor, start: Tensor) -> str:
    part = b.shape(update)
    if not part or 0 in part:
        return b.op("Identity", x if part else update)
    room = b.op("Sub", b.op("Shape", x), b.ints(part))
    corner = b.op("Max", b.op("Min", int64(b, start), room), b.ints(0))
    return b.op("ScatterND", x, b.op("Add", b.ints(np.moveaxis(np.indices(part), 0, -1)), corner), update)


@lowering("REVERSE_V2")
def reverse(b: Emitter, node: Node, x: Tensor, axis: Tensor) -> str:
    (count,) = b.shape(axis)
    if not count:
        return b.op("Identity", x)
    return b.op(
        "Slice", x, b.ints([-1] * count), b.ints([FIRST] * count), int64(b, axis), b.ints([-1] * count)
    )


@moving("REVERSE_SEQUENCE")
def reverse_sequence(b: Emitter, node: Node, x: Tensor, lengths: Tensor) -> str:
    rank = b.rank(x)
    batch, time = node.options["batch_dim"] % rank, node.options["seq_dim"] % rank
    if batch + time == 1:
        return b.op("ReverseSequence", x, int64(b, lengths), batch_axis=batch, time_axis=time)
    order = [batch, time, *[axis for axis in range(rank) if axis not in (batch, time)]]
    result = b.op("ReverseSequence", permuted(b, x, order), int64(b, lengths), batch_axis=0, time_axis=1)
    return permuted(b, result, np.argsort(order).tolist())
