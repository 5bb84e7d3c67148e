"""The second witness is XLA, whose operators StableHLO describes."""

import numpy as np
import pytest

from circlecheck.oracle.dialects.circle.stablehlo_regions import function_of
from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.interpreter import Interpreter
from suites.oracle.control_helpers import accepts, apply, generated, graph_of, run

REAL = ("float32", [])
#: XLA compiles each case.
COUNT = 6
WITNESSED = (
    "GATHER",
    "SCATTER",
    "PAD",
    "DOT_GENERAL",
    "CONVOLUTION",
    "REDUCE_WINDOW",
    "DYNAMIC_SLICE",
    "DYNAMIC_UPDATE_SLICE",
)


@pytest.fixture(scope="module")
def witnesses():
    tf = pytest.importorskip("tensorflow")
    from tensorflow.compiler.tf2xla.python import xla
    from tensorflow.compiler.xla import xla_data_pb2 as proto

    def numbers(kind, options):
        renamed = {name.replace("_batching_", "_batch_"): value for name, value in options.items()}
        return kind(**{name: renamed[name] for name in kind.DESCRIPTOR.fields_by_name if name in renamed})

    def scalar_function(node):
        functions = {"ADD": tf.add, "MUL": tf.multiply, "MINIMUM": tf.minimum, "MAXIMUM": tf.maximum}
        function = functions.get(function_of(node), lambda a, b: b)
        spec = tf.TensorSpec([], tf.float32)
        return tf.function(lambda a, b: function(a, b)).get_concrete_function(spec, spec)

    def pairs(padding):
        return np.reshape(padding, (-1, 2)).tolist()

    def convolution(node, o, x, y):
        flipped = [
            axis
            for axis, flip in zip(o["kernel_spatial_dimensions"], o["window_reversal"], strict=True)
            if flip
        ]
        return xla.conv(
            x,
            tf.reverse(y, tf.constant(flipped, tf.int32)),
            o["window_strides"],
            pairs(o["padding"]),
            o["lhs_dilation"],
            o["rhs_dilation"],
            numbers(proto.ConvolutionDimensionNumbers, o),
            o["feature_group_count"],
            use_v2=True,
            batch_group_count=o["batch_group_count"],
        )

    table = {
        "GATHER": lambda node, o, x, i: xla.gather(
            x, i, numbers(proto.GatherDimensionNumbers, o), tf.constant(o["slice_sizes"], i.dtype)
        ),
        "SCATTER": lambda node, o, x, i, u: xla.scatter(
            x, i, u, scalar_function(node), numbers(proto.ScatterDimensionNumbers, o)
        ),
        "PAD": lambda node, o, x, v: xla.pad(
            x, v, o["edge_padding_low"], o["edge_padding_high"], o["interior_padding"]
        ),
        "DOT_GENERAL": lambda node, o, x, y: xla.dot_general(
            x, y, numbers(proto.DotDimensionNumbers, o), use_v2=True
        ),
        "CONVOLUTION": convolution,
        "REDUCE_WINDOW": lambda node, o, x, init: xla.reduce_window(
            x,
            init,
            scalar_function(node),
            *[
                o[name]
                for name in ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
            ],
            pairs(o["padding"]),
        ),
        "DYNAMIC_SLICE": lambda node, o, x, *at: xla.dynamic_slice(
            x, tf.stack(at), tf.constant(o["slice_sizes"], at[0].dtype)
        ),
        "DYNAMIC_UPDATE_SLICE": lambda node, o, x, u, *at: xla.dynamic_update_slice(x, u, tf.stack(at)),
    }

    def witness(name, node, operands):
        compiled = tf.function(
            lambda *xs: table[name](node, node.options, *xs), jit_compile=True, autograph=False
        )
        return compiled(*map(tf.constant, operands)).numpy()

    return witness


@pytest.mark.parametrize(
    "name",
    WITNESSED,
)
def test_agrees_with_xla(witnesses, name):
    rejected = 0
    for node, operands, (result,) in generated(f"STABLEHLO_{name}", COUNT):
        witness = witnesses(name, node, operands)
        assert accepts(result, witness), node
        rejected += not accepts(result, witness * np.float32(0.9999))
    assert rejected > COUNT // 2


def test_maximum_passes_a_nan_on():
    y = apply("STABLEHLO_MAXIMUM", np.float32([1, np.nan, 2]), np.float32([np.nan, 1, 3]))
    assert accepts(y, np.float32([np.nan, np.nan, 3])) and not accepts(y, np.float32([1, np.nan, 3]))


