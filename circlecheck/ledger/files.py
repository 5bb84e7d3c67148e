"""Ledger files: TOML, read as people really save it."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

import msgspec
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from circlecheck.files.documents import check_version, read_text
from circlecheck.ledger.conditions import Condition
from circlecheck.ledger.entry import ANY_OPERATORS, BUILT_IN, SYMPTOMS, KnownFault
from circlecheck.ledger.harms import Harm
from circlecheck.ledger.spelling import check_spelling
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ops.registry import find_op

FORMAT_VERSION = 2


class FaultTable(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """One ``[[fault]]`` as it is written."""

    id: str
    #: Names, or version ranges by name.
    backends: dict[str, str] | list[str] | str
    symptom: list[str] | str
    ops: list[str] | str
    when: str = ""
    where: str = ""
    unwritten: bool = False
    harm: Harm | None = None
    reason: str
    shown_by: str = ""
    same_as: str = ""
    reproducer: str


class _LedgerFile(msgspec.Struct, forbid_unknown_fields=True):
    format_version: int
    fault: list[dict[str, object]] = []


def read_entries(path: Path) -> list[KnownFault]:
    """The entries of a user's ledger. The tests check the spelling of the built-in ones, which takes time."""
    entries = parse_ledger(read_text(path, "ledger"), path)
    for entry in entries:
        try:
            check_spelling(entry)
        except InputError as error:
            raise InputError(f"ledger {path}, entry {entry.id}: {error}") from None
    return entries


def parse_ledger(text: str, path: Path) -> list[KnownFault]:
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"ledger {path} is not valid TOML: {error}") from None
    if not document:
        return []
    check_version(document, FORMAT_VERSION, f"ledger {path}")
    try:
        file = msgspec.convert(document, _LedgerFile)
    except msgspec.ValidationError as error:
        raise InputError(f"ledger {path}: {error}; each entry starts with [[fault]]") from None
    entries = []
    for number, table in enumerate(file.fault, 1):
        try:
            entries.append(parse_entry(msgspec.convert(table, FaultTable), path, file.format_version))
        except (InputError, msgspec.ValidationError) as error:
            cause = str(error).replace("field", "key")
            raise InputError(f"ledger {path}, entry {table.get('id', number)}: {cause}") from None
    return entries


def parse_entry(table: FaultTable, path: Path, format_version: int = FORMAT_VERSION) -> KnownFault:
    for key in ("backends", "symptom", "ops", "reason", "reproducer"):
        if not getattr(table, key):
            raise InputError(f"{key} is empty")
    if not re.fullmatch(r"\w[\w.-]*", table.id):
        raise InputError("id may hold only letters, digits, dots, - and _")
    symptoms = tuple(symptom.lower() for symptom in _texts(table.symptom))
    if not set(symptoms) <= set(SYMPTOMS):
        raise InputError(f"symptom must be one of {', '.join(SYMPTOMS)}")
    ops = _texts(table.ops)
    # Looking up one of ONNX's names loads that whole dialect. The tests check the built-in ones.
    spelt = str if path.is_relative_to(BUILT_IN) and path.exists() else lambda name: find_op(name).name
    return KnownFault(
        id=table.id,
        backends=_version_ranges(table.backends),
        symptoms=symptoms,
        ops=tuple(frozenset(map(spelt, op.split("|"))) for op in ops if op != ANY_OPERATORS),
        open_ended=ANY_OPERATORS in ops,
        when=_condition("when", table.when),
        where=_condition("where", table.where),
        reason=" ".join(table.reason.split()),
        reproducer=path.parent / table.reproducer.replace("\\", "/"),
        source=path,
        needs_reproducer=format_version > 1,
        harm=table.harm or ("crash" if set(symptoms) <= {"crash", "timeout"} else "wrong"),
        unwritten=table.unwritten,
        shown_by=table.shown_by,
        same_as=table.same_as,
    )


def with_entry(text: str, table: FaultTable | None) -> str:
    """A ledger's text with a format version and one more entry. Its comments and layout stay."""
    import tomlkit

    document = tomlkit.parse(text)
    document.setdefault("format_version", FORMAT_VERSION)
    if table:
        document.setdefault("fault", tomlkit.aot()).append(msgspec.to_builtins(table))
    return tomlkit.dumps(document)


def _texts(given: list[str] | str) -> list[str]:
    return [item.strip() for item in (given if isinstance(given, list) else [given])]


def _version_ranges(backends: Mapping[str, str] | list[str] | str) -> dict[str, SpecifierSet]:
    ranges = backends if isinstance(backends, Mapping) else dict.fromkeys(_texts(backends), "")
    try:
        return {name: SpecifierSet("" if text == "*" else text) for name, text in ranges.items()}
    except InvalidSpecifier as error:
        raise InputError(f'{error}; write a version range such as ">=2.4,<2.6", or "*"') from None


def _condition(key: str, text: str) -> Condition | None:
    try:
        return Condition(text) if text.strip() else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"{key} is not an expression: {text[:80]!r}") from None
