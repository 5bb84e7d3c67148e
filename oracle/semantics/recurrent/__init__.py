"""Recurrent operators.

A *cell* is one method of doing a step's arithmetic: in floats, with activations quantized on the fly for
integer weights, or in integers. The functions of ``steps`` say which arithmetic each operator does, with any
cell. Their sequences are time-major, and their states have the batch first.
"""
