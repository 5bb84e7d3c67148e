"""What the published bindings say about each format: table layouts, operator codes and type codes."""

from __future__ import annotations

import functools
import importlib
import re
from types import ModuleType
from typing import Any

from circlecheck.oracle.errors import InputError, NotExportable
from circlecheck.oracle.formats.registry import FORMATS, Format
from circlecheck.oracle.formats.tflite.flatbuffer import Field, Layout
from circlecheck.oracle.ir import DType

_BINDINGS = {"tflite": "ai_edge_litert.schema_py_generated", "circle": "circle_schema.circle"}
_CODES = {
    "Bool": "?",
    **{f"Int{8 << index}": code for index, code in enumerate("bhiq")},
    **{f"Uint{8 << index}": code for index, code in enumerate("BHIQ")},
    "Float32": "f",
    "Float64": "d",
}


class Schema:
    """One format's vocabulary. ``schema["Tensor"]`` is a table's layout."""

    def __init__(self, format: Format) -> None:
        self.format = format
        self.identifier = FORMATS[format].mark
        self.version = 3 if format == "tflite" else 0
        package, _, module = _BINDINGS[format].rpartition(".")
        try:
            self._bindings = (
                importlib.import_module(_BINDINGS[format])
                if format == "tflite"
                else getattr(importlib.import_module(package), module)
            )
        except ImportError:
            raise InputError(
                f".{format} files need a package that is missing; pip install {package.replace('_', '-')}"
            ) from None
        self._layouts: dict[str, Layout] = {}
        self.op_codes = self.enum("BuiltinOperator")
        self.op_names = {code: name for name, code in self.op_codes.items()}
        known = DType.__members__
        self.type_codes = {
            known[name]: code for name, code in self.enum("TensorType").items() if name in known
        }
        self.types = {code: dtype for dtype, code in self.type_codes.items()}
        #: For each options table, the operator's field that holds it and its tag in that union.
        self.option_tags = {
            name: (field, tag)
            for field, union in (
                ("builtin_options", "BuiltinOptions"),
                ("builtin_options2", "BuiltinOptions2"),
            )
            for name, tag in self.enum(union).items()
            if tag
        }
        self.option_tables = {place: name for name, place in self.option_tags.items()}
        self.detail_tags = self.enum("QuantizationDetails")

    def __getitem__(self, table: str) -> Layout:
        if table not in self._layouts:
            self._layouts[table] = _probe_layout(self._module(table), table)
        return self._layouts[table]

    def enum(self, name: str) -> dict[str, int]:
        members = vars(getattr(self._module(name), name))
        return {member: value for member, value in members.items() if type(value) is int and member[0] != "_"}

    def type_code(self, dtype: DType) -> int:
        if dtype is DType.DYNAMIC:
            raise NotExportable("a file cannot hold a dynamic dtype; fix it with specialize_function")
        if dtype not in self.type_codes:
            raise NotExportable(f"a .{self.format} file cannot hold {dtype}")
        return self.type_codes[dtype]

    def _module(self, name: str) -> ModuleType:
        """LiteRT's bindings are one module; Circle's have one for each type."""
        return self._bindings if self.format == "tflite" else getattr(self._bindings, name)


@functools.cache
def schema_of(format: Format) -> Schema:
    return Schema(format)


class _Probe:
    """Stands in for a FlatBuffers builder or table, and notes what the bindings ask of it."""

    Pos = 0
    #: Holds whatever a nested table's accessor reads.
    Bytes = bytes(16)

    def __init__(self) -> None:
        self.calls: dict[str, tuple[Any, ...]] = {}

    def __getattr__(self, method: str) -> Any:
        def note(*arguments: Any) -> int:
            self.calls[method] = arguments
            return 4

        return note


def _probe_layout(module: ModuleType, table: str) -> Layout:
    accessors = getattr(module, table)
    fields = {}
    for member in vars(accessors):
        add = getattr(module, f"{table}Add{member}", None)
        if add is None:
            continue
        builder = _Probe()
        add(builder, 0)
        ((method, (slot, _, default)),) = builder.calls.items()
        code = _CODES.get(method.removeprefix("Prepend").removesuffix("Slot"))
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", member).lower()
        if code:
            fields[name] = Field(slot, "scalar", code, bool(default) if code == "?" else default)
        elif hasattr(accessors, member + "AsNumpy"):
            flags = _asked(accessors, member + "AsNumpy")["GetVectorAsNumpy"][0]
            fields[name] = Field(slot, "vector", _CODES[flags.name.capitalize()])
        elif hasattr(accessors, member + "Length"):
            fields[name] = Field(slot, "tables")
        else:
            is_string = "String" in _asked(accessors, member)
            fields[name] = Field(slot, "string" if is_string else "table")
    return Layout(table, fields)


def _asked(accessors: type, member: str) -> dict[str, tuple[Any, ...]]:
    """What an accessor asks of its table when the field is present."""
    reader = accessors()
    reader._tab = _Probe()
    getattr(reader, member)()
    return reader._tab.calls
