"""From a backend's name to its class."""

import difflib
import importlib
import importlib.util
import os
import shutil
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
#: The adapters that take a library or a module after a colon. No module's name has a hyphen.
#: Beside each stands the runtime to import before the worker forks.
PLUG_INS = {
    "litert-delegate": ("litert_delegate:LiteDelegate", "ai_edge_litert.interpreter"),
    "onnxruntime-provider": ("onnxruntime_provider:OnnxRuntimeProvider", "onnxruntime"),
    "onnx-backend": ("onnx_backend:OnnxBackend", None),
}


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


def _split(name: str) -> tuple[str, str]:
    """A name may end in ``@PYTHON``. In a command's line, or a library's path, the sign is just text."""
    backend, sign, python = name.rpartition("@")
    is_text = name.startswith(COMMAND_PREFIX) or os.path.isfile(os.path.expanduser(name.partition(":")[2]))
    return (backend, python) if sign and not is_text else (name, "")


def bare(name: str) -> str:
    """A backend's name without its interpreter."""
    return _split(name)[0]


def beside(name: str, other: str) -> str:
    """The name of another backend under the same interpreter."""
    return other + name.removeprefix(bare(name))


def interpreter(name: str) -> str | None:
    """The Python that a name asks for, as a program or as the folder of a virtual environment."""
    if not (given := os.path.expanduser(_split(name)[1])):
        return None
    found = shutil.which(os.path.join(given, "bin", "python") if os.path.isdir(given) else given)
    if found is None:
        raise InputError(f"backend {name}: {given} is neither a Python program nor a virtual environment")
    return found


def is_plug_in(name: str) -> bool:
    return name.partition(":")[0] in PLUG_INS


def default_backends(dialect: str | None = None) -> list[str]:
    return [name for name in DEFAULT_BACKENDS if dialect != "onnx" or may_read_onnx(name)]


def may_read_onnx(name: str) -> bool:
    """As far as can be told without starting a backend."""
    if name.startswith("litert-delegate:"):
        return False
    return bare(name) not in NAMED or NAMED[bare(name)].format == "onnx"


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
    is_elsewhere, name = interpreter(name) is not None, bare(name)
    if is_plug_in(name):
        kind, _, argument = name.partition(":")
        if not argument:
            raise InputError(f"backend {name} lacks its library or module; write {kind}:WHICH")
        module, _, attribute = PLUG_INS[kind][0].partition(":")
        return f"{__package__}.runtimes.{module}", attribute, (os.path.expanduser(argument),)
    if name in NAMED:
        runtime, argument, _, _ = NAMED[name]
        if not (is_elsewhere or _is_installed(runtime)):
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
        f"and your own is package.module:Class, cmd:COMMAND or starts with {':, '.join(PLUG_INS)}:"
    )


def import_backend(name: str) -> Callable[[], Any]:
    """Do the slow imports, and return what makes the backend. Only worker processes call this."""
    name = bare(name)
    module_name, attribute, arguments = locate(name)
    if not arguments or is_plug_in(name):
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
        if is_plug_in(name):
            importlib.import_module(PLUG_INS[name.partition(":")[0]][1] or arguments[0].partition(":")[0])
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
