"""OpenTelemetry spans that follow the GenAI conventions, in OTLP JSON."""

import json
from collections.abc import Iterator
from typing import Any

from ..providers import profile_of
from .entries import Json, LeftOut, LogFormat, LoggedCall, Record, Unusable
from .fields import call_with_usage, read_count, read_nested, read_text, read_time
from .span_nesting import Counted, Nesting, Span, innermost_first
from .span_usage import SpanUsage

# Other operations, such as invoke_agent, repeat the totals of these.
_MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")
_ERROR_CODES = (2, "STATUS_CODE_ERROR")
_CONTENT_FIELDS = {"text": "content", "tool_call_response": "response"}
_NO_USAGE = "had no usage in the span"
_ASSUMED = "The model's shortest lifetime is assumed."
_NO_WIRE = (
    "Spans show changes of tools, instructions and messages, but not markers, settings or how a request was "
    f"serialised. {_ASSUMED}"
)
_NO_CONTENT = (
    "Where spans lack the whole history, only changes of the model, tools and instructions can be seen. "
    f"Without a gen_ai.conversation.id, conversations are told apart by their sizes alone. {_ASSUMED}"
)


class Otel(LogFormat):
    name = "otel"

    def __init__(self) -> None:
        self._usage = SpanUsage()
        self._nesting = Nesting()

    def recognises(self, value: Json) -> bool:
        return any(name in value for name in ("resourceSpans", "resourceMetrics", "resourceLogs"))

    def items(self, value: Json) -> list[Span]:
        """What a span counts for depends on those inside it, so an export's are read together."""
        spans = list(_spans_in(value))
        readable = innermost_first([span for span in spans if isinstance(span.fields, dict)])
        for span in readable:
            try:
                span.record = self._read_span(span)
            except Exception as error:
                span.error = error
        for span in readable:
            if _lacks_only_usage(span.record) and self._nesting.is_in_counted_call(span):
                span.record = None
        return spans

    def read(self, item: Span) -> Record | None:
        if not isinstance(item.fields, dict):
            raise Unusable("it is not a JSON object")
        if item.error:
            raise item.error
        return item.record

    def _read_span(self, span: Span) -> Record | None:
        attributes = _attributes(span.fields.get("attributes") or [])
        inside = self._nesting.calls_in(span)
        if attributes.get("gen_ai.operation.name") not in _MODEL_OPERATIONS:
            self._nesting.end(span, inside)
            return None
        if self._nesting.is_in_counted_call(span):
            return None

        history = _history(attributes)
        own = self._counted(span, attributes, has_history=bool(history))
        billed = [call for call in inside if call.usage.input_observed]
        if own.is_apart_from(billed):
            billed = []
        if own.usage.input_observed or billed:
            return self._billed(span, attributes, history, own, billed)
        self._nesting.end(span, [own])
        return None if inside else _without_usage(span.fields, attributes)

    def _billed(
        self, span: Span, attributes: Json, history: list[Json], own: Counted, inside: list[Counted]
    ) -> LoggedCall | None:
        """`inside` has the calls that are already counted."""
        if len(inside) > 1:
            self._nesting.end(span, inside)
            return None  # It repeats their totals.

        call = inside[0].joined(own) if inside else own
        self._nesting.end(span, [call])
        self._nesting.count(span)
        if inside and inside[0].has_history and not own.has_history and call.usage == inside[0].usage:
            return None  # The span inside it has said more.
        logged = _logged(call, attributes, history, read_time(int(span.fields["startTimeUnixNano"]) / 1e9))
        logged.may_be_replay = not inside  # A span around it, which has its id, then takes its place.
        return logged

    def _counted(self, span: Span, attributes: Json, *, has_history: bool) -> Counted:
        usage = self._usage.read(attributes, span.library)
        model = read_text(attributes.get("gen_ai.request.model") or attributes.get("gen_ai.response.model"))
        reply_id = attributes.get("gen_ai.response.id")
        id = None
        if reply_id and usage.input_observed:
            # Equal in every span of the call, nested or not. Some local servers repeat their ids.
            id = f"otel {reply_id} {usage.input_tokens} {usage.output_tokens}"
        elif span.fields.get("spanId"):
            id = f"otel {span.key} {span.fields.get('startTimeUnixNano')}"
        return Counted(id, reply_id, model, usage, "warmprefix.verdict" in attributes, has_history)


def _spans_in(export: Json) -> Iterator[Span]:
    for resource in export.get("resourceSpans") or ():
        for group in resource.get("scopeSpans") or ():
            library = read_text((group.get("scope") or {}).get("name"))
            for span in group.get("spans") or ():
                yield Span(span, library)


def _logged(counted: Counted, attributes: Json, history: list[Json], time: float | None) -> LoggedCall:
    usage = counted.usage
    system = _system(attributes)
    body = {"model": counted.model, "tools": _tools(attributes), "messages": system + history}
    call = call_with_usage("openai-chat", body, usage, time)
    # A place in the report counts gen_ai.input.messages, which the instructions are not among.
    call.pieces = [
        piece._replace(index=piece.index - len(system)) if piece.section == "messages" else piece
        for piece in call.pieces
    ]
    # No marker can be seen, but Claude reads or writes something wherever there is one.
    cached = usage.cached_input_tokens + usage.cache_creation_input_tokens
    unmarked = profile_of(counted.model).caching == "marked" and usage.cache_observed and not cached
    call.markers = [] if unmarked else None

    if history:
        return LoggedCall(call, shows="content", blind_spot=_NO_WIRE, id=counted.id)
    conversation = attributes.get("gen_ai.conversation.id")
    if conversation:
        conversation = f"{conversation} {attributes.get('gen_ai.agent.name')}"
    return LoggedCall(call, shows="usage", blind_spot=_NO_CONTENT, id=counted.id, conversation=conversation or None)


def _without_usage(span: Json, attributes: Json) -> LeftOut:
    failed = (span.get("status") or {}).get("code") in _ERROR_CODES or "error.type" in attributes
    if not failed:
        return LeftOut(_NO_USAGE, may_be_billed=True)
    # Only our own spans are sure to give the status of a request that was refused.
    is_ours = "warmprefix.request.kind" in attributes
    was_refused = (read_count(attributes.get("http.response.status_code")) or 0) >= 400
    return LeftOut("failed or got no answer", may_be_billed=is_ours and not was_refused)


def _lacks_only_usage(record: Record | None) -> bool:
    return isinstance(record, LeftOut) and record.reason == _NO_USAGE


def _attributes(pairs: list[Json]) -> Json:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs}


def _value(tagged: Json) -> Any:
    if "arrayValue" in tagged:
        return [_value(item) for item in tagged["arrayValue"].get("values") or ()]
    if "kvlistValue" in tagged:
        return _attributes(tagged["kvlistValue"].get("values") or [])
    return next(iter(tagged.values()), None)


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
