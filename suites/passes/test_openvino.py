"""TensorIterator, GRUCell and float32 to float16 against OpenVINO, which defines them."""

import importlib.util

import numpy as np
import pytest

from circlecheck.backends.runtimes.openvino import import_runtime
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.ops.ports import Concatenated, IterValue, Merged, Sliced
from circlecheck.oracle.passes import convert_precision
from suites.passes.support import accepts, dtypes_in

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("openvino"), reason="needs the openvino extra")
SIZE, COLUMNS, BATCH, STEPS = 5, 3, 2, 6


@pytest.fixture(scope="module")
def ov():
    return import_runtime("openvino")


def to_openvino(ov, graph):
    """The same graph from OpenVINO's own nodes."""
    ops = importlib.import_module("openvino.opset13")
    parameters = [ops.parameter(list(tensor.shape), tensor.dtype.numpy.type) for tensor in graph.inputs]
    values = {tensor: parameter.output(0) for tensor, parameter in zip(graph.inputs, parameters, strict=True)}
    values |= {t: ops.constant(t.data).output(0) for t in graph.tensors() if t.data is not None}
    for node in graph.nodes:
        operands, options = [values[tensor] for tensor in node.inputs], node.options
        if node.op == "TENSOR_ITERATOR":
            results = iterator(ov, operands, **options)
        elif node.op == "GRU_CELL":
            results = ops.gru_cell(*operands, **options).outputs()
        elif node.op == "RESHAPE":
            results = ops.reshape(*operands, False).outputs()
        else:
            results = {"ADD": ops.add, "SUB": ops.subtract}[node.op](*operands).outputs()
        values.update(zip(node.outputs, results, strict=True))
    return ov.Model([ops.result(values[tensor]) for tensor in graph.outputs], parameters)


def iterator(ov, operands, body, input_ports, output_ports):
    node, model = ov.op.tensor_iterator(), to_openvino(ov, body)
    node.set_body(model)
    results = [result.output(0) for result in model.get_results()]
    for port, parameter, value in zip(input_ports, model.get_parameters(), operands, strict=True):
        if isinstance(port, Sliced):
            node.set_sliced_input(
                parameter, value, port.start, port.stride, port.part_size, port.end, port.axis
            )
        else:
            node.set_merged_input(parameter, value, results[port.result])
    return [
        node.get_iter_value(results[p.result], p.iteration)
        if isinstance(p, IterValue)
        else node.get_concatenated_slices(results[p.result], p.start, p.stride, p.part_size, p.end, p.axis)
        for p in output_ports
    ]


def agrees(ov, graph):
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=tensor.shape).astype(np.float32) for tensor in graph.inputs]
    compiled = ov.Core().compile_model(to_openvino(ov, graph), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return accepts(graph, inputs, list(compiled(inputs).to_tuple()))


def cell(g, x, h, **options):
    rng = np.random.default_rng(1)
    shapes = (3 * SIZE, COLUMNS), (3 * SIZE, SIZE), (3 + options.get("linear_before_reset", 0)) * SIZE
    weights = [rng.normal(0, 0.5, shape).astype(np.float32) for shape in shapes]
    return g.gru_cell(x, h, *weights, hidden_size=SIZE, **options)


@pytest.mark.parametrize("clip", [0.0, 0.4])
@pytest.mark.parametrize("linear_before_reset", [False, True])
def test_gru_cell(ov, linear_before_reset, clip):
    g = GraphBuilder()
    x, h = g.input("x", "float32", [BATCH, COLUMNS]), g.input("h", "float32", [BATCH, SIZE])
    assert agrees(ov, g.build(cell(g, x, h, linear_before_reset=linear_before_reset, clip=clip)))


def iterating(body, sliced, backward_output=False):
    g = GraphBuilder()
    shape = list(body.inputs[0].shape)
    shape[sliced.axis] = STEPS
    part = sliced.part_size
    numbers = (-1, -part, part, 0) if backward_output else (0, part, part, -1)
    results = g.tensor_iterator(
        g.input("x", "float32", shape),
        g.input("h", "float32", body.inputs[1].shape),
        body=body,
        input_ports=(sliced, Merged(0)),
        output_ports=(IterValue(0), Concatenated(len(body.outputs) - 1, sliced.axis, *numbers)),
    )
    return g.build(*results)


@pytest.mark.parametrize("backward_output", [False, True])
@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(("axis", "part"), [(0, 1), (1, 2)])
def test_whole_axis_slicing(ov, axis, part, backward, backward_output):
    b = GraphBuilder("body")
    shape = [part if each == axis else 3 for each in range(2)]
    body = b.build(b.sub(b.input("x", "float32", shape), b.input("h", "float32", shape)))
    assert agrees(ov, iterating(body, Sliced.whole(axis, part, backward=backward), backward_output))


def test_a_cell_in_an_iterator(ov):
    b = GraphBuilder("body")
    x, h = b.input("x", "float32", [1, BATCH, COLUMNS]), b.input("h", "float32", [BATCH, SIZE])
    state = cell(b, b.reshape(x, [BATCH, COLUMNS]), h)
    assert agrees(ov, iterating(b.build(state, b.reshape(state, [1, BATCH, SIZE])), Sliced(0)))


def test_float32_to_float16_gives_the_same_constants_and_types(ov):
    rng = np.random.default_rng(2)
    edges = [1e6, 65520, 65519, np.inf, -1e6, -np.inf, 1e-9, 1 + 2**-11, 1 + 3 * 2**-11, 3e-6]
    values = np.array([[*edges, *rng.normal(size=200) * 10.0 ** rng.integers(-7, 6, 200)]], np.float32)
    b = GraphBuilder("body")
    x, h = (b.input(name, "float32", values.shape) for name in "xh")
    graph = iterating(b.build(b.add(b.add(x, values), h)), Sliced(0))
    ours, theirs = convert_precision(graph, {"float32": "float16"}), to_openvino(ov, graph)
    passes = importlib.import_module("openvino.passes")
    manager = passes.Manager()
    manager.register_pass(passes.ConvertFP32ToFP16())
    manager.run_passes(theirs)
    (body,) = [node.get_function() for node in theirs.get_ops() if node.get_type_name() == "TensorIterator"]
    nodes = [*theirs.get_ops(), *body.get_ops()]
    assert {output.element_type.to_dtype().name for n in nodes for output in n.outputs()} == dtypes_in(ours)
    (constant,) = [node.get_data() for node in nodes if node.get_type_name() == "Constant"]
    np.testing.assert_array_equal(ours.walk()[1].nodes[0].inputs[1].data, constant)
