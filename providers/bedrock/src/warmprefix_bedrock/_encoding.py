"""Neutral messages as Converse's, in a form that the model accepts and without cache points.

Each depends on its own message alone, so the prefix stays stable.
"""

import json
from collections.abc import Iterator
from itertools import groupby

from warmprefix import File, Message, Text, ToolCall, ToolResult
from warmprefix.toolkit import respell

from ._blocks import REASONING, TOOL_BLOCKS, Json, kind_of
from ._dialects import Dialect
from ._files import encode_file

NO_CONTENT = {"text": "(no content)"}
_FAILED = {"text": "(error)"}
_ATTACHED = {"text": "(attached)"}
_FILE_FOLLOWS = {"text": "(The file follows the results.)"}


def encode_message(message: Message, dialect: Dialect) -> Json:
    blocks = _user_blocks(message, dialect) if message.role == "user" else _reply_blocks(message, dialect)
    return _message(message.role, blocks)


def _message(role: str, blocks: list[Json]) -> Json:
    content = _without_blanks(blocks)
    kinds = list(map(kind_of, content))
    if not kinds or kinds[-1] == REASONING:
        content.append(NO_CONTENT)  # A message that is empty, or ends in reasoning, is refused.
    elif "document" in kinds and "text" not in kinds:
        content.append(_ATTACHED)  # So is a document without text beside it.
    return {"role": role, "content": content}


def _without_blanks(blocks: list[Json]) -> list[Json]:
    return [block for block in blocks if "text" not in block or block["text"].strip()]


def _wire_id(part: ToolCall | ToolResult, dialect: Dialect) -> str:
    return respell(part.wire_id, illegal=dialect.illegal_in_ids)


def _reply_blocks(message: Message, dialect: Dialect) -> list[Json]:
    blocks: list[Json] = []
    for part in message.parts:
        if part.type == "text":
            blocks.append({"text": part.text})
        elif part.type == "tool_call":
            call = {"toolUseId": _wire_id(part, dialect), "name": respell(part.name), "input": part.arguments}
            blocks.append({"toolUse": call | (part.native or {})})
        elif part.type == "opaque" and kind_of(part.data) in (REASONING, *TOOL_BLOCKS):
            blocks.append(part.data)
    return list(_with_texts_joined(blocks))


def _with_texts_joined(blocks: list[Json]) -> Iterator[Json]:
    """Citations cut a text into pieces, and the space between two of them would be refused as a blank block."""
    for kind, run in groupby(blocks, kind_of):
        if kind == "text":
            yield {"text": "".join(block["text"] for block in run)}
        else:
            yield from run


def _user_blocks(message: Message, dialect: Dialect) -> list[Json]:
    results: list[Json] = []
    rest: list[Json] = []
    for part in message.parts:
        if part.type == "tool_result":
            result, files = _result(part, dialect)
            results.append(result)
            rest += files
        elif part.type == "text" or part.type == "file":
            rest.append(_content(part, dialect))
    return results + rest


def _content(part: Text | File, dialect: Dialect) -> Json:
    return {"text": part.text} if part.type == "text" else encode_file(part, dialect)


def _result(result: ToolResult, dialect: Dialect) -> tuple[Json, list[Json]]:
    """Its block, and the files that this model takes only after the results."""
    content: list[Json] = []
    files: list[Json] = []
    for block in _without_blanks([_content(part, dialect) for part in result.content]):
        if kind_of(block) in ("text", *dialect.media_in_results):
            content.append(block)
        else:
            content.append(_FILE_FOLLOWS)
            files.append(block)

    fields: Json = {"toolUseId": _wire_id(result, dialect)}
    if not result.error:
        fields["content"] = content or [NO_CONTENT]
    elif dialect.takes_result_status and all("text" in block for block in content):
        fields |= {"content": content or [_FAILED], "status": "error"}
    else:
        fields["content"] = [_FAILED, *content]  # Claude takes only text beside the status.
    return {"toolResult": fields}, files


def without_tool_blocks(message: Json) -> Json:
    """The message with its calls and results told in words, for a request without tools, which may hold none."""
    if not any(kind_of(block) in TOOL_BLOCKS for block in message["content"]):
        return message
    return _message(message["role"], [told for block in message["content"] for told in _in_words(block)])


def _in_words(block: Json) -> list[Json]:
    match block:
        case {"toolUse": call}:
            arguments = json.dumps(call["input"], ensure_ascii=False)
            return [{"text": f"[Call {call['toolUseId']} to the tool {call['name']}: {arguments}]"}]
        case {"toolResult": result}:
            outcome = "Failure" if result.get("status") == "error" else "Result"
            heading = {"text": f"[{outcome} of call {result['toolUseId']}]"}
            return [heading, *(told for inner in result["content"] for told in _in_words(inner))]
        case {"json": value}:
            return [{"text": json.dumps(value, ensure_ascii=False)}]
    return [block]


def without_reasoning(message: Json) -> Json:
    return message | {"content": [block for block in message["content"] if REASONING not in block]}
