"""OpenVINO. Needs only NumPy and the runtime, because repro.py scripts embed this file."""

import sys
import tempfile
from typing import Any

import numpy as np

from circlecheck.backends.runtimes.tflite_io import subgraph_ports

#: The value that leaves a property unset.
DEFAULT = "default"
GROUP_SIZE = "DYNAMIC_QUANTIZATION_GROUP_SIZE"


def import_runtime(name: str) -> Any:
    # Importing the model converter reports to a telemetry service; OpenVINO does without both if it must.
    for module in "openvino.tools.ovc", "openvino_telemetry":
        sys.modules.setdefault(module, None)  # type: ignore[arg-type]
    import openvino

    return openvino


class OpenVino:
    def __init__(self, name: str) -> None:
        openvino = import_runtime(name)
        self.name = name
        self.version = openvino.__version__.partition("-")[0]
        self.format = "onnx" if name == "openvino-onnx" else "tflite"
        self.precision = "bfloat16" if name == "openvino-bf16" else None
        # The precision hint below makes it compute float16 models in float32.
        self.accumulator = "float32" if name == "openvino-onnx" else None
        self.core = openvino.Core()
        if self.precision and "BF16" not in self.core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            raise RuntimeError("this CPU has no bfloat16 instructions; use the backend openvino")
        self.properties = {
            "INFERENCE_PRECISION_HINT": "bf16" if self.precision else "f32",
            # By default, products with integer weights round their activations to int8 in groups.
            GROUP_SIZE: "0",
            "INFERENCE_NUM_THREADS": "1",
            "NUM_STREAMS": "1",
            "ENABLE_CPU_PINNING": "NO",
        }
        self.defaults = {GROUP_SIZE: DEFAULT}
        self.remedies = {
            "keeping products with integer weights from rounding their activations": {GROUP_SIZE: "0"}
        }

    def configure(self, options: dict[str, str]) -> None:
        """Options are properties of the CPU plugin."""
        chosen = {key: value for key, value in options.items() if value != DEFAULT}
        self.core.set_property("CPU", chosen)  # refuses a bad one now, not on every model
        self.properties = {
            key: value for key, value in self.properties.items() if key not in options
        } | chosen

    def run(self, model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return self.load(model).run(inputs)

    def run_file(self, path: str, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return Session(self, path).run(inputs)

    def read(self, model: bytes | str) -> Any:
        if isinstance(model, str):
            return self.core.read_model(model)
        with tempfile.NamedTemporaryFile(suffix=f".{self.format}") as file:  # the suffix picks the reader
            file.write(model)
            file.flush()
            return self.core.read_model(file.name)

    def load(self, model: bytes) -> "Session":
        return Session(self, model)


class Session:
    def __init__(self, backend: OpenVino, model: bytes | str) -> None:
        self.backend = backend
        self.request: Any = None
        try:
            self.graph = backend.read(model)
        except Exception as error:
            raise NotImplementedError(str(error)) from None
        self.properties = dict(backend.properties)
        # The hint narrows quantized and float16 arithmetic too; a declared precision covers only float32.
        if backend.precision and has_narrow_activations(self.graph):
            self.properties["INFERENCE_PRECISION_HINT"] = "f32"
        self.order = list(range(len(self.graph.outputs)))
        if backend.format == "tflite" and isinstance(model, bytes):  # its reader lists a repeated output once
            wanted = subgraph_ports(model, 0)[1]
            distinct = list(dict.fromkeys(wanted))
            if len(distinct) == len(self.order):
                self.order = [distinct.index(tensor) for tensor in wanted]

    def run(self, inputs: list[np.ndarray], signature: str | None = None) -> list[np.ndarray]:
        if signature is not None:
            raise NotImplementedError("OpenVINO reads only a model's first subgraph, without signatures")
        ports = self.graph.inputs
        if len(ports) != len(inputs):
            raise NotImplementedError(f"OpenVINO keeps {len(ports)} of the model's {len(inputs)} inputs")
        if any(array.dtype.isbuiltin == 2 for array in inputs):
            raise NotImplementedError("the Python binding takes only NumPy's own dtypes")
        shape_of = import_runtime("").PartialShape
        shapes = {index: shape_of(list(array.shape)) for index, array in enumerate(inputs)}
        try:
            if not all(port.partial_shape.compatible(shapes[index]) for index, port in enumerate(ports)):
                self.graph.reshape(shapes)
                self.request = None
            if self.request is None:
                compiled = self.backend.core.compile_model(self.graph, "CPU", self.properties)
                self.request = compiled.create_infer_request()
        except RuntimeError as error:
            raise NotImplementedError(str(error)) from None
        self.request.infer(inputs, share_inputs=False)
        return [np.array(self.request.get_output_tensor(index).data) for index in self.order]


def has_narrow_activations(graph: Any) -> bool:
    """Whether the model computes a quantized or a float16 tensor; weights do not count."""
    return any(
        node.get_type_name() == "FakeQuantize"
        or any(port.get_element_type().get_type_name() == "f16" for port in node.outputs())
        for node in graph.get_ops()
        if node.get_type_name() != "Constant"
    )
