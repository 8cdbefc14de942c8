"""Reading a history in the Messages API's own shape."""

import base64
from collections.abc import Iterable, Mapping
from typing import Any

from warmprefix import ConversationError, File, Message, Opaque, Text, ToolCall, ToolResult
from warmprefix.toolkit import ParameterNames, image_from_url

from ._blocks import Json, as_blocks, as_json, unmarked
from ._decoding import VOID, decode_parts
from ._format import MessagesFormat

_PROVIDER = "anthropic"


def import_history(
    messages: Iterable[Any], *, system: str | Iterable[Any] | None = None, model: str | None = None
) -> list[Message | dict[str, str]]:
    """Turn a Messages API `messages` list and `system` prompt into what `Conversation(history=...)` takes.

    Messages and blocks may be dicts or the SDK's objects, and are left unchanged. Cache markers are dropped.
    `model` is the model string that wrote the replies, such as "anthropic:claude-opus-4-8". With it, server tools'
    blocks and thinking are kept for that model, except thinking that is bound to its prefix. Without it, only text and
    tool calls are. Raises `ConversationError`, naming the position, for anything that cannot be read.
    """
    if isinstance(messages, str | bytes | Mapping) or hasattr(messages, "to_dict"):
        raise ConversationError("import_history takes the list of messages. Pass the system prompt as system=.")
    if model is not None and not model.startswith(f"{_PROVIDER}:"):
        raise ConversationError(f"The model {model!r} is not a model string of this API. Write '{_PROVIDER}:MODEL'.")

    history: list[Message | dict[str, str]] = []
    place = "The system prompt"
    try:
        history += _system(_blocks(system))
        for position, message in enumerate(messages):
            place = f"Message {position} of the history"
            history += _message(as_json(message), model)
    except KeyError as error:
        raise ConversationError(f"{place}: it has no {error}. Give Messages API messages.") from None
    except (ConversationError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ConversationError(f"{place}: {str(error).rstrip('.')}.") from None
    return history


def _message(message: Any, model: str | None) -> list[Message] | list[dict[str, str]]:
    if not isinstance(message, Mapping):
        raise TypeError(f"it is a {type(message).__name__}, not a dict or an SDK message")
    role = message["role"]
    if role not in ("user", "assistant", "system"):
        raise ValueError(f"its role {role!r} is not user, assistant or system")
    if unknown := message.keys() & {"tool_calls", "function_call"}:
        raise ValueError(f"its {min(unknown)!r} is OpenAI's. Give such messages to history= as they are")
    if message.get("name"):
        raise ValueError("its 'name' is OpenAI's, and would be lost. Put the speaker's name in the text")
    if message.get("stop_reason") == VOID:
        return []

    blocks = _blocks(message["content"])
    if role == "system":
        # `tools=` says which tools there are, so earlier additions and removals have no meaning.
        return _system([block for block in blocks if block["type"] not in ("tool_addition", "tool_removal")])
    if role == "assistant":
        return [_reply(blocks, model)]
    return [Message(role="user", parts=tuple(part for block in blocks for part in _user_parts(block)))]


def _blocks(content: Any) -> list[Json]:
    """Content as a copy in plain JSON, without cache markers."""
    if isinstance(content, Mapping):
        raise TypeError("its content is a dict, not a string or a list of blocks")
    blocks = [_copy(block) for block in as_blocks(content)]
    if not all(isinstance(block, dict) and "type" in block for block in blocks):
        raise TypeError("its content holds something that is not a block with a type")
    return [unmarked(block) for block in blocks]


def _copy(value: Any) -> Any:
    value = as_json(value)
    if isinstance(value, Mapping):
        return {key: _copy(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_copy(item) for item in value]
    return value


def _system(blocks: list[Json]) -> list[dict[str, str]]:
    text = "\n\n".join(block["text"] for block in blocks)
    return [{"role": "system", "content": text}] if text.strip() else []


def _reply(blocks: list[Json], model: str | None) -> Message:
    binds_thinking = model is not None and MessagesFormat(model.removeprefix("anthropic:")).may_bind_thinking
    parts: list[Text | ToolCall | Opaque] = []
    for part in decode_parts(blocks, binds_thinking, ParameterNames()):
        if isinstance(part, Text) and part.native and "citations" in part.native:
            # A citation points at a document by a number and a setting that do not come along.
            part = Text(text=part.text)
        parts.append(part)
    message = Message(role="assistant", parts=tuple(parts), origin=model)
    # The conversation builds a prefix of its own, behind which bound thinking would be refused.
    return message.without_bound() if model else message.neutral()


def _user_parts(block: Json) -> list[Text | File] | list[ToolResult]:
    if block["type"] != "tool_result":
        return _content(block)
    content = [part for inner in _blocks(block.get("content")) for part in _content(inner)]
    failed = bool(block.get("is_error")) or block.get("status") == "failed"
    return [ToolResult(call_id=block["tool_use_id"], content=tuple(content), error=failed)]


def _content(block: Json) -> list[Text | File]:
    match block["type"]:
        case "text":
            return [Text(text=block["text"])]
        case "image":
            return _source(block)
        case "document":
            context = [Text(text=block["context"])] if block.get("context") else []
            return [*_source(block), *context]
        case "search_result":
            lines = [block["title"], block["source"], *(inner["text"] for inner in block["content"])]
            return [Text(text="\n".join(lines))]
        case "tool_reference":
            return [Text(text=f"Tool: {block['tool_name']}")]
        case kind:
            raise ValueError(f"a block of type {kind!r} has no form that other models read. Replace it with text")


def _source(block: Json) -> list[Text | File]:
    source, title = block["source"], block.get("title")
    match source["type"]:
        case "base64":
            return [File(media_type=source["media_type"], data=base64.b64decode(source["data"]), name=title)]
        case "text":
            return [File(media_type="text/plain", data=source["data"].encode(), name=title)]
        case "url" if block["type"] == "document":
            return [File(media_type="application/pdf", url=source["url"], name=title)]
        case "url":
            return [image_from_url(source["url"])]
        case "content":
            heading = [Text(text=title)] if title else []
            return [*heading, *(part for inner in _blocks(source["content"]) for part in _content(inner))]
        case kind:
            raise ValueError(f"a source of type {kind!r} holds no content. Give the file's bytes or its URL")
