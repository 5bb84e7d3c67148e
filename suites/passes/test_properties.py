"""The passes over random graphs with subgraphs."""

import collections
import functools
import random
from dataclasses import replace

import numpy as np
import pytest

from circlecheck.backends import BackendSpec
from circlecheck.judging.verdicts import FAILURES
from circlecheck.ledger import Ledger
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import DType, Graph, shapes
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.passes import (
    convert_precision,
    infer_types,
    leftovers,
    lower_to_circle,
    precision,
    specialize_function,
    validate,
)
from circlecheck.pipeline.pipeline import Pipeline
from circlecheck.targets.live import LiveTarget
from suites.passes.support import NESTING_OPS, accepts, intervals, random_cases

COUNT = 200
NARROWING = {"int64": "int32", "float16": "float32", "float64": "float32"}
WIDENING = {"float16": "float32", "int8": "int32", "uint8": "int32", "int16": "int32", "uint32": "int64"}
CONVERSIONS = [
    NARROWING,
    WIDENING,
    {"float32": "float16", "bool": "uint8"},
    {"float32": "float64", "int32": "int64"},
]
COMMON_OPS = (
    *NESTING_OPS,
    "GRU_CELL",
    "ADD",
    "SUB",
    "MUL",
    "MAXIMUM",
    "LESS",
    "TANH",
    "GATHER",
    "RESHAPE",
    "CONCATENATION",
    "SHAPE",
    "ARG_MAX",
)
#: The only operators that may hold on to an int64, a float16 or a float64.
STUBBORN = {
    "BITCAST",
    "LSH_PROJECTION",
    "REAL",
    "IMAG",
    "COMPLEX_ABS",
    "HASHTABLE_FIND",
    "HASHTABLE_IMPORT",
    "HASHTABLE_SIZE",
}


@functools.cache
def cases():
    return list(random_cases("passes", COUNT))


def fed(graph, arrays):
    pairs = zip(graph.inputs, arrays, strict=True)
    with np.errstate(all="ignore"):
        return [array.astype(tensor.dtype.numpy) for tensor, array in pairs]


def check_nothing_is_left(graph):
    result = convert_precision(graph, NARROWING)
    left = []
    for each in result.walk():
        held = {t for node in each.nodes if node.op in STUBBORN for t in (*node.inputs, *node.outputs)}
        found = [tensor for tensor in each.tensors() if tensor.dtype.label in NARROWING]
        assert all(tensor in held or tensor.quant for tensor in found), result
        left += found
    assert [each.tensor for each in leftovers(result, list(map(DType.of, NARROWING)))] == left


def has_source_type_in_a_body(graph):
    return any(tensor.dtype.label in NARROWING for body in graph.walk()[1:] for tensor in body.tensors())


def test_no_source_type_is_left_at_any_depth():
    for case in cases():
        check_nothing_is_left(case.graph)
    covered = {
        node.op for case in cases() if has_source_type_in_a_body(case.graph) for node in case.graph.nodes
    }
    assert covered >= set(NESTING_OPS)


def test_that_property_fails_without_recursion(monkeypatch):
    monkeypatch.setattr(precision._Converter, "subgraph", lambda self, node, option, graph: graph)
    graphs = [case.graph for case in cases() if has_source_type_in_a_body(case.graph)]
    assert len(graphs) > 20
    for graph in graphs:
        with pytest.raises((AssertionError, CheckFailure)):
            check_nothing_is_left(graph)


@pytest.mark.parametrize("keep", [False, True], ids=["interface-converted", "interface-kept"])
@pytest.mark.parametrize("pairs", CONVERSIONS, ids=lambda pairs: "+".join(pairs))
def test_the_result_validates_and_a_second_run_changes_nothing(pairs, keep):
    for case in cases():
        before = repr(case.graph)
        once = convert_precision(case.graph, pairs, keep_interface=keep)
        validate(once)
        assert repr(convert_precision(once, pairs, keep_interface=keep)) == repr(once), before
        assert repr(case.graph) == before
        for old, new in zip(case.graph.inputs + case.graph.outputs, once.inputs + once.outputs, strict=True):
            label = old.dtype.label if keep or old.quant else pairs.get(old.dtype.label, old.dtype.label)
            assert (new.name, new.dtype.label, new.shape) == (old.name, label, old.shape)


