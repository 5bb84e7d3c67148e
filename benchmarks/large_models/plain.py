"""The peer: loads a model in its runtime and runs it once, on one thread as the built-in backends do."""

import os
import sys

import numpy as np

path, inputs = sys.argv[1], np.load(sys.argv[2])
if path.endswith(".onnx"):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    onnxruntime.InferenceSession(path, options).run(None, dict(inputs))
else:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(path)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], inputs[detail["name"]])
    interpreter.invoke()
