"""Building one response from a stream's events."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from warmprefix import StreamEvent, ToolCall
from warmprefix.toolkit import EventCollector

from ._client_tools import SHELL
from ._failures import failure, not_this_api
from ._json import Json, as_json, without
from ._responses_replies import THINKING_SEPARATOR, output_part


@dataclass
class _Slot:
    """One place in the response's output."""

    item: Json = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)
    is_done: bool = False
    is_announced: bool = False


class ResponsesCollector(EventCollector):
    """Puts items in the order of their `output_index`, in whichever order a server finishes them."""

    def __init__(self) -> None:
        self._slots: dict[int, _Slot] = {}
        self._response: Json = {}
        self._has_begun = False
        self._is_finished = False
        self._last_thought: object = None

    def read(self, chunk: Any) -> Iterator[StreamEvent]:
        """Take an event and give its thinking, its text and the calls that it shows to be whole."""
        self._has_begun = True
        event = as_json(chunk)
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta" if event.get("delta"):
                self._slot(event).texts.append(event["delta"])
                yield StreamEvent("text", text=event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" if event.get("delta"):
                yield self._thinking(event)
            case "response.output_item.added":
                self._slot(event).item = event["item"]
            case "response.output_item.done":
                slot = self._slot(event)
                slot.item = event["item"]  # Only here is encrypted reasoning final.
                slot.is_done = True
                yield from self._announce_calls()
            case "response.created":
                self._response = event["response"]
            case "response.completed" | "response.incomplete":
                self._response = event["response"]
                self._is_finished = True
            case "response.failed":
                raise failure(event["response"].get("error") or "its status is 'failed'")
            case "error" | "response.error":
                raise failure(event.get("error") or without(event, "type"))

    def _slot(self, event: Json) -> _Slot:
        index = event.get("output_index")
        numbered = self._slots.get(index) if index is not None else None
        # Some servers give every item the index 0.
        is_reused = numbered is not None and numbered.is_done and numbered.item != event.get("item")
        if index is None or is_reused:
            index = self._index_by_item(event)
        return self._slots.setdefault(index, _Slot())

    def _index_by_item(self, event: Json) -> int:
        """Where an event without a usable index belongs. llama.cpp gives none, and finishes its items at the end."""
        item = event.get("item") or {}
        identity = item.get("call_id") or item.get("id") or event.get("item_id")
        open_slots = {index: slot for index, slot in self._slots.items() if not slot.is_done}
        for index, slot in open_slots.items():
            if identity and identity in (slot.item.get("id"), slot.item.get("call_id")):
                return index
        if event["type"] != "response.output_item.added":
            for index, slot in open_slots.items():
                if slot.item.get("type", "message") == item.get("type", "message"):
                    return index
        return max(self._slots, default=-1) + 1

    def _thinking(self, event: Json) -> StreamEvent:
        thought = [event.get(name) for name in ("item_id", "output_index", "summary_index", "content_index")]
        separator = THINKING_SEPARATOR if self._last_thought not in (None, thought) else ""
        self._last_thought = thought
        return StreamEvent("thinking", text=separator + event["delta"])

    def _ordered_slots(self) -> list[_Slot]:
        return [self._slots[index] for index in sorted(self._slots)]

    def _announce_calls(self) -> Iterator[StreamEvent]:
        """Give the calls that are whole, up to the first item that may yet turn out to be an earlier one."""
        slots = self._ordered_slots()
        output = [slot.item for slot in slots]
        for position, slot in enumerate(slots):
            if slot.is_announced or slot.item.get("type", "message") in ("message", "reasoning"):
                continue
            if not slot.is_done or position not in self._slots or not _is_settled(slot.item, slot is slots[-1]):
                return
            slot.is_announced = True
            part = output_part(slot.item, output)
            if isinstance(part, ToolCall):
                yield StreamEvent("tool_call", call=part)

    def partial(self) -> Any:
        """The finished items, the announced calls and the text so far."""
        if self._is_finished:
            return self.finish()
        output = []
        for slot in self._ordered_slots():
            kind = slot.item.get("type", "message")
            if slot.is_announced or (slot.is_done and kind in ("message", "reasoning")):
                output.append(slot.item)
            elif slot.texts:
                # With its id, since the reasoning before it is refused without the item that followed.
                content = [{"type": "output_text", "text": "".join(slot.texts), "annotations": []}]
                fields = {"type": "message", "role": "assistant", "status": "incomplete", "content": content}
                output.append(slot.item | fields)
        return _response(without(self._response, "usage") | {"status": "completed", "output": output})

    def finish(self) -> Any:
        """The response, or None if the stream ended before it did."""
        if not self._has_begun:
            raise not_this_api("a stream that ended before its first event")
        if not self._is_finished:
            return None
        done = [slot.item for slot in self._ordered_slots() if slot.is_done]
        listed = self._response.get("output") or []
        # An item that was cut off may be listed and never done. Other servers list nothing at the end.
        return _response(self._response | {"output": done if len(done) >= len(listed) else listed})


def _is_settled(item: Json, is_last: bool) -> bool:
    """Whether nothing that follows a finished item can change what it means."""
    if item["type"] == SHELL and not item.get("environment"):
        return False  # The server may answer it itself.
    # Without a status, only the response's own tells whether its last item was cut off.
    return item.get("status") == "completed" or not is_last


def _response(fields: Json) -> Any:
    from openai.types.responses import Response

    return Response.construct(None, **fields)
