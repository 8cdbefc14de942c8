"""Building a response from a stream.

The SDK's own helper raises on malformed tool input, which the caller has to be given.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from warmprefix import StreamEvent
from warmprefix.toolkit import EventCollector, ParameterNames

from ._blocks import THINKING, Json, as_json, text_block, without_nulls
from ._decoding import (
    CUT_OFF,
    THINKING_SEPARATOR,
    VOID,
    decode_parts,
    failure,
    not_a_reply,
    without_open_server_calls,
)
from ._usage import FIRST_USAGE, updated_usage

_GROWING_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class _Block:
    """A content block as it arrives."""

    def __init__(self, start: Json) -> None:
        self.fields = dict(start)
        self.pieces: dict[str, list[str]] = defaultdict(list)
        self.closed = False

    def to_json(self) -> Json:
        block = dict(self.fields)
        for field, pieces in self.pieces.items():
            text = "".join(pieces)
            if field != "partial_json":
                block[field] = (block.get(field) or "") + text
            elif text:
                block["input"] = text
                with suppress(ValueError, RecursionError):
                    block["input"] = json.loads(text)
        return block


class Collector(EventCollector):
    """Collects one stream."""

    def __init__(self, names: ParameterNames) -> None:
        self._names = names
        self._message: Json = {}
        self._usage: Json = {}
        self._first_usage: Json = {}
        self._blocks: list[_Block] = []
        self._by_index: dict[int | None, _Block] = {}
        self._last_thinking: _Block | None = None
        self._begun = False
        self._output_counted = False
        self._ended = False

    def read(self, chunk: Any) -> list[StreamEvent]:
        event = as_json(chunk)
        self._begun = True
        if event.get("error") or event.get("type") == "error":
            raise failure(event)
        match event.get("type"):
            case "message_start":
                self._message |= without_nulls(event["message"])
                self._first_usage = self._message.pop("usage", {})
                self._usage = dict(self._first_usage)
            case "content_block_start":
                block = self._open(event.get("index"), event["content_block"])
                return list(self._events(block, block.fields))
            case "content_block_delta":
                return self._extend(event.get("index"), without_nulls(event["delta"]))
            case "content_block_stop":
                self._close(event.get("index"), incomplete=bool(event.get("incomplete")))
            case "message_delta":
                return self._conclude(without_nulls(event))
            case "message_stop":
                self._ended = True
        return []

    def _open(self, index: int | None, start: Json) -> _Block:
        block = _Block(start)
        self._blocks.append(block)
        self._by_index[index] = block
        return block

    def _extend(self, index: int | None, delta: Json) -> list[StreamEvent]:
        kind = delta.pop("type", None)
        block = self._by_index.get(index)
        if kind == "input_json_delta" and (block is None or block.closed) and self._is_in_call():
            # Some compatible servers begin a call under one index, and go on under another.
            block = self._by_index[index] = self._blocks[-1]
        if block is None:
            # Some compatible servers number no block, or announce none.
            block = self._unannounced(index, kind)

        if kind == "citations_delta":
            block.fields["citations"] = [*(block.fields.get("citations") or ()), delta["citation"]]
        elif kind in _GROWING_FIELDS:
            field = _GROWING_FIELDS[kind]
            block.pieces[field].append(delta.get(field, ""))
            return list(self._events(block, delta))
        else:
            block.fields |= delta
        return []

    def _is_in_call(self) -> bool:
        return any(block.fields["type"] == "tool_use" and not block.closed for block in self._blocks[-1:])

    def _unannounced(self, index: int | None, kind: str | None) -> _Block:
        if index is None and self._blocks:
            return self._blocks[-1]
        if kind == "text_delta":
            return self._open(index, text_block(""))
        if kind == "thinking_delta":
            return self._open(index, {"type": "thinking", "thinking": "", "signature": ""})
        raise not_a_reply("a piece of a block that it never began")

    def _events(self, block: _Block, added: Json) -> Iterator[StreamEvent]:
        if block.fields["type"] == "text" and added.get("text"):
            yield StreamEvent("text", added["text"])
        if block.fields["type"] == "thinking" and added.get("thinking"):
            separator = "" if self._last_thinking in (None, block) else THINKING_SEPARATOR
            self._last_thinking = block
            yield StreamEvent("thinking", separator + added["thinking"])

    def _close(self, index: int | None, *, incomplete: bool) -> None:
        block = self._by_index.get(index)
        if block is None:
            return
        block.closed = True
        if incomplete:
            # It is no part of the reply, and a fallback block may take its index.
            self._blocks.remove(block)
            del self._by_index[index]

    def _conclude(self, event: Json) -> list[StreamEvent]:
        counts = without_nulls(event.pop("usage", {}))
        self._usage = updated_usage(self._usage, counts)
        self._output_counted = self._output_counted or "output_tokens" in counts

        had_stopped = "stop_reason" in self._message
        self._message |= without_nulls(event.pop("delta", {})) | event
        if had_stopped or "stop_reason" not in self._message:
            return []
        # Only the stop reason says whether calls may run: a cut closes its call too, and a refusal voids them all.
        blocks = [block.to_json() for block in self._blocks]
        parts = decode_parts(blocks, False, self._names, self._message["stop_reason"])
        return [StreamEvent("tool_call", call=part) for part in parts if part.type == "tool_call"]

    def partial(self) -> Any:
        if not self._begun:
            return None
        if self._message.get("stop_reason") == VOID:
            return self.finish()
        blocks = [block.to_json() for block in self._blocks if self._survives_a_stop(block)]
        if "stop_reason" in self._message and len(blocks) == len(self._blocks):
            return self._response(blocks, self._message["stop_reason"])
        return self._response(without_open_server_calls(blocks), "interrupted")

    def _survives_a_stop(self, block: _Block) -> bool:
        kind = block.fields["type"]
        if kind == "text":
            return True
        if kind in THINKING:
            return bool(block.fields.get("signature") or block.fields.get("data"))
        if kind != "tool_use":
            return block.closed

        arguments = block.to_json().get("input")
        if not block.closed or not isinstance(arguments, dict):
            return False
        if block is not self._blocks[-1]:
            return True
        if "stop_reason" in self._message:
            return self._message["stop_reason"] not in CUT_OFF
        return bool(arguments)  # A call that was cut before its first argument looks like one that has none.

    def finish(self) -> Any:
        if not self._begun:
            raise not_a_reply("no stream events")
        if "stop_reason" not in self._message and not self._ended:
            return None
        return self._response([block.to_json() for block in self._blocks], self._message.get("stop_reason"))

    def _response(self, blocks: list[Json], stop_reason: str | None) -> Any:
        from anthropic.types import Message as SdkMessage

        usage = dict(self._usage)
        if not self._output_counted:
            usage.pop("output_tokens", None)  # The count in `message_start` is from before the reply.
        response = self._message | {"type": "message", "content": blocks, "stop_reason": stop_reason, "usage": usage}
        ran_server_tools = any("tool_use_id" in block for block in blocks)
        if ran_server_tools and self._first_usage:
            response[FIRST_USAGE] = self._first_usage
        return SdkMessage.construct(None, **response)
