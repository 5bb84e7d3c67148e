import collections
import contextlib
import functools
import random
import struct
import tracemalloc

import pytest

from circlecheck.oracle import limits
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import InputError, NotExportable
from circlecheck.oracle.formats import load_model, read_model, save_model, to_onnx, write_model
from circlecheck.oracle.passes import infer_types
from suites.formats.fuzzing import survive
from suites.formats.samples import SAMPLES, doubling, repacked, sparse, summary, unpacked
from suites.passes.support import counting_loop, random_cases


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (lambda: b"", "empty"),
        (lambda: b"TFL", "not a TF Lite, Circle or ONNX model"),
        (lambda: write_model(doubling(), "tflite")[:200], "truncated"),
        (lambda: to_onnx(doubling())[:60], "truncated"),
        (lambda: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda: b"PK\3\4" + bytes(40), "zip"),
        (lambda: b"\n<!DOCTYPE html>", "web page"),
    ],
)
def test_a_file_that_is_no_model_gets_one_line_with_cause_and_remedy(contents, cause, tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(contents())
    with pytest.raises(InputError, match=rf"\A.*model\.tflite: (?=.*{cause}).*; .*\Z"):
        load_model(path)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        load_model(tmp_path / "absent.circle")
    with pytest.raises(InputError, match="folder"):
        load_model(tmp_path)


def test_saving_follows_the_suffix_and_leaves_nothing_behind_on_failure(tmp_path):
    graph = doubling()
    for name in "a.tflite", "b.CIRCLE", "c.onnx":
        save_model(graph, tmp_path / name)
    assert (tmp_path / "b.CIRCLE").read_bytes()[4:8] == b"CIR0"
    assert (tmp_path / "c.onnx").read_bytes() == to_onnx(graph)
    (tmp_path / "folder.tflite").mkdir()
    for name in "d.bin", "folder.tflite", "absent/e.tflite":
        with pytest.raises(InputError, match=name):
            save_model(graph, tmp_path / name)
    g = GraphBuilder()
    with pytest.raises(NotExportable):
        save_model(g.build(g.input("x", "dynamic", [])), tmp_path / "a.tflite")
    assert summary(load_model(tmp_path / "a.tflite")) == summary(graph)
    assert len(list(tmp_path.iterdir())) == 4


def test_a_subgraph_that_calls_itself_is_refused():
    model = unpacked(write_model(counting_loop(), "tflite"))
    model.subgraphs[0].operators[0].builtinOptions.bodySubgraphIndex = 0
    with pytest.raises(InputError, match="calls itself"):
        read_model(repacked(model))


def nested(depth):
    """Each level calls the one below twice, so that any walk that forgets where it has been never ends."""
    graph = doubling()
    for _ in range(depth):
        g = GraphBuilder()
        (y,) = g.stablehlo_composite(g.input("x", "float32", [3]), decomposition_subgraph=graph)
        graph = g.build(*g.stablehlo_composite(y, decomposition_subgraph=graph))
    return graph


def test_nesting_is_limited():
    deepest = read_model(write_model(nested(limits.MAX_NESTING), "tflite")).graph
    assert len(infer_types(deepest).walk()) == limits.MAX_NESTING + 1
    with pytest.raises(InputError, match="nested deeper"):
        read_model(write_model(nested(limits.MAX_NESTING + 1), "tflite"))


def refused_in_little_memory(data, cause):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read_model(data)
        return tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def test_a_small_file_cannot_unfold_to_a_huge_model():
    model = unpacked(write_model(sparse(), "tflite"))
    model.subgraphs[0].tensors[1].shape = [2**14, 2**14]
    assert refused_in_little_memory(repacked(model), "too large")
    model.subgraphs[0].tensors[1].shape = [2**30, 2**30]
    assert refused_in_little_memory(repacked(model), "exceeds the limits")

    # A thousand subgraphs that are all one table, of a thousand tensors that are all one table.
    model = unpacked(write_model(doubling(), "tflite"))
    for table in model.subgraphs[0].tensors[0], model.subgraphs[0]:
        table.Pack = functools.cache(table.Pack)
    model.subgraphs[0].tensors += model.subgraphs[0].tensors[:1] * 1000
    model.subgraphs *= 1000
    assert refused_in_little_memory(repacked(model), "unfolds")


def mutated(rng, data):
    data = bytearray(data)
    used = [index for index in range(8, len(data) - 4) if data[index]]
    for at in rng.choices(used, k=rng.choice((1, 1, 2, 5))):
        if rng.random() < 0.5:
            data[at] = rng.choice((0, (data[at] - 1) % 256, (data[at] + 1) % 256, rng.randrange(256)))
        else:
            struct.pack_into("<i", data, at & ~3, rng.choice((0, -1, 1, 2, 16, 2**20, 2**31 - 1, -(2**31))))
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.03 else data)


def test_damaged_files_meet_only_deliberate_errors():
    rng, outcomes = random.Random(0), collections.Counter()
    models = [make() for make in SAMPLES.values()] * 6 + [
        case.model for case in random_cases("bad", 60, size=2)
    ]
    for model in models:
        with contextlib.suppress(NotExportable):
            data = write_model(model, rng.choice(("tflite", "circle")))
            outcomes.update(survive(mutated(rng, data[:20000])) for _ in range(20))
    assert min(outcomes[outcome] for outcome in ("refused", "invalid", "valid")) > 50
