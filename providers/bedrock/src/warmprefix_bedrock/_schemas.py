"""The JSON Schemas that the API takes for tools, and those that it can enforce."""

from graphlib import CycleError, TopologicalSorter

from warmprefix.toolkit import closed_schema, object_schema, respell, trimmed_schema, upgraded_schema, visit_schema

from ._blocks import Json

_UNENFORCED = (
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "pattern",
)


def tool_schema(schema: Json) -> Json:
    """The schema with a plain object at its root."""
    return object_schema(upgraded_schema(schema))


def wire_parameters(root: Json) -> dict[str, str]:
    """The wire names of the parameters that Claude refuses, such as OData's `$filter`. It checks only the root's."""
    names = {name: respell(name, illegal=r"[^a-zA-Z0-9_.-]") for name in root.get("properties") or ()}
    return {name: wire_name for name, wire_name in names.items() if wire_name != name}


def with_parameters_renamed(root: Json, wire_names: dict[str, str]) -> Json:
    if not wire_names:
        return root
    renamed = root | {"properties": {wire_names.get(name, name): value for name, value in root["properties"].items()}}
    if isinstance(root.get("required"), list):
        renamed["required"] = [wire_names.get(name, name) for name in root["required"]]
    return renamed


def strict_tool_schema(root: Json) -> Json | None:
    """As `enforceable_schema`, but one that is closed already keeps its optional properties."""
    if any(map(_needs_closing, visit_schema(root))) or _is_recursive(root):
        return enforceable_schema(root)
    return trimmed_schema(root, standard_only=True)


def enforceable_schema(schema: Json) -> Json | None:
    """The schema in a form that the API enforces, with its bounds said in words. None if it has no such form."""
    closed = closed_schema(upgraded_schema(schema), _UNENFORCED, standard_only=True)
    return None if closed is None or _is_recursive(closed) else closed


def _needs_closing(node: Json) -> bool:
    is_open = "object" in (node.get("type") or ()) and node.get("additionalProperties") is not False
    return is_open or not node.keys().isdisjoint((*_UNENFORCED, "oneOf"))


def _is_recursive(schema: Json) -> bool:
    definitions = {"#": schema}
    for keyword in ("$defs", "definitions"):
        definitions |= {f"#/{keyword}/{name}": member for name, member in schema.get(keyword, {}).items()}
    references = {
        name: {node["$ref"] for node in visit_schema(member) if "$ref" in node} for name, member in definitions.items()
    }
    try:
        TopologicalSorter(references).prepare()
    except CycleError:
        return True
    return False
