"""An MCP result, as the text and files that a model can read."""

import base64
import json

from mcp import types

from warmprefix import File, Text, ToolResult

from ._repeats import repeats


def failure(message: str) -> ToolResult:
    """An error result. `arun_tool` fills in the call's id."""
    return ToolResult(call_id="", content=(Text(text=message),), error=True)


def tool_result(result: types.CallToolResult) -> ToolResult:
    """The result's blocks in their order. `arun_tool` fills in the call's id."""
    blocks = [block for block in result.content if not _is_blank(block)]
    parts = [_part(block) for block in blocks]

    # Servers are asked to repeat structured content as text, and sending both would pay for it twice.
    if result.structured_content is not None and not repeats(blocks, result.structured_content):
        parts.append(Text(text=json.dumps(result.structured_content, ensure_ascii=False)))

    if result.is_error and not parts:
        return failure("The tool failed, and gave no reason.")
    return ToolResult(call_id="", content=tuple(parts), error=result.is_error)


def _is_blank(block: types.ContentBlock) -> bool:
    return isinstance(block, types.TextContent) and not block.text.strip()


def _part(block: types.ContentBlock) -> Text | File:
    if isinstance(block, types.TextContent):
        return Text(text=block.text)
    if isinstance(block, types.ImageContent | types.AudioContent):
        return _binary(block.data, block.mime_type)
    if isinstance(block, types.ResourceLink):
        link = f"Resource {block.name}: {block.uri}"
        return Text(text=f"{link}\n{block.description}" if block.description else link)

    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return Text(text=f"Resource {resource.uri}:\n{resource.text}")
    return _binary(resource.blob, resource.mime_type or "application/octet-stream")


def _binary(encoded: str, media_type: str) -> Text | File:
    """Any type is kept: an adapter sends a line in place of a file that its API cannot take."""
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return Text(text=f"[Left out: {media_type} data that is not valid base64.]")
    if not data:
        return Text(text=f"[Left out: an empty {media_type} file.]")
    return File(media_type=media_type, data=data)
