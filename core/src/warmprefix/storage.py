"""The stored format: a header line and then one record a line, in a string or in a journal file."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from .errors import ConfigError, StorageError, describe
from .transcript import Record

FORMAT = "warmprefix.conversation"
VERSION = 1
HEADER = json.dumps({"format": FORMAT, "version": VERSION}) + "\n"

_SECRET = re.compile(r"(authorization|api.?key|secret|password|cookie|token|headers|extra_query)$", re.I)


def to_lines(records: Iterable[Record]) -> str:
    return "".join(map(_to_line, records))


def _to_line(record: Record) -> str:
    changed = {name for name, field in Record.model_fields.items() if getattr(record, name) != field.default}
    # Nulls are left out but for a setup, whose configuration must compare equal when it is read back.
    return (
        record.model_dump_json(include=changed, exclude_none=record.setup is None, exclude_computed_fields=True) + "\n"
    )


def from_lines(text: str, source: str) -> list[Record]:
    header, *lines = text.removeprefix("\ufeff").lstrip().split("\n")
    try:
        fields = json.loads(header)
        version = int(fields["version"]) if fields["format"] == FORMAT else 0
    except (ValueError, LookupError, TypeError, RecursionError):
        version = 0
    if version < 1:
        raise StorageError(f"{source} is not a saved conversation. Pass what dumps() or a journal wrote.")
    if version > VERSION:
        raise StorageError(
            f"{source} has the newer format version {version}, and this release reads up to {VERSION}. "
            "Upgrade warmprefix."
        )
    records = []
    for number, line in enumerate(lines, 2):
        try:
            records += [Record.model_validate_json(line)] if line.strip() else []
        except (ValidationError, ConfigError) as error:
            problem = describe(error) if isinstance(error, ValidationError) else error
            raise StorageError(
                f"{source}, line {number}, is damaged ({problem}). Restore it, or cut the text before that line."
            ) from None
    if not records or records[0].setup is None:
        raise StorageError(f"{source} is cut short: it lacks its first record. Restore it.")
    return records


def storable_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as JSON, without headers, credentials and objects that JSON cannot hold."""
    stored = {}
    for name, value in options.items():
        with suppress(PydanticSerializationError, ValueError):
            stored[name] = to_jsonable_python(value, exclude_none=not isinstance(value, dict), bytes_mode="base64")
    return dict(_without_secrets(stored))


def _without_secrets(value: Any, parent: str = "") -> Any:
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    if not isinstance(value, dict):
        return value
    # Under "properties", a key such as "password" is a field of a schema.
    kept = (key for key in value if parent == "properties" or not _SECRET.search(key))
    return {key: _without_secrets(value[key], key) for key in kept}
