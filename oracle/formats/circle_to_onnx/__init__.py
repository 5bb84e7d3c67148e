"""Converts Circle graphs to ONNX, for backends that read nothing else."""
