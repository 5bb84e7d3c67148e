"""Operator records by family. Generators and ONNX lowerings use the same file names."""
