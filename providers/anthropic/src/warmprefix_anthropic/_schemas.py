"""The JSON Schemas that the API can enforce, for structured output and strict tools."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from warmprefix.toolkit import closed_schema

from ._blocks import Json

_MOST_UNIONS = 16
_BOUNDS = (
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "maxItems",
)
_PARTLY_SUPPORTED = ("pattern", "minItems")


def enforceable_schema(schema: Json) -> Json | None:
    """The schema in a form that the API enforces, with its bounds said in words. None if it has no such form."""
    closed = closed_schema(schema, (*_BOUNDS, *_PARTLY_SUPPORTED))
    if closed is None or _is_recursive(closed):
        return None
    unions = sum("anyOf" in node or isinstance(node.get("type"), list) for node in _subschemas(closed))
    return closed if unions <= _MOST_UNIONS else None


def is_enforceable(schema: Json) -> bool:
    """Whether the API takes this schema as it is, for a strict tool."""
    return not any(map(_is_refused, _subschemas(schema))) and not _is_recursive(schema)


def _is_refused(node: Json) -> bool:
    is_open = node.get("type") == "object" and node.get("additionalProperties") is not False
    has_bound = any(keyword in node for keyword in _BOUNDS) or node.get("minItems", 0) not in (0, 1)
    return is_open or has_bound or "oneOf" in node


def _is_recursive(schema: Json) -> bool:
    """Whether a definition refers to itself, directly or through others."""
    references = {"#": _references(schema)}
    for keyword in ("$defs", "definitions"):
        for name, definition in schema.get(keyword, {}).items():
            references[f"#/{keyword}/{name}"] = _references(definition)
    try:
        TopologicalSorter(references).prepare()
    except CycleError:
        return True
    return False


def _references(schema: Json) -> set[str]:
    return {node["$ref"] for node in _subschemas(schema) if "$ref" in node}


def _subschemas(schema: Any) -> Iterator[Json]:
    """A schema, and every schema within it."""
    if not isinstance(schema, dict):
        return
    yield schema
    members = [schema.get("items"), *schema.get("anyOf", ()), *schema.get("allOf", ())]
    for keyword in ("properties", "$defs", "definitions"):
        members += schema.get(keyword, {}).values()
    for member in members:
        yield from _subschemas(member)
