"""Building a response from a stream."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from warmprefix import StreamEvent
from warmprefix.toolkit import EventCollector, ParameterNames

from ._blocks import REASONING, Json, from_boto3, kind_of
from ._decoding import CUT_OFF, THINKING_SEPARATOR, decode_parts, not_a_reply


@dataclass
class _Block:
    """A content block as it arrives. Text and reasoning have no start event."""

    kind: str
    start: Json = field(default_factory=dict)
    deltas: list[Json] = field(default_factory=list)
    closed: bool = False

    def to_json(self) -> Json:
        pieces = self._pieces(self.kind)
        if self.kind == "toolUse":
            return {self.kind: self.start | {"input": _parsed("".join(piece["input"] for piece in pieces))}}
        if self.kind == "toolResult":
            return {self.kind: self.start | {"content": [item for piece in pieces for item in piece]}}
        if self.kind == "image":
            data = b"".join(piece.get("source", {}).get("bytes", b"") for piece in pieces)
            return {self.kind: self.start | {"source": {"bytes": data}}}
        if self.kind == REASONING:
            return {self.kind: _reasoning(pieces)}

        text = {"text": "".join(self._pieces("text"))}
        citations = self._pieces("citation")
        return {"citationsContent": {"content": [text], "citations": citations}} if citations else text

    def _pieces(self, kind: str) -> list[Any]:
        return [delta[kind] for delta in self.deltas if kind in delta]


def _parsed(arguments: str) -> Any:
    """Malformed arguments stay text, so that the caller is given them."""
    with suppress(ValueError, RecursionError):
        return json.loads(arguments or "{}")
    return arguments


def _reasoning(pieces: list[Json]) -> Json:
    redacted = b"".join(piece.get("redactedContent", b"") for piece in pieces)
    if redacted:
        return {"redactedContent": redacted}
    text = {"text": "".join(piece.get("text", "") for piece in pieces)}
    signature = "".join(piece.get("signature", "") for piece in pieces)
    return {"reasoningText": text | {"signature": signature} if signature else text}


class Collector(EventCollector):
    """Collects the events of one stream, as boto3 gives them."""

    def __init__(self, names: ParameterNames) -> None:
        self._names = names
        self._fields: Json = {}
        self._blocks: dict[int, _Block] = {}
        self._last_thinking: _Block | None = None
        self._begun = False

    def read(self, chunk: Any) -> list[StreamEvent]:
        self._begun = True
        match chunk:
            case {"contentBlockStart": {"contentBlockIndex": index, "start": start}} if start:
                self._blocks[index] = _Block(kind_of(start), start[kind_of(start)])
            case {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}:
                return self._extend(self._blocks.setdefault(index, _Block(kind_of(delta))), delta)
            case {"contentBlockStop": {"contentBlockIndex": index}} if index in self._blocks:
                self._blocks[index].closed = True
            case {"messageStop": fields}:
                self._fields |= fields
                return self._calls()
            case {"metadata": fields}:
                self._fields |= fields
        return []

    def _extend(self, block: _Block, delta: Json) -> list[StreamEvent]:
        block.deltas.append(delta)
        if delta.get("text"):
            return [StreamEvent("text", delta["text"])]
        thought = delta.get(REASONING, {}).get("text")
        if not thought:
            return []
        if self._last_thinking is not None and self._last_thinking is not block:
            thought = THINKING_SEPARATOR + thought
        self._last_thinking = block
        return [StreamEvent("thinking", thought)]

    def _calls(self) -> list[StreamEvent]:
        """Only the stop reason says whether calls may run: a cut closes its call too, and a guardrail voids them."""
        blocks = [from_boto3(block.to_json()) for block in self._blocks.values()]
        parts = decode_parts(blocks, False, self._names, self._fields["stopReason"])
        return [StreamEvent("tool_call", call=part) for part in parts if part.type == "tool_call"]

    def partial(self) -> Any:
        if not self._begun:
            return None
        kept = [block for block in self._blocks.values() if self._survives_a_stop(block)]
        if len(kept) == len(self._blocks):
            return {"stopReason": "interrupted"} | self._response(kept)
        return self._response(kept) | {"stopReason": "interrupted"}

    def _survives_a_stop(self, block: _Block) -> bool:
        if block.kind in ("text", "citation", REASONING):
            return True  # Reasoning whose signature has not come is left out in decoding.
        if block.kind != "toolUse" or not block.closed:
            return block.closed
        arguments = block.to_json()["toolUse"]["input"]
        if not isinstance(arguments, dict):
            return False
        if block is not next(reversed(self._blocks.values())):
            return True
        if "stopReason" in self._fields:
            return self._fields["stopReason"] not in CUT_OFF
        return bool(arguments)  # A call that was cut before its first argument looks like one that has none.

    def finish(self) -> Any:
        if not self._begun:
            raise not_a_reply()
        return self._response(list(self._blocks.values())) if "stopReason" in self._fields else None

    def _response(self, blocks: list[_Block]) -> Json:
        message = {"role": "assistant", "content": [block.to_json() for block in blocks]}
        return {"output": {"message": message}} | self._fields
