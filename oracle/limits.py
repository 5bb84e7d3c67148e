"""Caps on what a model may ask for, well above what real models need."""

MAX_RANK = 16
MAX_TENSOR_ELEMENTS = 2**28
MAX_NESTING = 32
MAX_LOOP_TRIPS = 100_000
MAX_INLINED_VALUES = 1_000_000
