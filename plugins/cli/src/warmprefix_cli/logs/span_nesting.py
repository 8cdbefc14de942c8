"""Which spans are one call. A framework, the SDK beneath it and a gateway may each make a span of it."""

from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache

from warmprefix import Usage

from .entries import Json, Record
from .fields import with_terms

_MAX_SPANS = 50_000
_MAX_DEPTH = 200
_MAX_CALLS = 100  # In one span. An agent's may hold more, but only a model call's are looked at.

_Key = tuple[str, str]


@dataclass(slots=True)
class Span:
    fields: Json
    library: str
    """The instrumentation that made it."""
    record: Record | None = None
    error: Exception | None = None
    """Why it could not be read."""

    @property
    def key(self) -> _Key:
        return str(self.fields.get("traceId")), str(self.fields.get("spanId"))

    @property
    def parent(self) -> _Key | None:
        parent = self.fields.get("parentSpanId")
        return (self.key[0], str(parent)) if parent else None


class Counted(NamedTuple):
    """A call, as the spans so far have shown it."""

    id: str | None
    reply_id: str | None
    model: str
    usage: Usage
    is_exact: bool
    """Its usage is from a span of our own."""
    has_history: bool

    @property
    def detail(self) -> tuple[bool, bool, int]:
        """Greater for the span that knows more of the bill."""
        return self.is_exact, self.usage.cache_observed, self.usage.output_tokens

    def is_apart_from(self, inside: list["Counted"]) -> bool:
        """Whether those only ran while it did, as a tool's own calls do. A gateway changes ids, but not counts."""
        ids = [call.reply_id for call in inside]
        sizes = [call.usage.input_tokens for call in inside]
        if not self.usage.input_observed or self.usage.input_tokens in (*sizes, sum(sizes)):
            return False
        return self.reply_id is not None and None not in ids and self.reply_id not in ids

    def joined(self, outer: "Counted") -> "Counted":
        """With what a span around it adds."""
        fuller, other = sorted((self, outer), key=lambda call: call.detail, reverse=True)
        usage = fuller.usage
        if not fuller.is_exact:
            usage = with_terms(usage, seller=other.usage.seller, speed=other.usage.speed, tier=other.usage.tier)
        return self._replace(
            model=self.model or outer.model, usage=usage, is_exact=fuller.is_exact, has_history=outer.has_history
        )


def innermost_first(spans: list[Span]) -> list[Span]:
    """Spans end in this order, but one export groups them by library."""
    parents = {span.key: span.parent for span in spans}

    def depth(span: Span) -> int:
        above = span.parent
        for steps in range(_MAX_DEPTH):
            if above is None or above not in parents:
                return steps
            above = parents[above]
        return _MAX_DEPTH

    return sorted(spans, key=depth, reverse=True)


class Nesting:
    """Hands the calls in each span on to its parent, which ends later."""

    def __init__(self) -> None:
        self._inside: LRUCache[_Key, list[Counted]] = LRUCache(_MAX_SPANS, getsizeof=len)
        self._counted: LRUCache[_Key, bool] = LRUCache(_MAX_SPANS)

    def calls_in(self, span: Span) -> list[Counted]:
        return self._inside.get(span.key, [])

    def is_in_counted_call(self, span: Span) -> bool:
        """Whether its parent has been taken for the call itself."""
        return span.parent in self._counted

    def end(self, span: Span, calls: list[Counted]) -> None:
        """`calls` are all that the span is or holds."""
        if span.parent and calls:
            siblings = self._inside.get(span.parent, [])
            merged = {call.id: call for call in (*siblings, *calls)}
            self._inside[span.parent] = list(merged.values())[-_MAX_CALLS:]

    def count(self, span: Span) -> None:
        self._counted[span.key] = True
