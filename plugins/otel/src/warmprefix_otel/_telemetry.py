"""Gathering the events of a request, and making its span when the last one comes."""

import time
from contextlib import AbstractContextManager

from opentelemetry import trace

from warmprefix import Event, hookimpl
from warmprefix.toolkit import ModelError, Table, TokenUsage

from ._attributes import model_attributes, span_attributes

_MAX_REQUESTS = 10_000


class Telemetry:
    """A plugin that makes a GenAI client span of each request. Any number of conversations and threads may share one.

    Spans go to `tracer_provider`, or else to the global provider, which may be set later. Each is a child of the
    caller's span, and the parent of any that the SDK makes. None holds any text of a prompt, a reply or an error.

    A span is named `{operation} {model}`, and covers rendering, retries and a stream to its end. A try that got no
    answer has a span of its own. A failed request has the status `ERROR`, and no tokens. An abandoned stream has that
    status too, and the tokens that were reported until then.
    """

    def __init__(self, tracer_provider: trace.TracerProvider | None = None) -> None:
        self._tracer = trace.get_tracer("warmprefix", tracer_provider=tracer_provider)
        self._open = Table[list[Event]](_MAX_REQUESTS)
        self._ended = Table[bool](_MAX_REQUESTS)
        self._started = Table[trace.Span](_MAX_REQUESTS)

    @hookimpl(optionalhook=True)
    def around_call(self, request: str, model: str, started: float) -> AbstractContextManager[object]:
        """Make the request's span the current one, so that a trace's top spans hold each token once."""
        span = self._started.pop(request) or self._start(model, started)
        self._started.put(request, span)
        # An error's text can quote the prompt.
        return trace.use_span(span, record_exception=False, set_status_on_exception=False)

    @hookimpl
    def on_event(self, event: Event) -> None:
        """Add the event to its request's span, and end the span if the event is the last."""
        earlier = self._open.pop(event.request) or []
        if isinstance(event, TokenUsage) and not earlier and event.request in self._ended:
            return  # It follows the error that has ended its span.
        events = [*earlier, event]
        if _may_be_last(event):
            self._ended.put(event.request, True)
            self._end(events)
        else:
            self._open.put(event.request, events)

    def _start(self, model: str, started: float) -> trace.Span:
        attributes = model_attributes(model)
        return self._tracer.start_span(
            f"{attributes['gen_ai.operation.name']} {attributes['gen_ai.request.model']}",
            kind=trace.SpanKind.CLIENT,
            attributes=attributes,
            start_time=_nanoseconds(started),
        )

    def _end(self, events: list[Event]) -> None:
        last = events[-1]
        # A try that got no answer has a span of its own, since the request's is for the reply that follows.
        is_lost_try = isinstance(last, ModelError) and last.error == "Unanswered"
        span = None if is_lost_try else self._started.pop(last.request)
        span = span or self._start(last.model, last.time)
        span.set_attributes(span_attributes(events))
        if any(isinstance(event, ModelError) for event in events):
            span.set_status(trace.StatusCode.ERROR)
        span.end(_nanoseconds(max(time.time(), last.time)))  # The clock may have been set back.


def _may_be_last(event: Event) -> bool:
    if isinstance(event, ModelError):
        return event.error != "Abandoned"  # Only then is a usage sure to follow.
    return isinstance(event, TokenUsage)


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)
