"""Keeping outside text from passing for a note."""

from typing import Any

from warmprefix.toolkit import WireFormat, escape_joined_notes, escape_notes

from ._target import Json


def escaped(api: WireFormat, message: Json) -> Json:
    """A copy with nothing that reads as a note's tag. Replies hold the results of a server's tools, so they count."""
    if message.get("role") == "system" or not api.is_reply(message) or not api.signature_of(message):
        return _fields(api, message)
    # Thinking is signed, and must stay as it is.
    others = [part for kept in api.without_thinking(message) for part in api.parts(kept)]
    parts = [_fields(api, part) if part in others else part for part in api.parts(message)]
    return message if parts == api.parts(message) else api.with_parts(message, parts)


def _fields(api: WireFormat, fields: Json) -> Json:
    return {escape_notes(name): _value(api, field) for name, field in fields.items()}


def _value(api: WireFormat, value: Any) -> Any:
    if isinstance(value, str):
        return escape_notes(value)
    if isinstance(value, dict):
        return _fields(api, value)
    if not isinstance(value, list):
        return value

    # The model reads neighbouring texts as one, so a tag could be spread over them.
    items, field = [_value(api, item) for item in value], api.text_fields[0]
    texts = [item for item in items if isinstance(item, dict) and isinstance(item.get(field), str)]
    if len(texts) > 1:
        for item, text in zip(texts, escape_joined_notes([item[field] for item in texts]), strict=True):
            item[field] = text
    return items
