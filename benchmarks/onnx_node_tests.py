"""Holds the expected values of ONNX's own node tests against the oracle's intervals.

    python -m benchmarks.onnx_node_tests [--ops Conv,Add] [--all]

A test *holds* if every expected element lies inside a determined interval. The others are printed with the
cause, and with the reason that ``onnx_node_exceptions.toml`` gives. ONNX builds its tests in about 11 seconds,
so they are kept in ``.cache/``.
"""

import argparse
import fnmatch
import functools
import os
import pickle
import tomllib
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from circlecheck.files.models import case_of, outputs_of
from circlecheck.judging.outputs import check_output
from circlecheck.oracle.cases.expectation import DEFAULT_SETTINGS, expect
from circlecheck.oracle.errors import CheckFailure, InputError
from circlecheck.oracle.formats import read_model
from circlecheck.oracle.passes import validate

CACHE = Path(__file__).resolve().parents[1] / ".cache" / f"onnx-{onnx.__version__}-node-tests.pickle"
EXCEPTIONS = Path(__file__).with_name("onnx_node_exceptions.toml")

#: Standard operators that the figure leaves out: they are random, or for text, images, training or containers.
OUT_OF_SCOPE = frozenset(
    """Bernoulli Multinomial RandomNormal RandomUniform RandomUniformLike ImageDecoder RegexFullMatch
    StringConcat StringNormalizer StringSplit TfIdfVectorizer NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss
    Optional OptionalGetElement OptionalHasElement SequenceAt SequenceConstruct SequenceErase SequenceLength
    SequenceMap SplitToSequence""".split()  # noqa: SIM905
)


class NodeTest(NamedTuple):
    name: str
    model: bytes
    #: Those of subgraphs too. Any outside the standard domain has its domain in front.
    ops: frozenset[str]
    inputs: list[np.ndarray]
    outputs: list[np.ndarray]

    @property
    def in_scope(self):
        """Whether it has only standard operators for inference, and only NumPy's own numeric types."""
        is_plain = all(array.dtype.type.__module__ == "numpy" for array in self.inputs + self.outputs)
        return is_plain and not any(op in OUT_OF_SCOPE or "." in op for op in self.ops)


@functools.cache
def node_tests():
    """The node tests whose inputs and outputs are all tensors of numbers."""
    if not CACHE.exists():
        CACHE.parent.mkdir(exist_ok=True)
        partial = CACHE.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(list(_collect())))
        partial.replace(CACHE)
    return [NodeTest(*fields) for fields in pickle.loads(CACHE.read_bytes())]


def _collect():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    for case in cases:
        graph = case.model.graph
        if not all(each.type.HasField("tensor_type") for each in (*graph.input, *graph.output)):
            continue
        inputs, outputs = ([_array(each) for each in side] for side in case.data_sets[0])
        if not any(array.dtype.kind in "OSU" for array in inputs + outputs):
            yield case.name, case.model.SerializeToString(), frozenset(_ops(graph)), inputs, outputs


def _array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def _ops(graph):
    for node in graph.node:
        yield f"{node.domain}.{node.op_type}".lstrip(".")
        for attribute in node.attribute:
            yield from _ops(attribute.g)


def _held(arrays):
    """Integers under 8 bits take a byte each here."""
    bytes_for = {"int2": np.int8, "int4": np.int8, "uint2": np.uint8, "uint4": np.uint8}
    return [array.astype(bytes_for.get(array.dtype.name, array.dtype)) for array in arrays]


def shortfall(test):
    """Why a test does not hold, as ``kind: detail``; ``None`` if it does."""
    try:
        model = read_model(test.model)
        validate(model)
        case = case_of(model, _held(test.inputs), None)
        expected = outputs_of(case, _held(test.outputs))
    except (InputError, CheckFailure) as error:
        return f"refused: {error}"
    expectation = expect(case)
    (values,) = expectation.values
    with np.errstate(all="ignore"):
        checks = [
            check_output(tensor, values.get(tensor), array, DEFAULT_SETTINGS)
            for tensor, array in zip(model.graph.outputs, expected, strict=True)
        ]
    for check in checks:
        if check.problem:
            return f"outside: {check.describe()}"
    for check in checks:
        if check.undetermined or check.interval is None:
            causes = [f"unevaluated: {node.op}: {why}" for node, why in expectation.unevaluated.items()]
            return causes[0] if causes else f"undetermined: {check.describe()}"
    return None


@functools.cache
def exceptions():
    """The listed exceptions. Each has the ``kind`` of shortfall, a ``reason`` and patterns for its ``tests``."""
    return tomllib.loads(EXCEPTIONS.read_text())["exception"]


def listed_reason(name, cause):
    """The reason that is listed for a test's shortfall; ``None`` if there is none."""
    for exception in exceptions():
        is_named = any(fnmatch.fnmatchcase(name, pattern) for pattern in exception["tests"])
        if is_named and cause.startswith(exception["kind"]):
            return exception["reason"]
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--ops", help="only tests with any of these operators; no function expansions")
    parser.add_argument("--all", action="store_true", help="also tests with other operators and types")
    args = parser.parse_args()
    tests = [test for test in node_tests() if args.all or test.in_scope]
    if args.ops:
        wanted = set(args.ops.split(","))
        tests = [test for test in tests if test.ops & wanted and "_expanded" not in test.name]
    if not tests:
        parser.error("no node test has these operators; spell them as ONNX does, or add --all")
    held = unlisted = 0
    for test in tests:
        cause = shortfall(test)
        if cause is None:
            held += 1
            continue
        reason = listed_reason(test.name, cause)
        unlisted += reason is None
        print(f"{test.name}: {cause}" + (f"\n    listed: {reason}" if reason else ""))
    print(
        f"onnx {onnx.__version__}: {held:,} of {len(tests):,} node tests hold ({held / len(tests):.1%}); "
        f"{unlisted:,} of the others have no listed reason"
    )


if __name__ == "__main__":
    main()
