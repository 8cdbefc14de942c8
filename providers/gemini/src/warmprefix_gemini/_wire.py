"""The JSON of generateContent, and the SDK's objects in that spelling."""

import base64
from enum import Enum
from typing import Any

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

Json = dict[str, Any]

OWN_CALL_ID = "warmprefix_call"
"""How the id begins that stands in where the model gave a call none. It never goes on the wire."""


def to_wire(model: BaseModel, fields: set[str] | None = None) -> Json:
    """An SDK object, or some of its fields, as the server spells it."""
    data: Json = _plain(model.model_dump(by_alias=True, exclude_none=True, include=fields))
    return data


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        # The SDK decodes signatures and inline data, and would encode them again in another alphabet.
        return base64.b64encode(value).decode()
    if isinstance(value, Enum):
        return value.value
    return value


def camel_case(fields: Json) -> Json:
    """One spelling of an object's own keys: the API also takes snake_case, and reads null as absent."""
    return {to_camel(key) if "_" in key else key: value for key, value in fields.items() if value is not None}


def repeated(value: Any) -> list[Any]:
    """The items of a repeated field, which may be absent, or a single object without its list."""
    if isinstance(value, dict):
        return [value]
    return value or []


def user_turn(*parts: Json) -> Json:
    return {"role": "user", "parts": list(parts)}
