"""Faults planted in an ONNX runtime and an optimiser, written without sight of the generators."""
