"""Which of ONNX Runtime's passes the ONNX patterns make fire.

    python -m benchmarks.onnx_passes [--samples 20] [--patterns WORD]

A pass has fired if the runtime's log says that it changed the graph. The log names rewrite rules only as a
group, so a rule has fired if switching it off changes the optimised graph.
"""

import argparse
import contextlib
import os
import re
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.campaigns import report_target
from circlecheck.backends.runtimes.onnxruntime import import_runtime
from circlecheck.oracle.formats.registry import encode
from circlecheck.strategies.cases import Odds, generate
from circlecheck.strategies.kinds import FLOAT16, FLOAT32
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.source import SeededSource

TARGET = 50
RULES = {
    "Level1_RuleBasedTransformer": """
        EliminateIdentity EliminateSlice UnsqueezeElimination EliminateDropout ExpandElimination CastElimination
        PreShapeNodeElimination NoopElimination DivMulFusion FuseReluClip GemmSumFusion GemmTransposeFusion
        NotWhereFusion ConvAddFusion ConvMulFusion ConvBNFusion Pad_Fusion MatMul_BatchNormalization_Fusion""",
    "Level2_RuleBasedTransformer": "ClipQuantRewrite ReluQuantRewrite",
}
#: Some passes have work only where a size is unknown.
ODDS = Odds(dynamic_dimensions=0.25, variable_operands=0, wild_values=0)


@contextlib.contextmanager
def standard_error_to(path):
    saved = os.dup(2)
    with open(path, "wb") as file:
        os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def optimise(model, scratch, without=""):
    """The optimised model and the passes that changed it; nothing if the runtime fails."""
    ort = import_runtime("onnxruntime")
    settings = ort.SessionOptions()
    settings.log_severity_level, settings.intra_op_num_threads = 1, 1
    settings.optimized_model_filepath = str(scratch / "optimised.onnx")
    settings.add_session_config_entry("optimization.disable_specified_optimizers", without)
    try:
        with standard_error_to(scratch / "log"):
            ort.InferenceSession(model, settings, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception:
        return None, set()
    log = (scratch / "log").read_text(errors="replace")
    return (scratch / "optimised.onnx").read_bytes(), set(
        re.findall(r"GraphTransformer (\S+) modified: 1", log)
    )


def fired(model, scratch, known=()):
    """The passes that change a model, and those rules that do and are not ``known`` yet."""
    optimised, passes = optimise(model, scratch)
    for group in passes & RULES.keys():
        rules = [rule for rule in RULES[group].split() if rule not in known]
        if rules and optimise(model, scratch, ";".join(rules))[0] != optimised:
            passes |= {rule for rule in rules if optimise(model, scratch, rule)[0] != optimised}
    return passes - RULES.keys()


def patterns_by_pass(samples, word=""):
    found = defaultdict(set)
    with tempfile.TemporaryDirectory() as scratch:
        for recipe in select_recipes(dialect="onnx"):
            if not (recipe.is_pattern and word in recipe.name and recipe.kind in (FLOAT32, FLOAT16)):
                continue
            plan = Plan([recipe], once=True)
            for sample in range(samples if recipe.kind == FLOAT32 else 1):
                source = SeededSource("passes", recipe, sample)
                if case := generate(source, plan, recipe.size + Plan.SPARE_NODES, ODDS, recipe):
                    for name in fired(encode(case, "onnx"), Path(scratch), found):
                        found[name].add(recipe.name.removeprefix("ONNX "))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--samples", type=int, default=30, help="cases of each pattern")
    parser.add_argument("--patterns", default="", metavar="WORD", help="only those with this in their names")
    args = parser.parse_args()
    found = patterns_by_pass(args.samples, args.patterns)
    for name, patterns in sorted(found.items()):
        print(f"{name:42}{', '.join(sorted(patterns)[:4])}")
    report_target("passes and rules that fired", len(found), at_least=TARGET)


if __name__ == "__main__":
    main()
