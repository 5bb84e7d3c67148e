"""Reads and writes users' files: clear errors, nothing half-written, nothing unpickled."""

from __future__ import annotations

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path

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
    """Replace a file in one step. It keeps its permissions, and a link to it stays a link."""
    target = Path(os.path.realpath(path)) if path.is_symlink() else path
    with _staged(target) as stage:
        stage.write_bytes(data.encode() if isinstance(data, str) else data)
        if target.is_file():
            shutil.copymode(target, stage)
        os.replace(stage, target)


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
