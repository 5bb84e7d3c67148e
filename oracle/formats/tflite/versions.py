"""The version that a node's types and options require. Runtimes and delegates accept or refuse a node by it.

The numbers are those that LiteRT's converter writes. Of an operator's rules, the first that holds decides.
"""

from __future__ import annotations

from collections.abc import Callable

from circlecheck.oracle.ir import DType, Node, Tensor

Rule = Callable[[Node], object]
_ABSENT = Tensor("", DType.DYNAMIC, ())


def _at(node: Node, index: int) -> Tensor:
    return (node.inputs[index] if index < len(node.inputs) else None) or _ABSENT


def _is(labels: str, index: int = 0) -> Rule:
    names = labels.split()
    return lambda node: _at(node, index).dtype.label in names


def _gives(labels: str, index: int = 0) -> Rule:
    names = labels.split()
    return lambda node: node.outputs[index].dtype.label in names


def _all(*rules: Rule) -> Rule:
    return lambda node: all(rule(node) for rule in rules)


def _any(*rules: Rule) -> Rule:
    return lambda node: any(rule(node) for rule in rules)


def _either(labels: str) -> Rule:
    return _any(_is(labels), _gives(labels))


def _has(*options: str) -> Rule:
    return lambda node: any(
        node.options.get(name) not in (None, 0, "NONE", DType.FLOAT32) for name in options
    )


def _rank_over(rank: int) -> Rule:
    return lambda node: len(_at(node, 0).shape or ()) > rank


def _per_channel(tensor: Tensor) -> bool:
    return tensor.quant is not None and not tensor.quant.per_tensor


def _weights_per_channel(node: Node) -> bool:
    return _per_channel(_at(node, 1))


def _is_plain(node: Node) -> bool:
    return _at(node, 0).quant is None


def _is_grouped(node: Node) -> bool:
    x, filters = _at(node, 0).shape, _at(node, 1).shape
    return bool(x and filters and x[-1] not in (None, filters[-1]))


def _is_dilated(node: Node) -> bool:
    return node.options["dilation_w_factor"] != 1 or node.options["dilation_h_factor"] != 1


def _is_sparse(node: Node) -> bool:
    return getattr(_at(node, 1).storage, "sparsity", None) is not None


def _broadcasts_over_rank_4(node: Node) -> bool:
    x, y = (_at(node, index).shape or () for index in (0, 1))
    return x != y and max(len(x), len(y)) > 4


def _scales_up(node: Node) -> bool:
    x, y, result = _at(node, 0).quant, _at(node, 1).quant, node.outputs[0].quant
    return bool(x and y and result and x.scale.flat[0] * y.scale.flat[0] >= result.scale.flat[0])


def _hybrid(weights: int = 1) -> Rule:
    return _all(_is("float32"), _is("int8", weights))


def _16x8(weights: int = 1) -> Rule:
    return _all(_is("int16"), _is("int8", weights))


_INT8, _INT16, _BOOL, _STRING, _UINT32 = map(_is, ("int8", "int16", "bool", "string", "uint32"))
_ASYMMETRIC, _BIAS_TYPE = _has("asymmetric_quantize_inputs"), _has("quantized_bias_type")
_INT8_BY_INT4 = _all(_INT8, _is("int4", 1))
_ANY_SCALES = _all(_INT16, lambda node: not node.options["pot_scale_int16"])

