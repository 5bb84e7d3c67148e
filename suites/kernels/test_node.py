import numpy as np
import pytest

from circlecheck.oracle.kernels import LAYOUTS
from circlecheck.oracle.kernels.node import Config, Descriptor, Edge, LrnNode, NodeError, NormLayer
from suites.kernels.reference import lrn_reference, ulp_error
from suites.kernels.running import normal

SHAPE = (2, 20, 3, 5)
PLAIN, BLOCKED = Descriptor(SHAPE, "nchw"), Descriptor(SHAPE, "nChw8c")


def wired(shape=SHAPE, layer=None, parents=1, children=1, **parent):
    node = LrnNode("norm1", layer or NormLayer())
    node.parents += [Edge(shape, **parent) for _ in range(parents)]
    node.children += [Edge(shape) for _ in range(children)]
    return node


@pytest.mark.parametrize(
    ("wiring", "message"),
    [
        ({"layer": "a pooling layer", "parents": 0, "children": 0}, "Cannot convert lrn layer"),
        ({"parents": 0, "children": 0}, "Incorrect number of input edges"),
        ({"parents": 2}, "Incorrect number of input edges"),
        ({"children": 0}, "Incorrect number of output edges"),
    ],
)
def test_wiring_is_checked_in_order(wiring, message):
    node = wired(**wiring)
    assert node.created() == ("layer" not in wiring)
    with pytest.raises(NodeError, match=message):
        node.supported_descriptors()


@pytest.mark.parametrize(
    ("rank", "layouts"),
    [(1, ["x"]), (2, ["nc"]), (3, ["any"]), (4, ["nchw", "nChw8c", "nChw16c", "nhwc"]), (5, ["any"])],
)
def test_one_float32_descriptor_for_each_layout_of_the_rank(rank, layouts):
    node = wired((3,) * rank, dtype=np.uint8)
    for _ in range(2):
        assert [(d.layout, d.dtype) for d in node.supported_descriptors()] == [(x, "f4") for x in layouts]


@pytest.mark.parametrize(
    ("config", "parent_layout", "expected"),
    [
        (Config((BLOCKED,), (BLOCKED,)), None, BLOCKED),
        (Config(inputs=(BLOCKED,)), None, BLOCKED),
        (Config(outputs=(BLOCKED,)), None, BLOCKED),
        (Config(), "nChw8c", BLOCKED),
        (None, None, PLAIN),
    ],
)
def test_the_output_takes_the_layout_of_the_input(config, parent_layout, expected):
    node = wired(layout=parent_layout)
    node.config = config
    assert node.negotiate() == expected
    assert node.config == Config((expected,), (expected,))


@pytest.mark.parametrize(
    "config",
    [
        Config((PLAIN,), (BLOCKED,)),
        Config(inputs=()),
        Config(outputs=(PLAIN, None)),
        Config(inputs=(Descriptor(SHAPE, "nc"),)),
    ],
)
def test_a_conflicting_config_is_an_error(config):
    node = wired()
    node.config = config
    with pytest.raises(NodeError, match="Layer norm1 has incorrect selected config!"):
        node.negotiate()


@pytest.mark.parametrize(
    ("child", "message"),
    [
        (Edge(SHAPE, layout="nhwc"), "an edge has .* in nhwc"),
        (Edge((1, 2, 3, 4)), r"an edge has \(1, 2, 3, 4\)"),
        (Edge(SHAPE, memory=np.zeros(SHAPE)), "needs contiguous float32 memory"),
    ],
)
def test_a_conflicting_edge_is_an_error(child, message):
    node = wired(layout="nchw")
    node.children.append(child)
    with pytest.raises(NodeError, match=message):
        node.create_primitive()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_primitive_is_built_once_and_feeds_every_child_in_float32(layout):
    node = wired(children=2, layout=layout, dtype=np.int16)
    primitive = node.create_primitive()
    for seed in range(2):
        x = normal(SHAPE, seed=seed).astype(np.int16)
        node.parents[0].write(x)
        node.execute()
        assert node.create_primitive() is primitive
        for child in node.children:
            assert (child.layout, child.read().dtype) == (layout, np.float32)
            assert ulp_error(child.read(), lrn_reference(x)) <= 5


def test_the_primitive_binds_to_memory_that_the_edges_already_have():
    x, y = normal(SHAPE), np.zeros(SHAPE, np.float32)
    node = wired(memory=x)
    node.children[0].memory = y
    node.execute()
    assert ulp_error(y, lrn_reference(x)) <= 5


@pytest.mark.parametrize("shape", [(9,), (2, 9), (2, 9, 4), (2, 9, 2, 3, 2)])
def test_other_ranks_run_across_channels_only(shape):
    node, x = wired(shape), normal(shape)
    node.create_primitive()
    node.parents[0].write(x)
    node.execute()
    expected = lrn_reference(x) if len(shape) > 1 else lrn_reference(x[None])[0]
    assert ulp_error(node.children[0].read(), expected) <= 5
    with pytest.raises(NodeError, match="needs rank 4"):
        wired(shape, NormLayer(across_channels=False)).create_primitive()
