"""Caps on what a model may ask for, well above what real models need."""

MAX_RANK = 16
MAX_TENSOR_ELEMENTS = 2**28
MAX_NESTING = 32
MAX_LOOP_TRIPS = 100_000
MAX_INLINED_VALUES = 1_000_000
#: With its local functions spelt out.
MAX_ONNX_NODES = 500_000
#: What a protocol buffer can hold, less room for the graph around the weights.
MAX_ONNX_BYTES = 2**31 - 2**24
