"""onert, the ONE runtime. Needs only NumPy and the runtime, because repro.py scripts embed this file."""

import tempfile
from importlib import metadata
from typing import Any

import numpy as np


def import_runtime(name: str) -> Any:
    # The wrapper in onert.infer fails on scalar and uint8 inputs.
    from onert.native import libnnfw_api_pybind

    return libnnfw_api_pybind


class Onert:
    format = "circle"

    def __init__(self, name: str) -> None:
        self.api = import_runtime(name)
        self.name = name
        self.version = metadata.version("onert")

    def run(self, model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return self.load(model).run(inputs)

    def load(self, model: bytes) -> "Session":
        return Session(self.api, model)


class Session:
    """onert prints why it fails, and raises the same error for every reason: each counts as a refusal."""

    def __init__(self, api: Any, model: bytes) -> None:
        self.api = api
        self.prepared = False
        with tempfile.NamedTemporaryFile(suffix=".circle") as file:  # the suffix picks the loader
            file.write(model)
            file.flush()
            try:
                self.session = api.infer.nnfw_session(file.name, "cpu")
            except api.exception.OnertError as error:
                raise NotImplementedError(f"cannot load the model: {error}") from None

    def run(self, inputs: list[np.ndarray], signature: str | None = None) -> list[np.ndarray]:
        if signature is not None:
            raise NotImplementedError("onert's Python binding has no signatures")
        session = self.session
        try:
            for index, array in enumerate(inputs):
                declared = session.input_tensorinfo(index)
                if tuple(declared.dims[: declared.rank]) != array.shape:
                    declared.rank, declared.dims = array.ndim, list(array.shape)
                    session.set_input_tensorinfo(index, declared)
            if not self.prepared:
                session.set_prepare_config(self.api.prepare_config.ENABLE_INTERNAL_OUTPUT_ALLOC)
                session.prepare()
                self.prepared = True
            for index, array in enumerate(inputs):
                session.set_input(index, array)
            session.run()
            return [np.array(session.get_output(index)) for index in range(session.output_size())]
        except self.api.exception.OnertError as error:
            raise NotImplementedError(str(error)) from None
