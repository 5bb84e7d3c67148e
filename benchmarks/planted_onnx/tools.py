"""A runtime and an optimiser with the planted faults. The option `faults` switches on only some, joined by `+`."""

import onnx

from benchmarks.planted_onnx import kernels, rewrites
from circlecheck.backends.runtimes.onnxruntime import OnnxRuntime


class Planted:
    format = "onnx"

    def configure(self, options):
        self.faults = {name: self.faults[name] for name in options["faults"].split("+") if name}

    def spoilt(self, model):
        proto = onnx.shape_inference.infer_shapes(onnx.load_from_string(model))
        changed = False
        for fault in self.faults.values():
            if fault(proto):
                changed, proto = True, onnx.shape_inference.infer_shapes(proto)
        return proto.SerializeToString() if changed else model


class Runtime(Planted):
    name, faults = "planted-runtime", kernels.FAULTS

    def __init__(self):
        self.base = OnnxRuntime("onnxruntime-noopt")
        self.accumulator = self.base.accumulator

    def run(self, model, inputs):
        return self.base.run(self.spoilt(model), inputs)


class Optimiser(Planted):
    name, faults, output_format = "planted-optimiser", rewrites.FAULTS, "onnx"

    def convert(self, model):
        return self.spoilt(model)
