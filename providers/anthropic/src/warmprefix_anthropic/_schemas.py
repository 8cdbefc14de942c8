"""The JSON Schemas that the API takes for tools, and those that it can enforce."""

from graphlib import CycleError, TopologicalSorter

from warmprefix import Tool
from warmprefix.toolkit import closed_schema, object_schema, respell, trimmed_schema, upgraded_schema, visit_schema

from ._blocks import Json

_LONGEST_PARAMETER = 64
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


def tool_schema(tool: Tool) -> tuple[Json, bool | None]:
    """Its schema on the wire, and its `strict`, which is dropped if the API cannot enforce that schema."""
    schema = _with_legal_parameters(_root(tool.parameters))
    if not tool.strict:
        return schema, tool.strict
    enforceable = _trimmed(schema) or enforceable_schema(schema)
    if enforceable is None:
        return schema, None
    return enforceable, True


def respelled_parameters(schema: Json) -> dict[str, str]:
    """The wire names of the parameters that the API refuses, such as OData's `$filter`. It checks only the root's."""
    return _wire_names(_root(schema))


def enforceable_schema(schema: Json) -> Json | None:
    """The schema in a form that the API enforces, with its bounds said in words. None if it has no such form."""
    closed = closed_schema(upgraded_schema(schema), (*_BOUNDS, *_PARTLY_SUPPORTED), standard_only=True)
    if closed is None or _is_recursive(closed) or _has_too_many_unions(closed):
        return None
    return closed


def _root(schema: Json) -> Json:
    return object_schema(upgraded_schema(schema))


def _wire_names(root: Json) -> dict[str, str]:
    properties = root.get("properties") or ()
    names = {name: respell(name, illegal=r"[^a-zA-Z0-9_.-]", limit=_LONGEST_PARAMETER) for name in properties}
    return {name: wire_name for name, wire_name in names.items() if wire_name != name}


def _with_legal_parameters(root: Json) -> Json:
    wire_names = _wire_names(root)
    if not wire_names:
        return root
    properties = {wire_names.get(name, name): value for name, value in root["properties"].items()}
    mended = root | {"properties": properties}
    if isinstance(root.get("required"), list):
        mended["required"] = [wire_names.get(name, name) for name in root["required"]]
    return mended


def _trimmed(schema: Json) -> Json | None:
    """A strict tool's schema with its optional properties kept. None if it has to be closed."""
    if any(map(_needs_closing, visit_schema(schema))) or _is_recursive(schema):
        return None
    trimmed = trimmed_schema(schema, supported=_OWN_FORMATS, standard_only=True)
    if trimmed is None or trimmed is schema:
        return trimmed
    return None if _has_too_many_unions(trimmed) else trimmed  # Each `nullable` has become one.


def _needs_closing(node: Json) -> bool:
    types = node.get("type")
    is_object = types == "object" or (isinstance(types, list) and "object" in types)
    is_open = is_object and node.get("additionalProperties") is not False
    has_bound = any(keyword in node for keyword in _BOUNDS) or node.get("minItems", 0) not in (0, 1)
    return is_open or has_bound or "oneOf" in node


def _has_too_many_unions(schema: Json) -> bool:
    unions = sum("anyOf" in node or isinstance(node.get("type"), list) for node in visit_schema(schema))
    return unions > _MOST_UNIONS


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
    return {node["$ref"] for node in visit_schema(schema) if "$ref" in node}
