"""Judging requests whose log has their usage and time, but not their history."""

from collections import deque
from dataclasses import dataclass

from cachetools import LRUCache

from warmprefix import Usage
from warmprefix.toolkit import judge
from warmprefix_record import Call

from ..logs.entries import Entry, LoggedCall
from ..providers import profile_of
from .differences import find_differences
from .findings import Break, Finding, Loss, Pause, Tokens
from .pieces import content_bytes, in_section
from .quoting import Side, break_at

_REMEMBERED_BYTES = 16 * 2**20
_REQUEST_BYTES = 1000
_MAX_UNNAMED = 64
_SAME_SIZE = 0.02


@dataclass(eq=False, slots=True)
class _Last:
    """The latest request of a conversation."""

    number: int
    call: Call
    tokens: Tokens
    cached: int
    lifetime: int


def _weight(last: _Last) -> int:
    return min(_REQUEST_BYTES + content_bytes(last.call.pieces), _REMEMBERED_BYTES)


class UsageOnly:
    def __init__(self) -> None:
        self._named: LRUCache[str, _Last] = LRUCache(_REMEMBERED_BYTES, getsizeof=_weight)
        self._unnamed: deque[_Last] = deque(maxlen=_MAX_UNNAMED)

    def finding(self, number: int, entry: Entry, logged: LoggedCall) -> Finding:
        call = logged.call
        billed = call.usage or Usage()
        usage = billed.calls()[0]  # The cache is judged by the call that read the prompt.
        last = self._named.get(logged.conversation) if logged.conversation else self._take_likeliest(call, usage)

        # The end of the prompt has the shortest lifetime of those written.
        known_lifetime = last.lifetime if last and last.call.model == call.model else call.lifetime
        lifetime = min(usage.cache_creation_by_ttl, default=known_lifetime)
        tokens = Tokens.of(usage, lifetime)
        finding = Finding(
            number,
            entry.file,
            entry.line,
            entry.item,
            call.model,
            "unreported",
            tokens,
            previous=last.number if last else None,
            time=call.time,
            reported=call.reports_cache,
            diagnosis=call.diagnosis,
        )
        if call.reports_cache:
            _judge(finding, logged, usage, last)
        else:
            finding.losses = [Loss("unreported", None)]
        finding.tokens = Tokens.of(billed, lifetime)

        # The next request extends the prompt of the model's own last call, which follows any compaction.
        own_calls = [each for each in billed.further_calls if each.model in (None, call.model)]
        if own_calls:
            tokens = Tokens.of(own_calls[-1], lifetime)
        cached = 0 if finding.verdict == "too_short" else tokens.left_in_cache
        latest = _Last(number, call, tokens, cached, lifetime)
        if logged.conversation:
            self._named[logged.conversation] = latest
        else:
            self._unnamed.appendleft(latest)
        return finding

    def _take_likeliest(self, call: Call, usage: Usage) -> _Last | None:
        """The conversation whose cache it read, or else the latest one that it could have grown from."""
        smaller = [
            last
            for last in self._unnamed
            if last.tokens.input <= usage.input_tokens and _is_same_agent(last.call, call)
        ]
        read = usage.cached_input_tokens
        matching = [last for last in smaller if read and abs(last.cached - read) <= _SAME_SIZE * read]
        if matching:
            likeliest = min(matching, key=lambda last: abs(last.cached - read))
        elif smaller:
            likeliest = smaller[0]
        else:
            return None
        self._unnamed.remove(likeliest)
        return likeliest


def _is_same_agent(one: Call, other: Call) -> bool:
    mine = {piece.gist for piece in in_section(one.pieces, "tools")}
    theirs = {piece.gist for piece in in_section(other.pieces, "tools")}
    return one.model == other.model and (mine == theirs or 2 * len(mine & theirs) >= max(len(mine), len(theirs)))


def _judge(finding: Finding, logged: LoggedCall, usage: Usage, last: _Last | None) -> None:
    call = logged.call
    tokens = finding.tokens
    profile = profile_of(call.model)
    minimum, slack = profile.min_cache_tokens, profile.slack_tokens
    expected = min(last.cached, tokens.input) if last else 0
    lost = max(expected - tokens.read, 0)
    verdict: str = judge(usage, broke=False, expected=expected, expired=False, minimum=minimum, slack=slack)

    pause = None
    if last and expected and call.time is not None and last.call.time is not None:
        pause = Pause(call.time - last.call.time, last.lifetime, expected)
    causes: list[Loss] = []
    if last and verdict == "provider_miss":
        causes = _visible_changes(logged, last)
    if profile.caching == "marked" and verdict != "too_short" and not tokens.read and not tokens.written:
        # Such a model reads or writes something wherever there is a marker.
        already_written = last.tokens.read if last else 0
        causes.append(Loss("no_marker", unwritten=max(lost - already_written, 0)))
    if verdict == "provider_miss" and pause and pause.outlasted_entry:
        causes.append(Loss("expired"))
    if verdict == "provider_miss" and not causes:
        causes.append(Loss("unexplained"))
    if verdict == "too_short":
        causes.append(Loss("too_short"))

    finding.losses = causes
    finding.verdict = verdict
    if causes:
        finding.verdict = "prefix_changed" if causes[0].at else causes[0].cause
        # Without the prompt, nothing shows how the causes share the loss.
        causes[-1].tokens = lost
        causes[-1].needs = frozenset(loss.cause for loss in causes[:-1])
    if finding.verdict in ("hit", "expired"):
        finding.pause = pause


def _visible_changes(logged: LoggedCall, last: _Last) -> list[Loss]:
    call = logged.call
    old = Side(last.call, last.call.body)
    new = Side(call, call.body)
    losses = []
    if call.api == last.call.api:
        for difference in find_differences(last.call.pieces, call.pieces, len(call.pieces)):
            losses.append(Loss(difference.cause, at=break_at(difference, old, new)))
    if logged.after_compaction:
        losses.append(Loss("history_trimmed", at=Break("messages", 0, [], 0, declared=True, reason="compact")))
    return losses
