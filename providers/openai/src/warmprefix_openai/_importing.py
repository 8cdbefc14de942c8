"""Moving in: a Responses input list or a Chat Completions message list, as a conversation's history."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from warmprefix import ConversationError, File, Message, Opaque, Text, ToolCall, ToolResult
from warmprefix.toolkit import document_from_url, find_profile

from ._chat_history import ON_THE_SERVER, SYSTEM_ROLES, image_part, read_chat_message, with_speaker
from ._chat_replies import assistant_parts, is_blank
from ._client_tools import SHELL, is_hosted
from ._json import Json, as_json, without_nulls
from ._responses_replies import output_part

Part = Text | File | ToolCall | ToolResult | Opaque

_RESULT_TYPES = ("function_call_output", "custom_tool_call_output", "apply_patch_call_output", "shell_call_output")
_UNREADABLE_TYPES = (
    "computer_call_output",
    "local_shell_call_output",
    "mcp_approval_response",
    "additional_tools",
    "configuration_update",
    # It stands for all that came before it, and would be lost without a word on another model.
    "compaction",
)
_RESPONSES_PARTS = ("input_text", "input_image", "input_file", "output_text")


def import_history(
    messages: Iterable[Any], *, system: str | None = None, model: str | None = None
) -> list[Message | dict[str, Any]]:
    """Turn the `input` of Responses, or the `messages` of Chat Completions, into what `history=` takes.

    The items may be dicts or the SDK's objects, and are not changed. `system` is the `instructions` of Responses.
    Given `model`, the model string that made the replies (such as `"openai:gpt-5.6-sol"`), their reasoning is kept
    for that model, unless it is bound to its old prefix. `ConversationError` names the position of an item that
    cannot be read.
    """
    if isinstance(messages, str | bytes | dict):
        raise ConversationError(f"The history must be a list of messages, not a {type(messages).__name__}.")
    if model is not None and ":" not in model:
        raise ConversationError(f"Give the model with its provider, such as 'openai:{model}' or 'openai-chat:{model}'.")

    items = []
    for position, given in enumerate(messages):
        with _reading(position):
            items.append(_as_item(given))
    if any(map(_is_of_responses, items)):
        entries, other_api = _from_responses(items), "openai-chat:"
    else:
        entries, other_api = _from_chat(items), "openai:"
    keeps_reasoning = model is not None and not model.startswith(other_api) and not _binds_reasoning(model)
    history = [_made_by(model if keeps_reasoning else None, entry) for entry in entries]
    if system:
        history.insert(0, {"role": "system", "content": system})
    return history


@contextmanager
def _reading(position: int) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise ConversationError(f"Message {position} of the history: it has no {error}.") from None
    except (TypeError, ValueError, AttributeError) as error:
        raise ConversationError(f"Message {position} of the history: {str(error).rstrip('.')}.") from None


def _as_item(given: Any) -> Json:
    """Plain JSON. People put the SDK's objects inside their own dicts, too."""
    item = without_nulls(as_json(given))
    for name in ("content", "tool_calls", "summary"):
        if isinstance(item.get(name), list | tuple):
            item[name] = [as_json(entry) for entry in item[name]]
    return item


def _is_of_responses(item: Json) -> bool:
    if "type" in item:
        return True
    content = item.get("content")
    return isinstance(content, list) and any(part.get("type") in _RESPONSES_PARTS for part in content)


def _binds_reasoning(model: str) -> bool:
    return find_profile(model.partition(":")[2]).binds_thinking


def _made_by(model: str | None, entry: Message | Json) -> Message | Json:
    if not isinstance(entry, Message) or entry.role == "user":
        return entry
    if model is None:
        return entry.neutral()
    return entry.model_copy(update={"origin": model})


def _from_chat(items: list[Json]) -> list[Message | Json]:
    history: list[Message | Json] = []
    for position, item in enumerate(items):
        with _reading(position):
            if item["role"] == "function" or not is_blank(item.get("function_call")):
                raise ValueError("it uses the older function calling; spell it with tool_calls and tool messages")
            if item["role"] == "assistant":
                history.append(_chat_reply(item))
            else:
                history.append(read_chat_message(item))
    return history


