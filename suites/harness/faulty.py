"""Backends with one planted fault each, on top of a sound one that computes the reference values."""

import os
import signal
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from circlecheck.oracle.formats import read_model
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.numerics.acceptance import stored_value


class Sound:
    name = "planted"
    format = "tflite"
    version = "1.0"

    def run(self, model, inputs):
        backend = self

        class Machine(Interpreter):
            def evaluate(self, node, operands):
                results = super().evaluate(backend.rewrite(node), operands)
                stored = [stored_value(x, t.dtype) for x, t in zip(results, node.outputs, strict=True)]
                stored[0] = backend.spoil(node, [x and x.value for x in operands], stored[0].copy())
                return [
                    Interval.of(np.asarray(x), t.dtype) for x, t in zip(stored, node.outputs, strict=True)
                ]

        self.graph = read_model(model).graph
        values = Machine().run(self.graph, inputs)
        return [stored_value(values[tensor], tensor.dtype) for tensor in self.graph.outputs]

    def rewrite(self, node):
        return node

    def spoil(self, node, operands, result):
        return result


class IgnoresActivation(Sound):
    def rewrite(self, node):
        return replace(node, options={**node.options, "activation": "NONE"}) if node.op == "MUL" else node


class TwoFaultsInMul(IgnoresActivation):
    def spoil(self, node, operands, result):
        if node.op == "MUL" and result.ndim > 4 and result.size:
            result.flat[-1] += 1000
        return result


class WrongOnlyWhenFused(Sound):
    def spoil(self, node, operands, result):
        producers = [other.op for other in self.graph.nodes if node.inputs[0] in other.outputs]
        return result + 1 if node.op == "ADD" and producers == ["MUL"] else result


class WrongOnlyInBranches(Sound):
    def spoil(self, node, operands, result):
        return result + 1 if node.op == "IF" else result


class Segfaults(Sound):
    def spoil(self, node, operands, result):
        if node.op == "NEG":
            os.kill(os.getpid(), signal.SIGSEGV)
        return result


class Hangs(Sound):
    def spoil(self, node, operands, result):
        if node.op == "NEG":
            time.sleep(600)
        return result


class OnlyAdd(Sound):
    def rewrite(self, node):
        if node.op != "ADD":
            raise NotImplementedError(node.op)
        return node


class RefusesAll(Sound):
    def run(self, model, inputs):
        raise NotImplementedError("not yet")


class RsqrtOfZero(Sound):
    def spoil(self, node, operands, result):
        return (
            np.where(operands[0] == 0, np.nan, result).astype(result.dtype) if node.op == "RSQRT" else result
        )


class RsqrtAlsoImprecise(RsqrtOfZero):
    def spoil(self, node, operands, result):
        return super().spoil(node, operands, result) * result.dtype.type(1.001 if node.op == "RSQRT" else 1)


class RsqrtAndMul(RsqrtOfZero, IgnoresActivation):
    pass


class Truncates(Sound):
    """Requantizes towards minus infinity, a classic NPU fault."""

    def spoil(self, node, operands, result):
        if node.op != "MUL" or node.outputs[0].quant is None:
            return result
        x, y = (tensor.quant.dequantize(array) for tensor, array in zip(node.inputs, operands, strict=True))
        scale, zero_point = node.outputs[0].quant.parameters(result.shape)
        limits = np.iinfo(result.dtype)
        floor = np.clip(np.floor(x * y / scale) + zero_point, limits.min, limits.max).astype(result.dtype)
        return floor if node.options["activation"] == "NONE" else result


class WrongMiddleLayer(Sound):
    def spoil(self, node, operands, result):
        return result * np.float32(1.001) if node.op == "CONV_2D" and result.shape[-1] == 32 else result


class BrokenOnnx:
    """Wrong on every model."""

    name = "broken-onnx"
    format = "onnx"

    def run(self, model, inputs):
        return [np.full_like(inputs[0], 123)]


class CorruptsItsHeap(Sound):
    """A wrong NEG leaves the process so that the next ABS kills it."""

    corrupt = False

    def spoil(self, node, operands, result):
        if node.op == "ABS" and self.corrupt:
            os.kill(os.getpid(), signal.SIGSEGV)
        self.corrupt = self.corrupt or node.op == "NEG"
        return result + 1 if node.op == "NEG" else result


class KeepsFirstResult(Sound):
    """Takes its first call's results for constants."""

    def load(self, model):
        results = []

        def run(inputs, signature=None):
            if signature is not None:
                raise NotImplementedError("signatures")
            results[:] = results or self.run(model, inputs)
            return results

        return SimpleNamespace(run=run)
