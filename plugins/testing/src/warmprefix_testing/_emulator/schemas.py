"""Reading the JSON schemas of tools and of structured output."""

from collections.abc import Iterator
from typing import Any

from .records import Json

COMBINATORS = ("oneOf", "anyOf", "allOf")
TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
# Keywords by what they hold: schemas by name, a list of schemas, one schema, or a plain value.
SCHEMA_MAPS = ("properties", "$defs", "definitions", "patternProperties", "dependentSchemas")
SCHEMA_LISTS = (*COMBINATORS, "prefixItems")
SINGLE_SCHEMAS = (
    *("items", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("not", "if", "then", "else", "contentSchema"),
)
PLAIN_KEYWORDS = (
    *("$schema", "$id", "$ref", "$anchor", "$dynamicRef", "$dynamicAnchor", "$vocabulary", "$comment"),
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("type", "enum", "const"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format", "contentEncoding", "contentMediaType"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains"),
    *("required", "minProperties", "maxProperties", "dependentRequired", "dependencies"),
)
KEYWORDS = {*SCHEMA_MAPS, *SCHEMA_LISTS, *SINGLE_SCHEMAS, *PLAIN_KEYWORDS}
EXAMPLE_DEPTH = 20
EMPTY_VALUES = {"string": "", "integer": 0, "number": 0, "boolean": False, "null": None}


def types_of(schema: Json) -> list[str]:
    declared = schema.get("type") or []
    return [declared] if isinstance(declared, str) else declared


def subschemas(schema: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Json]]:
    """A schema and all that it contains, each with its path. References are not followed."""
    if not isinstance(schema, dict):
        return
    yield path, schema
    for keyword in SCHEMA_MAPS:
        for name, child in (schema.get(keyword) or {}).items():
            yield from subschemas(child, (*path, keyword, name))
    for keyword in SCHEMA_LISTS:
        for index, child in enumerate(schema.get(keyword) or ()):
            yield from subschemas(child, (*path, keyword, str(index)))
    for keyword in SINGLE_SCHEMAS:
        yield from subschemas(schema.get(keyword), (*path, keyword))


def resolve(root: Json, reference: str) -> Json:
    """What a local `$ref` points to; an empty schema if it points to nothing."""
    if not reference.startswith("#"):
        return {}
    target: Any = root
    for name in reference.split("/")[1:]:
        target = target.get(name) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {}


def is_recursive(root: Json, *, through_required_only: bool = False) -> bool:
    """Whether a schema contains itself, or one of its definitions does."""
    cleared: set[str] = set()

    def children(schema: Json) -> list[Any]:
        properties = schema.get("properties") or {}
        if through_required_only:
            return [properties.get(name) for name in schema.get("required") or ()]
        choices = [choice for keyword in COMBINATORS for choice in schema.get(keyword) or ()]
        return [*properties.values(), *choices, schema.get("items")]

    def loops(schema: Any, entered: set[str]) -> bool:
        if not isinstance(schema, dict):
            return False
        reference = schema.get("$ref")
        if reference in entered:
            return True
        if reference and reference not in cleared:
            if loops(resolve(root, reference), entered | {reference}):
                return True
            cleared.add(reference)
        return any(loops(child, entered) for child in children(schema))

    return loops(root, {"#"})


def example(root: Json) -> Any:
    """A small value of the schema's shape. Bounds, patterns and formats are not met."""

    def build(schema: Any, depth: int) -> Any:
        if not isinstance(schema, dict) or depth > EXAMPLE_DEPTH:
            return None
        if "$ref" in schema:
            return build(resolve(root, schema["$ref"]), depth + 1)
        if "const" in schema:
            return schema["const"]
        if schema.get("enum"):
            return schema["enum"][0]
        choices = schema.get("anyOf") or schema.get("oneOf")
        if choices:
            return build(choices[-1], depth + 1)  # An optional value has null last, which ends any recursion.
        kinds = types_of(schema) or ["object"]
        kind = kinds[-1].lower()
        if kind == "object":
            properties = schema.get("properties") or {}
            return {name: build(properties.get(name), depth + 1) for name in schema.get("required") or ()}
        if kind == "array":
            return []
        return EMPTY_VALUES.get(kind)

    return build(root, 0)
