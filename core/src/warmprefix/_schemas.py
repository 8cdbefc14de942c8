"""Walking a JSON Schema of any draft."""

from collections.abc import Callable, Iterator
from operator import is_
from typing import Any

from ._errors import ConfigError

Schema = dict[str, Any]

# Twice what a tool may have, since a rewrite can wrap each level in another.
_MAX_DEPTH = 200

MAPS_OF_SCHEMAS = frozenset(
    {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"}
)
"""The keywords whose values have names for keys, and no keywords."""

# These hold one schema, or a list of them.
_HOLD_SCHEMAS = frozenset(
    {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema"}
    | {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
    | {"extends", "disallow", "type"}  # In draft 3.
)


def visit_schema(schema: Schema) -> Iterator[Schema]:
    """The schema and every schema within it, outermost first.

    References are not followed, and the schemas `true` and `false` are passed over. Raises `ConfigError` beyond 200
    levels.
    """
    found: list[Schema] = []

    def collect(node: Schema) -> Schema:
        found.append(node)
        return node

    rewrite_schema(schema, collect)
    return iter(found)


def rewrite_schema(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """The schema with `change` applied to it, and then to every schema within the result.

    `change` returns a new dict, or its argument untouched. What needs no change stays the same object, and keys keep
    their order. It reaches the schemas that `visit_schema` does.
    """
    rewritten: Schema = _rewrite(schema, change, depth=0)
    return rewritten


def _rewrite(value: Any, change: Callable[[Schema], Schema], depth: int) -> Any:
    if not isinstance(value, dict):
        return value
    if depth > _MAX_DEPTH:
        raise ConfigError(f"A schema nests deeper than {_MAX_DEPTH} levels. Flatten it with $defs.")

    node = change(value)
    changed: Schema = {}
    for keyword, held in node.items():
        if keyword in MAPS_OF_SCHEMAS and isinstance(held, dict):
            members = [_rewrite(member, change, depth + 1) for member in held.values()]
            if not all(map(is_, members, held.values())):
                changed[keyword] = dict(zip(held, members, strict=True))
        elif keyword in _HOLD_SCHEMAS and isinstance(held, list):
            members = [_rewrite(member, change, depth + 1) for member in held]
            if not all(map(is_, members, held)):
                changed[keyword] = members
        elif keyword in _HOLD_SCHEMAS and isinstance(held, dict):
            member = _rewrite(held, change, depth + 1)
            if member is not held:
                changed[keyword] = member
    return node | changed if changed else node


def resolve(reference: str, root: Schema) -> Any:
    """What a JSON pointer within the document points at, or None."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    target: Any = root
    for step in reference.split("/")[1:]:
        if isinstance(target, list):
            target = {str(index): member for index, member in enumerate(target)}
        if not isinstance(target, dict):
            return None
        target = target.get(step.replace("~1", "/").replace("~0", "~"))
    return target


def types_of(schema: Schema) -> list[Any]:
    """What its `type` names, as a list."""
    declared = schema.get("type", [])
    return declared if isinstance(declared, list) else [declared]
