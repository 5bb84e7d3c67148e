"""Makes ONNX models of any size: a decoder with random weights in a file beside it, and a long chain."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TOKENS, _HEAD = 16, 64


class _Graph:
    def __init__(self, data_file=None):
        self.nodes, self.constants, self._data_file = [], [], data_file
        self._random = np.random.default_rng(0)

    def op(self, op_type, *operands, **attributes):
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        self.nodes.append(helper.make_node(op_type, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, rows, columns):
        """Written out at once, so that only one matrix is ever in memory."""
        array = self._random.standard_normal((rows, columns), np.float32) / np.float32(rows**0.5)
        proto = TensorProto(name=f"w{len(self.constants)}", data_type=TensorProto.FLOAT, dims=array.shape)
        proto.data_location = TensorProto.EXTERNAL
        place = {"location": self._data_file.name.rpartition("/")[2], "offset": self._data_file.tell()}
        for key, value in {**place, "length": array.nbytes}.items():
            proto.external_data.add(key=key, value=str(value))
        array.tofile(self._data_file)
        self.constants.append(proto)
        return proto.name

    def save(self, path, given, result, shape):
        output = helper.make_tensor_value_info(result, TensorProto.FLOAT, shape)
        graph = helper.make_graph(self.nodes, path.stem, [given], [output], self.constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), path)


def _attention(g, x, width):
    def heads(order):
        rows = g.op("Reshape", g.op("MatMul", x, g.weights(width, width)), [1, TOKENS, -1, _HEAD])
        return g.op("Transpose", rows, perm=order)

    scores = g.op("Mul", g.op("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), np.float32(_HEAD**-0.5))
    causal = np.triu(np.full((TOKENS, TOKENS), -1e4, np.float32), 1)
    mixed = g.op("MatMul", g.op("Softmax", g.op("Add", scores, causal)), heads([0, 2, 1, 3]))
    joined = g.op("Reshape", g.op("Transpose", mixed, perm=[0, 2, 1, 3]), [1, TOKENS, width])
    return g.op("MatMul", joined, g.weights(width, width))


def _feed_forward(g, x, width):
    gate, up = (g.op("MatMul", x, g.weights(width, 3 * width)) for _ in range(2))
    return g.op(
        "MatMul", g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), up), g.weights(3 * width, width)
    )


def decoder(path, *, width, layers, vocabulary):
    with path.with_suffix(".data").open("wb") as data_file:
        g, ones = _Graph(data_file), np.ones(width, np.float32)
        x = g.op("Gather", g.weights(vocabulary, width), "tokens")
        for _ in range(layers):
            for block in _attention, _feed_forward:
                x = g.op("Add", x, block(g, g.op("LayerNormalization", x, ones), width))
        logits = g.op("MatMul", g.op("LayerNormalization", x, ones), g.weights(width, vocabulary))
    tokens = helper.make_tensor_value_info("tokens", TensorProto.INT64, [1, TOKENS])
    g.save(path, tokens, logits, [1, TOKENS, vocabulary])


def chain(path, operators):
    g, x = _Graph(), "x"
    for index in range(operators):
        x = g.op("Add", x, np.float32(0.5)) if index % 2 else g.op("Tanh", x)
    g.save(path, helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 8]), x, [1, 8])
