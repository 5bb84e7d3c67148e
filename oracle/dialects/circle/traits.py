"""The traits of Circle's operators. Those that keep a shrunk node valid are in ``refitting.py``."""

from __future__ import annotations

from typing import Any

from circlecheck.oracle.dialects.circle import custom, detection, recurrent_layout
from circlecheck.oracle.ir import Node
from circlecheck.oracle.ops.traits import PROBES, Probes, declare, trailing_operands

PROBES["circle"] = Probes(
    unary=("NEG", "ABS", "SQUARE", "LEAKY_RELU", "TANH"),
    binary=("ADD", "MAXIMUM", "MUL", "SQUARED_DIFFERENCE", "MINIMUM"),
)

_SAME_KERNEL = (
    "ARG_MAX ARG_MIN",
    "DEPTH_TO_SPACE SPACE_TO_DEPTH",
    "EQUAL NOT_EQUAL",
    "LESS GREATER",
    "LESS_EQUAL GREATER_EQUAL",
    "MAXIMUM MINIMUM",
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
    "PAD PADV2",
    "REDUCE_MAX REDUCE_MIN",
    "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1",
    "RNN UNIDIRECTIONAL_SEQUENCE_RNN",
    "SIN COS",
    "STABLEHLO_MAXIMUM STABLEHLO_MINIMUM",
    "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
)
_SAME_HELPERS = (
    "ADD SUB MUL DIV",
    "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "EQUAL NOT_EQUAL LESS GREATER LESS_EQUAL GREATER_EQUAL",
    "FLOOR_DIV FLOOR_MOD",
    "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM",
    "PACK UNPACK",
    "SELECT SELECT_V2",
    "SOFTMAX LOG_SOFTMAX",
    "SPLIT SPLIT_V",
    "SQRT RSQRT",
    "SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
)

for _group in _SAME_KERNEL:
    declare(_group, kernel_group=_group.split()[0])
for _group in _SAME_KERNEL + _SAME_HELPERS:
    declare(_group, helper_group=_group.split()[0])

declare(
    "ADD SUB MUL DIV MAXIMUM MINIMUM CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED BATCH_MATMUL "
    "MAX_POOL_2D AVERAGE_POOL_2D RELU RELU6 LOGISTIC TANH SOFTMAX MEAN SUM RESHAPE TRANSPOSE CONCATENATION PAD "
    "SLICE STRIDED_SLICE SPLIT GATHER RESIZE_BILINEAR QUANTIZE DEQUANTIZE CAST",
    mainstream=True,
)

_IMAGE = "CONV_2D DEPTHWISE_CONV_2D CONV_3D TRANSPOSE_CONV CONV_3D_TRANSPOSE AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D"
_LSTMS = "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM"
_RNNS = "RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN"
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def _usual_cell(node: Node) -> dict[str, Any]:
    """A cell without its tanh is the odd one, though the schema makes that the default."""
    return {} if node.options["activation"] == "NONE" else {"activation": "TANH"}


def _custom_options(node: Node) -> dict[str, Any]:
    if custom.is_detection(node):
        return detection.packed_options(node)
    if node.options["custom_code"] != custom.BATCH_MATMUL:
        return {}
    return dict(zip(("adj_x", "adj_y"), custom.adjoints(node.options["custom_options"]), strict=True))


declare(
    "ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD SQUARED_DIFFERENCE MAXIMUM MINIMUM POW ATAN2 BITWISE_XOR RIGHT_SHIFT "
    "LESS LESS_EQUAL GREATER GREATER_EQUAL EQUAL NOT_EQUAL LOGICAL_AND LOGICAL_OR LOGICAL_NOT "
    "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 LEAKY_RELU ELU GELU HARD_SWISH LOGISTIC TANH "
    "ABS NEG SIGN SQUARE SQRT RSQRT EXP LOG SIN COS CEIL FLOOR ROUND CAST QUANTIZE DEQUANTIZE "
    "STABLEHLO_ADD STABLEHLO_SUBTRACT STABLEHLO_MULTIPLY STABLEHLO_DIVIDE STABLEHLO_POWER STABLEHLO_MAXIMUM "
    "STABLEHLO_MINIMUM STABLEHLO_AND STABLEHLO_OR STABLEHLO_SHIFT_LEFT STABLEHLO_REMAINDER STABLEHLO_COMPARE "
    "STABLEHLO_ABS STABLEHLO_NEGATE STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG "
    "STABLEHLO_LOGISTIC STABLEHLO_RSQRT STABLEHLO_TANH STABLEHLO_CBRT STABLEHLO_CONVERT",
    elementwise=True,
)
declare(_IMAGE, batch_axis=0)
declare("SHAPE RANK", reads_only_shape=True)
declare("VAR_HANDLE READ_VARIABLE HASHTABLE HASHTABLE_FIND HASHTABLE_SIZE", only_reads_state=True)
declare("GRU_CELL TENSOR_ITERATOR", is_expanded=True)

