"""Runs NNSmith's fuzz loop and counts its cases and CPU seconds. For NNSmith's own environment:

    python nnsmith_peer.py tflite|onnxruntime|CONVERTER SECONDS OPERATORS FOLDER

Imports, the one-off probe of supported operators and the first cases are not timed. FOLDER gets a file `warm`
after them, and `counts.json` in the end. A converter's results run on onnxruntime without its optimiser.
"""

import functools
import json
import os
import resource
import sys
from pathlib import Path

MEMORY_CAP = 8 << 30
WARM_UP_CASES = 5


def mend_onnx_export():
    """NNSmith 0.1.0 predates today's torch and onnx."""
    import onnx
    import torch

    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    onnx._serialize = lambda proto: proto if isinstance(proto, bytes) else proto.SerializeToString()


def mend_probe():
    """The solver may give a probed Reshape negative sizes, which ends the probe."""
    from nnsmith import narrow_spec

    concretize = narrow_spec.concretize_op

    def with_positive_sizes(op, solution):
        op = concretize(op, solution)
        if hasattr(op, "target_shape"):
            op.target_shape = [abs(size) for size in op.target_shape]
        return op

    narrow_spec.concretize_op = with_positive_sizes


def put_before_runtime(converter):
    """NNSmith has no target for a converter, but serialises each model just before it is loaded."""
    import onnx

    from circlecheck.backends.registry import CONVERTERS
    from circlecheck.backends.runtimes import converters

    tool = getattr(converters, CONVERTERS[converter].runtime.adapter.partition(":")[2])(converter)
    onnx._serialize = lambda proto: tool.convert(proto.SerializeToString())


def main(target, seconds, operators, folder):
    backend = target if target == "tflite" else "onnxruntime"
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if backend == "onnxruntime":
        mend_onnx_export()
    mend_probe()
    import hydra
    import nnsmith
    from nnsmith.cli.fuzz import FuzzingLoop

    settings = [
        f"fuzz.time={seconds}s",
        f"fuzz.root={folder}/fuzz",
        f"mgen.max_nodes={operators}",
        f"model.type={'onnx' if backend == 'onnxruntime' else 'tensorflow'}",
        f"backend.type={backend}",
    ]
    if target != backend:
        settings += ["backend.optmax=false", "fuzz.crash_safe=true"]
    with hydra.initialize_config_dir(os.path.join(nnsmith.__path__[0], "config"), version_base=None):
        loop = FuzzingLoop(hydra.compose("main", settings))
    if target != backend:
        put_before_runtime(target)
    # The first cases import much of torch or TensorFlow.
    loop.timeout_s = 1
    while loop.status.n_testcases < WARM_UP_CASES and loop.status.n_fail_make_test < 100:
        loop.run()
    loop.timeout_s, loop.status.n_testcases = int(seconds), 0
    Path(folder, "warm").touch()
    start = sum(os.times()[:4])
    loop.run()
    counts = {"cases": loop.status.n_testcases, "cpu_seconds": sum(os.times()[:4]) - start}
    Path(folder, "counts.json").write_text(json.dumps(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])
