"""Upgrading the keywords of older drafts to JSON Schema 2020-12."""

import re
from functools import partial
from typing import Any

from ..._schemas import Schema, resolve, rewrite_schema, types_of, visit_schema
from .editing import described, renamed, without

_EXCLUSIVE_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_TUPLE_KEYWORDS = {"items": "prefixItems", "additionalItems": "items"}
_RENAMED = {"divisibleBy": "multipleOf", "$recursiveRef": "$ref"}
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_TYPE_ALIASES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "double": "number",
    "bool": "boolean",
    "list": "array",
    "tuple": "array",
    "dict": "object",
    "none": "null",
}
_ANCHOR = re.compile(r"[A-Za-z_][-A-Za-z0-9._]*")


def upgraded_schema(schema: Schema, *, rename_types: bool = True) -> Schema:
    """The schema in draft 2020-12, with the same meaning.

    It upgrades tuples, boolean bounds, `dependencies`, anchors, and draft 3's `required: true`, `extends`, `disallow`,
    `divisibleBy` and types. With `rename_types`, a type like "STRING" or "int" gets its standard name, and an unknown
    one is said in the description. The argument is never changed, and is itself returned when it has none of these.
    """
    upgraded = rewrite_schema(schema, partial(_upgraded, rename_types=rename_types))
    if upgraded is schema:
        return schema
    originals = {id(node) for node in visit_schema(schema)}
    upgraded = rewrite_schema(upgraded, partial(_with_moved_reference, root=schema, originals=originals))
    # Under the old draft's name, the new keywords would be ignored.
    return rewrite_schema(upgraded, partial(without, keywords=["$schema"]))


def _upgraded(node: Schema, rename_types: bool) -> Schema:
    for upgrade in (_tuple, _bounds, _required, _dependencies, _anchors, _types, _extends):
        node = upgrade(node)
    if rename_types:
        node = _type_names(node)
    return renamed(node, _RENAMED)


def _tuple(node: Schema) -> Schema:
    if not isinstance(node.get("items"), list):
        return node
    node = renamed(node, _TUPLE_KEYWORDS)
    return node if node["prefixItems"] else without(node, ["prefixItems"])  # It may not be empty.


def _bounds(node: Schema) -> Schema:
    for exclusive, inclusive in _EXCLUSIVE_BOUNDS.items():
        flag = node.get(exclusive)
        if isinstance(flag, bool):
            node = without(node, [exclusive])
        if flag is True:
            node = renamed(node, {inclusive: exclusive})
    return node


def _required(node: Schema) -> Schema:
    """In draft 3 a property says of itself that it is required."""
    if isinstance(node.get("required"), bool):
        node = without(node, ["required"])
    properties = node.get("properties")
    if not isinstance(properties, dict):
        return node
    names = [name for name, member in properties.items() if isinstance(member, dict) and member.get("required") is True]
    if not names:
        return node
    listed = _as_list(node.get("required") or [])
    return node | {"required": listed + [name for name in names if name not in listed]}


def _dependencies(node: Schema) -> Schema:
    dependencies = node.get("dependencies")
    if not isinstance(dependencies, dict):
        return node
    node = without(node, ["dependencies"])
    for name, needed in dependencies.items():
        if isinstance(needed, list | str):
            node["dependentRequired"] = node.get("dependentRequired", {}) | {name: _as_list(needed)}
        else:
            node["dependentSchemas"] = node.get("dependentSchemas", {}) | {name: needed}
    return node


def _anchors(node: Schema) -> Schema:
    if isinstance(node.get("$recursiveAnchor"), bool):
        node = without(node, ["$recursiveAnchor"])
    identifier = node.get("$id")
    if not isinstance(identifier, str):
        return node
    fragment = identifier.partition("#")[2]
    if not fragment:
        return node
    node = without(node, ["$id"])
    # Any other fragment only repeats the schema's own place, as "#/properties/name" does.
    return node | {"$anchor": fragment} if _ANCHOR.fullmatch(fragment) else node


def _types(node: Schema) -> Schema:
    """Draft 3 has the type "any", schemas in a list of types, and a list of types to disallow."""
    types = types_of(node)
    if "any" in types:
        node = without(node, ["type"])
    elif isinstance(node.get("type"), list) and any(isinstance(each, dict) for each in types):
        node = _with_constraint(without(node, ["type"]), "anyOf", _as_schemas(types))
    if isinstance(node.get("disallow"), list | str):
        disallowed = {"anyOf": _as_schemas(_as_list(node["disallow"]))}
        node = _with_constraint(without(node, ["disallow"]), "not", disallowed)
    return node


def _type_names(node: Schema) -> Schema:
    types = types_of(node)
    if all(name in _TYPES for name in types):
        return node
    lowered = [str(name).lower() for name in types]
    names = list(dict.fromkeys(_TYPE_ALIASES.get(name, name) for name in lowered))
    if any(name not in _TYPES for name in names):
        return described(without(node, ["type"]), {"type": node["type"]})
    return node | {"type": names if len(names) > 1 else names[0]}


def _extends(node: Schema) -> Schema:
    if not isinstance(node.get("extends"), dict | list):
        return node
    bases = [*node.get("allOf", ()), *_as_list(node["extends"])]
    node = without(node, ["extends"])
    return node | {"allOf": bases} if bases else node


def _with_constraint(node: Schema, keyword: str, value: Any) -> Schema:
    if keyword in node:
        return node | {"allOf": [*node.get("allOf", ()), {keyword: value}]}
    return node | {keyword: value}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_schemas(types: list[Any]) -> list[Schema]:
    return [each if isinstance(each, dict) else {"type": each} for each in types]


def _with_moved_reference(node: Schema, root: Schema, originals: set[int]) -> Schema:
    """Generators point at the first use of a repeated type, which may be under a keyword that was renamed."""
    reference = node.get("$ref")
    if not isinstance(reference, str) or resolve(reference, root) is None:
        return node
    steps = reference.split("/")
    moved = list(steps)
    for index, step in enumerate(steps[1:], start=1):
        holder = resolve("/".join(steps[:index]), root)
        if id(holder) not in originals:
            continue  # The step is a name or an index.
        if step == "dependencies":
            moved[index] = "dependentSchemas"
        elif isinstance(holder.get("items"), list):
            moved[index] = _TUPLE_KEYWORDS.get(step, step)
    return node if moved == steps else node | {"$ref": "/".join(moved)}