declare("SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL", axis_operand="axes")
declare("ARG_MAX ARG_MIN CUMSUM EXPAND_DIMS REVERSE_V2", axis_operand="axis")
declare("SPLIT SPLIT_V", axis_operand="split_dim", redundant_options=("num_splits",))
declare("TRANSPOSE", axis_operand="perm")
declare("BCQ_GATHER CONCATENATION GATHER ONE_HOT PACK UNPACK", axis_options=("axis",))
declare("REVERSE_SEQUENCE", axis_options=("seq_dim", "batch_dim"))
declare("EXPAND_DIMS ONE_HOT PACK", adds_axis=True)

declare("BCQ_GATHER GATHER GATHER_ND ONE_HOT SCATTER_ND SPARSE_TO_DENSE", index_operand="indices")
declare("EMBEDDING_LOOKUP", index_operand="lookup")
declare("EMBEDDING_LOOKUP_SPARSE", index_operand="ids")
declare("REVERSE_SEQUENCE", index_operand="seq_lengths")
declare(
    "SEGMENT_SUM UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
    index_operand="segment_ids",
)

declare("BROADCAST_TO RANDOM_STANDARD_NORMAL RANDOM_UNIFORM RESHAPE SCATTER_ND", shape_operand="shape")
declare("CONV_3D_TRANSPOSE SPARSE_TO_DENSE TRANSPOSE_CONV", shape_operand="output_shape")
declare("FILL", shape_operand="dims")

declare("STRIDED_SLICE", slice_operands=("begin", "end", "strides"), mask_options=_MASKS, flag_options=_MASKS)
declare("GATHER", flag_options=("batch_dims",))
declare("RESHAPE", redundant_options=("new_shape",))
declare("PACK", redundant_options=("values_count",))
declare("UNPACK", redundant_options=("num",))
declare(
    f"{_IMAGE} {_LSTMS} {_RNNS} GRU SVDF ADD SUB MUL DIV FULLY_CONNECTED BCQ_FULLY_CONNECTED CONCATENATION "
    "L2_NORMALIZATION INSTANCE_NORM",
    activation_option="activation",
)
declare(_LSTMS, usual_options=_usual_cell)
# The schema's default is SAME, but a window that hangs over the edge is the harder case.
declare(
    "CONV_2D DEPTHWISE_CONV_2D CONV_3D AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    usual_options=lambda node: {"padding": "VALID"},
)
declare("CUSTOM", packed_options=_custom_options, jumps_if=custom.is_detection)

declare("IF WHILE CALL STABLEHLO_CASE STABLEHLO_WHILE STABLEHLO_COMPOSITE", is_control_flow=True)
declare("IF STABLEHLO_CASE", is_branch=True)
declare("IF STABLEHLO_CASE STABLEHLO_COMPOSITE", is_inlined=True)
declare("WHILE STABLEHLO_WHILE TENSOR_ITERATOR", is_loop=True)
declare("WHILE STABLEHLO_WHILE", loop_condition="cond_subgraph")
declare(
    "IF WHILE CALL STABLEHLO_CASE STABLEHLO_WHILE STABLEHLO_COMPOSITE", subgraph_operands=trailing_operands
)
declare(
    "GRU UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN "
    "BIDIRECTIONAL_SEQUENCE_RNN",
    time_axis=recurrent_layout.time_axis,
    prefix=recurrent_layout.prefix,
)
declare("FLOOR CEIL ROUND SIGN FLOOR_DIV FLOOR_MOD", jumps=True)
