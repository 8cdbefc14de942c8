"""The JSON Schemas that a server takes, for tools and for structured output."""

from warmprefix import Tool
from warmprefix.toolkit import (
    closed_schema,
    grammar_tool_schema,
    object_schema,
    rewrite_schema,
    trimmed_schema,
    upgraded_schema,
    visit_schema,
)

from ._dialects import Dialect
from ._json import Json


def tool_schema(tool: Tool, dialect: Dialect) -> tuple[Json, bool | None]:
    """Its schema on the wire, and its `strict`, which is dropped if the server cannot enforce that schema."""
    schema = object_schema(upgraded_schema(tool.parameters), dialect.refused_at_schema_root)
    if "properties" not in schema and "$ref" not in schema:
        schema = schema | {"properties": {}}
    if dialect.arrays_need_items:
        schema = rewrite_schema(schema, _with_items)
    if not tool.strict:
        return schema, tool.strict
    enforceable = _enforceable(schema, dialect)
    if enforceable is None:
        return schema, None
    return enforceable, True


def output_schema(schema: Json) -> tuple[Json, bool]:
    """The schema on the wire, and whether it is strict, which it is if it has a closed form."""
    schema = upgraded_schema(schema)
    closed = closed_schema(schema)
    return closed or schema, closed is not None


def _with_items(node: Json) -> Json:
    """An array must have `items`. An empty schema there allows anything."""
    if _has_type(node, "array") and "items" not in node:
        return node | {"items": {}}
    return node


def _enforceable(schema: Json, dialect: Dialect) -> Json | None:
    if dialect.strict_needs_closed:
        return _closed(schema)
    if dialect.strict_needs_grammar:
        return grammar_tool_schema(schema)
    return schema


def _closed(schema: Json) -> Json | None:
    """The schema with its objects closed. None if that would change its meaning, as for an optional property."""
    trimmed = trimmed_schema(schema)
    if trimmed is None:
        return None
    nodes = list(visit_schema(trimmed))
    if any(name not in node.get("required", ()) for node in nodes for name in node.get("properties", ())):
        return None
    return trimmed if all(map(_is_closed, nodes)) else closed_schema(schema)


def _is_closed(node: Json) -> bool:
    if "$ref" in node:
        return len(node) == 1
    if "allOf" in node or node.keys().isdisjoint(("type", "anyOf", "enum", "const")):
        return False
    is_object = _has_type(node, "object") or "properties" in node
    return not is_object or node.get("additionalProperties") is False


def _has_type(node: Json, name: str) -> bool:
    types = node.get("type")
    return types == name or (isinstance(types, list) and name in types)