def _chat_reply(item: Json) -> Message:
    """A reply with its vendor's own fields, such as reasoning."""
    content = item.get("content", "")
    for part in () if isinstance(content, str) else content:
        if part["type"] not in ("text", "refusal", "thinking"):
            raise ValueError(f"content of type {part['type']!r} is not text")
    return with_speaker(Message(role="assistant", parts=assistant_parts(item)), item)


def _from_responses(items: list[Json]) -> list[Message | Json]:
    history: list[Message | Json] = []
    reply: list[Part] = []  # The items of one response make one message.
    hosted = _hosted_shell_calls(items)

    def end_reply() -> None:
        if reply:
            history.append(Message(role="assistant", parts=tuple(reply)))
            reply.clear()

    for position, item in enumerate(items):
        with _reading(position):
            if item.get("call_id") in hosted:
                reply.append(Opaque(data=item))
            elif _is_output(item):
                reply.extend(_output_parts(item))
            else:
                end_reply()
                history.append(_input_message(item))
    end_reply()
    return history


def _hosted_shell_calls(items: list[Json]) -> set[str]:
    """The ids of the shell calls that the server ran and answered itself."""
    return {item["call_id"] for item in items if item.get("type") == SHELL and "call_id" in item and is_hosted(item)}


def _is_output(item: Json) -> bool:
    """Whether the model, or a tool on the server, made this item."""
    kind = item.get("type", "message")
    if kind == "item_reference" or item.keys() == {"id"}:
        raise ValueError(ON_THE_SERVER)
    is_api_item = kind in ("message", "reasoning") or kind.endswith(("_call", "_output")) or "id" in item
    if kind in _UNREADABLE_TYPES or item.get("execution") == "client" or not is_api_item:
        raise ValueError(f"a conversation cannot hold an item of type {kind!r}")
    if "tool_calls" in item:
        raise ValueError("it is a message of Chat Completions among items of Responses")
    if kind == "message":
        return bool(item["role"] == "assistant")
    return kind not in _RESULT_TYPES


def _output_parts(item: Json) -> tuple[Part, ...]:
    if item.get("type", "message") != "message":
        return (output_part(item, output=[item]),)
    if isinstance(item["content"], str):
        item = item | {"content": [{"type": "output_text", "text": item["content"]}]}
    part = output_part(item | {"type": "message"}, output=[item])
    message = with_speaker(Message(role="assistant", parts=(part,)), item)
    # Written by hand, it has nothing of the provider's to keep.
    return message.parts if "id" in item or "phase" in item else message.neutral().parts


def _input_message(item: Json) -> Message | Json:
    if item.get("type") in _RESULT_TYPES:
        return Message(role="user", parts=(_result(item),))
    content = _content(item["content"])
    message = with_speaker(Message(role="user", parts=content), item)
    if item["role"] == "user":
        return message
    if item["role"] not in SYSTEM_ROLES:
        raise ValueError(f"its role {item['role']!r} is not system, developer, user or assistant")
    if any(isinstance(part, File) for part in content):
        raise ValueError("only a user message may hold a file")
    return {"role": "system", "content": message.text}


def _result(item: Json) -> ToolResult:
    if item["type"] == "shell_call_output":
        content = _content(json.dumps([as_json(output) for output in item["output"]], ensure_ascii=False))
    elif item["type"] == "apply_patch_call_output":
        content = _content(item.get("output", ""))
    else:
        content = _content(item["output"])
    return ToolResult(call_id=item["call_id"], content=content, error=item.get("status") == "failed")


def _content(content: Any) -> tuple[Text | File, ...]:
    if isinstance(content, str):
        return (Text(text=content),) if content else ()
    return tuple(_content_part(without_nulls(as_json(part))) for part in content)


def _content_part(part: Json) -> Text | File:
    if part["type"] == "input_text":
        return Text(text=part["text"])
    if part.get("file_id"):
        raise ValueError(ON_THE_SERVER)
    if part["type"] == "input_image":
        return image_part(part["image_url"])
    if part["type"] == "input_file":
        return document_from_url(part.get("file_url") or part["file_data"], part.get("filename"))
    raise ValueError(f"content of type {part['type']!r} is not input_text, input_image or input_file")
