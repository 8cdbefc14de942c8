"""The chunks of a stream as events, and as one response."""

from functools import cache
from typing import Any

from warmprefix import StreamEvent, ToolCall
from warmprefix.toolkit import EventCollector

from ._decoding import (
    FIRST_PROMPT,
    FIRST_USAGE,
    as_json,
    check_finish,
    check_prompt,
    decode_parts,
    first_candidate,
    parts_of,
)
from ._wire import Json


class Collector(EventCollector):
    """Tells of calls only with the finish reason, which says whether they may be run."""

    def __init__(self) -> None:
        self._response: Json = {}
        self._usage: Json = {}
        self._candidate: Json = {}
        self._parts: list[Json] = []
        self._calls_told = 0

    def read(self, chunk: Any) -> list[StreamEvent]:
        response = as_json(chunk)
        candidate = first_candidate(response)
        if response.pop(FIRST_PROMPT, None):
            # From here on the counts are sums, so those so far are the first request's.
            self._response.setdefault(FIRST_USAGE, dict(self._usage))
        self._response |= response
        self._candidate |= candidate
        # A late chunk can leave out a count that an earlier one had.
        self._usage |= response.get("usageMetadata", {})

        events = []
        for part in parts_of(candidate):
            self._add(part)
            if part.get("text"):
                events.append(StreamEvent("thinking" if part.get("thought") else "text", text=part["text"]))
        if "finishReason" in self._candidate:
            check_finish(self._candidate_with(self._parts))
            parts = decode_parts(self._parts, self._candidate["finishReason"])
            calls = [part for part in parts if isinstance(part, ToolCall)]
            events += [StreamEvent("tool_call", call=call) for call in calls[self._calls_told :]]
            self._calls_told = len(calls)
        return events

    def finish(self) -> Any:
        check_prompt(self._response)
        if "finishReason" not in self._candidate:
            return None
        return self._response_with(self._parts, self._usage)

    def partial(self) -> Any:
        if "finishReason" in self._candidate:
            return self.finish()
        if not self._candidate:
            return None
        answered = {part["toolResponse"].get("id") for part in self._parts if "toolResponse" in part}
        parts = [part for part in self._parts if _is_whole(part, answered)]
        # The cached count comes last. Beside the prompt's details, its absence would read as a miss.
        usage = {name: count for name, count in self._usage.items() if name != "promptTokensDetails"}
        return self._response_with(parts, usage)

    def _add(self, part: Json) -> None:
        last = self._parts[-1] if self._parts else {}
        if _is_unsigned_text(part) and _is_unsigned_text(last) and part.get("thought") == last.get("thought"):
            self._parts[-1] = last | {"text": last["text"] + part["text"]}
        else:
            self._parts.append(part)

    def _candidate_with(self, parts: list[Json]) -> Json:
        return self._candidate | {"content": {"role": "model", "parts": parts}}

    def _response_with(self, parts: list[Json], usage: Json) -> Any:
        from google.genai import types

        fields = self._response | {"candidates": [self._candidate_with(parts)], "usageMetadata": usage}
        response_type = _continued_response() if FIRST_USAGE in fields else types.GenerateContentResponse
        return response_type.model_validate(fields)


@cache
def _continued_response() -> Any:
    """The SDK's response type, which takes no unknown field, with room for the first request's usage."""
    from google.genai import types

    class ContinuedResponse(types.GenerateContentResponse):
        first_usage: Json

    return ContinuedResponse


def _is_unsigned_text(part: Json) -> bool:
    """Only such parts are joined: a signature stays on its own part."""
    return "text" in part and part.keys() <= {"text", "thought"}


def _is_whole(part: Json, answered_server_calls: set[str | None]) -> bool:
    """Whether a part of a stream that was stopped can be sent again."""
    if part.get("thought"):
        return "thoughtSignature" in part
    if "toolCall" in part:
        return part["toolCall"].get("id") in answered_server_calls
    return not part.get("functionCall", {}).get("willContinue")
