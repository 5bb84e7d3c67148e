"""Reads and writes the FlatBuffers of .tflite and .circle files."""
