"""OpenTelemetry spans that follow the GenAI conventions, in OTLP JSON."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from warmprefix import Usage

from ..providers import profile_of
from .entries import Json, LeftOut, LogFormat, LoggedCall, Record
from .fields import call_with_usage, make_usage, read_count, read_nested, read_text, read_time

# Other operations, such as invoke_agent, repeat the totals of these.
_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")
_ERROR_CODES = (2, "STATUS_CODE_ERROR")
_READ_NAMES = ("cache_read.input_tokens", "cache_read_input_tokens", "details.cache_read_tokens")
_WRITTEN_NAMES = (
    "cache_creation.input_tokens",
    "cache_write.input_tokens",
    "cache_creation_input_tokens",
    "details.cache_write_tokens",
)
_CONTENT_FIELDS = {"text": "content", "tool_call_response": "response"}
_ASSUMED = "The model's shortest lifetime is assumed."
_NO_WIRE = (
    "Spans show changes of tools, instructions and messages, but not markers, settings or how a request was "
    f"serialised. {_ASSUMED}"
)
_NO_CONTENT = (
    "Where spans lack the whole history, only changes of the model, tools and instructions can be seen. "
    f"Without a gen_ai.conversation.id, conversations are told apart by their sizes alone. {_ASSUMED}"
)


class _Span(NamedTuple):
    fields: Json
    library: str
    """The instrumentation that made it."""


class Otel(LogFormat):
    name = "otel"

    def __init__(self) -> None:
        # These report cache figures and leave out those that are zero. Others join once they show one.
        self._reporting_libraries = {"pydantic-ai"}

    def recognises(self, value: Json) -> bool:
        return any(name in value for name in ("resourceSpans", "resourceMetrics", "resourceLogs"))

    def items(self, value: Json) -> Iterator[_Span]:
        for resource in value.get("resourceSpans") or ():
            for group in resource.get("scopeSpans") or ():
                library = read_text((group.get("scope") or {}).get("name"))
                for span in group.get("spans") or ():
                    yield _Span(span, library)

    def read(self, item: _Span) -> Record | None:
        span = item.fields
        attributes = _attributes(span.get("attributes") or [])
        if attributes.get("gen_ai.operation.name") not in _MODEL_OPERATIONS:
            return None
        usage = self._usage(attributes, item.library)
        if not usage.input_observed:
            return _without_usage(span, attributes)

        model = read_text(attributes.get("gen_ai.request.model") or attributes.get("gen_ai.response.model"))
        system = _system(attributes)
        history = _history(attributes)
        body = {"model": model, "tools": _tools(attributes), "messages": system + history}
        time = read_time(int(span["startTimeUnixNano"]) / 1e9)
        call = call_with_usage("openai-chat", body, usage, time)
        # A place in the report counts gen_ai.input.messages, which the instructions are not among.
        call.pieces = [
            piece._replace(index=piece.index - len(system)) if piece.section == "messages" else piece
            for piece in call.pieces
        ]
        # No marker can be seen, but Claude reads or writes something wherever there is one.
        cached = usage.cached_input_tokens + usage.cache_creation_input_tokens
        unmarked = profile_of(model).caching == "marked" and usage.cache_observed and not cached
        call.markers = [] if unmarked else None

        span_id = f"otel {span.get('traceId')} {span['spanId']} {time}" if span.get("spanId") else None
        if history:
            return LoggedCall(call, shows="content", blind_spot=_NO_WIRE, id=span_id)
        conversation = attributes.get("gen_ai.conversation.id")
        if conversation:
            conversation = f"{conversation} {attributes.get('gen_ai.agent.name')}"
        return LoggedCall(call, shows="usage", blind_spot=_NO_CONTENT, id=span_id, conversation=conversation or None)

    def _usage(self, attributes: Json, library: str) -> Usage:
        read = _count(attributes, *_READ_NAMES)
        written = _count(attributes, *_WRITTEN_NAMES)
        if read is not None or written is not None:
            self._reporting_libraries.add(library)
        if library in self._reporting_libraries:
            read = read or 0

        input_tokens = _count(attributes, "input_tokens", "prompt_tokens")
        cached = (read or 0) + (written or 0)
        if input_tokens is not None and input_tokens < cached:
            input_tokens += cached  # Against the conventions, it is Anthropic's own figure, which leaves them out.
        return make_usage(input_tokens, _count(attributes, "output_tokens", "completion_tokens"), read, written, {})


def _without_usage(span: Json, attributes: Json) -> LeftOut:
    failed = (span.get("status") or {}).get("code") in _ERROR_CODES or "error.type" in attributes
    if not failed:
        return LeftOut("had no usage in the span", may_be_billed=True)
    # Only our own spans are sure to give the status of a request that was refused.
    is_ours = "warmprefix.request.kind" in attributes
    was_refused = (read_count(attributes.get("http.response.status_code")) or 0) >= 400
    return LeftOut("failed or got no answer", may_be_billed=is_ours and not was_refused)


def _attributes(pairs: list[Json]) -> Json:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs}


def _value(tagged: Json) -> Any:
    if "arrayValue" in tagged:
        return [_value(item) for item in tagged["arrayValue"].get("values") or ()]
    if "kvlistValue" in tagged:
        return _attributes(tagged["kvlistValue"].get("values") or [])
    return next(iter(tagged.values()), None)


def _count(attributes: Json, *names: str) -> int | None:
    for name in names:
        if f"gen_ai.usage.{name}" in attributes:
            return read_count(attributes[f"gen_ai.usage.{name}"])
    return None


def _list(attributes: Json, name: str) -> list[Any]:
    """Empty if it is absent or was cut short. Keys are sorted, since their order need not be the wire's."""
    value = read_nested(attributes.get(name))
    if not isinstance(value, list):
        return []
    return list(json.loads(json.dumps(value, sort_keys=True)))


def _tools(attributes: Json) -> list[Json]:
    return [{"type": "function", "function": tool} for tool in _list(attributes, "gen_ai.tool.definitions")]


def _system(attributes: Json) -> list[Json]:
    given = attributes.get("gen_ai.system_instructions")
    if isinstance(given, str) and not given.startswith("["):
        return [{"role": "system", "content": given}]
    parts = _list(attributes, "gen_ai.system_instructions")
    if not parts or not all(_has_content(part) for part in parts):
        return []
    return [_message("system", parts)]


def _history(attributes: Json) -> list[Json]:
    """Empty unless all of it is there."""
    messages = _list(attributes, "gen_ai.input.messages")
    parts = [part for message in messages for part in message["parts"]]
    if not all(_has_content(part) for part in parts):
        return []
    has_results = any(part["type"] == "tool_call_response" for part in parts)
    has_calls = any(part["type"] == "tool_call" for part in parts)
    if has_results and not has_calls:
        return []  # Only the newest messages were recorded.
    return [_message(message["role"], message["parts"]) for message in messages]


def _has_content(part: Json) -> bool:
    field = _CONTENT_FIELDS.get(part["type"])
    # pydantic-ai says "result" for "response".
    return field is None or field in part or "result" in part


def _message(role: str, parts: list[Json]) -> Json:
    content = [{"type": "text", "text": part["content"]} if part["type"] == "text" else part for part in parts]
    return {"role": role, "content": content}
