"""JSON Schemas in the narrower forms that APIs take, for tools and for structured output."""

import json
from collections.abc import Collection
from typing import Any

Schema = dict[str, Any]

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_DEFINITIONS = ("$defs", "definitions")
# These say nothing about which values are valid.
_ANNOTATIONS = {"default", "discriminator", "examples", "deprecated", "readOnly", "writeOnly", "$schema", "$comment"}
# These change the shape of a value, in ways that strict decoders do not follow.
_INEXPRESSIBLE = {"allOf", "not", "if", "patternProperties", "prefixItems", "dependentSchemas"}
# These only narrow a value, so they can be said in words.
_SAID_IN_WORDS = {
    "uniqueItems",
    "contains",
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
    "propertyNames",
    "dependentRequired",
    "contentEncoding",
    "contentMediaType",
    "contentSchema",
}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}


def object_schema(schema: Schema, unsupported: Collection[str] = ()) -> Schema:
    """The schema with a root of type object that has no `allOf`, `anyOf`, `oneOf` or `unsupported` keyword.

    The branches' properties move up to the root, and the description says in words what the root no longer says.
    The argument is never changed, and is itself returned when it already fits.
    """
    refused = [keyword for keyword in (*_COMBINATORS, *unsupported) if keyword in schema]
    if not refused:
        return schema if schema.get("type") == "object" else schema | {"type": "object"}

    properties, required = _fields(schema, schema, followed={})
    flat = {keyword: value for keyword, value in schema.items() if keyword not in refused}
    flat.pop("$ref", None)
    flat |= {"type": "object", "properties": properties}
    if required:
        flat["required"] = required
    return _described(flat, {keyword: schema[keyword] for keyword in refused})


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
            followed[reference] = _fields(_resolve(reference, root), root, followed)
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


def _resolve(reference: str, root: Schema) -> Any:
    """What a reference within the document points at, or None."""
    if not reference.startswith("#"):
        return None
    target: Any = root
    for step in reference.split("/")[1:]:
        if not isinstance(target, dict):
            return None
        target = target.get(step.replace("~1", "/").replace("~0", "~"))
    return target


def _described(schema: Schema, constraints: Schema) -> Schema:
    """The schema, with constraints that it cannot hold added to its description."""
    if not constraints:
        return schema
    sentence = f"Must also satisfy: {json.dumps(constraints, ensure_ascii=False)}"
    description = schema.get("description")
    return schema | {"description": f"{description}\n{sentence}" if description else sentence}


class _InexpressibleError(Exception):
    """A part of the schema has no closed form."""


def closed_schema(schema: Schema, unsupported: Collection[str] = ()) -> Schema | None:
    """The schema for strict structured output: every object lists its properties, requires all and allows no other.

    Properties keep their order. Constraints that strict decoders lack, and the `unsupported` keywords, are said in
    the description instead. Returns None where closing would rule out what the schema is for: free-form objects,
    values of any type, tuples, intersections, and a root that is not one object. The argument is never changed.
    """
    if isinstance(schema.get("$ref"), str):
        # A recursive type's root is a reference to its own definition.
        beside = {keyword: value for keyword, value in schema.items() if keyword != "$ref"}
        schema = (_resolve(schema["$ref"], schema) or {}) | beside
    if schema.get("type") != "object" or any(keyword in schema for keyword in _COMBINATORS):
        return None
    try:
        return _closed(schema, _SAID_IN_WORDS.union(unsupported))
    except _InexpressibleError:
        return None


def _closed(schema: Any, in_words: set[str]) -> Schema:
    if not isinstance(schema, dict) or not _INEXPRESSIBLE.isdisjoint(schema):
        raise _InexpressibleError
    if schema.keys().isdisjoint(("type", "$ref", "anyOf", "oneOf", "enum", "const")):
        raise _InexpressibleError

    closed: Schema = {}
    constraints: Schema = {}
    for keyword, value in schema.items():
        if keyword in in_words or (keyword == "format" and value not in _FORMATS):
            constraints[keyword] = value
        elif keyword == "properties" or keyword in _DEFINITIONS:
            closed[keyword] = {name: _closed(member, in_words) for name, member in value.items()}
        elif keyword in ("anyOf", "oneOf"):
            closed["anyOf"] = [_closed(branch, in_words) for branch in value]
        elif keyword == "items":
            closed[keyword] = _closed(value, in_words)
        elif keyword not in _ANNOTATIONS:
            closed[keyword] = value

    if _has_type(closed, "array") and "items" not in closed:
        raise _InexpressibleError
    if _has_type(closed, "object"):
        _close_object(closed)
    closed = _described(closed, constraints)
    if "$ref" in closed and len(closed) > 1:
        # A reference may have no keyword beside it.
        closed["anyOf"] = [{"$ref": closed.pop("$ref")}]
    return closed


def _close_object(schema: Schema) -> None:
    others = schema.get("additionalProperties")
    is_mapping = "properties" not in schema and others is not False
    if is_mapping or others not in (None, False):
        raise _InexpressibleError
    schema["required"] = list(schema.setdefault("properties", {}))
    schema["additionalProperties"] = False


def _has_type(schema: Schema, name: str) -> bool:
    types = schema.get("type")
    return name in types if isinstance(types, list) else types == name
