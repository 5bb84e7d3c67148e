"""ONNX Runtime. Needs only NumPy and the runtime, because repro.py scripts embed this file."""

import os
import platform
import re
from typing import Any

import numpy as np

REFUSAL = re.compile(r"NOT_IMPLEMENTED|not (\w+ )?(support|implement)|unsupported|only supports?", re.I)
#: The value that leaves a session entry unset.
DEFAULT = "default"
SATURATION, ACCURACY = "session.x64quantprecision", "session.qdq_matmulnbits_accuracy_level"
#: Passes and rewrite rules. Those that mostly prepare the ground for others come last, since switching one of
#: them off may mend another's fault. One that runs at two levels has two names.
PASSES = """
    FuseReluClip GemmSumFusion GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion
    ConvBNFusion Pad_Fusion MatMul_BatchNormalization_Fusion ClipQuantRewrite ReluQuantRewrite
    AttentionFusion EmbedLayerNormFusion GroupQueryAttentionFusion BiasSkipLayerNormFusion SkipLayerNormFusion
    BiasGeluFusion FastGeluFusion QuickGeluFusion GeluFusionL1;GeluFusionL2 SimplifiedLayerNormFusion
    LayerNormFusionL1;LayerNormFusionL2 ConvAddActivationFusion ConvActivationFusion GemmActivationFusion
    DynamicQuantizeMatMulFusion MatMulIntegerToFloatFusion MatMulNBitsFusion MatMulScaleFusion
    MatmulTransposeFusion MatMulAddFusion GatherSliceToSplitFusion GatherToSliceFusion ReshapeFusion
    SliceConcatToSpaceToDepthFusion NchwcTransformer NhwcTransformer DoubleQDQPairsRemover
    WeightBiasQuantization WhereDummyDq QDQPropagationTransformer QDQSelectorActionTransformer
    QDQS8ToU8Transformer Avx2WeightS8ToU8Transformer QDQFinalCleanupTransformer
    DivMulFusion EliminateSlice ExpandElimination
    NoopElimination PreShapeNodeElimination UnsqueezeElimination EliminateDropout CastElimination EliminateIdentity
    TransposeOptimizer;TransposeOptimizer_CPUExecutionProvider CommonSubexpressionElimination
    ConstantSharing ConstantFolding
"""


def import_runtime(name: str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


class OnnxRuntime:
    format = "onnx"
    #: On x86 it computes float16 products in float32. ARM has float16 kernels.
    accumulator = "float32" if platform.machine().lower() in ("x86_64", "amd64") else None

    def __init__(self, name: str) -> None:
        self.ort = import_runtime(name)
        self.ort.set_default_logger_severity(4)  # every error also comes as an exception
        self.name = name
        self.version = self.ort.__version__
        self.baseline = "onnxruntime-noopt" if name == "onnxruntime" else None
        self.defaults: dict[str, str] = {SATURATION: DEFAULT, ACCURACY: DEFAULT}
        self.remedies = {
            "keeping int8 products from saturating": {SATURATION: "1"},
            "keeping products with integer weights from rounding their activations": {ACCURACY: "1"},
        }
        for names in PASSES.split() if self.baseline else ():
            what = f"switching off the pass {names.partition(';')[0].removesuffix('L1')}"
            self.remedies[what] = {"optimization.disable_specified_optimizers": names}
        self.configure({})

    def configure(self, options: dict[str, str]) -> None:
        """Options are session configuration entries."""
        # Without these, convolutions with constant int8 weights saturate on CPUs that lack VNNI, and
        # products with integer weights round their activations to 8 bits.
        entries = {SATURATION: "1", ACCURACY: "1", **options}
        entries = {key: value for key, value in entries.items() if value != DEFAULT}
        levels = self.ort.GraphOptimizationLevel
        self.settings = {}
        for optimise, level in (True, levels.ORT_ENABLE_ALL), (False, levels.ORT_DISABLE_ALL):
            settings = self.settings[optimise] = self.ort.SessionOptions()
            settings.graph_optimization_level = level
            settings.intra_op_num_threads = settings.inter_op_num_threads = 1
            settings.enable_cpu_mem_arena = settings.enable_mem_pattern = False  # they pay off on reruns only
            for key, value in entries.items():
                settings.add_session_config_entry(key, value)

    def run_file(self, path: str, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return self.run(path, inputs)

    def run(self, model: bytes | str, inputs: list[np.ndarray]) -> list[np.ndarray]:
        if self.baseline is None:
            return self.execute(model, inputs, optimise=False)
        try:
            return self.execute(model, inputs, optimise=True)
        except Exception as error:
            self.execute(model, inputs, optimise=False)
            raise RuntimeError(f"fails only with graph optimisations on: {error}") from None

    def load(self, model: bytes) -> "LoadedModel":
        return LoadedModel(self, model)

    def session(self, model: bytes | str, optimise: bool) -> Any:
        providers = ["CPUExecutionProvider"]
        return self.ort.InferenceSession(model, self.settings[optimise], providers, enable_fallback=False)

    def execute(self, model: bytes | str, inputs: list[np.ndarray], optimise: bool) -> list[np.ndarray]:
        return self.call(self.open(model, optimise), inputs)

    def open(self, model: bytes | str, optimise: bool) -> Any:
        try:
            return self.session(model, optimise)
        except MemoryError:
            raise
        except Exception as error:  # no kernel, or a model that it calls invalid
            raise NotImplementedError(str(error)) from None

    def call(self, session: Any, inputs: list[np.ndarray]) -> list[np.ndarray]:
        feeds = {declared.name: array for declared, array in zip(session.get_inputs(), inputs, strict=True)}
        for name, array in feeds.items():
            if array.dtype.kind in "OS":  # the binding would pass on the repr of bytes
                feeds[name] = np.array([item.decode() for item in array.flat], object).reshape(array.shape)
        is_packed = any(re.search(r"int[24]\)", declared.type) for declared in session.get_inputs())
        if is_packed or any(array.dtype.isbuiltin == 2 for array in inputs):
            raise NotImplementedError("the Python binding takes only NumPy's own dtypes")
        try:
            return session.run(None, feeds)
        except Exception as error:
            if REFUSAL.search(str(error)) or "No corresponding Numpy type" in str(error):
                raise NotImplementedError(str(error)) from None
            raise


class LoadedModel:
    def __init__(self, backend: OnnxRuntime, model: bytes) -> None:
        self.backend, self.model = backend, model
        self.session: Any = None

    def run(self, inputs: list[np.ndarray], signature: str | None = None) -> list[np.ndarray]:
        try:
            self.session = self.session or self.backend.open(self.model, self.backend.baseline is not None)
            return self.backend.call(self.session, inputs)
        except Exception:
            self.backend.run(self.model, inputs)  # tells a refusal from an optimiser's failure
            raise
