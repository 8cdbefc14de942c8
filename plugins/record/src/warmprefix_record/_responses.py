"""Reading a response, whole or streamed, as far as it has arrived."""

import base64
import json
import re
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter

Json = dict[str, Any]

_USAGE_FIELDS = ("usage", "usageMetadata")
_OTHER_FIELDS = ("id", "diagnostics", "prompt_cache_diagnostics", "timings", "x_groq")
_LAST_OF_RESPONSES = ("response.completed", "response.incomplete", "response.failed")
_COUNT = TypeAdapter(int)
# Bedrock's binary frames each hold one event, in base64.
_BEDROCK_FRAME = re.compile(r'\{"bytes": ?"([A-Za-z0-9+/=]+)"')


def parse_events(response: Any) -> list[Json]:
    """`response` is parsed JSON, a list of events, or the text of either or of an event stream."""
    if isinstance(response, str):
        try:
            response = json.loads(response)
        except ValueError:
            response = _parse_stream(response)
    events = response if isinstance(response, list) else [response]
    return [event for event in events if isinstance(event, dict)]


def _parse_stream(text: str) -> list[Any]:
    events = []
    for line in text.split("\n"):
        if line.startswith("data:"):
            with suppress(ValueError):  # The closing [DONE], or the last line of a stream that was cut.
                events.append(json.loads(line.removeprefix("data:")))
    if events:
        return events
    for payload in _BEDROCK_FRAME.findall(text):
        with suppress(ValueError):
            events.append(json.loads(base64.b64decode(payload)))
    return events


def stops_short(events: list[Json]) -> bool:
    """Whether these are of a stream that was not read to its end. Its count of output is then only a running one."""
    kinds = [event.get("type") for event in events]
    if "message_start" in kinds:
        return "message_delta" not in kinds
    if "response.created" in kinds:
        return not any(kind in kinds for kind in _LAST_OF_RESPONSES)
    if any(event.get("usage") and not event.get("choices") for event in events):
        return False  # The closing chunk of Chat Completions.

    choices = [choice for event in events for choice in event.get("choices") or event.get("candidates") or ()]
    has_begun = any("delta" in choice or "content" in choice for choice in choices)
    has_finished = any(choice.get("finish_reason") or choice.get("finishReason") for choice in choices)
    return has_begun and not has_finished


def cache_report(response: Any) -> Json:
    """The fields that report on caching. A stream's events are snapshots: the last value that is not null wins."""
    report: Json = {}
    for event in parse_events(response):
        for fields in (event, event.get("message"), event.get("response"), event.get("delta")):
            if not isinstance(fields, dict):
                continue
            for name in _USAGE_FIELDS:
                if fields.get(name):
                    report[name] = report.get(name, {}) | _counts(fields[name])
            for name in _OTHER_FIELDS:
                if fields.get(name):
                    report[name] = fields[name]
    return report


def _counts(usage: Json) -> Json:
    """Exports from databases and spreadsheets hold counts as text, which adding would join."""
    counts: Json = {}
    for name, value in usage.items():
        if value is None or value == "":
            continue
        if isinstance(value, dict):
            counts[name] = _counts(value)
        elif isinstance(value, str) and name.endswith(("tokens", "TokenCount")):
            counts[name] = _COUNT.validate_python(value)
        else:
            counts[name] = value
    return counts
