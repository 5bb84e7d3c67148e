"""Ledger files: TOML, read as people really save it."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from circlecheck.files.documents import check_version, read_text
from circlecheck.ledger.conditions import Condition
from circlecheck.ledger.entry import ANY_OPERATORS, SYMPTOMS, Entry
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ops.registry import find_op

FORMAT_VERSION = 1
HEADER = f"format_version = {FORMAT_VERSION}\n"
_REQUIRED = ("id", "backends", "symptom", "ops", "reason", "reproducer")
_KEYS = (*_REQUIRED, "when", "where")


def read_entries(path: Path) -> list[Entry]:
    try:
        document = tomllib.loads(read_text(path, "ledger"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"ledger {path} is not valid TOML: {error}") from None
    if not document:
        return []
    check_version(document, FORMAT_VERSION, f"ledger {path}")
    faults = document.get("fault", [])
    unknown = set(document) - {"format_version", "fault"}
    if unknown or not isinstance(faults, list) or not all(isinstance(fault, dict) for fault in faults):
        raise InputError(
            f"ledger {path} has {min(unknown or {'[fault]'})!r}; each entry starts with [[fault]]"
        )
    entries = []
    for number, fields in enumerate(faults, 1):
        try:
            entries.append(parse_entry(fields, path))
        except InputError as error:
            raise InputError(f"ledger {path}, entry {fields.get('id', number)}: {error}") from None
    return entries


def parse_entry(fields: Mapping[str, Any], path: Path) -> Entry:
    if unknown := [key for key in fields if key not in _KEYS]:
        raise InputError(f"unknown key {unknown[0]!r}; the keys are {', '.join(_KEYS)}")
    if missing := [key for key in _REQUIRED if not fields.get(key)]:
        raise InputError(f"{missing[0]} is missing")
    for key in ("id", "reason", "reproducer", "when", "where"):
        if not isinstance(fields.get(key, ""), str):
            raise InputError(f"{key} must be text in quotes")
    if not re.fullmatch(r"\w[\w.-]*", fields["id"]):
        raise InputError("id may hold only letters, digits, dots, - and _")
    symptoms = tuple(symptom.lower() for symptom in _texts(fields, "symptom"))
    if not set(symptoms) <= set(SYMPTOMS):
        raise InputError(f"symptom must be one of {', '.join(SYMPTOMS)}")
    ops = _texts(fields, "ops")
    return Entry(
        id=fields["id"],
        backends=_backends(fields),
        symptoms=symptoms,
        ops=tuple(
            frozenset(find_op(name).name for name in op.split("|")) for op in ops if op != ANY_OPERATORS
        ),
        open_ended=ANY_OPERATORS in ops,
        when=_condition(fields, "when"),
        where=_condition(fields, "where"),
        reason=" ".join(fields["reason"].split()),
        reproducer=path.parent / fields["reproducer"].replace("\\", "/"),
        source=path,
    )


def format_entry(fields: Mapping[str, Any]) -> str:
    def value(item: Any) -> str:
        if isinstance(item, Mapping):
            return "{ " + ", ".join(f"{value(key)} = {value(each)}" for key, each in item.items()) + " }"
        return json.dumps(item, ensure_ascii=False)

    order = ("id", "backends", "symptom", "ops", "when", "where", "reason", "reproducer")
    return "\n[[fault]]\n" + "".join(f"{key} = {value(fields[key])}\n" for key in order if fields.get(key))


def _texts(fields: Mapping[str, Any], key: str) -> list[str]:
    items = fields[key] if isinstance(fields[key], list) else [fields[key]]
    if not all(isinstance(item, str) for item in items):
        raise InputError(f"{key} must be text in quotes, or a list of such")
    return [item.strip() for item in items]


def _backends(fields: Mapping[str, Any]) -> dict[str, SpecifierSet]:
    backends = fields["backends"]
    if not isinstance(backends, dict):
        backends = dict.fromkeys(_texts(fields, "backends"), "")
    try:
        return {name: SpecifierSet("" if text == "*" else str(text)) for name, text in backends.items()}
    except InvalidSpecifier as error:
        raise InputError(f'{error}; write a version range such as ">=2.4,<2.6", or "*"') from None


def _condition(fields: Mapping[str, Any], key: str) -> Condition | None:
    try:
        return Condition(fields[key]) if fields.get(key, "").strip() else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"{key} is not an expression: {fields[key][:80]!r}") from None
