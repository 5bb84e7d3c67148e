"""What the lowerings of convolutions, pools and matrix products share. ONNX puts channels first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from circlecheck.oracle.dialects.circle import weighted, windows
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter
from circlecheck.oracle.ir import Dims, Node, Quantization, Tensor
from circlecheck.oracle.ops.record import is_quantized


def requantized(b: Emitter, value: str, like: Tensor) -> str:
    """A round trip through a tensor's integers, if it has them: quantizers put one after every ONNX node."""
    if not is_quantized(like) or like.quant is None or not like.quant.per_tensor:
        return value
    scale, zero_point = b.const(like.quant.scale[0]), b.const(like.quant.zero_point[0], like.dtype)
    return b.op("DequantizeLinear", b.quantized(value, like), scale, zero_point)


def channels_first(b: Emitter, x: Tensor, rank: int = 4) -> str:
    return requantized(b, b.transpose(x, (0, rank - 1, *range(1, rank - 1))), x)


def channels_last(b: Emitter, value: str, node: Node, rank: int = 4) -> str:
    """A node's result, after its fused activation."""
    if "activation" in node.options:
        value = b.activation(value, node)
    return b.transpose(requantized(b, value, node.outputs[0]), (0, *range(2, rank), 1))


def window_attributes(node: Node, x: Tensor, kernel: Sequence[int]) -> dict[str, Any]:
    """Explicit padding, as exporters write it, wherever the sizes are known."""
    strides, dilations = zip(*windows.steps(node.options, len(kernel)), strict=True)
    attributes: dict[str, Any] = {"kernel_shape": list(kernel), "strides": strides}
    if max(dilations) > 1:
        attributes["dilations"] = dilations
    if node.options["padding"] == "VALID":
        return attributes
    unknown: Dims = (None,) * len(kernel)
    sizes = x.shape[1:-1] if x.shape else unknown
    if any(size is None and stride > 1 for size, stride in zip(sizes, strides, strict=True)):
        return attributes | {"auto_pad": "SAME_UPPER"}
    # With a stride of 1 the padding does not depend on the size.
    along = windows.axes(node.options, [size or 1 for size in sizes], kernel)
    return attributes | {"pads": [axis.before for axis in along] + [axis.after for axis in along]}


def weights_of(b: Emitter, node: Node, perm: Sequence[int] | None = None) -> str:
    """The weights in the type of the input, transposed if asked."""
    x, weights, _ = weighted.tensors(node)
    value = b.read(weights) if perm is None else b.transpose(weights, perm)
    if perm is not None and weights.data is None:
        value = requantized(b, value, weights)
    return value if b.dtype(weights) is b.dtype(x) else b.cast(value, b.dtype(x))


def bias_of(b: Emitter, node: Node) -> str | None:
    """The bias as a vector in the type of the input. A quantized one counts in the accumulator's units."""
    x, _, bias = weighted.tensors(node)
    if bias is None:
        return None
    scale = weighted.accumulator_scale(node)
    if bias.data is not None:
        quant = bias.quant if scale is None else Quantization(scale)
        bias = replace(bias, shape=(bias.data.size,), data=bias.data.ravel(), quant=quant)
    value = b.cast(bias, b.dtype(x))
    return value if b.rank(bias) == 1 else b.reshape(value, [-1])
