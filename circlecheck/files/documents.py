"""Reads and writes the versioned documents that circlecheck stores, as typed records."""

from __future__ import annotations

import io
import json
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from circlecheck.oracle.errors import InputError
from circlecheck.oracle.files import read_bytes, write_file

_Record = TypeVar("_Record")


class _Versioned(msgspec.Struct):
    format_version: int


def read_text(path: Path, what: str) -> str:
    """Text in any of the encodings that editors save, with Unix line ends."""
    from charset_normalizer import from_bytes

    text = from_bytes(read_bytes(path, what), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    return io.StringIO(str(text or ""), newline=None).read()


def read_json(path: Path, what: str) -> object:
    data = read_bytes(path, what)
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} {path} is not valid JSON: {error}") from None


def read_document(path: Path, kind: type[_Record], newest: int, what: str) -> _Record:
    """A JSON file that carries a format version, as a record."""
    document = read_json(path, what)
    check_version(document, newest, f"{what} {path}")
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{what} {path} is incomplete or damaged: {error}") from None


def read_toml(path: Path, what: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, what))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{what} {path} is not valid TOML: {error}") from None


def check_version(document: object, newest: int, what: str) -> None:
    try:
        version = msgspec.convert(document, _Versioned).format_version
    except msgspec.ValidationError:
        version = 0
    if version < 1:
        raise InputError(f"{what} has no format_version; the current one is {newest}")
    if version > newest:
        raise InputError(f"{what} has format version {version}, newer than {newest}; upgrade circlecheck")


def to_json(record: object, indent: int | None = None) -> str:
    """A record as JSON in plain ASCII, which any name or path survives."""
    return json.dumps(msgspec.to_builtins(record), indent=indent)


def write_document(path: Path, record: object, indent: int | None = 1) -> None:
    write_file(path, to_json(record, indent) + "\n")
