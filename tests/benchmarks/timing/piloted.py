"""A session through a real `Conversation`, `Autopilot` and scheduler. Only the provider and the clock are made up."""

import math
from dataclasses import dataclass
from typing import NamedTuple
from unittest.mock import patch

from warmprefix import Adapter, Conversation, Message, Reply, Text, ToolCall, Usage, hookimpl
from warmprefix.toolkit import CacheTerms, run_due_pings
from warmprefix_autopilot import Autopilot

from .biller import WRITE_PRICES, Biller
from .sessions import Row

EPOCH = 1_000_000_000


@dataclass
class Provider:
    """Answers as the file's row did, and bills."""

    biller: Biller
    now: float = 0
    row: Row | None = None
    next_start: float = math.inf

    def answer(self, is_ping: bool, lifetime: int) -> Reply:
        parts = ()
        if is_ping:
            read = self.biller.ping(self.now, lifetime)
        else:
            read = self.biller.request(self.now, self.row.tokens, self.row.shared_tokens, lifetime)
            parts = (ToolCall.parse("", "work", "{}") if self.row.calls_tools else Text(text="Done."),)
            self.now = min(self.now + self.row.duration, self.next_start)
        usage = Usage(input_tokens=round(self.biller.entry_tokens), cached_input_tokens=round(read))
        return Reply(message=Message(role="assistant", parts=parts), usage=usage)

    def wait_until(self, end: float) -> None:
        """Stop the clock at each ping that falls due before `end`."""
        due = run_due_pings()
        while due is not None and due - EPOCH < end:
            self.now = due - EPOCH
            due = run_due_pings()


class BilledAdapter(Adapter):
    name = "billed"

    def encode(self, request):
        return {"is_ping": request.prewarm, "lifetime": request.prompt_cache.ttl_seconds}

    def call(self, body):
        return self.client.answer(**body)

    def decode(self, raw):
        return raw

    def cache_terms(self, hint, options):
        return CacheTerms(WRITE_PRICES[hint.ttl_seconds], self.client.biller.read_price)


class Plugin:
    @hookimpl
    def register_adapters(self):
        return [BilledAdapter]


class Bills(NamedTuple):
    closed: float
    """Up to the last reply, after which `close()` would end the pings."""
    unclosed: float
    """When the last wait has used up its pings."""


def with_autopilot(session: list[Row], read_price: float) -> Bills:
    provider = Provider(Biller(read_price))
    plugins = [Plugin(), Autopilot(clear_results=False, compact=False)]
    tools = [{"name": "work", "description": "Do the work.", "parameters": {"type": "object"}}]
    next_starts = [*(row.start for row in session[1:]), math.inf]
    with (
        patch("time.time", lambda: EPOCH + provider.now),
        Conversation("billed:model", client=provider, tools=tools, plugins=plugins) as chat,
    ):
        for row, next_start in zip(session, next_starts, strict=True):
            provider.now, provider.row, provider.next_start = row.start, row, next_start
            chat.send([call.result("Done.") for call in chat.pending_calls] or "Go on.")
            closed = provider.biller.total
            provider.wait_until(next_start)
    return Bills(closed, provider.biller.total)
