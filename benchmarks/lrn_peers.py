"""The peers of benchmarks/lrn.py, each prepared once and returned as a call that fills `y` from `x`."""

import ctypes
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

Call = Callable[[], object]
Shape = tuple[int, int, int, int]

# From oneDNN 3's dnnl_types.h.
_TAGS = {"nchw": 5, "nhwc": 22, "nChw8c": 102, "nChw16c": 78}
_CPU, _IN_ORDER, _FLOAT32, _INFERENCE, _IMPLEMENTATION, _SOURCE, _DESTINATION = 1, 1, 3, 96, 8, 1, 17
_ACROSS, _WITHIN = 0xAFF, 0xBFF


class _Argument(ctypes.Structure):
    _fields_ = (("role", ctypes.c_int), ("memory", ctypes.c_void_p))


class OneDnn:
    """oneDNN 3 through its C API, on one thread."""

    def __init__(self, prefix: str | None, max_isa: str | None) -> None:
        os.environ["OMP_NUM_THREADS"] = "1"
        if max_isa:
            os.environ["ONEDNN_MAX_CPU_ISA"] = max_isa
        self._library = ctypes.CDLL(str(Path(prefix or sys.prefix, "lib", "libdnnl.so.3")))
        self._library.dnnl_version.restype = ctypes.POINTER(ctypes.c_int)
        self.version = ".".join(map(str, self._library.dnnl_version()[:3]))
        self._engine = self._create("engine_create", _CPU, ctypes.c_size_t(0))
        self._stream = self._create("stream_create", self._engine, _IN_ORDER)

    def _create(self, function: str, *arguments: object) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        if status := getattr(self._library, f"dnnl_{function}")(ctypes.byref(handle), *arguments):
            raise RuntimeError(f"dnnl_{function} failed with status {status}")
        return handle

    def prepare(
        self, shape: Shape, layout: str, x: np.ndarray, y: np.ndarray, options: dict
    ) -> tuple[Call, str]:
        """The call, and the name of the implementation that oneDNN chose."""
        dims = (ctypes.c_int64 * 4)(*shape)
        memory = self._create("memory_desc_create_with_tag", 4, dims, _FLOAT32, _TAGS[layout])
        descriptor = self._create(
            "lrn_forward_primitive_desc_create",
            *(self._engine, _INFERENCE, _ACROSS if options["across_channels"] else _WITHIN, memory, memory),
            ctypes.c_int64(options["size"]),
            *(ctypes.c_float(options[name]) for name in ("alpha", "beta", "k")),
            None,
        )
        primitive = self._create("primitive_create", descriptor)
        source, target = (
            self._create("memory_create", memory, self._engine, ctypes.c_void_p(array.ctypes.data))
            for array in (x, y)
        )
        arguments = (_Argument * 2)((_SOURCE, source), (_DESTINATION, target))
        name = ctypes.c_char_p()
        self._library.dnnl_primitive_desc_query(descriptor, _IMPLEMENTATION, 0, ctypes.byref(name))
        execute, wait = self._library.dnnl_primitive_execute, self._library.dnnl_stream_wait

        def call() -> None:
            execute(primitive, self._stream, 2, arguments)
            wait(self._stream)

        return call, (name.value or b"").decode()


def prepare_onnxruntime(x: np.ndarray, y: np.ndarray, options: dict) -> Call:
    """For nchw arrays, bound in place."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from onnx import TensorProto, helper

    attributes = {name: options[name] for name in ("size", "alpha", "beta")}
    node = helper.make_node("LRN", ["x"], ["y"], bias=options["k"], **attributes)
    source, target = (helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape) for name in "xy")
    graph = helper.make_graph([node], "lrn", [source], [target])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    return lambda: session.run_with_iobinding(binding)


def prepare_tflite(x: np.ndarray, options: dict) -> tuple[Call, Callable[[], np.ndarray]]:
    """For an nhwc array. The interpreter owns its tensors, so this also returns a reader of the output."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.interpreter import Interpreter

    code = schema.BuiltinOperator.LOCAL_RESPONSE_NORMALIZATION
    size = options["size"]
    operator = schema.OperatorT(
        inputs=[0],
        outputs=[1],
        builtinOptionsType=schema.BuiltinOptions.LocalResponseNormalizationOptions,
        builtinOptions=schema.LocalResponseNormalizationOptionsT(
            radius=size // 2, bias=options["k"], alpha=options["alpha"] / size, beta=options["beta"]
        ),
    )
    tensors = [schema.TensorT(shape=list(x.shape), name=name) for name in "xy"]
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors=tensors, inputs=[0], outputs=[1], operators=[operator])],
        buffers=[schema.BufferT()],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = Interpreter(model_content=bytes(builder.Output()), num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    return interpreter.invoke, lambda: interpreter.get_tensor(1)