@pytest.mark.parametrize("pairs", [WIDENING, CONVERSIONS[3]], ids=lambda pairs: "+".join(pairs))
def test_widening_keeps_every_value_within_the_original_interval(pairs):
    for case in cases():
        wide = convert_precision(case.graph, pairs, keep_interface=True)
        results = zip(wide.outputs, intervals(wide, case.inputs), strict=True)
        outputs = [acceptance.stored_value(interval, tensor.dtype) for tensor, interval in results]
        assert accepts(case.graph, case.inputs, outputs), f"{case}\n{wide}"


@pytest.mark.parametrize("backend", ["onnxruntime", "litert"])
def test_a_converted_model_passes_on_the_runtimes(backend):
    verdicts, ledger = collections.Counter(), Ledger.load()
    with LiveTarget(BackendSpec(backend)) as runner:
        pipeline = Pipeline(runner, ledger)
        for case in random_cases("runtimes", 200, COMMON_OPS, size=3, dtypes=tuple(NARROWING)):
            converted = convert_precision(case.graph, NARROWING)
            result = runner.check(Case.of(converted, fed(converted, case.inputs)))
            if result.failed and runner.info.format != "onnx":
                # The ledger's conditions describe what the runtime gets, and it never gets an iterator.
                lowered = runner.check(Case.of(lower_to_circle(converted), result.case.inputs))
                result = lowered if lowered.failed else result
            verdict = pipeline.finish(result).verdict
            assert verdict not in FAILURES, f"{result.message}\n{case}\n{converted}"
            verdicts[verdict] += 1
    assert verdicts["pass"] > 0.8 * verdicts.total(), verdicts


def blanked(graph, rng, dtypes=False):
    """The graph with some of what its inputs declare forgotten, and everything else inferred from that."""

    def blank(tensor):
        shape = (
            None if rng.random() < 0.15 else tuple(None if rng.random() < 0.4 else d for d in tensor.shape)
        )
        is_dynamic = dtypes and not tensor.quant and rng.random() < 0.4
        return replace(tensor, shape=shape, dtype=DType.DYNAMIC if is_dynamic else tensor.dtype)

    return infer_types(graph, list(map(blank, graph.inputs)))


def test_partial_inputs_infer_what_the_true_shapes_refine():
    rng = random.Random(0)
    for case in cases():
        loose = blanked(case.graph, rng, dtypes=True)
        validate(loose)
        actual = intervals(case.graph, case.inputs)
        for tensor, true, values in zip(loose.outputs, case.graph.outputs, actual, strict=True):
            assert shapes.refines(values.shape, tensor.shape), f"{case}\n{loose}"
            assert tensor.dtype in (true.dtype, DType.DYNAMIC)


def forgetful(graph):
    """Erase every type that a rule can restore, in subgraphs too."""
    for each in graph.walk():
        for tensor in each.inputs if each is not graph else ():
            tensor.dtype, tensor.shape = DType.DYNAMIC, None
        for node in each.nodes:
            follows_the_file = node.op in ("READ_VARIABLE", "CUSTOM") or node.op.startswith("STABLEHLO")
            for tensor in () if follows_the_file else node.outputs:
                tensor.shape = None
                if OPS[node.op].bind or node.op in ("ADD", "SUB", "MUL", "LESS"):
                    tensor.dtype = DType.DYNAMIC
    return graph


def test_inference_needs_only_the_inputs():
    for case in cases():
        expected = repr(infer_types(case.graph))
        assert repr(infer_types(forgetful(infer_types(case.graph)))) == expected
        for inferred, true in zip(infer_types(case.graph).outputs, case.graph.outputs, strict=True):
            assert inferred.dtype is true.dtype and shapes.refines(inferred.shape, true.shape), case


def test_a_specialized_graph_computes_what_the_original_does():
    rng = random.Random(1)
    for case in cases():
        graph: Graph = case.graph
        values = [array if rng.random() < 0.4 else None for array in case.inputs]
        dtypes, sizes = [t.dtype for t in graph.inputs], [t.shape for t in graph.inputs]
        pinned = specialize_function(blanked(graph, rng), dtypes, sizes, values)
        inputs = [
            x if value is None else np.zeros_like(x) for x, value in zip(case.inputs, values, strict=True)
        ]
        for tensor, new, old in zip(
            pinned.outputs, intervals(pinned, inputs), intervals(graph, case.inputs), strict=True
        ):
            np.testing.assert_array_equal(new.value, old.value)
            assert shapes.refines(new.shape, tensor.shape)
