"""Reads and writes the versioned documents that circlecheck stores."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from circlecheck.oracle.errors import InputError
from circlecheck.oracle.files import read_bytes, write_file


def read_text(path: Path, what: str) -> str:
    """Text in any of the encodings that editors save, with Unix line ends."""
    data = read_bytes(path, what)
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return io.StringIO(text, newline=None).read()


def read_document(path: Path, version: int, what: str) -> dict[str, Any]:
    """A JSON object that carries a format version."""
    try:
        document = json.loads(read_text(path, what))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{what} {path} is not valid JSON: {error}") from None
    check_version(document, version, f"{what} {path}")
    return document


def check_version(document: Any, newest: int, what: str) -> None:
    version = document.get("format_version") if isinstance(document, Mapping) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{what} has no format_version; the current one is {newest}")
    if version > newest:
        raise InputError(f"{what} has format version {version}, newer than {newest}; upgrade circlecheck")


def write_document(path: Path, document: Mapping[str, Any], indent: int | None = 1) -> None:
    write_file(path, json.dumps(document, indent=indent) + "\n")
