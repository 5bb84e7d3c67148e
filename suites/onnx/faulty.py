"""ONNX Runtime behind a rewrite of the model, which makes it wrong in one operator."""

import contextlib

import onnx

from circlecheck.backends.runtimes.onnxruntime import OnnxRuntime


class Sound:
    format = "onnx"

    def __init__(self):
        self.name = type(self).__name__
        self._runtime = OnnxRuntime("onnxruntime-noopt")

    def run(self, model, inputs):
        proto = onnx.load_from_string(model)
        self._visit(proto.graph)
        return self._runtime.run(proto.SerializeToString(), inputs)

    def _visit(self, graph):
        for node in list(graph.node):
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    self._visit(attribute.g)
            self.spoil(node, graph)

    def spoil(self, node, graph):
        pass


class AddSubtracts(Sound):
    def spoil(self, node, graph):
        if node.op_type == "Add":
            node.op_type = "Sub"


class ConvSwapsPads(Sound):
    def spoil(self, node, graph):
        for attribute in node.attribute:
            if node.op_type == "Conv" and attribute.name == "pads":
                pads, half = list(attribute.ints), len(attribute.ints) // 2
                attribute.ints[:] = pads[half:] + pads[:half]


class ReshapeReadsColumns(Sound):
    def run(self, model, inputs):
        # The rewrite itself fails on an empty tensor, which would be a second fault.
        results = self._runtime.run(model, inputs)
        with contextlib.suppress(Exception):
            results = super().run(model, inputs)
        return results

    def spoil(self, node, graph):
        if node.op_type == "Reshape":
            data, name = node.input[0], node.output[0]
            steps = [
                onnx.helper.make_node("Shape", [data], [f"{name}/shape"]),
                onnx.helper.make_node("Transpose", [data], [f"{name}/columns"]),
                onnx.helper.make_node("Reshape", [f"{name}/columns", f"{name}/shape"], [f"{name}/mixed"]),
            ]
            node.input[0] = f"{name}/mixed"
            for step in steps:
                graph.node.insert(list(graph.node).index(node), step)


class IfSwapsBranches(Sound):
    def spoil(self, node, graph):
        if node.op_type == "If":
            first, second = node.attribute
            first.name, second.name = second.name, first.name


class FusedMatMulDropsZeroPoint(Sound):
    """Wrong only in a whole QDQ group: each of its nodes alone is right."""

    def spoil(self, node, graph):
        if node.op_type != "MatMul":
            return
        before = [
            each for each in graph.node if each.op_type == "DequantizeLinear" and node.input[0] in each.output
        ]
        after = [
            each for each in graph.node if each.op_type == "QuantizeLinear" and node.output[0] in each.input
        ]
        if before and after:
            del before[0].input[2:]
