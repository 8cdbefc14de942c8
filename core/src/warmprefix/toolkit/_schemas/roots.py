"""A schema's root as one plain object, which APIs demand of a tool."""

from collections.abc import Collection
from typing import Any

from ..._schemas import Schema, resolve
from .editing import described

COMBINATORS = ("allOf", "anyOf", "oneOf")


def object_schema(schema: Schema, unsupported: Collection[str] = ()) -> Schema:
    """The schema with a root of type object that has no `allOf`, `anyOf`, `oneOf` or `unsupported` keyword.

    The branches' properties move up to the root, and the description says in words what the root no longer says.
    The argument is never changed, and is itself returned when it already fits.
    """
    refused = [keyword for keyword in (*COMBINATORS, *unsupported) if keyword in schema]
    if not refused:
        return schema if schema.get("type") == "object" else schema | {"type": "object"}

    properties, required = _fields(schema, schema, followed={})
    flat = {keyword: value for keyword, value in schema.items() if keyword not in refused}
    flat.pop("$ref", None)
    flat |= {"type": "object", "properties": properties}
    if required:
        flat["required"] = required
    return described(flat, {keyword: schema[keyword] for keyword in refused})


def _fields(schema: Any, root: Schema, followed: dict[str, tuple[Schema, list[str]]]) -> tuple[Schema, list[str]]:
    """The properties that any branch of an object's schema has, and the names that are always required."""
    if not isinstance(schema, dict):
        return {}, []
    properties = dict(schema.get("properties") or {})
    required = list(schema["required"]) if isinstance(schema.get("required"), list) else []

    conjuncts = [_fields(branch, root, followed) for branch in schema.get("allOf") or ()]
    reference = schema.get("$ref")
    if isinstance(reference, str):
        if reference not in followed:
            followed[reference] = {}, []  # A definition that leads back to itself adds nothing the second time.
            followed[reference] = _fields(resolve(reference, root), root, followed)
        conjuncts.append(followed[reference])
    for branch_properties, branch_required in conjuncts:
        properties = properties | {name: value for name, value in branch_properties.items() if name not in properties}
        required += branch_required

    for keyword in ("anyOf", "oneOf"):
        branches = [_fields(branch, root, followed) for branch in schema.get(keyword) or ()]
        offered = _either([branch_properties for branch_properties, _ in branches])
        properties = properties | {name: value for name, value in offered.items() if name not in properties}
        demands = [branch_required for _, branch_required in branches]
        required += [name for name in offered | properties if demands and all(name in names for names in demands)]
    return properties, list(dict.fromkeys(required))


def _either(branches: list[Schema]) -> Schema:
    """Each branch's properties. One that the branches define differently may take any of those forms."""
    forms: dict[str, list[Any]] = {}
    for properties in branches:
        for name, form in properties.items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    return {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in forms.items()}
