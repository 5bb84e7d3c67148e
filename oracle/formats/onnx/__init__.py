"""Reads and writes .onnx files as graphs of ONNX's own operators.

A subgraph *captures* outer values by name; they are read as its last inputs and its node's last operands, and
written as names again. A QDQ group is *folded* into one node as it is read, and spelt out as it is written.
Local functions are *inlined*, and a Constant that feeds other nodes becomes a constant operand.
"""
