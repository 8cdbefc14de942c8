"""The JSON Schemas that generateContent takes for tools."""

from warmprefix.toolkit import object_schema, upgraded_schema

from ._wire import Json


def tool_schema(parameters: Json) -> Json:
    """Gemini takes combinators at a schema's root, as long as its type is `object`."""
    schema = upgraded_schema(parameters)
    return schema if schema.get("type") in ("object", "OBJECT") else object_schema(schema)
