"""The built-in optimisers and converters. Each needs only its own tool, because repro.py scripts embed this file."""

import importlib
import os
import re
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

import onnx

from circlecheck.backends.runtimes.onnxruntime import PASSES, REFUSAL

_MODULES = {
    "onnxscript": "onnxscript.optimizer",
    "onnx-version-converter": "onnx.version_converter",
    "onnxruntime-offline": "onnxruntime",
}


def import_tool(name: str) -> Any:
    os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
    return importlib.import_module(_MODULES.get(name, name))


class Optimiser:
    """A tool from ONNX to ONNX. Its option ``skip`` names passes to leave out, separated by commas."""

    format = output_format = "onnx"

    def __init__(self, name: str) -> None:
        self.name, self.tool = name, import_tool(name)
        self.version = metadata.version(self.tool.__name__.partition(".")[0])
        self.options: dict[str, str] = {}
        self.remedies = {f"switching off the pass {each}": {"skip": each} for each in self.passes()}

    def configure(self, options: dict[str, str]) -> None:
        if unknown := set(options) - {"skip", "opset"}:
            raise ValueError(f"it has no option {min(unknown)!r}; choose skip or opset")
        self.options = options

    @property
    def skipped(self) -> list[str]:
        return re.findall(r"[^,\s]+", self.options.get("skip", ""))

    def passes(self) -> list[str]:
        return []

    def convert(self, model: bytes) -> bytes:
        return self.rewrite(onnx.load_from_string(model)).SerializeToString()

    def rewrite(self, model: onnx.ModelProto) -> onnx.ModelProto:
        raise NotImplementedError


class OnnxOptimizer(Optimiser):
    def passes(self) -> list[str]:
        return self.tool.get_fuse_and_elimination_passes()

    def rewrite(self, model: onnx.ModelProto) -> onnx.ModelProto:
        return self.tool.optimize(model, [each for each in self.passes() if each not in self.skipped])


class OnnxSim(Optimiser):
    def passes(self) -> list[str]:
        return [*self.tool.onnx_simplifier.C._list_optimizers(), "constant_folding"]

    def rewrite(self, model: onnx.ModelProto) -> onnx.ModelProto:
        passes = [each for each in self.skipped if each != "constant_folding"]
        folding = "constant_folding" in self.skipped
        return self.tool.simplify(model, skipped_optimizers=passes, skip_constant_folding=folding)[0]


class OnnxSlim(Optimiser):
    STAGES = (
        "subexpression_elimination",
        "weight_tying",
        "dead_node_elimination",
        "graph_fusion",
        "constant_folding",
    )

    def passes(self) -> list[str]:
        return [
            *importlib.import_module("onnxslim.core.pattern.registry").get_fusion_patterns(),
            *self.STAGES,
        ]

    def rewrite(self, model: onnx.ModelProto) -> onnx.ModelProto:
        stages = [each for each in self.skipped if each in self.STAGES]
        patterns = [each for each in self.skipped if each not in self.STAGES]
        return self.tool.slim(model, skip_optimizations=stages, skip_fusion_patterns=patterns)


class OnnxScript(Optimiser):
    def passes(self) -> list[str]:
        return ["rewrite"]

    def rewrite(self, model: onnx.ModelProto) -> onnx.ModelProto:
        if "rewrite" not in self.skipped:
            return self.tool.optimize(model)
        self.tool.fold_constants(model)
        return model


class VersionConverter(Optimiser):
    """Converts to the option ``opset``; by default up to 21, or from there and beyond down to 17."""

    def rewrite(self, model: onnx.ModelProto) -> onnx.ModelProto:
        now = max((each.version for each in model.opset_import if not each.domain), default=0)
        try:
            return self.tool.convert_version(model, int(self.options.get("opset", 21 if now < 21 else 17)))
        except (RuntimeError, self.tool.ConvertError) as error:  # its way of saying that it has no adapter
            raise NotImplementedError(str(error)) from None


class OfflineOnnxRuntime(Optimiser):
    """The basic level, whose results hold only standard operators and suit any runtime."""

    def passes(self) -> list[str]:
        return PASSES.split()

    def convert(self, model: bytes) -> bytes:
        self.tool.set_default_logger_severity(4)
        levels = self.tool.GraphOptimizationLevel
        try:
            self.saved(model, levels.ORT_DISABLE_ALL)
        except Exception as error:  # it saves only models that it can run
            raise NotImplementedError(str(error)) from None
        try:
            return self.saved(model, levels.ORT_ENABLE_BASIC)
        except Exception as error:
            if REFUSAL.search(str(error)):
                raise NotImplementedError(str(error)) from None
            raise

    def saved(self, model: bytes, level: Any) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            settings = self.tool.SessionOptions()
            settings.graph_optimization_level, settings.intra_op_num_threads = level, 1
            settings.optimized_model_filepath = str(Path(folder, "model.onnx"))
            settings.add_session_config_entry(
                "optimization.disable_specified_optimizers", ";".join(self.skipped)
            )
            self.tool.InferenceSession(model, settings, ["CPUExecutionProvider"], enable_fallback=False)
            return Path(folder, "model.onnx").read_bytes()


class Tf2Onnx(Optimiser):
    format = "tflite"

    def convert(self, model: bytes) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.tflite")
            path.write_bytes(model)
            try:
                converted = self.tool.convert.from_tflite(
                    str(path), opset=int(self.options.get("opset", 18))
                )[0]
            except ValueError as error:
                if "Please update tf2onnx" in str(error) or REFUSAL.search(str(error)):
                    raise NotImplementedError(str(error)) from None
                raise
        # It logs an operator that it lacks, and leaves it in the graph.
        graphs = [converted.graph]
        for node in (node for graph in graphs for node in graph.node):
            graphs += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
            if not onnx.defs.has(node.op_type, node.domain):
                raise NotImplementedError(f"it left {node.op_type} unconverted")
        return converted.SerializeToString()
