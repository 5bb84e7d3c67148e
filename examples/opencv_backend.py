"""OpenCV's dnn module as a backend: circlecheck fuzz --backend opencv_backend:OpenCv@ITS_VENV"""

import cv2
import numpy as np
import onnx


class OpenCv:
    name, version, format = "opencv", cv2.__version__, "onnx"

    def run(self, model, inputs):
        graph = onnx.load_from_string(model).graph
        try:
            net = cv2.dnn.readNetFromONNX(np.frombuffer(model, np.uint8))
            for port, array in zip(graph.input, inputs, strict=True):
                net.setInput(array, port.name)
            return list(net.forward([port.name for port in graph.output]))
        except cv2.error as error:  # it has one error for every cause
            raise NotImplementedError(str(error)) from None
