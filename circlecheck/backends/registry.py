"""From a backend's name to its class."""

import difflib
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

from circlecheck.oracle.errors import InputError

DEFAULT_BACKENDS = ("onnxruntime", "litert")
ENTRY_POINT_GROUP = "circlecheck.backends"
COMMAND_PREFIX = "cmd:"
#: What a finding names as its backend when it was made from a folder of results.
RECORDED = "recorded results"


class Runtime(NamedTuple):
    """A package that built-in backends need, and the adapter class that drives it."""

    adapter: str
    package: str
    distributions: tuple[str, ...]
    install: str


class Builtin(NamedTuple):
    runtime: Runtime
    argument: str
    format: str
    description: str


_ORT = Runtime("onnxruntime:OnnxRuntime", "onnxruntime", ("onnxruntime",), "pip install onnxruntime")
_LITERT = Runtime("litert:Lite", "ai_edge_litert", ("ai-edge-litert",), "pip install ai-edge-litert")
_HALF = _LITERT._replace(adapter="litert_fp16:LiteHalf")
_TFLITE = Runtime("litert:Lite", "tensorflow", ("tensorflow-cpu", "tensorflow"), "pip install tensorflow-cpu")
_OPENVINO = Runtime("openvino:OpenVino", "openvino", ("openvino",), "pip install openvino")
_ONERT = Runtime("onert:Onert", "onert", ("onert",), "pip install onert")
_MICRO = Runtime("tflite_micro:Micro", "tflite_micro", ("tflite-micro",), "pip install --pre tflite-micro")
_LRN = Runtime("lrn:LrnBackend", "llvmlite", ("circlecheck",), "pip install llvmlite")

BUILTINS: dict[str, Builtin] = {
    name: Builtin(runtime, name, format, description)
    for name, runtime, format, description in [
        ("onnxruntime", _ORT, "onnx", "ONNX Runtime, CPU provider, all graph optimisations"),
        ("onnxruntime-noopt", _ORT, "onnx", "ONNX Runtime, CPU provider, no graph optimisations"),
        ("litert", _LITERT, "tflite", "LiteRT with XNNPACK"),
        ("litert-builtin", _LITERT, "tflite", "LiteRT's optimised kernels"),
        ("litert-ref", _LITERT, "tflite", "LiteRT's reference kernels"),
        ("litert-fp16", _HALF, "tflite", "LiteRT with XNNPACK computing float32 models in float16"),
        ("tflite", _TFLITE, "tflite", "TensorFlow's TF Lite with XNNPACK"),
        ("tflite-builtin", _TFLITE, "tflite", "TensorFlow's TF Lite, optimised kernels"),
        ("tflite-ref", _TFLITE, "tflite", "TensorFlow's TF Lite, reference kernels"),
        ("openvino", _OPENVINO, "tflite", "OpenVINO on the CPU in float32, reading .tflite"),
        ("openvino-onnx", _OPENVINO, "onnx", "OpenVINO on the CPU in float32, reading ONNX"),
        ("openvino-bf16", _OPENVINO, "tflite", "OpenVINO computing float32 models in bfloat16"),
        ("onert", _ONERT, "circle", "Samsung's ONE runtime, cpu backend"),
        ("tflite-micro", _MICRO, "tflite", "TF Lite for Microcontrollers, built for the host"),
    ]
} | {
    f"lrn-{layout}": Builtin(_LRN, layout, "tflite", f"circlecheck's own LRN kernel, {layout} layout")
    for layout in ("nchw", "nhwc", "nChw8c", "nChw16c")
}


def _tool(adapter: str, package: str) -> Runtime:
    return Runtime(f"converters:{adapter}", package, (package,), f"pip install {package}")


CONVERTERS: dict[str, Builtin] = {
    name: Builtin(runtime, name, format, description)
    for name, runtime, format, description in [
        ("onnxsim", _tool("OnnxSim", "onnxsim"), "onnx", "ONNX Simplifier"),
        ("onnxslim", _tool("OnnxSlim", "onnxslim"), "onnx", "OnnxSlim"),
        ("onnxscript", _tool("OnnxScript", "onnxscript"), "onnx", "ONNX Script's optimiser"),
        ("onnxoptimizer", _tool("OnnxOptimizer", "onnxoptimizer"), "onnx", "ONNX Optimizer"),
        ("onnx-version-converter", _tool("VersionConverter", "onnx"), "onnx", "onnx's version converter"),
        (
            "onnxruntime-offline",
            _tool("OfflineOnnxRuntime", "onnxruntime"),
            "onnx",
            "ONNX Runtime's saved graph",
        ),
        ("tf2onnx", _tool("Tf2Onnx", "tf2onnx"), "tflite", "tf2onnx from .tflite; needs TensorFlow"),
    ]
}
#: All that has a name of its own.
NAMED = BUILTINS | CONVERTERS


