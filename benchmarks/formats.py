"""Times the model writer and reader against the object API of LiteRT's schema bindings, in one run.

    python -m benchmarks.formats

The bindings get their objects ready made, so their figure leaves out the conversion from a graph.
"""

import time

import flatbuffers
from ai_edge_litert.schema_py_generated import ModelT

from circlecheck.oracle.formats import read_model, write_model
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.source import SeededSource

GRAPHS = 1000
OPERATORS = 5
OPS = "ADD MUL SUB CONV_2D FULLY_CONNECTED MAX_POOL_2D RELU TANH SOFTMAX MEAN RESHAPE TRANSPOSE CONCATENATION"


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return builder.Output()


def timed(function, items):
    """The results, and the CPU microseconds for each item. One pass only, so that no cache has seen them."""
    function(items[0])
    start = time.process_time()
    results = [function(item) for item in items]
    return results, (time.process_time() - start) / len(items) * 1e6


def main():
    plan = Plan(select_recipes(OPS.split()), ops=OPS.split())
    cases = [generate(SeededSource("formats", seed), plan, OPERATORS, PLAIN) for seed in range(GRAPHS)]
    files, write = timed(lambda case: write_model(case.model, "tflite"), [case for case in cases if case])
    _, read = timed(read_model, files)
    objects, their_read = timed(ModelT.InitFromPackedBuf, files)
    _, their_write = timed(pack, objects)
    print(f"{len(files)} random graphs of {OPERATORS} operators, microseconds each")
    for name, ours, theirs in ("write", write, their_write), ("read", read, their_read):
        print(f"{name:5}  circlecheck {ours:5.0f}  bindings {theirs:5.0f}  ratio {theirs / ours:.1f}")


if __name__ == "__main__":
    main()
