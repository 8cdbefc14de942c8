"""Neutral messages and tools as Messages API blocks, without cache markers."""

from collections.abc import Callable

from warmprefix import File, Message, Tool, ToolResult
from warmprefix.toolkit import ParameterNames, grammar_tool_schema, object_schema, upgraded_schema

from ._blocks import Json, text_block
from ._mending import FAILED, Part, legal_id, legal_name, mend_parts


def encode_tool(tool: Tool, names: ParameterNames) -> Json:
    """It goes without `strict` if the model cannot enforce its schema."""
    definition: Json = {"name": legal_name(tool.name)}
    if tool.description:
        definition["description"] = tool.description
    schema = names.legal(object_schema(upgraded_schema(tool.parameters)))
    enforced = tool.strict and grammar_tool_schema(schema)
    definition["input_schema"] = enforced or schema
    if enforced or tool.strict is False:
        definition["strict"] = tool.strict
    return definition


def encode_message(message: Message, define: Callable[[Tool], Json]) -> list[Json]:
    """The message, and after it any system message. `define` encodes a tool that it adds."""
    parts = mend_parts(message)
    last = parts[-1]  # Notes in the system role come last.
    if not (message.tool_change or message.effort or (last.type == "text" and last.system)):
        return [{"role": message.role, "content": list(map(_block, parts))}]

    notes = [part for part in parts if part.type == "text" and part.system]
    system: Json = {"role": "system", "content": list(map(_block, notes))}
    if message.tool_change:
        system["content"] += _tool_change_blocks(message, define)
    if message.effort:
        system["output_config"] = {"effort": message.effort}
    return [{"role": message.role, "content": [_block(part) for part in parts if part not in notes]}, system]


def _tool_change_blocks(message: Message, define: Callable[[Tool], Json]) -> list[Json]:
    change = message.tool_change
    assert change is not None
    additions = [{"type": "tool_definition", "definition": define(tool)} for tool in change.added]
    additions += map(_reference, change.restored)
    blocks = [{"type": "tool_addition", "tool": tool} for tool in additions]
    return blocks + [{"type": "tool_removal", "tool": _reference(name)} for name in change.removed]


def _reference(name: str) -> Json:
    return {"type": "tool_reference", "name": legal_name(name)}


def _block(part: Part) -> Json:
    # By the tag: `isinstance` on a pydantic model is slow enough to show on a long history.
    if part.type == "text":
        return part.native or text_block(part.text)
    if part.type == "tool_call":
        call = {"type": "tool_use", "id": legal_id(part.wire_id), "name": part.name, "input": part.arguments}
        return call | part.native if part.native else call
    if part.type == "tool_result":
        return _result(part)
    if part.type == "file":
        return _file(part)
    return part.data


def _result(result: ToolResult) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": legal_id(result.wire_id)}
    content = list(map(_block, result.content))
    if content:
        block["content"] = content
    if result.error:
        block.setdefault("content", FAILED)  # A failure that says nothing is refused.
        block["is_error"] = True
    return block


def _file(file: File) -> Json:
    if file.data is None:
        source = {"type": "url", "url": file.url}
    elif file.media_type.startswith("text/"):
        source = {"type": "text", "media_type": "text/plain", "data": file.data.decode("utf-8-sig", "replace")}
    else:
        source = {"type": "base64", "media_type": file.media_type, "data": file.base64}

    if file.is_image:
        return {"type": "image", "source": source}
    document = {"type": "document", "source": source}
    return document | {"title": file.name} if file.name else document
