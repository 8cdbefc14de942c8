"""Converse's content blocks, as the JSON that goes over the wire. Each has one key, which is its kind."""

import base64
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

POINT = "cachePoint"
REASONING = "reasoningContent"
MEDIA = ("image", "document", "video", "audio")
TOOL_BLOCKS = ("toolUse", "toolResult")


def kind_of(block: Json) -> str:
    return next(iter(block), "")


def is_server_call(block: Json) -> bool:
    """Whether Bedrock runs this call itself, and puts its result in the same message."""
    return bool(block.get("toolUse", {}).get("type") == "server_tool_use")


def signature_in(block: Json) -> str | None:
    """What lets reasoning be sent back. None for unsigned reasoning, and for any other block."""
    reasoning = block.get(REASONING, {})
    return reasoning.get("redactedContent") or reasoning.get("reasoningText", {}).get("signature") or None


def from_boto3(block: Json) -> Json:
    """boto3 gives bytes where the wire has base64."""
    return _with_blobs(block, _as_text)


def for_boto3(block: Json) -> Json:
    """boto3 takes bytes, and would encode base64 a second time."""
    return _with_blobs(block, base64.b64decode)


def _as_text(blob: bytes | str) -> str:
    return blob if isinstance(blob, str) else base64.b64encode(blob).decode()


def _with_blobs(block: Json, convert: Callable[[Any], Any]) -> Json:
    kind = kind_of(block)
    content: Any = block.get(kind)
    if kind in MEDIA and "bytes" in content["source"]:
        return {kind: content | {"source": {"bytes": convert(content["source"]["bytes"])}}}
    if kind == REASONING and "redactedContent" in content:
        return {kind: {"redactedContent": convert(content["redactedContent"])}}
    if kind == "toolResult":
        return {kind: content | {"content": [_with_blobs(inner, convert) for inner in content["content"]]}}
    if kind == "guardContent":
        return {kind: _with_blobs(content, convert)}
    return block