def test_remainder_has_the_sign_of_the_dividend():
    for dtype in (np.int32, np.float32):
        y = apply("STABLEHLO_REMAINDER", dtype([17, -17, 17, -17]), dtype([3, 3, -3, -3]))
        assert y.is_point() and y.value.tolist() == [2, -2, 2, -2]


def test_booleans_add_as_or_and_multiply_as_and():
    x, y = np.array([True, True, False, False]), np.array([True, False, True, False])
    assert apply("STABLEHLO_ADD", x, y).value.tolist() == [True, True, True, False]
    assert apply("STABLEHLO_MULTIPLY", x, y).value.tolist() == [True, False, False, False]


def reduced(function, init):
    body = graph_of(function, REAL, REAL)
    return graph_of(
        lambda g, x: g.stablehlo_reduce(x, init, dimensions=[0], body_subgraph=body), ("float32", [3])
    )


def test_a_sum_is_determined_only_from_its_identity():
    assert accepts(run(reduced(lambda g, a, b: g.add(b, a), 0.0), [1, 2, 3])[0], np.float32(6))
    assert not run(reduced(lambda g, a, b: g.add(b, a), 0.0), [1, 2, 3])[0].unknown()
    assert run(reduced(lambda g, a, b: g.add(b, a), 1.0), [1, 2, 3])[0].unknown()


def test_a_function_that_depends_on_the_order_has_no_answer():
    machine = Interpreter()
    assert run(reduced(lambda g, a, b: g.sub(a, b), 0.0), [1, 2, 3], machine=machine)[0].unknown()
    assert len(machine.unevaluated) == 1


@pytest.mark.parametrize(
    ("stable", "open_places"), [(True, [False] * 4), (False, [False, True, True, False])]
)
def test_sort_leaves_ties_open_unless_it_is_stable(stable, open_places):
    comparator = graph_of(lambda g, a, b, *rest: g.greater(a, b), REAL, REAL, ("int32", []), ("int32", []))
    keys, places = apply(
        "STABLEHLO_SORT",
        np.float32([2, 1, 2, 3]),
        np.int32([0, 1, 2, 3]),
        is_stable=stable,
        comparator_subgraph=comparator,
    )
    assert keys.is_point() and keys.value.tolist() == [3, 2, 2, 1]
    assert places.value.tolist() == [3, 0, 2, 1] and places.unknown().tolist() == open_places


def test_scatter_leaves_repeated_writes_and_slices_that_stick_out_open():
    y = apply(
        "STABLEHLO_SCATTER",
        np.zeros(7, np.float32),
        np.int32([[0], [1], [6], [9]]),
        np.arange(8, dtype=np.float32).reshape(4, 2) + 1,
        update_window_dims=[1],
        scatter_dims_to_operand_dims=[0],
        index_vector_dim=1,
        update_computation_subgraph=graph_of(lambda g, a, b: b, REAL, REAL),
    )
    assert np.where(y.unknown(), -1, y.value).tolist() == [1, -1, 4, 0, 0, 0, -1]


@pytest.mark.parametrize(
    ("op", "shapes", "options", "message"),
    [
        ("ADD", [(2, 3), (3,)], {}, "shapes must be equal"),
        ("TRANSPOSE", [(2, 3)], {"permutation": [0, 0]}, "distinct axes"),
        ("SLICE", [(3,)], {"start_indices": [0], "limit_indices": [4], "strides": [1]}, "cannot take 0 to 4"),
        ("SLICE", [(3,)], {"start_indices": [0], "limit_indices": [2], "strides": [0]}, "must be positive"),
        ("RESHAPE", [(3,)], {"shape": [4]}, "element counts must be equal"),
        ("BROADCAST_IN_DIM", [(3,)], {"shape": [2, 3], "broadcast_dimensions": [0]}, "3 and 2"),
        (
            "DOT_GENERAL",
            [(3,), (4,)],
            {"lhs_contracting_dimensions": [0], "rhs_contracting_dimensions": [0]},
            "equal",
        ),
        ("CONVOLUTION", [(1, 1), (1, 1)], {}, "distinct axes"),
        (
            "PAD",
            [(1,), ()],
            {"edge_padding_low": [-3], "edge_padding_high": [0], "interior_padding": [0]},
            "negative",
        ),
    ],
)
def test_bad_attributes_are_errors(op, shapes, options, message):
    with pytest.raises(NodeValidationFailure, match=message):
        apply(f"STABLEHLO_{op}", *[np.zeros(shape, np.float32) for shape in shapes], **options)
