"""Schemas for a model that compiles them into a grammar, as Claude does on every API."""

from graphlib import CycleError, TopologicalSorter

from ..._schemas import Schema, types_of, visit_schema
from .drafts import upgraded_schema
from .strict import closed_schema, trimmed_schema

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
_OWN_FORMATS = [("format", "uri")]


def grammar_tool_schema(root: Schema) -> Schema | None:
    """As `grammar_schema`, for a strict tool. One that is closed already keeps its optional properties."""
    return _trimmed(root) or grammar_schema(root)


def grammar_schema(schema: Schema) -> Schema | None:
    """The schema closed, with its bounds said in words. None if it is recursive, free-form or has over 16 unions."""
    closed = closed_schema(upgraded_schema(schema), (*_BOUNDS, *_PARTLY_SUPPORTED), standard_only=True)
    if closed is None or _is_recursive(closed) or _has_too_many_unions(closed):
        return None
    return closed


def _trimmed(schema: Schema) -> Schema | None:
    """A strict tool's schema with its optional properties kept. None if it has to be closed."""
    if any(map(_needs_closing, visit_schema(schema))) or _is_recursive(schema):
        return None
    trimmed = trimmed_schema(schema, supported=_OWN_FORMATS, standard_only=True)
    if trimmed is None or trimmed is schema:
        return trimmed
    return None if _has_too_many_unions(trimmed) else trimmed  # Each `nullable` has become one.


def _needs_closing(node: Schema) -> bool:
    is_open = "object" in types_of(node) and node.get("additionalProperties") is not False
    has_bound = any(keyword in node for keyword in _BOUNDS) or node.get("minItems", 0) not in (0, 1)
    return is_open or has_bound or "oneOf" in node


def _has_too_many_unions(schema: Schema) -> bool:
    unions = sum("anyOf" in node or isinstance(node.get("type"), list) for node in visit_schema(schema))
    return unions > _MOST_UNIONS


def _is_recursive(schema: Schema) -> bool:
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


def _references(schema: Schema) -> set[str]:
    return {node["$ref"] for node in visit_schema(schema) if "$ref" in node}