_BY_GROUP: dict[str, list[tuple[int, Rule]]] = {
    "CONV_2D": [
        (8, _all(_16x8(), _BIAS_TYPE)),
        (6, _is_grouped),
        (7, _INT8_BY_INT4),
        (3, _INT8),
        (5, _all(_hybrid(), _weights_per_channel)),
        (2, _hybrid()),
    ],
    "DEPTHWISE_CONV_2D": [
        (6, _all(_hybrid(), _weights_per_channel)),
        (4, _hybrid()),
        (7, _INT8_BY_INT4),
        (3, _INT8),
        (2, _is_dilated),
    ],
    "TRANSPOSE_CONV": [
        (4, _has("activation")),
        (3, lambda node: _at(node, 3) is not _ABSENT),
        (2, _is("int8", 1)),
    ],
    "FULLY_CONNECTED": [
        (14, _is("int2", 1)),
        (13, _all(_INT16, _is("int4", 1))),
        (12, _all(_hybrid(), _weights_per_channel)),
        (11, _all(_16x8(), _BIAS_TYPE)),
        (8, _is_sparse),
        (7, _all(_INT16, _is("int16", 1))),
        (6, lambda node: len(node.inputs) == 2),
        (5, _has("keep_num_dims")),
        (10, _INT8_BY_INT4),
        (4, _all(_INT8, _gives("int8"))),
        (9, _all(_hybrid(), _ASYMMETRIC)),
        (3, _hybrid()),
        (2, lambda node: node.options["weights_format"] != "DEFAULT"),
    ],
    "BATCH_MATMUL": [(3, _INT16), (2, _INT8), (4, _all(_hybrid(), _ASYMMETRIC))],
    "EMBEDDING_LOOKUP": [(4, _any(_is("int4", 1), _weights_per_channel)), (5, _is("int2", 1))],
    "SVDF": [(3, _INT8), (4, _all(_hybrid(), _ASYMMETRIC)), (2, _hybrid())],
    "RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM": [
        (3, _all(_hybrid(), _ASYMMETRIC)),
        (2, _hybrid()),
    ],
    "LSTM": [
        (2, lambda node: node.options["kernel_type"] == "BASIC"),
        (5, _16x8(2)),
        (4, _all(_hybrid(2), _ASYMMETRIC)),
        (3, _hybrid(2)),
    ],
    "UNIDIRECTIONAL_SEQUENCE_LSTM": [
        (5, _16x8(2)),
        (4, _has("diagonal_recurrent_tensors")),
        (3, _all(_hybrid(2), _ASYMMETRIC)),
        (2, _hybrid(2)),
    ],
    "ADD": [
        (6, _is("float16")),
        (5, _all(_INT16, _is_plain)),
        (4, _is("int64")),
        (3, _ANY_SCALES),
        (2, _INT8),
    ],
    "SUB": [(5, _ANY_SCALES), (4, _is("int64")), (3, _broadcasts_over_rank_4), (2, _INT8)],
    "MUL": [
        (8, _is("float16")),
        (7, _any(_all(_INT16, _is_plain), _UINT32)),
        (6, _is("complex64")),
        (5, _is("int64")),
        (4, _INT16),
        (3, _scales_up),
        (2, _INT8),
    ],
    "DIV": [(2, _broadcasts_over_rank_4)],
    "FLOOR_DIV": [(3, _is("int8 int16")), (2, _is("float32"))],
    "MAXIMUM MINIMUM": [(4, _INT16), (3, _broadcasts_over_rank_4), (2, _INT8)],
    "ABS": [(5, _is("int32")), (4, _all(_INT16, _is_plain)), (3, _INT16), (2, _is("int8 uint8"))],
    "SIGN": [(2, _is("int32"))],
    "RELU": [(3, _INT16), (2, _is("int8 uint8"))],
    "GELU": [(2, _is("int8 uint8"))],
    "LEAKY_RELU": [(2, _INT16)],
    "EQUAL": [(5, _INT16), (3, _STRING), (2, _INT8)],
    "NOT_EQUAL": [(4, _INT16), (3, _STRING), (2, _INT8)],
    "MAX_POOL_2D AVERAGE_POOL_2D TANH LOGISTIC SOFTMAX MEAN MIRROR_PAD REDUCE_MAX REDUCE_MIN RELU6 RSQRT LESS "
    "GREATER_EQUAL": [(3, _INT16), (2, _INT8)],
    "SPACE_TO_DEPTH DEPTH_TO_SPACE SPLIT_V SUM LOG_SOFTMAX GREATER LESS_EQUAL SQUARED_DIFFERENCE "
    "L2_NORMALIZATION": [(2, _INT8)],
    "EXP LOG REDUCE_PROD SQRT FLOOR_MOD": [(2, _is("int8 int16"))],
    "ARG_MAX ARG_MIN": [(3, _BOOL), (2, _INT8)],
    "TOPK_V2": [(3, _any(_INT16, _is("int16", 1), _gives("int16", 1))), (2, _INT8)],
    "SELECT": [(3, lambda node: any(len(_at(node, index).shape or ()) == 5 for index in range(3)))],
    "WHERE": [(1, _BOOL), (2, lambda node: True)],
    "QUANTIZE": [
        (5, _either("uint4")),
        (4, _either("int4")),
        (3, lambda node: _per_channel(node.outputs[0])),
        (2, _gives("int16")),
    ],
    "DEQUANTIZE": [
        (8, _is("uint4")),
        (7, _is("int2")),
        (6, _is("int4")),
        (3, _is("int16 float16")),
        (5, _all(_INT8, lambda node: _per_channel(_at(node, 0)))),
        (2, _INT8),
    ],
    "FAKE_QUANT": [(2, _has("narrow_range"))],
    "CAST": [
        (8, _either("int2 uint4")),
        (7, _either("bfloat16")),
        (6, _all(_is("int4"), _gives("float32"))),
        (5, _either("float64 float16")),
        (4, _either("uint16")),
        (3, _either("int8")),
        (2, _either("uint32")),
    ],
    "GATHER": [
        (7, _is("int4")),
        (6, _is("int16", 1)),
        (5, _has("batch_dims")),
        (4, _INT16),
        (3, _BOOL),
        (2, _INT8),
    ],
    "GATHER_ND": [(5, _BOOL), (4, _is("int16", 1)), (3, _INT16), (2, _STRING)],
    "TRANSPOSE": [
        (8, _any(_rank_over(6), _is("bfloat16"))),
        (7, _is("int4")),
        (6, _rank_over(5)),
        (5, _INT16),
        (4, _rank_over(4)),
        (3, _BOOL),
        (2, _INT8),
    ],
    "SLICE": [(7, _is("int4")), (6, _UINT32), (5, _rank_over(4)), (4, _INT16), (3, _STRING), (2, _INT8)],
    "STRIDED_SLICE": [
        (8, _has("offset")),
        (7, _UINT32),
        (6, _has("ellipsis_mask", "new_axis_mask")),
        (5, _STRING),
        (4, _rank_over(4)),
        (3, _BOOL),
        (2, _INT8),
    ],
    "SPLIT": [(4, _is("int16", 1)), (3, _is("int32", 1)), (2, _is("int8", 1))],
    "PACK": [(2, _INT8), (3, _INT16), (4, _UINT32)],
    "UNPACK": [(2, _is("int8 uint8")), (3, _BOOL), (4, _INT16), (5, _is("float16 bfloat16"))],
    "CONCATENATION": [(5, _is("int4")), (4, _UINT32), (3, _INT16), (2, _INT8)],
    "PAD PADV2": [(5, _BOOL), (4, _rank_over(4)), (3, _INT16), (2, _INT8)],
    "REVERSE_V2": [(3, _INT8), (2, _BOOL)],
    "TILE": [(3, _INT8), (2, _STRING)],
    "SQUEEZE": [(2, _STRING)],
    "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND": [
        (4, _INT16),
        (3, lambda node: len(_at(node, 0).shape or ()) != 4),
        (2, _INT8),
    ],
    "RESIZE_BILINEAR": [(4, _INT16), (3, _has("half_pixel_centers")), (2, _INT8)],
    "RESIZE_NEAREST_NEIGHBOR": [(4, _INT16), (3, _has("half_pixel_centers", "align_corners")), (2, _INT8)],
    "SPARSE_TO_DENSE": [(3, _is("int8 uint8", 2)), (2, _is("int64", 2))],
    "FILL": [(4, _is("float16", 1)), (3, _is("int8 int16", 1)), (2, _is("bool string", 1))],
    "RANGE": [(2, _is("int64"))],
    "DYNAMIC_UPDATE_SLICE": [
        (6, _is("bfloat16")),
        (5, _is("int4")),
        (4, _INT16),
        (3, _is("float16")),
        (2, _is("int64", 2)),
    ],
    "BROADCAST_TO": [(3, _is("int8 int16")), (2, lambda node: True)],
}
_RULES = {op: rules for ops, rules in _BY_GROUP.items() for op in ops.split()}


def required_version(node: Node) -> int:
    return next((version for version, holds in _RULES.get(node.op, ()) if holds(node)), 1)
