"""Writes repro.py: a finding's script, which needs only NumPy and the runtime.

A built-in backend's source goes in as it is, so the script cannot drift from what found the fault.
"""

import ast
import functools
import importlib
import inspect
import os

from circlecheck.backends import registry
from circlecheck.backends.contract import BackendSpec, own_options

_SYMPTOMS = {
    "mismatch": "an element of an output lies outside the interval that expected.npz gives for it",
    "crash": "the runtime fails on a valid model",
    "timeout": "the runtime does not finish a valid model",
}
#: The one adapter that needs circlecheck itself, and so cannot be embedded.
_NOT_STANDALONE = "circlecheck.backends.runtimes.lrn"
#: The runtime that runs what a converter wrote, by its format.
_RUNS_CONVERTED = {"onnx": "onnxruntime-noopt", "tflite": "litert-builtin", "circle": "litert-builtin"}

_HEADER = '''\
"""Shows a fault: {symptom}.

Runs the model in this folder on inputs.npz. Exit status: 1 if the fault shows, 0 if it does not, 2 if the
runtime cannot start. To use a debugger, pass --in-process.
"""
'''

# Raw output files carry no types. Those of the expected arrays spare the script a model reader.
_DECLARED_OUTPUTS = """\
    expected = load_arrays("expected") if (FOLDER / "expected.npz").exists() else {}
    values = [expected[f"arr_{i}"] for i in range(sum(key.startswith("arr_") for key in expected))]
    backend.declared_outputs = lambda model: [(value.dtype, value.shape) for value in values]
"""


def repro_script(spec: BackendSpec, kind: str, output_format: str | None = None) -> str:
    """The script for a finding of this kind: "mismatch", "crash" or "timeout". A converter has an output format."""
    recorded = spec.name == registry.RECORDED
    module, attribute, arguments = (
        (f"{__package__}.recorded", "Recorded", ()) if recorded else registry.locate(spec.name)
    )
    if registry.is_plug_in(spec.name):
        arguments = tuple(os.path.abspath(each) if os.path.isfile(each) else each for each in arguments)
    is_command = spec.name.startswith(registry.COMMAND_PREFIX) and not output_format
    embedded = recorded or (bool(arguments) and module != _NOT_STANDALONE)
    imports: set[str] = set()
    bodies: dict[str, str] = {}
    if embedded:
        _embed(module, imports, bodies)
    returned = "backend"
    if output_format:
        runtime_module, runtime, (name,) = registry.locate(_RUNS_CONVERTED[output_format])
        returned = f"ConvertAndRun(backend, {runtime}({name!r}))"
        _embed(runtime_module, imports, bodies)
        _embed(f"{__package__}.converted", imports, bodies)
    _embed(f"{__package__}.main", imports, bodies)
    maker = "def make_backend():\n"
    if not arguments and not recorded:
        maker += "    # The folder that the check ran in; the current one and this one are searched too.\n"
        maker += f"    sys.path += ['', {os.getcwd()!r}]\n"
    if is_command:
        maker += "    # A relative path in the command is relative to the current folder.\n"
    if not embedded:
        maker += f"    from {module} import {attribute.partition('.')[0]}\n\n"
    maker += f"    backend = {attribute}({', '.join(map(repr, arguments))})\n"
    if (options := own_options(spec.options)) or registry.is_plug_in(spec.name):
        maker += f"    backend.configure({options!r})\n"
    if is_command:
        maker += _DECLARED_OUTPUTS
    maker += f"    return {returned}"
    seconds = min(float(spec.timeout), 1e8)
    ending = f'if __name__ == "__main__":\n    sys.exit(main(make_backend, {kind!r}, {seconds!r}))'
    header = _HEADER.format(symptom=_SYMPTOMS[kind])
    ordered = sorted(imports, key=lambda line: ("numpy" in line, line.startswith("from"), line))
    return "\n".join([header, *ordered, "", "\n\n\n".join([*bodies.values(), maker, ending]), ""])


def _embed(module: str, imports: set[str], bodies: dict[str, str]) -> None:
    """Add a module's outside imports, and its source after that of our own modules which it imports."""
    nodes, body = _imports_and_body(module)
    for node in nodes:
        imported = getattr(node, "module", "")
        if imported.startswith("circlecheck."):
            _embed(imported, imports, bodies)
        else:
            imports.add(ast.unparse(node))
    bodies[module] = body


@functools.cache
def _imports_and_body(module: str) -> tuple[list[ast.Import | ast.ImportFrom], str]:
    source = inspect.getsource(importlib.import_module(module))
    nodes = [node for node in ast.parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)]
    return nodes, "\n".join(source.splitlines()[nodes[-1].end_lineno :]).strip()
