"""What a model reads in a request to Claude or GPT. It shares no code with `optimize` or the emulator."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from .traffic import Json

MARKERS = ("cache_control", "prompt_cache_breakpoint")
CACHE_FIELDS = ("cache_control", "prompt_cache_key", "prompt_cache_options")
PROMPT_FIELDS = ("tools", "system", "instructions", "messages", "input")
TEXTS = ("text", "input_text", "output_text")
MEDIA = ("image", "image_url", "input_image", "input_file", "file")
# Between the system text and the messages in Claude's prefix, and before both in GPT's.
CLAUDE_SETTINGS = ("tool_choice", "thinking", "output_config")
GPT_SETTINGS = ("parallel_tool_calls", "reasoning_effort", "reasoning", "prompt_cache_key")


class Block(NamedTuple):
    kind: str
    """One of tool, setting, start (of a message or a result), end (of a result), text, media and other."""
    label: str
    """What must repeat, but costs no tokens."""
    text: str = ""


def spell(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)


def without(block: Json, *keys: str) -> Json:
    return {key: value for key, value in block.items() if key not in (*MARKERS, *keys) and value is not None}


def blocks_of(body: Json) -> Iterator[Block]:
    """The prompt, in the order in which it is cached."""
    for tool in body.get("tools") or ():
        yield Block("tool", "", spell(without(tool.get("function", tool))))
    if "claude" in body["model"]:
        yield from content_blocks(body.get("system"))
        yield Block("setting", spell([body.get(key) for key in CLAUDE_SETTINGS]))
    else:
        yield Block("setting", spell([body.get(key) for key in GPT_SETTINGS]), output_schema(body))
    if body.get("instructions"):
        yield from item_blocks({"role": "developer", "content": body["instructions"]})
    for item in history_of(body):
        yield from item_blocks(item)


def history_of(body: Json) -> list[Json]:
    items = body.get("messages") or body.get("input") or []
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    return items


def output_schema(body: Json) -> str:
    on_chat = (body.get("response_format") or {}).get("json_schema")
    on_responses = (body.get("text") or {}).get("format") or {}
    if on_chat or "schema" in on_responses:
        return spell(on_chat or on_responses)
    return ""


def item_blocks(item: Json) -> Iterator[Block]:
    match item:
        case {"type": "function_call"}:
            yield Block("other", item["call_id"], item["name"] + item["arguments"])
        case {"type": "function_call_output"}:
            yield Block("start", "tool", item["call_id"])
            yield from content_blocks(item["output"])
        case {"role": role}:
            yield Block("start", role, item.get("tool_call_id", ""))
            yield from content_blocks(item.get("content"))
            for call in item.get("tool_calls") or ():
                yield Block("other", call["id"], spell(call["function"]))
        case _:
            yield Block("other", item["type"], spell(without(item, "type", "id", "status")))


def content_blocks(content: str | list[Json] | None) -> Iterator[Block]:
    if not content:
        return
    if isinstance(content, str):
        yield Block("text", "", content)
        return
    for part in content:
        if part["type"] in TEXTS:
            yield Block("text", "", part["text"])
        elif part["type"] in MEDIA:
            yield Block("media", spell(without(part)))
        elif part["type"] == "tool_result":
            yield Block("start", f"result, failed: {bool(part.get('is_error'))}", part["tool_use_id"])
            yield from content_blocks(part.get("content"))
            yield Block("end", "")
        else:
            yield Block("other", part["type"], spell(without(part, "type")))


def meaning_of(body: Json) -> list[Block]:
    """What no rewrite may change: all but cache fields, the order of tools and keys, and where texts are cut."""
    blocks = list(blocks_of(body))
    meaning = [Block("setting", spell(without(body, *CACHE_FIELDS, *PROMPT_FIELDS)))]
    meaning += sorted(block for block in blocks if block.kind == "tool")
    for block in blocks:
        if block.kind == meaning[-1].kind == "text":
            meaning[-1] = Block("text", "", meaning[-1].text + block.text)
        elif block.kind not in ("tool", "setting"):
            meaning.append(block)
    return meaning
