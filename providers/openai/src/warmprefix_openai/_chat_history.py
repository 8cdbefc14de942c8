"""Reading the messages of a Chat Completions history."""

from collections.abc import Mapping
from typing import Any

from warmprefix import File, Message, Opaque, Text, ToolCall, ToolResult
from warmprefix.toolkit import document_from_url, image_from_url

from ._chat_replies import is_blank, is_custom_call, read_call

SYSTEM_ROLES = ("system", "developer")
ON_THE_SERVER = "it refers to something that is stored on the server; give its content instead"

_KEYS_OF_OTHER_SHAPES = ("parts", "function_call")


def read_chat_message(item: Mapping[str, Any]) -> Message | dict[str, str]:
    """A message as any model may see it. A system or developer item gives `{"role": "system", "content": text}`.

    Raises KeyError for a missing field, and ValueError, TypeError or AttributeError for any other fault.
    """
    role = item["role"]
    if role not in (*SYSTEM_ROLES, "user", "assistant", "tool"):
        raise ValueError(f"its role {role!r} is not system, developer, user, assistant or tool")
    content = _content(item)
    if role == "tool":  # Its `name` is the tool's, which the call has too.
        result = ToolResult(call_id=item["tool_call_id"], content=tuple(content))
        return Message(role="user", parts=(result,))
    if role in SYSTEM_ROLES:
        spoken = with_speaker(Message(role="user", parts=tuple(content)), item)
        return {"role": "system", "content": spoken.text}
    calls = [_call(call) for call in item.get("tool_calls") or ()]
    return with_speaker(Message(role=role, parts=(*content, *calls)).neutral(), item)


def with_speaker(message: Message, item: Mapping[str, Any]) -> Message:
    """The message with the item's `name` before its text, since no other API has a field for who speaks."""
    name = item.get("name")
    if not name:
        return message
    if not isinstance(name, str):
        raise TypeError("its 'name' is not a string")

    parts = list(message.parts)
    start = next((n for n, part in enumerate(parts) if not isinstance(part, Opaque)), len(parts))
    first = parts[start] if start < len(parts) else None
    if isinstance(first, Text):
        parts[start] = Text(text=f"{name}: {first.text}")
    else:
        parts.insert(start, Text(text=f"{name}:"))
    return message.with_parts(parts)


def image_part(image: str | Mapping[str, Any]) -> File:
    """The value of an `image_url` field, which servers take as a string or as an object."""
    return image_from_url(image if isinstance(image, str) else image["url"])


def _call(call: Mapping[str, Any]) -> ToolCall:
    fields = dict(call)
    if not is_custom_call(fields) and "name" not in fields["function"]:
        raise KeyError("name")
    return read_call(fields)


def _content(item: Mapping[str, Any]) -> list[Text | File]:
    for key in _KEYS_OF_OTHER_SHAPES:
        if not is_blank(item.get(key)):
            raise ValueError(f"its {key!r} would be lost")
    if not any(key in item for key in ("content", "tool_calls", "refusal")):
        raise KeyError("content")
    content = item.get("content") or item.get("refusal") or ()
    if isinstance(content, str):
        return [Text(text=content)]
    if item["role"] in SYSTEM_ROLES and any(part["type"] in ("image_url", "file") for part in content):
        raise ValueError("a system message can hold only text")
    parts = map(_content_part, content)
    return [part for part in parts if isinstance(part, File) or part.text]


def _content_part(part: Mapping[str, Any]) -> Text | File:
    kind = part["type"]
    if kind in ("text", "refusal"):
        return Text(text=part[kind] or "")
    if kind == "image_url":
        return image_part(part[kind])
    if kind != "file":
        raise ValueError(f"content of type {kind!r} is not text, image_url or file")
    file = part[kind]
    if file.get("file_id") and not file.get("file_data"):
        raise ValueError(ON_THE_SERVER)
    return document_from_url(file["file_data"], file.get("filename"))
