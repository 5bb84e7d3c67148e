"""A whole backend. Put your own runtime where this one uses LiteRT's interpreter."""

from ai_edge_litert.interpreter import Interpreter


class MyBackend:
    name = "my-npu"
    format = "tflite"

    def run(self, model, inputs):
        try:
            interpreter = Interpreter(model_content=model)
            interpreter.allocate_tensors()
            for port, array in zip(interpreter.get_input_details(), inputs, strict=True):
                interpreter.set_tensor(port["index"], array)
            interpreter.invoke()
            return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]
        except (RuntimeError, ValueError) as error:  # how this runtime refuses a model
            raise NotImplementedError(str(error)) from error
