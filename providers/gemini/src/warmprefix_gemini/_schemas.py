"""The JSON Schemas that generateContent takes."""

from warmprefix.toolkit import object_schema, upgraded_schema

from ._wire import Json


def wire_schema(schema: Json) -> Json:
    """Gemini takes its own names of types, such as "STRING"."""
    return upgraded_schema(schema, rename_types=False)


def tool_schema(parameters: Json) -> Json:
    """Gemini takes combinators at a schema's root, as long as its type is `object`."""
    schema = wire_schema(parameters)
    return schema if schema.get("type") in ("object", "OBJECT") else object_schema(schema)
