"""An execution provider of ONNX Runtime. Needs only NumPy and the runtime: repro.py scripts embed this file."""

import os
from collections.abc import Sequence
from typing import Any

from circlecheck.backends.runtimes.libraries import build_of
from circlecheck.backends.runtimes.onnxruntime import OnnxRuntime

#: Options that start so are the session's; the others are the provider's.
SESSION_OPTIONS = ("session.", "optimization.", "ep.")


class OnnxRuntimeProvider(OnnxRuntime):
    """A provider that the runtime was built with, by its name; or a plug-in one, by its library's path."""

    accumulator = None
    devices: Sequence[Any] = ()

    def __init__(self, provider: str) -> None:
        super().__init__("onnxruntime")
        if not hasattr(self.ort.InferenceSession, "get_provider_graph_assignment_info"):
            raise ValueError(f"onnxruntime {self.version} cannot tell where nodes run; 1.24 and later can")
        self.devices = self.devices_of(os.path.abspath(provider)) if os.path.isfile(provider) else []
        self.provider = self.devices[0].ep_name if self.devices else self.built_in(provider)
        self.name = self.provider.removesuffix("ExecutionProvider").lower() + "-provider"
        if self.devices:
            self.version = f"{self.devices[0].ep_metadata.get('version', '')} {build_of(provider)}".strip()
        self.baseline = "onnxruntime"
        self.fell_back: list[tuple[str, str]] = []

    def devices_of(self, library: str) -> list[Any]:
        def offered() -> list[Any]:
            devices = self.ort.get_ep_devices()
            return [each for each in devices if each.ep_metadata.get("library_path") == library]

        if not offered():
            self.ort.register_execution_provider_library(os.path.basename(library), library)
        if not offered():
            raise ValueError(f"{library} finds no device on this machine")
        return offered()[:1]

    def built_in(self, name: str) -> str:
        available = self.ort.get_available_providers()
        for provider in available:
            if provider.lower() in (name.lower(), f"{name}ExecutionProvider".lower()):
                return provider
        raise ValueError(f"{name} is neither a library nor one of {', '.join(available)}")

    def configure(self, options: dict[str, str]) -> None:
        self.options = {key: value for key, value in options.items() if not key.startswith(SESSION_OPTIONS)}
        entries = {key: value for key, value in options.items() if key not in self.options}
        super().configure({**entries, "session.record_ep_graph_assignment_info": "1"})
        for settings in self.settings.values() if self.devices else ():
            settings.add_provider_for_devices(self.devices, self.options)

    def session(self, model: bytes | str, optimise: bool) -> Any:
        providers = None if self.devices else [(self.provider, self.options)]
        session = self.ort.InferenceSession(model, self.settings[optimise], providers, enable_fallback=False)
        parts = session.get_provider_graph_assignment_info()
        self.fell_back = [
            (node.name, f"{node.domain or 'onnx'}.{node.op_type}")
            for part in parts
            if part.ep_name != self.provider
            for node in part.get_nodes()
        ]
        self.offloaded = any(part.ep_name == self.provider for part in parts)
        return session
