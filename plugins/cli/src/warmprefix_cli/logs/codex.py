"""The Codex CLI's rollout files. They hold the turns and their usage, and never a whole request.

Repeated usage events count once, as does the parent's usage that a fork or a subagent replays. Requests are priced at
the thread's service tier.
"""

from typing import Any, NamedTuple

from warmprefix import Usage

from .entries import Json, LeftOut, LogFormat, LoggedCall, Record
from .fields import call_with_usage, make_usage, read_count, read_text, read_time, seller_named, with_terms

_LINE_TYPES = ("session_meta", "turn_context", "event_msg", "response_item", "token_usage_record", "compacted")
_REPLAY_GAP_SECONDS = 1.0
_BLIND_SPOT = (
    "Codex logs no whole request and no lifetime, so it shows misses, changes of model or effort, and probable "
    "expiry, but never where a prefix broke."
)


class _Reported(NamedTuple):
    line_type: str
    usage: Usage


class Codex(LogFormat):
    name = "codex"

    def __init__(self, file: str) -> None:
        self._conversation = file
        self._recognised = False
        self._session: str | None = None
        self._context: Json = {}
        self._seller: str | None = None
        self._tier: str | None = None
        self._total: Any = None
        self._unpaired: _Reported | None = None
        self._compacted = False
        self._replayed_until: float | None = None
        """While a fork's or subagent's file replays its parent's lines: the time of the latest."""

    def recognises(self, value: Json) -> bool:
        if "timestamp" not in value or "payload" not in value:
            return False
        if value.get("type") in _LINE_TYPES:
            self._recognised = True
        return self._recognised

    def read(self, item: Json) -> Record | None:
        line_type = item["type"]
        payload = item["payload"]
        time = read_time(item["timestamp"]) or 0
        self._follow_replay(time)

        if line_type == "session_meta":
            self._begin_session(payload, time)
        elif line_type == "turn_context":
            self._context = dict(payload)
            self._tier = payload.get("service_tier", self._tier)
        elif line_type == "event_msg" and payload.get("type") == "thread_settings_applied":
            self._tier = payload["thread_settings"].get("service_tier")
        elif line_type == "compacted":
            self._compacted = True
        elif line_type == "token_usage_record":
            return self._request(line_type, payload["usage"], payload.get("thread_token_usage"), time)
        elif line_type == "event_msg" and payload.get("type") == "token_count" and payload.get("info"):
            total = payload["info"]["total_token_usage"]
            if total == self._total:
                return None  # It is sent again whenever the rate limits change.
            self._total = total
            return self._request(line_type, payload["info"]["last_token_usage"], total, time)
        return None

    def _begin_session(self, meta: Json, time: float) -> None:
        source = meta.get("source")
        has_parent = meta.get("forked_from_id") or (isinstance(source, dict) and "subagent" in source)
        if has_parent:
            self._replayed_until = time
        is_own = self._session is None  # A later one is the parent's, replayed.
        self._session = read_text(meta.get("id"))
        if is_own:
            self._conversation = self._session or self._conversation
            self._seller = seller_named(meta.get("model_provider"))

    def _follow_replay(self, time: float) -> None:
        """Replayed lines are written in one burst, which the first wait for a model ends."""
        if self._replayed_until is None:
            return
        if time - self._replayed_until > _REPLAY_GAP_SECONDS:
            self._replayed_until = None
        else:
            self._replayed_until = max(self._replayed_until, time)

    def _request(self, line_type: str, counts: Json, total: Json | None, time: float) -> Record | None:
        usage = make_usage(
            read_count(counts["input_tokens"]),
            read_count(counts.get("output_tokens")),
            read_count(counts.get("cached_input_tokens")),
            read_count(counts.get("cache_write_input_tokens")),
            {},
        )
        if not usage.input_tokens or self._was_reported(line_type, usage):
            return None
        after_compaction = self._compacted
        self._compacted = False
        if self._replayed_until is not None:
            return LeftOut("replayed a parent session's usage")

        usage = with_terms(usage, seller=self._seller, tier=self._tier)
        body = {"model": self._context.get("model", ""), "reasoning": {"effort": self._context.get("effort")}}
        # A replay keeps its turn and its running totals, whatever its time.
        turn = self._context.get("turn_id") or self._session or self._conversation
        return LoggedCall(
            call_with_usage("openai", body | {"input": []}, usage, time),
            shows="usage",
            blind_spot=_BLIND_SPOT,
            id=f"codex {turn} {total['input_tokens']} {total['output_tokens']}" if total else None,
            conversation=self._conversation,
            after_compaction=after_compaction,
        )

    def _was_reported(self, line_type: str, usage: Usage) -> bool:
        """Later versions give each request twice, once in each type of line."""
        other = self._unpaired
        if other and other.line_type != line_type and other.usage.total_tokens == usage.total_tokens:
            self._unpaired = None
            return True
        self._unpaired = _Reported(line_type, usage)
        return False
