"""Small ONNX models in ONNX's own text form, and the means to run and judge them."""

import numpy as np
import onnx
import onnx.parser

from circlecheck.backends.runtimes.onnxruntime import OnnxRuntime
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.formats import read_model
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.passes import validate


def parsed(text, opset=17, imports=""):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}{imports}]>\n{text}')


def opened(proto):
    model = read_model(proto.SerializeToString())
    validate(model)
    return model


def intervals(model, *inputs):
    """The oracle's interval for each output."""
    (values,) = expect(Case.of(model, inputs)).values
    return [values[tensor] for tensor in model.graph.outputs]


def is_accepted(model, inputs, outputs):
    checks = zip(model.graph.outputs, intervals(model, *inputs), outputs, strict=True)
    with np.errstate(all="ignore"):
        return all(
            x.shape == actual.shape and acceptance.accepted(x, actual, tensor.dtype).all()
            for tensor, x, actual in checks
        )


def run_unoptimised(data, *inputs):
    return OnnxRuntime("onnxruntime-noopt").run(data, list(inputs))


def ramp(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def _numbers(count, limit=4):
    return ", ".join(map(str, np.random.default_rng(count).integers(-limit, limit + 1, count)))


#: Each of the operators that `faulty.py` spoils, with a LeakyRelu between them.
EVERY_OPERATOR = f"""
every (float[N, 2, 5, 4] image, float[3, 1, 1] offset, bool flag) => (float[N, 4] scores)
<
    float[3, 2, 3, 2] filters = {{{_numbers(36)}}},
    int8[48, 4] weights = {{{_numbers(192, 100)}}},
    float in_scale = {{0.25}}, uint8 in_zero = {{120}},
    float weight_scale = {{0.01}}, int8 weight_zero = {{0}},
    float out_scale = {{1.5}}, uint8 out_zero = {{131}}
>
{{
    convolved = Conv <pads = [1, 0, 0, 1]> (image, filters)
    shifted = Add (convolved, offset)
    bent = LeakyRelu <alpha = 0.5> (shifted)
    rows = Constant <value = int64[2] {{0, -1}}> ()
    flat = Reshape (bent, rows)
    chosen = If (flag) <
        then_branch = doubling () => (float[N, 48] twice) {{ twice = Add (flat, flat) }},
        else_branch = keeping () => (float[N, 48] once) {{ once = Identity (flat) }}
    >
    stored = QuantizeLinear (chosen, in_scale, in_zero)
    real = DequantizeLinear (stored, in_scale, in_zero)
    real_weights = DequantizeLinear (weights, weight_scale, weight_zero)
    product = MatMul (real, real_weights)
    result = QuantizeLinear (product, out_scale, out_zero)
    scores = DequantizeLinear (result, out_scale, out_zero)
}}
"""


def inputs_of_every_operator(batch=2):
    rng = np.random.default_rng(0)
    image, offset = (rng.normal(size=shape).astype(np.float32) for shape in ((batch, 2, 5, 4), (3, 1, 1)))
    return [image, offset, np.array(True)]
