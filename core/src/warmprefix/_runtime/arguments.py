"""Decoding the arguments that a model wrote as strings of JSON, where the tool's schema takes no string."""

from typing import Any, NamedTuple

from .._messages import plain_json
from .._schemas import Schema, resolve, types_of
from .._tools import MAX_SCHEMA_DEPTH

_KINDS = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}
_ANY_KIND = frozenset(_KINDS.values())


class _Form(NamedTuple):
    """One of the schemas that may describe a value."""

    schema: Schema
    kinds: frozenset[str]
    has_branches: bool


def decoded_arguments(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """The arguments, decoded at any depth. A string is kept if any branch of its schema could take one."""
    decoded: dict[str, Any] = _decoded(arguments, [schema], schema, depth=0)
    return decoded


def _decoded(value: Any, schemas: list[Any], root: Schema, depth: int) -> Any:
    if not schemas or not isinstance(value, str | dict | list) or depth > MAX_SCHEMA_DEPTH:
        return value
    forms = _forms(schemas, root)
    if isinstance(value, str):
        value = _from_text(value, {kind for form in forms if not form.has_branches for kind in form.kinds})

    if isinstance(value, dict):
        return {name: _decoded(item, _of_property(forms, name), root, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [_decoded(item, _of_item(forms, index), root, depth + 1) for index, item in enumerate(value)]
    return value


def _from_text(text: str, kinds: set[str]) -> Any:
    if "string" in kinds:
        return text
    try:
        value = plain_json(text)
    except ValueError:
        return text
    return value if _KINDS[type(value)] in kinds else text


def _forms(schemas: list[Any], root: Schema) -> list[_Form]:
    """These schemas, and all that their references and combinators lead to."""
    forms: dict[tuple[int, frozenset[str]], _Form] = {}
    waiting = [(schema, _ANY_KIND) for schema in schemas]
    while waiting:
        given, allowed = waiting.pop()
        if given is False or (id(given), allowed) in forms:
            continue
        schema = given if isinstance(given, dict) else {}
        kinds = allowed & _kinds(schema)
        branches = _branches(schema, root)
        forms[id(given), allowed] = _Form(schema, kinds, bool(branches))
        waiting += [(branch, kinds) for branch in branches]
    return list(forms.values())


def _branches(schema: Schema, root: Schema) -> list[Any]:
    branches = []
    if isinstance(schema.get("$ref"), str):
        branches.append(resolve(schema["$ref"], root))
    for keyword in ("anyOf", "oneOf", "allOf"):
        if isinstance(schema.get(keyword), list):
            branches += schema[keyword]
    return branches


def _kinds(schema: Schema) -> frozenset[str]:
    if "const" in schema:
        kinds = {_KINDS.get(type(schema["const"]), "")}
    elif isinstance(schema.get("enum"), list):
        kinds = {_KINDS.get(type(choice), "") for choice in schema["enum"]}
    else:
        kinds = {str(name).lower().replace("integer", "number") for name in types_of(schema)}
    if not kinds or not kinds <= _ANY_KIND:
        return _ANY_KIND
    if schema.get("nullable") is True:
        kinds.add("null")
    return frozenset(kinds)


def _of_property(forms: list[_Form], name: str) -> list[Any]:
    schemas = []
    for schema, kinds, has_branches in forms:
        if "object" not in kinds:
            continue
        properties = schema.get("properties")
        if isinstance(properties, dict) and name in properties:
            schemas.append(properties[name])
        elif "patternProperties" in schema:
            schemas.append(True)  # A server's patterns are not run here.
        elif "additionalProperties" in schema or not (properties or has_branches):
            schemas.append(schema.get("additionalProperties", True))
    return schemas


def _of_item(forms: list[_Form], index: int) -> list[Any]:
    schemas = []
    for schema, kinds, has_branches in forms:
        if "array" not in kinds:
            continue
        leading, others = schema.get("prefixItems"), schema.get("items")
        if isinstance(others, list):  # A tuple of an older draft.
            leading, others = others, schema.get("additionalItems")
        if isinstance(leading, list) and index < len(leading):
            schemas.append(leading[index])
        elif others is not None or not has_branches:
            schemas.append(others)
    return schemas