def default_backends(dialect: str | None = None) -> list[str]:
    return [name for name in DEFAULT_BACKENDS if dialect != "onnx" or may_read_onnx(name)]


def may_read_onnx(name: str) -> bool:
    """As far as can be told without starting a backend."""
    return name not in NAMED or NAMED[name].format == "onnx"


def list_backends(*, converters: bool = False) -> list[dict[str, Any]]:
    """Built-in and entry-point backends, or the built-in converters. An entry point's format is unknown (None)."""
    rows: list[dict[str, Any]] = []
    for name, (runtime, _, format, description) in (CONVERTERS if converters else BUILTINS).items():
        installed = _is_installed(runtime)
        rows.append(
            {
                "name": name,
                "format": format,
                "installed": installed,
                "version": _version(runtime) if installed else None,
                "description": description,
                "install": runtime.install,
            }
        )
    for name, entry in ({} if converters else _entry_points()).items():
        rows.append(
            {
                "name": name,
                "format": None,
                "installed": True,
                "version": entry.dist.version,
                "description": f"{entry.value}, from {entry.dist.name}",
                "install": f"pip install {entry.dist.name}",
            }
        )
    return rows


def locate(name: str) -> tuple[str, str, tuple[str, ...]]:
    """The module, class and arguments behind a name. Imports nothing, so a bad name fails at once."""
    if name in NAMED:
        runtime, argument, _, _ = NAMED[name]
        if not _is_installed(runtime):
            raise InputError(
                f"backend {name} needs {runtime.distributions[0]}, which is not installed: {runtime.install}"
            )
        module, _, attribute = runtime.adapter.partition(":")
        return f"{__package__}.runtimes.{module}", attribute, (argument,)
    if name == RECORDED:
        raise InputError("this finding was made from a folder of results; name a backend with --backend")
    if name.startswith(COMMAND_PREFIX) and "{converted" in name:
        return (
            f"{__package__}.runtimes.converter_command",
            "ConverterCommand",
            (name.removeprefix(COMMAND_PREFIX),),
        )
    if name.startswith(COMMAND_PREFIX):
        return f"{__package__}.runtimes.command", "Command", (name.removeprefix(COMMAND_PREFIX),)
    if ":" in name:
        module, _, attribute = name.partition(":")
        parts = f"{module}.{attribute}".split(".")
        if module.endswith(".py") or not all(part.isidentifier() for part in parts):
            raise InputError(
                f"backend {name!r} is not of the form package.module:Class; "
                "for the class MyBackend in ./my_backend.py write my_backend:MyBackend"
            )
        return module, attribute, ()
    entries = _entry_points()
    if name in entries:
        return entries[name].module, entries[name].attr or "", ()
    close = difflib.get_close_matches(name.lower(), [*NAMED, *entries], n=3)
    hint = f"did you mean {' or '.join(close)}? " if close else ""
    raise InputError(
        f"unknown backend {name!r}; {hint}`circlecheck backends` lists the names, "
        "and your own is package.module:Class or cmd:COMMAND"
    )


def import_backend(name: str) -> Callable[[], Any]:
    """Do the slow imports, and return what makes the backend. Only worker processes call this."""
    module_name, attribute, arguments = locate(name)
    if not arguments:
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"backend {name} cannot be imported: {error}; install it, or run from the folder that holds it"
        ) from error
    try:
        factory: Any = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise InputError(
            f"module {module_name} has no class {attribute!r}; it has {', '.join(classes) or 'none'}"
        ) from None
    if not callable(factory):
        raise InputError(f"backend {name} is not a class; name the class, not an instance of it")
    if name in BUILTINS and hasattr(module, "import_runtime"):
        module.import_runtime(name)
    if name in CONVERTERS:
        module.import_tool(name)
    if name.startswith(COMMAND_PREFIX):  # now, so that it counts against no case's time limit
        reader = "onnx" if "{model.onnx}" in name else "circlecheck.oracle.formats.tflite.reader"
        importlib.import_module(reader)
    return partial(factory, *arguments)


def _is_installed(runtime: Runtime) -> bool:
    return importlib.util.find_spec(runtime.package) is not None


def _version(runtime: Runtime) -> str | None:
    from importlib import metadata

    for distribution in runtime.distributions:
        try:
            return metadata.version(distribution)
        except metadata.PackageNotFoundError:
            continue
    return None


def _entry_points() -> dict[str, Any]:
    from importlib import metadata

    entries = metadata.entry_points(group=ENTRY_POINT_GROUP)
    return {entry.name: entry for entry in entries if entry.name not in BUILTINS}
