"""XNNPACK forced to float16. Needs only NumPy and LiteRT, because repro.py scripts embed this file."""

import math
import platform
from typing import Any

import numpy as np

QS8, QU8, FORCE_FP16 = 1, 2, 4  # TFLITE_XNNPACK_DELEGATE_FLAG_*


def import_runtime(name: str) -> Any:
    import ai_edge_litert.compiled_model
    import ai_edge_litert.cpu_options
    import ai_edge_litert.environment
    import ai_edge_litert.interpreter
    import ai_edge_litert.options

    return ai_edge_litert


class LiteHalf:
    """Only the CompiledModel API passes flags to XNNPACK."""

    format = "tflite"
    precision = "float16"
    # XNNPACK's x86 GEMM kernels are the "f32acc" ones. Its Arm kernels, and all depthwise ones, round each sum.
    accumulator = "float32" if platform.machine().lower() in ("x86_64", "amd64") else "float16"

    def __init__(self, name: str) -> None:
        self.litert = import_runtime(name)
        self.name = name
        self.version = self.litert.__version__
        self.environment = self.litert.environment.Environment.create()
        cpu = self.litert.cpu_options.CpuOptions(num_threads=1, xnnpack_flags=QS8 | QU8 | FORCE_FP16)
        self.options = self.litert.options.Options(cpu_options=cpu)

    def run(self, model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        try:
            compiled = self.litert.compiled_model.CompiledModel.from_buffer(
                model, environment=self.environment, options=self.options
            )
            native = self.litert.interpreter.Interpreter(model_content=model)._interpreter
            signature, input_places, output_places = self.ports(native, compiled)
            key = compiled.get_signature_by_index(signature)["key"]
            declared = compiled.get_input_tensor_details(key)
            names = compiled.get_signature_by_index(signature)["inputs"]
            for place, array in zip(input_places, inputs, strict=True):
                if tuple(declared[names[place]]["shape"]) != array.shape:
                    compiled.resize_input_tensor(place, array.shape, signature, strict=False)
            sources = compiled.create_input_buffers(signature)
            results = compiled.create_output_buffers(signature)
            for place, array in zip(input_places, inputs, strict=True):
                sources[place].write(array)
            compiled.run_by_index(signature, sources, results)
            outputs = [read_buffer(results[place]) for place in output_places]
            if any(-1 in native.TensorSizeSignature(index, 0) for index in native.OutputIndices().tolist()):
                # Buffers are sized before the run. This call fails if a result has moved out of its own.
                final = compiled.get_output_tensor_details(key)
                names = compiled.get_signature_by_index(signature)["outputs"]
                for place, array in zip(output_places, outputs, strict=True):
                    if tuple(final[names[place]]["shape"]) != array.shape:
                        raise ValueError("an output's shape is known only once the model has run")
            return outputs
        except (RuntimeError, ValueError) as error:  # XNNPACK refuses a graph that it cannot narrow
            raise NotImplementedError(str(error)) from None

    def ports(self, native: Any, compiled: Any) -> tuple[int, list[int], list[int]]:
        """The main graph's signature, and where that has each of the model's inputs and outputs."""
        inputs, outputs = native.InputIndices().tolist(), native.OutputIndices().tolist()
        if set(inputs) & set(outputs):
            raise ValueError("a tensor has one buffer, so an input cannot also be an output")
        signature, ins, outs = 0, inputs, outputs
        if signatures := native.GetSignatureDefs():
            main = [key for key in signatures if native.GetSubgraphIndexFromSignature(key) == 0]
            if not main:
                raise ValueError("no signature runs the main graph")
            signature = compiled.get_signature_index(main[0])
            names, tensors = compiled.get_signature_by_index(signature), signatures[main[0]]
            ins, outs = ([tensors[side][name] for name in names[side]] for side in ("inputs", "outputs"))
        if not set(outputs) <= set(outs):
            raise ValueError("the signature leaves out an output")
        last = {tensor: place for place, tensor in enumerate(outs)}  # only a tensor's last buffer is filled
        return signature, [ins.index(tensor) for tensor in inputs], [last[tensor] for tensor in outputs]


def read_buffer(buffer: Any) -> np.ndarray:
    details = buffer.get_tensor_details()
    return buffer.read(math.prod(details["shape"]), details["dtype"]).reshape(details["shape"])
