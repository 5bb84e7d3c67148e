"""What is written is read back the same, by us, by the published bindings and by a runtime."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as tflite

from circlecheck.backends import Call
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import InputError, NotExportable
from circlecheck.oracle.formats import detect_format, is_sparse, load_model, read_model, write_model
from circlecheck.oracle.formats.tflite.option_tables import option_names
from circlecheck.oracle.formats.tflite.schema import schema_of
from circlecheck.oracle.ir import DType, Graph, Node, Quantization, Tensor
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.passes import lower_to_circle, validate
from suites.formats.samples import (
    REAL_FILES,
    SAMPLES,
    dense_layer,
    doubling,
    repacked,
    sparse,
    summary,
    unpacked,
)
from suites.passes.support import accepts, counting_loop, random_cases, run_on, start

FORMATS = pytest.mark.parametrize("format", ["tflite", "circle"])


@pytest.fixture(scope="module")
def litert():
    with start("litert") as worker:
        yield worker


@FORMATS
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_sample_survives_our_reader_and_the_bindings(sample, format):
    model = SAMPLES[sample]()
    data = write_model(model, format)
    assert detect_format(data) == format
    assert summary(read_model(data)) == summary(model)
    assert write_model(read_model(repacked(unpacked(data), format)), format) == data


@FORMATS
def test_random_graphs_survive(format):
    written = 0
    for case in random_cases("round trip", 200):
        try:
            data = write_model(case.model, format)
        except NotExportable:
            continue
        model = read_model(data)
        validate(model)
        assert summary(model)[1:] == summary(lower_to_circle(case.model))[1:]
        pairs = zip(model.graph.all_nodes(), lower_to_circle(case.graph).all_nodes(), strict=True)
        assert all(repr(read) == repr(original) for read, original in pairs), case
        written += 1
    assert written > 170


@FORMATS
def test_every_record_matches_its_options_table(format):
    schema = schema_of(format)
    for op in OPS.values():
        if op.name in schema.op_codes and op.name != "CUSTOM":
            named = option_names(schema, op.table, op).values() if op.table else ()
            assert set(named) == set(op.options), op.name


@pytest.mark.parametrize("path", REAL_FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_real_file_validates_and_computes_the_same_after_a_trip_through_circle(path, litert):
    model = load_model(path)
    validate(model)
    again = read_model(write_model(model, "circle"))
    assert summary(again) == summary(model)
    if path.suffix == ".circle":
        return
    rng = np.random.default_rng(0)
    calls = [
        Call(
            [
                np.asarray(rng.random(t.shape_hint or t.shape or ()) * 3).astype(t.dtype.numpy)
                for t in model.entry(key).inputs
            ],
            key,
        )
        for key in [signature.key for signature in model.signatures] or [None]
    ]
    before, after = (litert.run(data, calls) for data in (path.read_bytes(), write_model(again, "tflite")))
    if before.status == "ok" and path.parent.name == "models":
        np.testing.assert_equal(after.outputs, before.outputs)
    # A fault case may read memory that nothing wrote, so its values need not repeat.
    assert after.status == before.status or before.status == "unsupported"


@pytest.mark.parametrize("sample", ["blockwise", "per-channel", "sparse", "block-sparse", "loop"])
def test_a_runtime_reads_the_stored_form_as_we_mean_it(sample, litert):
    graph = SAMPLES[sample]()
    rng = np.random.default_rng(0)
    inputs = [rng.integers(-3, 4, tensor.shape).astype(tensor.dtype.numpy) for tensor in graph.inputs]
    assert accepts(graph, inputs, run_on(litert, graph, inputs))


def test_the_fields_hold_what_the_schema_says():
    model = unpacked(write_model(doubling(), "tflite"))
    (code,), (graph,) = model.operatorCodes, model.subgraphs
    assert (model.version, code.builtinCode, code.deprecatedBuiltinCode) == (3, 18, 18)
    assert graph.operators[0].builtinOptions.fusedActivationFunction == tflite.ActivationFunctionType.RELU6
    assert model.buffers[0].data is None
    assert model.buffers[graph.tensors[1].buffer].data.view(np.float32).tolist() == [2, 2, 2]


def test_buffers_are_aligned_and_read_without_a_copy():
    data = write_model(counting_loop(), "circle")
    start_address = np.frombuffer(data, np.uint8).ctypes.data
    constants = [t.data for graph in read_model(data).graphs() for t in graph.tensors() if t.data is not None]
    offsets = [array.ctypes.data - start_address for array in constants]
    assert offsets and all(0 < offset < len(data) and offset % 16 == 0 for offset in offsets)
    assert not any(array.flags.writeable for array in constants)


def test_a_constant_shared_by_nodes_and_subgraphs_is_stored_once():
    g, b = GraphBuilder(), GraphBuilder("body")
    shared = g.constant(np.arange(5, dtype=np.float32))
    body = b.build(b.add(b.input("x", "float32", [5]), shared))
    data = write_model(
        g.build(*g.stablehlo_composite(g.mul(shared, shared), decomposition_subgraph=body)), "tflite"
    )
    assert data.count(shared.data.tobytes()) == 1
    first, second = read_model(data).graph.nodes[0].inputs
    assert first is second


@pytest.mark.parametrize(
    ("dtype", "values", "stored"),
    [
        ("int4", [1, -2, 7], b"\xe1\x07"),
        ("uint4", [15, 1], b"\x1f"),
        ("int2", [1, -1, -2, 0, 1], b"\x2d\x01"),
    ],
)
def test_narrow_integers_are_packed_low_bits_first(dtype, values, stored):
    data = write_model(Graph([], [GraphBuilder().constant(values, dtype)], []), "tflite")
    assert unpacked(data).buffers[1].data.tobytes() == stored
    assert read_model(data).graph.outputs[0].data.tolist() == values


@pytest.mark.parametrize(("block", "shape"), [(None, (7,)), ((1, 4), (4, 8)), ((2, 1, 2), (4, 3, 6))])
def test_a_sparse_constant_stays_sparse(block, shape):
    graph = sparse(block, shape)
    data = write_model(graph, "tflite")
    original, constant = (each.nodes[0].inputs[0] for each in (graph, read_model(data).graph))
    assert is_sparse(constant) and np.array_equal(constant.data, original.data)
    assert unpacked(data).buffers[1].data.size < original.data.nbytes


def test_a_buffer_may_lie_after_the_flatbuffer():
    model = unpacked(write_model(doubling(), "tflite"))
    model.buffers[1].data, model.buffers[1].offset, model.buffers[1].size = None, 1024, 12
    data = repacked(model).ljust(1024, b"\0") + np.array([4, 5, 6], np.float32).tobytes()
    assert read_model(data).graph.nodes[0].inputs[1].data.tolist() == [4, 5, 6]
    with pytest.raises(InputError, match="outside the file"):
        read_model(data[:-1])


def test_an_old_file_has_one_code_byte_no_ranks_and_no_options():
    model = unpacked(write_model(doubling(), "circle"))
    (graph,) = model.subgraphs
    model.operatorCodes[0].builtinCode = 0
    graph.operators[0].builtinOptions, graph.operators[0].builtinOptionsType = None, 0
    graph.tensors[2].shape, graph.tensors[2].hasRank = [], False
    (node,) = read_model(repacked(model, "circle")).graph.nodes
    assert (node.op, node.options, node.outputs[0].shape) == ("MUL", {"activation": "NONE"}, (3,))
    model.operatorCodes[0].deprecatedBuiltinCode = -2
    assert read_model(repacked(model, "circle")).graph.nodes[0].op == "INSTANCE_NORM"


def test_what_no_record_names_is_written_back():
    model = unpacked(write_model(doubling(), "tflite"))
    (graph,) = model.subgraphs
    model.operatorCodes[0].builtinCode, model.operatorCodes[0].version = 999, 7
    graph.operators[0].customOptions = [1, 2]
    graph.tensors[0].quantization = tflite.QuantizationParametersT(min=[-1.0], max=[3.0])
    read = read_model(repacked(model))
    assert read.graph.inputs[0].quant is None
    after = unpacked(write_model(read, "circle"))
    (code,), (operator,) = after.operatorCodes, after.subgraphs[0].operators
    assert (code.builtinCode, code.deprecatedBuiltinCode, code.version) == (999, 127, 7)
    assert (operator.builtinOptions.fusedActivationFunction, operator.customOptions.tolist()) == (3, [1, 2])
    assert after.subgraphs[0].tensors[0].quantization.max.tolist() == [3]


def lone(op, dtype):
    x, y = Tensor("x", dtype, (2,)), Tensor("y", dtype, (2,))
    return Graph([x], [y], [Node(op, [x], [y])])


@pytest.mark.parametrize(
    ("make", "format", "cause"),
    [
        (lambda: lone("RMS_NORM", DType.FLOAT32), "tflite", "RMS_NORM node 'y'"),
        (lambda: lone("RELU", DType.DYNAMIC), "circle", "dynamic"),
        (lambda: lone("RELU", DType.INT2), "circle", "int2"),
        (lambda: dense_layer("int4", Quantization(1), np.array([[8]])), "tflite", "outside -8 to 7"),
        (lambda: dense_layer("int4", Quantization([[0.1]], 0, 1, 2), np.ones((1, 2))), "tflite", "float16"),
    ],
)
def test_what_has_no_faithful_form_is_refused(make, format, cause):
    with pytest.raises(NotExportable, match=cause):
        write_model(make(), format)


@pytest.mark.parametrize(
    ("op", "dtype", "version"),
    [
        ("ADD", "float32", 1),
        ("ADD", "int8", 2),
        ("ADD", "int64", 4),
        ("MUL", "complex64", 6),
    ],
)
def test_an_operator_has_the_version_that_its_types_require(op, dtype, version):
    g = GraphBuilder()
    quant = Quantization(0.5) if dtype == "int8" else None
    x = g.input("x", dtype, (2,), quant)
    data = write_model(g.build(g.op(op, x, x, quant=quant)), "tflite")
    assert tflite.Model.GetRootAs(data).OperatorCodes(0).Version() == version
