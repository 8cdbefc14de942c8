"""Reading a history in Converse's own shape."""

import base64
import copy
import json
from collections.abc import Iterable, Mapping
from typing import Any

from warmprefix import ConversationError, File, Message, Text, ToolResult
from warmprefix.toolkit import ParameterNames, find_profile

from ._blocks import MEDIA, POINT, Json, from_boto3, kind_of
from ._decoding import decode_parts
from ._files import FORMATS

_PROVIDER = "bedrock"
_MEDIA_TYPES = {block: media_type for media_type, block in FORMATS.items()} | {
    ("document", "txt"): "text/plain",
    ("document", "md"): "text/markdown",
    ("document", "csv"): "text/csv",
    ("document", "html"): "text/html",
    ("video", "mpg"): "video/mpeg",
    ("audio", "mp3"): "audio/mpeg",
}


def import_history(
    messages: Iterable[Any], *, system: str | Iterable[Any] | None = None, model: str | None = None
) -> list[Message | dict[str, str]]:
    """Turn Converse's `messages` and `system` into what `Conversation(history=...)` takes.

    Files may be bytes, as boto3 has them, or base64, as the wire has. Nothing is changed, and cache points are dropped.
    `model` is the model string that wrote the replies, such as "bedrock:us.amazon.nova-2-lite-v1:0". With it, server
    tools' blocks and signed reasoning are kept for that model, except reasoning that is bound to its prefix. Without
    it, only text and tool calls are. Raises `ConversationError`, naming the position, for anything that cannot be read.
    """
    if isinstance(messages, str | bytes | Mapping):
        raise ConversationError("import_history takes the list of messages. Pass the system prompt as system=.")
    if model is not None and not model.startswith(f"{_PROVIDER}:"):
        raise ConversationError(f"The model {model!r} is not a model string of this API. Write '{_PROVIDER}:MODEL'.")

    history: list[Message | dict[str, str]] = []
    place = "The system prompt"
    try:
        history.append(_system(_blocks(system or [])))
        for position, message in enumerate(messages):
            place = f"Message {position} of the history"
            history.append(read_message(message, model))
    except KeyError as error:
        raise ConversationError(f"{place}: it has no {error}. Give Converse messages.") from None
    except (ConversationError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ConversationError(f"{place}: {str(error).rstrip('.')}.") from None
    return [item for item in history if isinstance(item, Message) or item["content"].strip()]


def is_converse_message(message: Any) -> bool:
    """Other APIs' blocks have a `type`."""
    if not isinstance(message, Mapping) or not message.keys() >= {"role", "content"}:
        return False
    content = message["content"]
    return isinstance(content, list) and bool(content) and all(map(_is_block, content))


def _is_block(block: Any) -> bool:
    return isinstance(block, Mapping) and len(block) == 1 and "type" not in block


def read_message(message: Any, model: str | None) -> Message | dict[str, str]:
    if not isinstance(message, Mapping):
        raise TypeError(f"it is a {type(message).__name__}, not a dict")
    role = message["role"]
    if role not in ("user", "assistant", "system"):
        raise ValueError(f"its role {role!r} is not user, assistant or system")
    if message.get("tool_calls"):
        raise ValueError("its 'tool_calls' is OpenAI's. Give such messages to history= as they are")

    blocks = _blocks(message["content"])
    if role == "system":
        # `tools=` says which tools there are, so earlier additions and removals have no meaning.
        return _system([block for block in blocks if kind_of(block) not in ("toolAddition", "toolRemoval")])
    if role == "assistant":
        return _reply(blocks, model)
    return Message(role="user", parts=tuple(part for block in blocks for part in _user_parts(block)))


def _blocks(content: Any) -> list[Json]:
    """Content as a copy in the wire's JSON, without cache points."""
    if isinstance(content, str):
        return [{"text": content}]
    blocks = list(content)
    if not all(map(_is_block, blocks)):
        raise TypeError("its content is not a list of blocks with one key each, such as {'text': ...}")
    return [copy.deepcopy(from_boto3(dict(block))) for block in blocks if POINT not in block]


def _system(blocks: list[Json]) -> dict[str, str]:
    texts = [block.get("guardContent", {}).get("text", block)["text"] for block in blocks]
    return {"role": "system", "content": "\n\n".join(texts)}


def _reply(blocks: list[Json], model: str | None) -> Message:
    binds_thinking = model is not None and find_profile(model.removeprefix(f"{_PROVIDER}:")).binds_thinking
    message = Message(
        role="assistant", parts=tuple(decode_parts(blocks, binds_thinking, ParameterNames())), origin=model
    )
    # The conversation builds a prefix of its own, behind which bound reasoning would be refused.
    return message.without_bound() if model else message.neutral()


def _user_parts(block: Json) -> list[Text | File] | list[ToolResult]:
    if "toolResult" not in block:
        return _content(block)
    result = block["toolResult"]
    content = [part for inner in _blocks(result["content"]) for part in _content(inner)]
    return [ToolResult(call_id=result["toolUseId"], content=tuple(content), error=result.get("status") == "error")]


def _content(block: Json) -> list[Text | File]:
    kind = kind_of(block)
    match block:
        case {"text": text} | {"guardContent": {"text": {"text": text}}}:
            return [Text(text=text)]
        case {"guardContent": image}:
            return _content(image)
        case {"json": value}:
            return [Text(text=json.dumps(value, ensure_ascii=False))]
        case {"searchResult": found}:
            lines = [found["title"], found["source"], *(inner["text"] for inner in found["content"])]
            return [Text(text="\n".join(lines))]
        case {"document": {"context": context}} if context:
            return [_file(kind, block[kind]), Text(text=context)]
    if kind in MEDIA:
        return [_file(kind, block[kind])]
    raise ValueError(f"a {kind!r} block has no form that other models read. Replace it with text")


def _file(kind: str, media: Json) -> File:
    format = media.get("format", "txt")
    media_type = _MEDIA_TYPES.get((kind, format), f"{kind}/{format}")
    name = media.get("name")
    match media["source"]:
        case {"bytes": data}:
            return File(media_type=media_type, data=base64.b64decode(data, validate=True), name=name)
        case {"s3Location": {"uri": uri}}:
            return File(media_type=media_type, url=uri, name=name)
        case {"text": text}:
            return File(media_type="text/plain", data=text.encode(), name=name)
    text = "\n\n".join(inner["text"] for inner in media["source"]["content"])
    return File(media_type="text/plain", data=text.encode(), name=name)
