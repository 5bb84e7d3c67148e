"""Reads and writes users' files: clear errors, nothing half-written, nothing unpickled."""

from __future__ import annotations

import contextlib
import io
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from circlecheck.oracle.errors import InputError


def read_bytes(path: Path, what: str) -> bytes:
    try:
        if path.exists() and not (path.is_file() or path.is_dir() or path.is_fifo()):
            raise InputError(f"{what} {path} is not a regular file")
        return path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"{what} {path} does not exist; check the path") from None
    except OSError as error:
        raise InputError(f"cannot read {what} {path}: {error.strerror}") from None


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


@contextlib.contextmanager
def _staged(path: Path, workshop: Path | None = None) -> Iterator[Path]:
    """A name to build ``path`` under, beside it or in ``workshop``, gone afterwards whatever happens."""
    stage = (workshop or path.parent) / f".{uuid.uuid4().hex}.tmp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield stage
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        with contextlib.suppress(OSError):
            stage.unlink()


def write_file(path: Path, data: bytes | str) -> None:
    with _staged(path) as stage:
        stage.write_bytes(data.encode() if isinstance(data, str) else data)
        os.replace(stage, path)


def write_document(path: Path, document: Mapping[str, Any], indent: int | None = 1) -> None:
    write_file(path, json.dumps(document, indent=indent) + "\n")


def write_folder(path: Path, files: Mapping[str, bytes], workshop: Path | None = None) -> None:
    """The folder appears whole or not at all. In one that exists, each file is replaced whole."""
    with _staged(path, workshop) as stage:
        stage.mkdir()
        for name, data in files.items():
            (stage / name).write_bytes(data)
        try:
            stage.rename(path)
        except OSError:
            for name in files:
                os.replace(stage / name, path / name)


def ensure_writable(folder: Path) -> None:
    """Fail now rather than after the work."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give a folder for the results")
    with _staged(folder / "summary.json") as stage:
        stage.touch()
