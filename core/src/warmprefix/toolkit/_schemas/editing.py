"""Small edits of one schema. Each leaves its argument as it is."""

import json
from collections.abc import Collection

from ..._schemas import Schema


def without(schema: Schema, keywords: Collection[str]) -> Schema:
    if schema.keys().isdisjoint(keywords):
        return schema
    return {keyword: value for keyword, value in schema.items() if keyword not in keywords}


def renamed(schema: Schema, names: dict[str, str]) -> Schema:
    if schema.keys().isdisjoint(names):
        return schema
    return {names.get(keyword, keyword): value for keyword, value in schema.items()}


def described(schema: Schema, constraints: Schema) -> Schema:
    """The schema, with constraints that it cannot hold added to its description."""
    if not constraints:
        return schema
    sentence = f"Must also satisfy: {json.dumps(constraints, ensure_ascii=False)}"
    description = schema.get("description")
    return schema | {"description": f"{description}\n{sentence}" if description else sentence}
